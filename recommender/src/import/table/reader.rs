//! This module turns the lines of a table into runs.

use std::{collections::HashMap, mem};

use csv_core::{ReadRecordResult, ReaderBuilder};
use snugfit_engine::sizing::LEAST_PLAUSIBLE_PEAK;
use snugfit_proto::{Bytes, Profile, ProfileId, text};
use uuid::Uuid;

use super::{
    cells::Cells,
    error::{HeaderError, RowError},
    header::{Header, is_header_with},
};
use crate::import::{
    lines::{Line, LineReader},
    row::Row,
};

/// No machine has this much memory, which is 64 TiB, so a larger peak is a mistake.
const MAX_PEAK: Bytes = Bytes::mib(64 << 20);

/// The columns of one kind of table, and the way to make a run of a row.
pub(crate) struct Schema {
    /// The required columns, in groups of alternatives. A table needs one column of each group.
    pub(crate) required_columns: &'static [&'static [&'static str]],
    /// Whether a column may come twice. `parse_row` then has to check that the two agree.
    pub(crate) allows_repeats: bool,
    /// The advice for a user whose table lacks a required column.
    pub(crate) remedy: &'static str,
    /// Makes a run of a row, in the given scope if there is one. It leaves the run's id empty if
    /// the row has none.
    pub(crate) parse_row: fn(&Cells<'_>, Option<&str>) -> Result<Option<Profile>, RowError>,
}

impl Schema {
    fn validate(&self, header: &Header) -> Result<(), HeaderError> {
        for &alternatives in self.required_columns {
            if !alternatives.iter().any(|title| header.has(title)) {
                return Err(HeaderError::MissingColumn {
                    alternatives,
                    remedy: self.remedy,
                });
            }
        }
        for title in self.required_columns.concat() {
            if header.repeats(title) && !self.allows_repeats {
                return Err(HeaderError::RepeatedColumn(title));
            }
        }
        Ok(())
    }
}

/// Returns whether a row is a spreadsheet's sum: a label such as `Total`, and otherwise only numbers.
/// A workload may be called `total`, so the label has to start with a capital.
fn is_total(cells: &[&str]) -> bool {
    const LABELS: [&str; 4] = ["total", "totals", "grand total", "sum"];
    let mut filled = cells.iter().filter(|cell| !cell.is_empty());
    let is_label = |cell: &str| {
        cell.starts_with(char::is_uppercase)
            && LABELS
                .iter()
                .any(|it| cell.trim_end_matches(':').eq_ignore_ascii_case(it))
    };
    filled.next().is_some_and(|cell| is_label(cell))
        && filled.all(|cell| !cell.contains(['-', '/']) && !cell.starts_with(char::is_alphabetic))
}

enum State {
    BeforeHeader,
    /// The last header was refused, so the rows below it are left out without a message each.
    HeaderRefused,
    InTable {
        header: Header,
        parser: Box<csv_core::Reader>,
    },
}

pub(crate) struct Reader<'a> {
    schema: &'static Schema,
    scope: Option<&'a str>,
    state: State,
    has_warned_of_units: bool,
    /// The number of rows without an id that have been read, by the digest of their content.
    occurrences: HashMap<Uuid, u32>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(schema: &'static Schema, scope: Option<&'a str>) -> Self {
        Self {
            schema,
            scope,
            state: State::BeforeHeader,
            has_warned_of_units: false,
            occurrences: HashMap::new(),
        }
    }

    /// Returns whether a line is a header. The first line is one, and concatenated files have more.
    fn is_header(&self, line: &str) -> bool {
        if matches!(self.state, State::BeforeHeader) {
            return true;
        }
        let has_digits = line.contains(|c: char| c.is_ascii_digit());
        !has_digits && is_header_with(line, &self.schema.required_columns.concat())
    }

    fn read_header(&mut self, line: &Line) -> Vec<Row> {
        if let Err(error) = text::validate_line_ends(&line.text) {
            self.state = State::HeaderRefused;
            return vec![Row::from_error(line.number, error)];
        }
        let header = Header::parse(&line.text);
        if let Err(error) = self.schema.validate(&header) {
            self.state = State::HeaderRefused;
            return vec![Row::from_error(line.number, error)];
        }
        let parser = Box::new(ReaderBuilder::new().delimiter(header.separator).build());
        self.state = State::InTable { header, parser };
        Vec::new()
    }

    fn read_row(&mut self, line: &Line) -> Result<Vec<Row>, RowError> {
        let State::InTable { header, parser } = &mut self.state else {
            return Ok(Vec::new());
        };
        let (unquoted, cell_ends) = unquote(parser, &line.text)?;
        let cells = split_cells(&unquoted, &cell_ends);
        if cells.iter().all(|cell| cell.is_empty()) {
            return Ok(Vec::new());
        }
        if is_total(&cells) {
            let remark = format!("line {} is a row of totals, and is left out", line.number);
            return Ok(vec![Row::Remark(remark)]);
        }
        let cells = Cells::new(header, cells)?;
        let Some(mut run) = (self.schema.parse_row)(&cells, self.scope)? else {
            return Ok(vec![Row::NoRun]);
        };
        let peak = run.memory.peak;
        if peak.is_some_and(|peak| peak > MAX_PEAK) {
            return Err(RowError::PeakTooLarge);
        }
        if run.id.is_empty() {
            run.id = self.derive_id(&run);
        }
        let mut rows = vec![Row::from_profile(line.number, Some(run))];
        if !self.has_warned_of_units && peak.is_some_and(|peak| peak < LEAST_PLAUSIBLE_PEAK) {
            self.has_warned_of_units = true;
            rows.push(Row::Remark(format!(
                "line {} has a peak under 64 KiB. Peaks are in bytes, and such a one lowers \
                 nothing",
                line.number
            )));
        }
        Ok(rows)
    }

    /// Makes an id from a run's content. Equal rows of one file are different tasks and get
    /// different ids, but they get the same ids again when the file is imported again.
    fn derive_id(&mut self, run: &Profile) -> ProfileId {
        // Stored ids depend on this exact JSON, so neither its parts nor their order may change.
        let content = (
            &run.workload,
            &run.job_id,
            &run.task_id,
            run.started_at,
            run.duration,
            run.memory.peak,
        );
        let digest = digest(&serde_json::to_string(&content).unwrap_or_default());
        let occurrences = self.occurrences.entry(digest).or_default();
        // The time comes first, so that the ids of later runs sort after those already stored.
        let id = format!(
            "row/{:013}/{}/{occurrences}",
            run.started_at.as_millisecond(),
            digest.simple()
        );
        *occurrences += 1;
        ProfileId::fit(&id)
    }
}

impl LineReader for Reader<'_> {
    fn read_line(&mut self, line: &Line) -> Vec<Row> {
        if self.is_header(&line.text) {
            return self.read_header(line);
        }
        self.read_row(line)
            .unwrap_or_else(|error| vec![Row::from_error(line.number, error)])
    }

