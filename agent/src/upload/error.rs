//! The reasons why a profile does not reach its store.

use std::io;

use snugfit_proto::StoreError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum UploadError {
    /// The agent's home folder, which holds the spool, is unknown.
    #[error(transparent)]
    NoHome(io::Error),
    /// The store could not be reached, or the spool could not be read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The store asked for the profiles to be sent again later.
    #[error("the store cannot take profiles now: {0}")]
    StoreBusy(String),
}
