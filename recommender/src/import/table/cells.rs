//! This module reads the cells of a row, with numbers and times as any locale writes them.

use jiff::{
    Timestamp,
    civil::{Date, DateTime},
};

use super::{error::RowError, header::Header};
use crate::import::field::{InvalidField, in_local_zone};

const DATE_PATTERNS: [&str; 7] = [
    "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%Y-%m-%d", "%d-%b-%Y", "%d %b %Y",
];
const CLOCK_PATTERNS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

/// The words that programs write in place of a missing value.
const MISSING_VALUE_WORDS: [&str; 4] = ["na", "n/a", "nan", "null"];

/// A bare number above this is a time since 1970. A smaller one may be a date such as 20260325.
const MIN_EPOCH_SECONDS: f64 = 1e8;
/// A time since 1970 above this is in milliseconds, because in seconds it would be past year 5000.
const MIN_EPOCH_MILLIS: f64 = 1e11;

/// One row of a table, whose cells are found by the titles of their columns.
pub(crate) struct Cells<'a> {
    header: &'a Header,
    /// The row's cells, of which there is at least one for each column.
    cells: Vec<&'a str>,
}

impl<'a> Cells<'a> {
    /// Pairs a row with its header. Cells beyond the last column are allowed if they are empty.
    pub(super) fn new(header: &'a Header, cells: Vec<&'a str>) -> Result<Self, RowError> {
        let found = cells.len();
        let expected = header.titles.len();
        if found < expected || cells[expected..].iter().any(|cell| !cell.is_empty()) {
            return Err(RowError::CellCount { found, expected });
        }
        Ok(Self { header, cells })
    }

    /// Returns a cell's text, or `None` if the column is absent or the cell is empty or a dash.
    pub(crate) fn text(&self, title: &str) -> Option<&str> {
        match self.cells[self.header.column(title)?] {
            "" | "-" => None,
            text => Some(text),
        }
    }

    /// Returns the value that `parse` finds in a cell, or `None` if the cell has no value.
    pub(crate) fn parse<T>(
        &self,
        title: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, InvalidField> {
        let Some(text) = self.text(title) else {
            return Ok(None);
        };
        let is_text = |word: &&str| text.eq_ignore_ascii_case(word);
        if MISSING_VALUE_WORDS.iter().any(is_text) {
            return Ok(None);
        }
        match parse(text) {
            Some(value) => Ok(Some(value)),
            None => Err(InvalidField::new(title, text)),
        }
    }

    /// Does the same as [`Self::parse`] for a column that may come twice, rounded and in full. It
    /// returns the value of a cell that is a bare number, provided that the others `agree` with it.
    pub(crate) fn parse_repeated<T: Copy>(
        &self,
        title: &'static str,
        parse: impl Fn(&str) -> Option<T>,
        agree: impl Fn(T, T) -> bool,
    ) -> Result<Option<T>, RowError> {
        let Some(mut value) = self.parse(title, &parse)? else {
            return Ok(None);
        };
        let columns = self.header.titles.iter().zip(&self.cells);
        for (_, text) in columns.filter(|(other, _)| *other == title).skip(1) {
            match parse(text) {
                Some(other) if !agree(value, other) => {
                    return Err(RowError::ColumnsDisagree(title));
                }
                Some(exact) if text.parse::<u64>().is_ok() => value = exact,
                Some(_) => {}
                None => return Err(RowError::ColumnsDisagree(title)),
            }
        }
        Ok(Some(value))
    }

    pub(crate) fn number(&self, title: &'static str) -> Result<Option<f64>, InvalidField> {
        self.parse(title, |text| self.parse_decimal(text))
    }

    /// Parses a number that is not negative. Its digits may be grouped, and its decimal mark may be
    /// a point or a comma.
    pub(crate) fn parse_decimal(&self, text: &str) -> Option<f64> {
        // Most cells are plain integers, and this many digits always lie within the range.
        if text.len() <= 15
            && let Ok(integer) = text.parse::<u64>()
        {
            return Some(integer as f64);
        }
        let plain = text
            .replace(
                [self.grouping_mark(text), ' ', '\u{a0}', '\u{202f}', '\''],
                "",
            )
            .replace(',', ".");
        let number: f64 = plain.parse().ok()?;
        (0.0..1e18).contains(&number).then_some(number)
    }

    /// Returns which of the point and the comma groups the digits of a number.
    fn grouping_mark(&self, text: &str) -> char {
        let Some((before_comma, after_comma)) = text.split_once(',') else {
            let has_several_points = text.matches('.').count() > 1;
            return if has_several_points { '.' } else { ',' };
        };
        let is_decimal_comma = if after_comma.contains([',', '.']) {
            false
        } else if before_comma.contains('.') {
            true
        } else {
            // A lone comma before three digits groups them, except after a zero or in a table that
            // is separated by semicolons, as those from locales with a decimal comma are.
            after_comma.len() != 3 || before_comma == "0" || self.header.separator == b';'
        };
        if is_decimal_comma { '.' } else { ',' }
    }

    /// Returns the time in a cell. A time with no offset is local, and a bare number counts seconds
    /// or milliseconds since 1970.
    pub(crate) fn time(&self, title: &'static str) -> Result<Option<Timestamp>, RowError> {
        let Some(text) = self.text(title) else {
            return Ok(None);
        };
        match self.parse_time(text)? {
            Some(time) if time >= Timestamp::UNIX_EPOCH => Ok(Some(time)),
            _ => Err(RowError::InvalidTime(InvalidField::new(title, text))),
        }
    }

    /// Returns `None` if the text is no time, and an error if it could be either of two times.
    fn parse_time(&self, text: &str) -> Result<Option<Timestamp>, RowError> {
        if let Some(count) = self.parse_decimal(text)
            && count > MIN_EPOCH_SECONDS
            && !text.contains(' ')
        {
            let millis = if count > MIN_EPOCH_MILLIS {
                count
            } else {
                count * 1000.0
            };
            return Ok(Timestamp::from_millisecond(millis as i64).ok());
        }
        if let Ok(time) = text.parse::<Timestamp>() {
            return Ok(Some(time));
        }
        if let Ok(local) = text.parse::<DateTime>()
            && let Some(time) = in_local_zone(local)
        {
            return Ok(Some(time));
        }
        let mut candidates: Vec<_> = DATE_PATTERNS
            .into_iter()
            .filter_map(|pattern| parse_with_date_pattern(pattern, text))
            .filter(|time| time.year() >= 1970)
            .collect();
        candidates.dedup();
        match candidates[..] {
            [] => Ok(None),
            [time] => Ok(in_local_zone(time)),
            _ => Err(RowError::AmbiguousDate(text.into())),
        }
    }
}

/// Parses a date in the given pattern, which a time of day may follow.
fn parse_with_date_pattern(pattern: &str, text: &str) -> Option<DateTime> {
    for clock in CLOCK_PATTERNS {
        if let Ok(time) = DateTime::strptime(format!("{pattern} {clock}"), text) {
            return Some(time);
        }
    }
    Date::strptime(pattern, text).ok().map(DateTime::from)
}
