//! The errors of the sled store.

use std::{array::TryFromSliceError, io, path::PathBuf};

use snugfit_proto::{Bytes, StoreError};

use crate::{error::describe, store::record::RecordError};

const DAMAGED: &str =
    "it is damaged; move the folder aside, and run `snugfit-collector restore` with a backup";

/// A failed or refused operation on a sled store.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SledError {
    #[error("cannot open the store in {}", path.display())]
    Open { path: PathBuf, source: Cause },
    #[error("the store in {} failed", path.display())]
    Operation { path: PathBuf, source: Cause },
    #[error(transparent)]
    Paused(#[from] Pause),
    #[error("it is being compacted already")]
    AlreadyCompacting,
}

impl From<SledError> for StoreError {
    fn from(error: SledError) -> Self {
        Self(describe(&error))
    }
}

/// The reason why a store that works accepts no reports for the moment.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Pause {
    #[error("the store is being compacted")]
    Compacting,
    #[error("the store's disk has less than {minimum} free")]
    LowDiskSpace { minimum: Bytes },
}

/// The reason why opening a store, or an operation on it, failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("another process has it open; if that is a collector, use --collector URL")]
    InUse,
    #[error("{DAMAGED}")]
    Damaged,
    #[error("{DAMAGED}")]
    UnreadableFormat(#[source] sled::Error),
    #[error("{DAMAGED}. To go on without its newest profiles, delete its file `commits`")]
    LostCommits,
    #[error(
        "its file records/{0:08} is missing or damaged; run `snugfit-collector compact`, which \
         saves the profiles in that file without their timelines"
    )]
    DamagedRecordFile(u32),
    #[error("it is some other program's sled database; choose another folder")]
    ForeignDatabase,
    #[error("a later release wrote it; upgrade snugfit")]
    NewerFormat,
    #[error("its files were deleted")]
    FilesDeleted,
    #[error("an earlier write failed")]
    EarlierWriteFailed,
    #[error("a write panicked")]
    WritePanicked,
    #[error("its disk is full")]
    DiskFull,
    #[error("its disk has no room for a copy")]
    NoSpaceForCopy,
    #[error("cannot unlock the copy")]
    UnlockCopy(#[source] io::Error),
    #[error("an index names a missing profile")]
    DanglingIndex,
    #[error(transparent)]
    InvalidCommitCount(#[from] TryFromSliceError),
    #[error(transparent)]
    Record(#[from] RecordError),
    #[error(transparent)]
    Sled(#[from] sled::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    FreeSpace(#[from] nix::Error),
    /// A step of a verification or a compaction failed, on this store or on its copy.
    #[error(transparent)]
    Step(Box<SledError>),
}

impl From<SledError> for Cause {
    fn from(error: SledError) -> Self {
        Self::Step(Box::new(error))
    }
}
