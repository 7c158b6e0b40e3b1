//! This module lists the reasons why the header or a row of sacct's output is refused.

use super::command::COLUMNS;
use crate::import::InvalidField;

#[derive(Debug, thiserror::Error)]
pub(super) enum HeaderError {
    #[error(
        "its columns are not separated by |; run `sacct --parsable2 --noconvert --format={COLUMNS}`"
    )]
    NoSeparator,
    #[error("it has no {0}; run `sacct --parsable2 --noconvert --format={COLUMNS}`")]
    MissingColumn(&'static str),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RowError {
    #[error("it has {found} columns, and the header {expected}")]
    TooFewColumns { found: usize, expected: usize },
    #[error(
        "it has {found} columns, and the header {expected}, since sacct does not escape a | in \
         text; ask for JobName last, and for no other text"
    )]
    AmbiguousColumns { found: usize, expected: usize },
    #[error("this step does not follow its job's row")]
    StepWithoutJob,
    #[error(transparent)]
    InvalidField(#[from] InvalidField),
}
