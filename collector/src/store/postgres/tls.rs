//! TLS for connections to PostgreSQL.

use std::{
    error::Error,
    fs::File,
    io,
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
};

use postgres::{
    Client, Config, Socket,
    config::SslMode,
    tls::{MakeTlsConnect, TlsConnect},
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{
        CertificateDer,
        pem::{self, PemObject},
    },
};
use snugfit_proto::text;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::Cause;

/// Returns a connector that trusts the CAs in the file `root_path`, or else the system's CAs.
pub(super) fn connector(root_path: Option<&str>) -> Result<MakeRustlsConnect, Cause> {
    let certificates = match root_path {
        Some(path) => read_certificates(path).map_err(|source| Cause::RootCertificate {
            path: path.into(),
            source,
        })?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    #[expect(deprecated, reason = "tonic uses this provider, and one is enough")]
    let builder =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(MakeRustlsConnect::new(config))
}

fn read_certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    let file = File::open(path).map_err(pem::Error::Io)?;
    CertificateDer::pem_reader_iter(text::decode(file)).collect()
}

/// Connects to the database, and tells a failure of TLS apart from any other failure. The
/// `postgres` crate keeps the kind of its errors private, so this function tracks how far the
/// attempt got.
pub(super) fn connect(config: &Config, connector: &MakeRustlsConnect) -> Result<Client, Cause> {
    let progress = Progress::default();
    let tracked = Tracked {
        inner: connector.clone(),
        progress: progress.clone(),
    };
    let error = match config.connect(tracked) {
        Ok(client) => return Ok(client),
        Err(error) => error,
    };
    let is_io_error = error
        .source()
        .is_some_and(|source| source.is::<io::Error>());
    match progress.get() {
        Stage::Handshaking => Err(Cause::TlsHandshake(error)),
        // The socket worked and the handshake never began, so the server declined to use TLS.
        Stage::SocketOpen if config.get_ssl_mode() == SslMode::Require && !is_io_error => {
            Err(Cause::TlsHandshake(error))
        }
        _ => Err(Cause::Connect(error)),
    }
}

/// The point that an attempt to connect has reached.
#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    NotConnected,
    SocketOpen,
    Handshaking,
    Encrypted,
}

#[derive(Clone, Default)]
struct Progress(Arc<Mutex<Stage>>);

impl Progress {
    fn get(&self) -> Stage {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&self, stage: Stage) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = stage;
    }
}

/// A TLS connector that records each stage that it reaches.
struct Tracked<T> {
    inner: T,
    progress: Progress,
}

impl<T> MakeTlsConnect<Socket> for Tracked<T>
where
    T: MakeTlsConnect<Socket, TlsConnect: TlsConnect<Socket, Future: Send + 'static>>,
{
    type Stream = T::Stream;
    type TlsConnect = Tracked<T::TlsConnect>;
    type Error = T::Error;

    fn make_tls_connect(&mut self, domain: &str) -> Result<Self::TlsConnect, T::Error> {
        self.progress.set(Stage::SocketOpen);
        Ok(Tracked {
            inner: self.inner.make_tls_connect(domain)?,
            progress: self.progress.clone(),
        })
    }
}

impl<T: TlsConnect<Socket, Future: Send + 'static>> TlsConnect<Socket> for Tracked<T> {
    type Stream = T::Stream;
    type Error = T::Error;
    type Future = Pin<Box<dyn Future<Output = Result<T::Stream, T::Error>> + Send>>;

    fn connect(self, socket: Socket) -> Self::Future {
        let Self { inner, progress } = self;
        progress.set(Stage::Handshaking);
        let handshake = inner.connect(socket);
        Box::pin(async move {
            let stream = handshake.await?;
            progress.set(Stage::Encrypted);
            Ok(stream)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::TcpListener,
        thread,
    };

    use super::*;

    /// Returns the error from a server that answers the request for TLS with `reply` and hangs up.
    fn error_after(reply: &'static [u8]) -> Cause {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!(
            "postgres://user@{}?sslmode=require",
            listener.local_addr().unwrap()
        );
        let server = thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            socket.read_exact(&mut [0; 8]).unwrap();
            socket.write_all(reply).unwrap();
        });
        let result = connect(&url.parse().unwrap(), &connector(None).unwrap());
        server.join().unwrap();
        result.err().unwrap()
    }

    #[test]
    fn only_a_declined_or_failed_handshake_is_a_tls_error() {
        assert!(matches!(error_after(b"N"), Cause::TlsHandshake(_)));
        assert!(matches!(error_after(b"S"), Cause::TlsHandshake(_)));
        assert!(matches!(error_after(b""), Cause::Connect(_)));
    }
}
