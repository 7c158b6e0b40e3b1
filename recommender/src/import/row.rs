//! This module defines what reading a history yields.

use std::error::Error;

use snugfit_proto::Profile;

/// The result of reading one record of a history.
pub(crate) enum Row {
    /// A task that ran, with the number of the line on which its record starts.
    Run { line: u64, profile: Box<Profile> },
    /// A job that never started or has not ended.
    NoRun,
    /// A line or record that is left out. Each format has its own enum of errors for `why`.
    Bad { line: u64, why: Box<dyn Error> },
    /// A fact about the whole file that the user should know.
    Remark(String),
}

/// The rows of a history, in the order of the file.
pub(crate) type Rows<'a> = Box<dyn Iterator<Item = Row> + 'a>;

impl Row {
    /// Creates the row for a valid record, which has no profile if its job never ran to an end.
    pub(crate) fn from_profile(line: u64, profile: Option<Profile>) -> Self {
        match profile {
            Some(profile) => Self::Run {
                line,
                profile: Box::new(profile),
            },
            None => Self::NoRun,
        }
    }

    pub(crate) fn from_error(line: u64, error: impl Error + 'static) -> Self {
        Self::Bad {
            line,
            why: Box::new(error),
        }
    }

    pub(crate) fn from_result(
        line: u64,
        result: Result<Option<Profile>, impl Error + 'static>,
    ) -> Self {
        match result {
            Ok(profile) => Self::from_profile(line, profile),
            Err(error) => Self::from_error(line, error),
        }
    }
}
