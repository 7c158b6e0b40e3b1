//! The settings with which a client reaches a collector and authenticates itself.

use std::{env, fs::File, io, path::PathBuf};

use tonic::transport::{self, Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::{
    error::root_cause,
    text,
    token::{Token, TokenError},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectionError {
    /// The URL is not a field of this variant, because it may hold a password.
    #[error("a collector's URL holds no user or password; give a token with --token-file")]
    CredentialsInUrl,
    #[error("cannot use {url:?} as a collector; write http://HOST:PORT or https://HOST:PORT")]
    InvalidUrl { url: String },
    #[error(
        "cannot set up TLS for {url}: {}; check --tls-ca, --tls-cert and --tls-key",
        root_cause(source)
    )]
    Tls {
        url: String,
        source: transport::Error,
    },
    #[error("give both --tls-cert and --tls-key, or neither")]
    IncompleteIdentity,
    #[error(
        "{url} would be called without TLS, although --tls-ca or --tls-cert is set; write https://, \
         or unset those and SNUGFIT_TLS_CA and SNUGFIT_TLS_CERT"
    )]
    TlsWithPlainUrl { url: String },
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
}

const HELP_HEADING: &str = "Reaching a collector";

// These flags are shared by every command that calls a collector. The doc comments of the fields
// are their help text, and clap would show a doc comment on the struct as a command's description.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Connection {
    /// The collector, as http[s]://HOST:PORT, or several with commas
    /// [default: none; profiles stay in SNUGFIT_HOME]
    #[arg(long, global = true, env = "SNUGFIT_COLLECTOR", value_name = "URL")]
    #[arg(help_heading = HELP_HEADING)]
    pub collector: Option<String>,
    /// A file with the token, or with `URL TOKEN` to bind it to one collector [default: SNUGFIT_TOKEN]
    #[arg(long, global = true, env = "SNUGFIT_TOKEN_FILE", value_name = "FILE")]
    #[arg(help_heading = HELP_HEADING)]
    pub token_file: Option<String>,
    /// The authority that signed the collector's certificate [default: the system's]
    #[arg(long, global = true, env = "SNUGFIT_TLS_CA", value_name = "FILE")]
    #[arg(help_heading = HELP_HEADING)]
    pub tls_ca: Option<String>,
    /// A client certificate, if the collector asks for one
    #[arg(
        long,
        global = true,
        env = "SNUGFIT_TLS_CERT",
        value_name = "FILE",
        hide_short_help = true
    )]
    #[arg(help_heading = HELP_HEADING)]
    pub tls_cert: Option<String>,
    /// The key of the client certificate
    #[arg(
        long,
        global = true,
        env = "SNUGFIT_TLS_KEY",
        value_name = "FILE",
        hide_short_help = true
    )]
    #[arg(help_heading = HELP_HEADING)]
    pub tls_key: Option<String>,
}

impl Connection {
    /// Returns the list of collector URLs as the user wrote it, or `None` if no collector is set.
    pub fn urls(&self) -> Option<&str> {
        non_empty(&self.collector)
    }

    /// Returns whether there is a token that names the collectors to which it may be sent.
    pub fn has_bound_token(&self) -> bool {
        matches!(self.token(), Ok(Token::Bound(_)))
    }

    /// Returns whether there is a token that would be sent to any collector.
    pub fn has_unbound_token(&self) -> bool {
        matches!(self.token(), Ok(Token::Unbound(_)))
    }

    pub(crate) fn has_client_certificate(&self) -> bool {
        non_empty(&self.tls_cert).is_some()
    }

    /// Returns an endpoint for each collector. The result is never empty.
    pub(crate) fn endpoints(&self) -> Result<Vec<Endpoint>, ConnectionError> {
        let urls = self.urls().unwrap_or_default();
        let mut endpoints = Vec::new();
        for url in urls.split([',', ' ']) {
            if !url.is_empty() {
                endpoints.push(self.endpoint(url)?);
            }
        }
        if endpoints.is_empty() {
            // A list with no entries is treated as one URL, so that the error quotes it.
            endpoints.push(self.endpoint(urls)?);
        }
        Ok(endpoints)
    }

    fn endpoint(&self, url: &str) -> Result<Endpoint, ConnectionError> {
        if url.contains('@') {
            return Err(ConnectionError::CredentialsInUrl);
        }
        let wants_tls = non_empty(&self.tls_ca).is_some() || self.has_client_certificate();
        let url = if url.contains("://") {
            url.to_owned()
        } else if wants_tls {
            format!("https://{url}")
        } else {
            format!("http://{url}")
        };
        let Ok(endpoint) = Endpoint::from_shared(url.clone()) else {
            return Err(ConnectionError::InvalidUrl { url });
        };
        match endpoint.uri().scheme_str() {
            Some("http") if wants_tls => Err(ConnectionError::TlsWithPlainUrl { url }),
            Some("http") => Ok(endpoint),
            Some("https") => endpoint
                .tls_config(self.tls_config()?)
                .map_err(|source| ConnectionError::Tls { url, source }),
            _ => Err(ConnectionError::InvalidUrl { url }),
        }
    }

    fn tls_config(&self) -> Result<ClientTlsConfig, ConnectionError> {
        let config = match non_empty(&self.tls_ca) {
            Some(path) => {
                ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read_text(path)?))
            }
            None => ClientTlsConfig::new().with_native_roots(),
        };
        match (non_empty(&self.tls_cert), non_empty(&self.tls_key)) {
            (Some(cert), Some(key)) => {
                Ok(config.identity(Identity::from_pem(read_text(cert)?, read_text(key)?)))
            }
            (None, None) => Ok(config),
            _ => Err(ConnectionError::IncompleteIdentity),
        }
    }

    /// Reads the token. The client calls this for every request, so that a running agent picks up a
    /// replaced token file.
    pub(crate) fn token(&self) -> Result<Token, ConnectionError> {
        let contents = if let Some(path) = non_empty(&self.token_file) {
            read_text(path)?
        } else if let Ok(value) = env::var("SNUGFIT_TOKEN") {
            // The variable is often filled from a file, so it is decoded like one.
            text::read_to_string(value.as_bytes()).map_err(|_| TokenError::Invalid)?
        } else {
            String::new()
        };
        Ok(Token::parse(&contents)?)
    }
}

/// Treats an empty setting as absent, so that a script can switch off an environment variable.
fn non_empty(value: &Option<String>) -> Option<&str> {
    match value.as_deref() {
        Some("") => None,
        value => value,
    }
}

fn read_text(path: &str) -> Result<String, ConnectionError> {
    let contents = File::open(path).and_then(text::read_to_string);
    contents.map_err(|source| ConnectionError::Read {
        path: path.into(),
        source,
    })
}
