//! This module parses the kinds of value that several history formats share.

use std::str::FromStr;

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

/// A message quotes at most this many characters of an invalid value.
const MAX_QUOTED_CHARS: usize = 40;

/// A field of a record holds text that is not a value of that field.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {excerpt:?} as {field}")]
pub(crate) struct InvalidField {
    field: &'static str,
    excerpt: String,
}

impl InvalidField {
    pub(crate) fn new(field: &'static str, text: &str) -> Self {
        Self {
            field,
            excerpt: text.chars().take(MAX_QUOTED_CHARS).collect(),
        }
    }
}

pub(crate) fn parse_number<T: FromStr>(field: &'static str, text: &str) -> Result<T, InvalidField> {
    text.parse().map_err(|_| InvalidField::new(field, text))
}

/// Parses a time with the first of the `strptime` patterns that matches. The time is taken to be in
/// this machine's zone, because schedulers print the local time and name no zone.
pub(crate) fn parse_local_time(
    field: &'static str,
    text: &str,
    patterns: &[&str],
) -> Result<Timestamp, InvalidField> {
    patterns
        .iter()
        .find_map(|pattern| DateTime::strptime(pattern, text).ok())
        .and_then(in_local_zone)
        .ok_or_else(|| InvalidField::new(field, text))
}

/// Returns the instant at which this machine's clock shows `time`.
pub(super) fn in_local_zone(time: DateTime) -> Option<Timestamp> {
    TimeZone::system().to_timestamp(time).ok()
}
