//! This module defines the error that reading or editing a file reports to the user.

/// The reason why a file cannot be read or edited.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Problem {
    /// The number of the line at fault, counted from one, or `None` if no single line is at fault.
    pub(crate) line: Option<usize>,
    /// The text that tells the user what is wrong and, where possible, what to do about it.
    pub(crate) message: String,
}

impl Problem {
    /// Creates a problem that concerns the whole file.
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            line: None,
            message: message.into(),
        }
    }

    /// Creates a problem that concerns one line.
    pub(crate) fn at(line: usize, message: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            message: message.into(),
        }
    }
}
