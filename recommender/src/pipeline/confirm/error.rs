//! The reasons why a limit cannot be set.

use std::{io, path::PathBuf};

use serde::{Deserialize, Serialize};

/// The reason why one way of limiting a command does not work.
#[derive(Debug, thiserror::Error)]
pub(super) enum LimitError {
    #[error("no {0} controller is mounted")]
    NotMounted(&'static str),
    #[error("{folder} does not pass the {controller} controller on to its children")]
    NotDelegated {
        controller: &'static str,
        folder: PathBuf,
    },
    #[error("cannot write {0}: {1}")]
    CannotWrite(PathBuf, io::Error),
    #[error("cannot start it: {0}")]
    CannotStart(io::Error),
    /// The worker was not started, or did not answer. The text is the launcher's own explanation.
    #[error("{0}")]
    NoAnswer(String),
    #[error(transparent)]
    NotInForce(#[from] MissingLimit),
}

/// A limit that was asked for, and that the worker did not find on its own cgroup.
#[derive(Clone, Copy, Debug, thiserror::Error, Serialize, Deserialize)]
pub(super) enum MissingLimit {
    #[error("the memory limit is not in force")]
    Memory,
    #[error("swap cannot be turned off")]
    Swap,
    #[error("the CPU limit is not in force")]
    Cpu,
}
