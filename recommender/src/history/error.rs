//! This module defines the ways in which the history can fail.

use std::{io, path::PathBuf};

use snugfit_proto::StoreError;

/// The flags or the environment do not say where the history is. The user has to correct them.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    #[error(transparent)]
    InvalidConnection(StoreError),
    #[error(transparent)]
    NoHome(io::Error),
}

/// The history could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    NoHome(io::Error),
    #[error("cannot make {path}: {source}")]
    CannotCreateHome { path: PathBuf, source: io::Error },
    #[error("cannot make a scratch folder: {0}")]
    CannotCreateScratchFolder(io::Error),
    #[error(
        "{0} is on a network file system, which cannot take so many jobs; import fewer, set \
         SNUGFIT_HOME to a local folder, or give --collector"
    )]
    BulkImportOnNetwork(PathBuf),
    #[error("{causes}")]
    CannotSpool { causes: String },
    #[error("{0}; the profile waits in the spool")]
    NotDelivered(StoreError),
    #[error("the store cannot take profiles now: {reason}")]
    StoreNotReady { reason: String },
    #[error(transparent)]
    Store(#[from] StoreError),
}
