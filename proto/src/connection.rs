//! How to reach a collector, and prove who is asking.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use tonic::{
    metadata::AsciiMetadataValue,
    transport::{Certificate, ClientTlsConfig, Endpoint, Identity},
};

use crate::StoreError;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Connection {
    /// The collector, as http[s]://HOST:PORT, or several with commas [default: none; profiles stay in SNUGFIT_HOME]
    #[arg(long, global = true, env = "SNUGFIT_COLLECTOR", value_name = "URL")]
    pub collector: Option<String>,
    /// Holds the token for the collector [default: the token in SNUGFIT_TOKEN]
    #[arg(long, global = true, env = "SNUGFIT_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<String>,
    /// The CA of the collector's certificate [default: the system's]
    #[arg(long, global = true, env = "SNUGFIT_TLS_CA", value_name = "FILE")]
    pub tls_ca: Option<String>,
    /// A client certificate, if the collector asks for one
    #[arg(
        long,
        global = true,
        env = "SNUGFIT_TLS_CERT",
        value_name = "FILE",
        hide_short_help = true
    )]
    pub tls_cert: Option<String>,
    /// That certificate's key
    #[arg(
        long,
        global = true,
        env = "SNUGFIT_TLS_KEY",
        value_name = "FILE",
        hide_short_help = true
    )]
    pub tls_key: Option<String>,
}

/// An empty value means none, so that a script can switch a variable off.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

impl Connection {
    pub fn urls(&self) -> Option<&str> {
        given(&self.collector)
    }

    pub(crate) fn endpoints(&self) -> Result<Vec<Endpoint>, StoreError> {
        let urls = self.urls().unwrap_or_default();
        let listed: Vec<_> = urls
            .split([',', ' '])
            .filter(|url| !url.is_empty())
            .collect();
        let listed = if listed.is_empty() {
            vec![urls]
        } else {
            listed
        };
        listed.into_iter().map(|url| self.endpoint(url)).collect()
    }

    fn endpoint(&self, url: &str) -> Result<Endpoint, StoreError> {
        if url.contains('@') {
            return Err(StoreError(
                "a collector's URL holds no user or password; give a token with --token-file"
                    .into(),
            ));
        }
        let scheme = if given(&self.tls_ca).is_some() {
            "https"
        } else {
            "http"
        };
        let url = if url.contains("://") {
            url.to_owned()
        } else {
            format!("{scheme}://{url}")
        };
        let unusable = || {
            StoreError(format!(
                "cannot use {url:?} as a collector; write http://HOST:PORT or https://HOST:PORT"
            ))
        };
        let endpoint = Endpoint::from_shared(url.clone()).map_err(|_| unusable())?;
        match endpoint.uri().scheme_str() {
            Some("http") => Ok(endpoint),
            Some("https") => endpoint.tls_config(self.tls()?).map_err(|error| {
                StoreError(format!(
                    "cannot set up TLS for {url}: {}; check --tls-ca, --tls-cert and --tls-key",
                    crate::root_cause(&error)
                ))
            }),
            _ => Err(unusable()),
        }
    }

    fn tls(&self) -> Result<ClientTlsConfig, StoreError> {
        let config = match given(&self.tls_ca) {
            Some(path) => {
                ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path.as_ref())?))
            }
            None => ClientTlsConfig::new().with_native_roots(),
        };
        match (given(&self.tls_cert), given(&self.tls_key)) {
            (Some(cert), Some(key)) => Ok(config.identity(Identity::from_pem(
                read(cert.as_ref())?,
                read(key.as_ref())?,
            ))),
            (None, None) => Ok(config),
            _ => Err(StoreError(
                "give both --tls-cert and --tls-key, or neither".into(),
            )),
        }
    }

    /// Read for each call, so that a running agent follows a new token.
    pub(crate) fn authorization(&self) -> Result<Option<AsciiMetadataValue>, StoreError> {
        let file = given(&self.token_file).map(PathBuf::from);
        let token = file
            .as_deref()
            .map(read)
            .transpose()?
            .or(env::var("SNUGFIT_TOKEN").ok())
            .unwrap_or_default();
        let token = token.trim_start_matches('\u{feff}').trim();
        let header = format!("Bearer {token}").parse::<AsciiMetadataValue>().ok();
        let mut header = header
            .filter(|_| token.bytes().all(|byte| byte.is_ascii_graphic()))
            .ok_or_else(|| {
                StoreError(
                    "a token is one word of ASCII; give it alone, with no role before it".into(),
                )
            })?;
        header.set_sensitive(true);
        Ok((!token.is_empty()).then_some(header))
    }
}

fn read(path: &Path) -> Result<String, StoreError> {
    fs::read_to_string(path)
        .map_err(|error| StoreError(format!("cannot read {}: {error}", path.display())))
}