    fn skip_line(&mut self, masked: &Line) -> Vec<Row> {
        // The titles that a schema uses are ASCII, so a masked header still places their columns.
        if self.is_header(&masked.text) {
            self.read_header(masked)
        } else {
            Vec::new()
        }
    }

    fn finish(&mut self) -> Vec<Row> {
        Vec::new()
    }
}

/// Returns a hash of `content`. Stored ids hold such hashes, so the algorithm must not change.
pub(crate) fn digest(content: &str) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, content.as_bytes())
}

/// Returns the text of a line's cells without quotes and separators, and the end of each cell in
/// it. Each line is parsed alone, so that a stray quote costs one row and not the rest of the file.
fn unquote(parser: &mut csv_core::Reader, line: &str) -> Result<(String, Vec<usize>), RowError> {
    let input = [line, "\n"].concat();
    let mut unquoted = vec![0; input.len()];
    let mut cell_ends = vec![0; input.len() + 1];
    parser.reset();
    let (result, _, length, count) =
        parser.read_record(input.as_bytes(), &mut unquoted, &mut cell_ends);
    if result != ReadRecordResult::Record {
        return Err(RowError::UnclosedQuote);
    }
    unquoted.truncate(length);
    cell_ends.truncate(count);
    Ok((text::validate(unquoted)?, cell_ends))
}

/// Quotes and separators are ASCII, so each cell ends at the boundary of a character.
fn split_cells<'a>(unquoted: &'a str, cell_ends: &[usize]) -> Vec<&'a str> {
    let mut start = 0;
    let cell = |&end| unquoted[mem::replace(&mut start, end)..end].trim();
    cell_ends.iter().map(cell).collect()
}
