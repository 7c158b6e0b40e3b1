//! The flags of `serve`.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

use super::retention::Retention;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Settings {
    /// The IP address (not a name) and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7733")]
    pub(super) listen: SocketAddr,
    /// Lines of `ROLE TOKEN`, where a role is write, read or admin; SIGHUP reads it again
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
    /// Close further connections at once
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..1_000_000))]
    pub(super) max_connections: u32,
    /// Reports a second on one connection
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) max_rate: u32,
    #[command(flatten)]
    pub(super) retention: Retention,
}

impl Settings {
    pub(super) fn refuse_exposure(&self) -> anyhow::Result<()> {
        ensure!(
            self.listen.ip().is_loopback()
                || self.insecure
                || (self.tokens.is_some() && self.tls_cert.is_some()),
            "{} is beyond loopback, which needs --tokens, --tls-cert and --tls-key; \
             or add --insecure if you trust everyone on that network",
            self.listen
        );
        Ok(())
    }

    pub(super) fn tls(&self) -> anyhow::Result<Option<ServerTlsConfig>> {
        let read =
            |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let Some((cert, key)) = self.tls_cert.as_deref().zip(self.tls_key.as_deref()) else {
            return Ok(None);
        };
        let config = ServerTlsConfig::new()
            .identity(Identity::from_pem(read(cert)?, read(key)?))
            .timeout(HANDSHAKE_TIMEOUT);
        Ok(Some(match &self.tls_client_ca {
            Some(path) => config.client_ca_root(Certificate::from_pem(read(path)?)),
            None => config,
        }))
    }
}
