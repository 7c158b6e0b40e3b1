//! These helpers start a collector and make TLS certificates for it.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use snugfit_proto::{Client, Connection, fresh_uuid};

use super::{COLLECTOR, CommandExt, Ran, Running, Sandbox, eventually};

pub(crate) struct Collector {
    pub(crate) process: Running,
    pub(crate) url: String,
    log: PathBuf,
}

impl Sandbox {
    pub(crate) fn collector(&self, store: &str) -> Collector {
        self.collector_with(store, "")
    }

    pub(crate) fn collector_at(&self, address: &str, store: &str) -> Collector {
        self.collector_with(store, &format!("--listen {address}"))
    }

    pub(crate) fn collector_with(&self, store: &str, flags: &str) -> Collector {
        let mut command = self.command(COLLECTOR);
        let log = self.path(&format!("{}.log", fresh_uuid()));
        command
            .args(["serve", "--store", store])
            .args(flags.split_whitespace());
        if !flags.contains("--listen") {
            command.arg("--listen=127.0.0.1:0");
        }
        command
            .env("NOTIFY_SOCKET", self.path("notify"))
            .stderr(File::create(&log).unwrap());
        let mut collector = Collector {
            process: Running::start(&mut command),
            url: String::new(),
            log,
        };
        eventually("the collector listens", || {
            assert!(
                collector.process.0.try_wait().unwrap().is_none(),
                "{}",
                collector.log()
            );
            collector.logged_after("listening on ").is_some()
        });
        collector.url = collector.logged_after("listening on ").unwrap();
        collector
    }

    /// Runs `snugfit-collector` to its end. Its arguments are `words`, split at spaces.
    pub(crate) fn run_collector(&self, words: &str) -> Ran {
        self.command(COLLECTOR).args(words.split_whitespace()).ran()
    }

    /// Writes `ca.pem`, and a certificate (`.pem`) and a key (`.key`) for both `server` and
    /// `client`.
    pub(crate) fn with_certificates(self) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(DnType::CommonName, "test CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        self.write("ca.pem", ca.pem());
        for name in ["server", "client"] {
            let key = KeyPair::generate().unwrap();
            let hosts = ["localhost".into(), "127.0.0.1".into()];
            let certificate = CertificateParams::new(hosts)
                .unwrap()
                .signed_by(&key, &ca)
                .unwrap();
            self.write(&format!("{name}.pem"), certificate.pem());
            self.write(&format!("{name}.key"), key.serialize_pem());
        }
        self
    }
}

impl Collector {
    pub(crate) fn client(&self) -> Client {
        Client::new(&self.url).unwrap()
    }

    /// Returns a client that presents `token`.
    pub(crate) fn client_with(&self, token: &str) -> Client {
        let file = self.log.with_file_name(format!("{token}.token"));
        fs::write(&file, token).unwrap();
        let connection = Connection {
            collector: Some(self.url.clone()),
            token_file: Some(file.display().to_string()),
            ..Connection::default()
        };
        Client::to(&connection).unwrap()
    }

    /// Returns the address of the metrics port.
    pub(crate) fn metrics_address(&self) -> String {
        let url = self.logged_after("metrics at http://").unwrap();
        url.trim_end_matches("/metrics").into()
    }

    pub(crate) fn flag(&self) -> String {
        format!("--collector {}", self.url)
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    fn logged_after(&self, words: &str) -> Option<String> {
        Some(
            self.log()
                .split_once(words)?
                .1
                .split_once(['\n', '"'])?
                .0
                .into(),
        )
    }

    /// Returns the whole HTTP response for `path` on the collector's metrics port. The response is
    /// empty if the collector has stopped.
    pub(crate) fn get(&self, path: &str) -> String {
        let mut answer = String::new();
        if let Ok(mut stream) = TcpStream::connect(self.metrics_address()) {
            let _ = write!(stream, "GET /{path} HTTP/1.0\r\n\r\n")
                .and_then(|()| stream.read_to_string(&mut answer));
        }
        answer
    }
}
