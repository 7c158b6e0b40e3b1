//! The flags of `serve`, and their validation.

use std::{
    fs::File,
    io::{self, Read},
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use snugfit_proto::text;
use tonic::transport::{self, Certificate, Identity, ServerTlsConfig};

use super::{retention::Retention, tokens::TokenFileError};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The reason why the flags of `serve` cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SettingsError {
    #[error(
        "{address} is beyond loopback, which needs --tokens, --tls-cert and --tls-key; \
         or add --insecure if you trust everyone on that network"
    )]
    Exposed { address: SocketAddr },
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot use --tls-cert, --tls-key or --tls-client-ca")]
    Tls(#[source] transport::Error),
    #[error(transparent)]
    Tokens(#[from] TokenFileError),
}

#[derive(clap::Args)]
pub(crate) struct Settings {
    /// The IP address (not a name) and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7733")]
    pub(super) listen: SocketAddr,
    /// Lines of `ROLE TOKEN [scope=NAME]...`, with write, read or admin; SIGHUP reads it again
    #[arg(long, value_name = "FILE")]
    pub(super) tokens: Option<PathBuf>,
    /// The collector's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Take only clients with a certificate from this CA
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Listen beyond loopback without both tokens and TLS
    #[arg(long)]
    insecure: bool,
    /// Serve /metrics and /healthz here, over plain HTTP
    #[arg(long, value_name = "ADDR")]
    pub(super) metrics: Option<SocketAddr>,
    /// Name this many of the most wasteful workloads in /metrics, which needs no token
    #[arg(long, value_name = "N", default_value_t = 0, requires = "metrics")]
    #[arg(value_parser = clap::value_parser!(u16).range(..=1000))]
    pub(super) metrics_workloads: u16,
    /// Keep at most this many connections; those that have shown no token make room
    #[arg(
        long,
        value_name = "N",
        default_value_t = 10_000,
        value_parser = clap::value_parser!(u32).range(1..1_000_000)
    )]
    pub(super) max_connections: u32,
    /// Reports a second on one connection
    #[arg(
        long,
        value_name = "N",
        default_value_t = 5000,
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    pub(super) max_rate: u32,
    #[command(flatten)]
    pub(super) retention: Retention,
}

impl Settings {
    /// Refuses to listen beyond loopback without both tokens and TLS, unless `--insecure` is given.
    pub(super) fn check_exposure(&self) -> Result<(), SettingsError> {
        let is_protected = self.tokens.is_some() && self.tls_cert.is_some();
        if self.listen.ip().is_loopback() || is_protected || self.insecure {
            Ok(())
        } else {
            Err(SettingsError::Exposed {
                address: self.listen,
            })
        }
    }

    /// Reads the TLS files, or returns `None` if the server is to use plain HTTP.
    pub(super) fn tls_config(&self) -> Result<Option<ServerTlsConfig>, SettingsError> {
        let (Some(cert), Some(key)) = (&self.tls_cert, &self.tls_key) else {
            return Ok(None);
        };
        let mut config = ServerTlsConfig::new()
            .identity(Identity::from_pem(read_pem(cert)?, read_pem(key)?))
            .timeout(HANDSHAKE_TIMEOUT);
        if let Some(path) = &self.tls_client_ca {
            config = config.client_ca_root(Certificate::from_pem(read_pem(path)?));
        }
        Ok(Some(config))
    }
}

/// Reads a PEM file without requiring valid UTF-8, because any bytes may surround its blocks.
fn read_pem(path: &Path) -> Result<Vec<u8>, SettingsError> {
    let read_error = |source| SettingsError::Read {
        path: path.into(),
        source,
    };
    let file = File::open(path).map_err(read_error)?;
    let mut pem = Vec::new();
    text::decode(file)
        .read_to_end(&mut pem)
        .map_err(read_error)?;
    Ok(pem)
}
