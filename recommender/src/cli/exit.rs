//! This module defines the exit statuses of `recommend`, which later releases have to keep.

/// The exit status of a command. If several statuses apply, the command exits with the highest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exit {
    Done = 0,
    /// The command has no answer to give, or `check` has a finding that fails.
    NoAdvice = 1,
    /// The command line is wrong, or a file cannot be read or written.
    BadInput = 2,
    /// The collector or the local store has failed.
    StoreFailed = 3,
}

impl Exit {
    /// Returns the status for a history that has `count` bad lines. The other lines are still used,
    /// but the status shows that something was left out.
    pub(super) fn for_bad_lines(count: usize) -> Self {
        if count == 0 {
            Self::Done
        } else {
            Self::BadInput
        }
    }
}
