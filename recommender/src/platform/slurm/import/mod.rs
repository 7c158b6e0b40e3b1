//! Slurm's records of past jobs.

mod job;
mod sacct;

use crate::import::HistoryFormat;

pub(super) const FORMATS: [HistoryFormat; 1] = [HistoryFormat {
    description: "`sacct --parsable2`",
    starts_here: sacct::is_header,
    has_header: true,
    rows: |lines, defaults| lines.through(sacct::Reader::new(defaults)),
}];
