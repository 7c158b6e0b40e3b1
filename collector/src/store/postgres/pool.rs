//! Connections to PostgreSQL, which may be restarted at any time.

use std::{
    env,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, bail};
use percent_encoding::percent_decode_str;
use postgres::{
    Client, Config,
    config::{Host, SslMode},
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres_rustls::MakeRustlsConnect;

const MOST_IDLE: usize = 8;
/// A collector that freezes in a write must not keep the others out for good.
const SETTINGS: &str = "SET lock_timeout = '20s'; SET idle_in_transaction_session_timeout = '15s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) struct Pool {
    config: Config,
    tls: MakeRustlsConnect,
    idle: Mutex<Vec<Client>>,
}

impl Pool {
    /// No error quotes the URL, which may hold a password.
    pub(super) fn new(url: &str) -> anyhow::Result<Self> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let value = |name: &str| {
            query
                .split('&')
                .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        let others = query
            .split('&')
            .filter(|pair| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert="));
        let mut config: Config = format!("{base}?{}", others.collect::<Vec<_>>().join("&"))
            .parse()
            .context("write postgres://USER@HOST:PORT/DATABASE")?;
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost"
                    || name
                        .parse()
                        .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
            }
            Host::Unix(_) => true,
        };
        let root = value("sslrootcert")
            .map(|path| percent_decode_str(path).decode_utf8_lossy().into_owned());
        let has_tls = match value("sslmode") {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            None | Some("prefer" | "allow") => {
                root.is_some()
                    || !config.get_hosts().iter().all(is_local)
                    || !config
                        .get_hostaddrs()
                        .iter()
                        .all(std::net::IpAddr::is_loopback)
            }
            Some(_) => bail!("sslmode is disable or verify-full"),
        };
        config.ssl_mode(if has_tls {
            SslMode::Require
        } else {
            SslMode::Disable
        });
        config
            .application_name("snugfit-collector")
            .connect_timeout(Duration::from_secs(5));
        config
            .tcp_user_timeout(Duration::from_secs(20))
            .keepalives_idle(Duration::from_secs(10));
        if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(Self {
            config,
            tls: tls(root.filter(|path| path != "system"))?,
            idle: Mutex::default(),
        })
    }

    /// `work` has to be safe to repeat, since a kept connection may turn out to be dead.
    pub(super) fn with<T>(
        &self,
        mut work: impl FnMut(&mut Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let kept = idle().pop();
            let is_fresh = kept.is_none();
            let mut client = kept.map_or_else(|| self.connect(), Ok)?;
            match work(&mut client) {
                Ok(result) => {
                    let mut idle = idle();
                    if idle.len() < MOST_IDLE {
                        idle.push(client);
                    }
                    return Ok(result);
                }
                Err(error) if is_fresh => return Err(error),
                Err(_) => idle().clear(),
            }
        }
    }

    fn connect(&self) -> anyhow::Result<Client> {
        let mut client = self.config.connect(self.tls.clone()).map_err(|error| {
            let is_about_tls = error.to_string().contains("TLS");
            let remedy = if is_about_tls {
                "cannot connect (give the server's CA as sslrootcert=FILE, or sslmode=disable)"
            } else {
                "cannot connect"
            };
            anyhow::Error::new(error).context(remedy)
        })?;
        client.batch_execute(SETTINGS)?;
        Ok(client)
    }
}

fn tls(root: Option<String>) -> anyhow::Result<MakeRustlsConnect> {
    let certificates = match &root {
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .with_context(|| format!("cannot read {path}"))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    #[expect(deprecated, reason = "tonic uses this provider, and one is enough")]
    let builder =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    Ok(MakeRustlsConnect::new(
        builder
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth(),
    ))
}
