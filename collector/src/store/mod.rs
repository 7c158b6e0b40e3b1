//! The stores. What a report changes is worked out once, in `changes`; each store only fetches and saves.

mod changes;
mod postgres;
mod record;
mod sled;

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use jiff::Timestamp;
use snugfit_proto::{StoreError, Upkeep, Workload};

use self::postgres::PostgresStore;
pub use self::sled::SledStore;

/// Long enough for a collector that is being restarted to let go.
const PATIENCE: Duration = Duration::from_secs(2);

/// A store that a collector can serve.
pub(crate) trait Backend: Upkeep {
    /// As [`snugfit_proto::Store::forget`], but the newest `keep` stay.
    fn trim(
        &self,
        workload: &Workload,
        before: Option<Timestamp>,
        keep: u64,
    ) -> Result<u64, StoreError>;

    /// Whether a report would be stored now.
    fn health(&self) -> Result<(), StoreError>;
}

#[derive(Clone)]
pub(crate) enum Location {
    Folder(PathBuf),
    /// It may hold a password.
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
    pub(crate) fn of(text: PathBuf) -> Result<Self, &'static str> {
        match text
            .to_str()
            .and_then(|url| Some((url, url.split_once("://")?.0)))
        {
            None if !text.to_string_lossy().contains("host=") => Ok(Self::Folder(text)),
            Some((url, "postgres" | "postgresql")) => Ok(Self::Database(url.into())),
            _ => Err(
                "--store takes a folder or a postgres:// URL; a running collector is --collector",
            ),
        }
    }

    /// Makes the store if there is none.
    pub(crate) fn open(&self) -> Result<Arc<dyn Backend>, StoreError> {
        Ok(match self {
            Self::Folder(folder) => Arc::new(SledStore::open(folder, PATIENCE)?),
            Self::Database(url) => Arc::new(PostgresStore::open(url, true)?),
        })
    }

    /// A slip in the path must not read as a store that is empty and sound.
    pub(crate) fn open_existing(&self) -> Result<Arc<dyn Backend>, StoreError> {
        match self {
            Self::Folder(folder) if !folder.join("conf").exists() => Err(StoreError(format!(
                "there is no store in {}; give --store or --collector",
                folder.display()
            ))),
            Self::Folder(_) => self.open(),
            Self::Database(url) => Ok(Arc::new(PostgresStore::open(url, false)?)),
        }
    }
}
