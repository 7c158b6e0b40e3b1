//! This module reads the output of `recommend export`, which has one JSON profile on each line.

use snugfit_proto::{JsonError, Profile};

use super::format::HistoryFormat;

pub(super) const FORMAT: HistoryFormat = HistoryFormat {
    description: "the output of `recommend export`",
    starts_here: |line| line.starts_with('{') && line != "{",
    has_header: false,
    rows: |lines, _| lines.skip_comments().parse_each(parse_line),
};

#[derive(Debug, thiserror::Error)]
#[error("{0}; each line holds one profile")]
struct InvalidProfile(#[from] JsonError);

fn parse_line(line: &str) -> Result<Option<Profile>, InvalidProfile> {
    Ok(Some(Profile::from_json(line.as_bytes())?))
}
