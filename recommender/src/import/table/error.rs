//! This module lists the reasons why the header or a row of a table is refused.

use snugfit_proto::text::NotUtf8;

use crate::import::field::InvalidField;

#[derive(Debug, thiserror::Error)]
pub(super) enum HeaderError {
    #[error("it has no column {}; {remedy}", alternatives.join(" or "))]
    MissingColumn {
        alternatives: &'static [&'static str],
        remedy: &'static str,
    },
    #[error("it has the column {0} twice; keep one")]
    RepeatedColumn(&'static str),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RowError {
    #[error("a quote is not closed on this line")]
    UnclosedQuote,
    #[error(transparent)]
    NotUtf8(#[from] NotUtf8),
    #[error("it has {found} cells, and the header {expected}")]
    CellCount { found: usize, expected: usize },
    #[error("its {0} is empty")]
    EmptyCell(&'static str),
    /// No cell names the workload. The field is the format's word for a workload.
    #[error("it names no {0}")]
    NoWorkload(&'static str),
    #[error(transparent)]
    InvalidCell(#[from] InvalidField),
    #[error("{0}; write succeeded, failed or out_of_memory")]
    InvalidOutcome(InvalidField),
    #[error("{0}; write YYYY-MM-DD HH:MM:SS")]
    InvalidTime(InvalidField),
    #[error("{0:?} may have the day or the month first; write YYYY-MM-DD")]
    AmbiguousDate(String),
    #[error("its two columns {0} disagree; keep one")]
    ColumnsDisagree(&'static str),
    #[error("its peak is over 64 TiB")]
    PeakTooLarge,
}
