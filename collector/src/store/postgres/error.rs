//! The errors of the PostgreSQL store. None holds the database's URL, which may contain a password.

use std::{path::PathBuf, sync::Arc};

use rustls::pki_types::pem;
use snugfit_proto::StoreError;

use crate::{error::describe, store::record::RecordError};

/// A failed operation on a PostgreSQL store.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PostgresError {
    #[error("cannot open the store in PostgreSQL")]
    Open(#[source] Cause),
    #[error("PostgreSQL failed")]
    Operation(#[source] Cause),
    /// A report failed a moment ago, so the store still counts as unhealthy.
    #[error(transparent)]
    RecentWrite(Arc<PostgresError>),
}

impl From<PostgresError> for StoreError {
    fn from(error: PostgresError) -> Self {
        Self(describe(&error))
    }
}

/// The reason why opening a store, or an operation on it, failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("write postgres://USER@HOST:PORT/DATABASE")]
    InvalidUrl(#[source] postgres::Error),
    #[error("sslmode is disable or verify-full")]
    InvalidSslMode,
    #[error("cannot read {}", path.display())]
    RootCertificate { path: PathBuf, source: pem::Error },
    #[error("cannot connect")]
    Connect(#[source] postgres::Error),
    #[error("cannot connect (give the server's CA as sslrootcert=FILE, or sslmode=disable)")]
    TlsHandshake(#[source] postgres::Error),
    #[error("names may not fit {encoding}; make the database with ENCODING 'UTF8'")]
    UnsupportedEncoding { encoding: String },
    #[error("this database holds no store")]
    NoStore,
    #[error("a later release wrote it; upgrade snugfit")]
    NewerFormat,
    #[error("it is damaged; run `snugfit-collector restore` into a new database")]
    MissingFormat,
    #[error("it is read-only")]
    ReadOnly,
    #[error("the write has to wait for all others")]
    NeedsExclusiveAccess,
    #[error(transparent)]
    TlsConfig(#[from] rustls::Error),
    #[error(transparent)]
    Record(#[from] RecordError),
    #[error(transparent)]
    Query(#[from] postgres::Error),
}
