//! The value of `--store`, and the opening of the store that it names.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use super::{
    backend::Backend,
    postgres::{PostgresError, PostgresStore},
    sled::{SledError, SledStore},
};

/// The time to wait for a sled store's lock, which lets a restarting collector release it.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub(crate) enum LocationError {
    /// The argument is not a field of this variant, because it may hold a password.
    #[error("--store takes a folder or a postgres:// URL; a running collector is --collector")]
    Unsupported,
    #[error("there is no store in {}; give --store or --collector", path.display())]
    NoStore { path: PathBuf },
    #[error(transparent)]
    Sled(#[from] SledError),
    #[error(transparent)]
    Postgres(#[from] PostgresError),
}

#[derive(Clone)]
pub(crate) enum Location {
    /// The folder of a sled store.
    Folder(PathBuf),
    /// The URL of a PostgreSQL database. It may hold a password, so it must never be printed.
    Database(String),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Database(_) => f.write_str("PostgreSQL"),
        }
    }
}

impl Location {
    pub(crate) fn from_argument(argument: PathBuf) -> Result<Self, LocationError> {
        if let Some(url) = argument.to_str()
            && let Some((scheme, _)) = url.split_once("://")
        {
            return match scheme {
                "postgres" | "postgresql" => Ok(Self::Database(url.into())),
                _ => Err(LocationError::Unsupported),
            };
        }
        // PostgreSQL's `key=value` form of a connection string must not become a folder's name.
        if argument.to_string_lossy().contains("host=") {
            return Err(LocationError::Unsupported);
        }
        Ok(Self::Folder(argument))
    }

    /// Opens the store, creating it if there is none.
    pub(crate) fn open(&self) -> Result<Arc<dyn Backend>, LocationError> {
        Ok(match self {
            Self::Folder(folder) => Arc::new(SledStore::open_folder(folder, LOCK_TIMEOUT)?),
            Self::Database(url) => Arc::new(PostgresStore::open(url, true)?),
        })
    }

    /// Opens the store only if it exists, so that a mistyped location is not mistaken for a store
    /// that is empty and sound.
    pub(crate) fn open_existing(&self) -> Result<Arc<dyn Backend>, LocationError> {
        match self {
            Self::Folder(folder) if SledStore::exists(folder) => self.open(),
            Self::Folder(folder) => Err(LocationError::NoStore {
                path: folder.clone(),
            }),
            Self::Database(url) => Ok(Arc::new(PostgresStore::open(url, false)?)),
        }
    }
}
