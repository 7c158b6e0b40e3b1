//! Grid Engine's records of past jobs.

mod accounting;
mod qacct;
mod record;

use crate::import::HistoryFormat;

pub(super) const FORMATS: [HistoryFormat; 2] = [
    HistoryFormat {
        description: "Grid Engine's accounting file",
        starts_here: accounting::starts_here,
        has_header: false,
        rows: |lines, defaults| {
            lines
                .without_comments()
                .each(move |text| accounting::read(text, defaults.scope))
        },
    },
    HistoryFormat {
        description: "`qacct -j`",
        starts_here: qacct::starts_here,
        has_header: true,
        rows: |lines, defaults| lines.through(qacct::Reader::new(defaults)),
    },
];
