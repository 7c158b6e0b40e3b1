//! This module splits a row of sacct's output into cells, and reads the values that the rows of
//! jobs and of steps have in common.

use std::{cmp::Ordering, collections::BTreeMap};

use jiff::Timestamp;

use super::{
    error::RowError,
    values::{parse_count, parse_seconds},
};
use crate::import::{InvalidField, parse_local_time};

/// The columns besides JobName that hold free text, in which sacct does not escape a `|`.
const OTHER_FREE_TEXT: [&str; 4] = ["submitline", "workdir", "comment", "constraints"];

/// The cells of one row, by the titles of their columns in lower case.
pub(super) struct Cells<'a>(BTreeMap<&'a str, String>);

impl<'a> Cells<'a> {
    /// Splits a row. If it has more cells than there are titles, the job's name holds a `|`.
    pub(super) fn split(titles: &'a [String], line: &str) -> Result<Self, RowError> {
        let pieces: Vec<_> = line.split('|').collect();
        let bars_in_name = bars_in_name(titles, &pieces)?;
        let name_column = column(titles, "jobname");
        let mut cells = BTreeMap::new();
        for (index, title) in titles.iter().enumerate() {
            let cell = match index.cmp(&name_column) {
                Ordering::Less => pieces[index].to_owned(),
                Ordering::Equal => pieces[index..=index + bars_in_name].join("|"),
                Ordering::Greater => pieces[index + bars_in_name].to_owned(),
            };
            cells.insert(title.as_str(), cell);
        }
        Ok(Self(cells))
    }

    pub(super) fn from_pairs(pairs: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        Self(pairs.into_iter().collect())
    }

    /// Returns a cell's text, or `None` if it is absent or empty. An empty cell never means zero.
    pub(super) fn text(&self, title: &str) -> Option<&str> {
        let text = self.0.get(title)?.trim();
        (!text.is_empty()).then_some(text)
    }

    /// Returns the value that `parse` finds in a cell, or `None` if the cell is absent or empty.
    pub(super) fn parse<T>(
        &self,
        title: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, InvalidField> {
        let Some(text) = self.text(title) else {
            return Ok(None);
        };
        match parse(text) {
            Some(value) => Ok(Some(value)),
            None => Err(InvalidField::new(title, text)),
        }
    }

    /// Returns the row's id, such as `12` for a job, `12_3` for a task and `12.batch` for a step.
    pub(super) fn id(&self) -> &str {
        self.text("jobid").unwrap_or_default()
    }

    /// Returns a resource's value from a cell that holds a list such as `cpu=6,mem=852M,node=1`.
    pub(super) fn listed(&self, title: &str, resource: &str) -> Option<&str> {
        self.text(title)?
            .split(',')
            .find_map(|item| item.strip_prefix(resource)?.strip_prefix('='))
    }

    /// Returns how much of a resource the job was given or, failing that, asked for.
    pub(super) fn allocated(&self, resource: &str) -> Option<&str> {
        self.listed("alloctres", resource)
            .or_else(|| self.listed("reqtres", resource))
    }

    /// Returns the count in the first of the columns that has one, or else the allocated amount of
    /// `resource`.
    pub(super) fn count(
        &self,
        titles: &[&'static str],
        resource: &str,
    ) -> Result<Option<u32>, InvalidField> {
        match titles.iter().find(|title| self.text(title).is_some()) {
            Some(title) => self.parse(title, parse_count),
            None => Ok(self.allocated(resource).and_then(parse_count)),
        }
    }

    /// Returns the job's GPUs. A site may count them by model, in all, or both ways.
    pub(super) fn gpus(&self) -> Option<u32> {
        if let Some(total) = self.allocated("gres/gpu") {
            return parse_count(total);
        }
        let items = self.text("alloctres").or(self.text("reqtres"))?.split(',');
        let of_model = |item: &str| parse_count(item.strip_prefix("gres/gpu:")?.split_once('=')?.1);
        items.filter_map(of_model).reduce(u32::saturating_add)
    }

    /// Returns the time in a cell, which holds a local time or the seconds since 1970.
    pub(super) fn time(&self, title: &'static str) -> Result<Option<Timestamp>, InvalidField> {
        let text = match self.text(title) {
            None | Some("Unknown" | "None") => return Ok(None),
            Some(text) => text,
        };
        if let Ok(seconds) = text.parse()
            && let Ok(time) = Timestamp::from_second(seconds)
        {
            return Ok(Some(time));
        }
        parse_local_time(title, text, &["%Y-%m-%dT%H:%M:%S"]).map(Some)
    }

    /// Returns how many seconds the job or step ran, from whichever columns the row has.
    pub(super) fn elapsed_s(&self) -> Result<Option<f64>, InvalidField> {
        let start_to_end = match (self.time("start")?, self.time("end")?) {
            (Some(start), Some(end)) => Some(end.duration_since(start).as_secs_f64()),
            _ => None,
        };
        let formatted = self.parse("elapsed", parse_seconds)?;
        let raw = self.parse("elapsedraw", |text| text.parse().ok())?;
        Ok(formatted.or(raw).or(start_to_end))
    }

    /// Returns the state in upper case, without an addition such as `by 1000` or `+`.
    pub(super) fn state(&self) -> String {
        let text = self.text("state").unwrap_or_default();
        let first_word = text.split([' ', '+']).next().unwrap_or_default();
        first_word.to_ascii_uppercase()
    }

    /// Returns whether SIGKILL ended the job or step. Without an exit code, a cancellation counts.
    pub(super) fn was_killed(&self) -> bool {
        match self.text("exitcode") {
            Some(code) => code.ends_with(":9"),
            None => self.state() == "CANCELLED",
        }
    }
}

/// Returns the index of a column that every accepted header has.
fn column(titles: &[String], title: &str) -> usize {
    let index = titles.iter().position(|other| other == title);
    index.unwrap_or_default()
}

/// Returns how many of a row's `|` characters are part of the job's name. The name takes as many of
/// the surplus ones as leaves a state in the column State.
fn bars_in_name(titles: &[String], pieces: &[&str]) -> Result<usize, RowError> {
    let found = pieces.len();
    let expected = titles.len();
    let Some(surplus) = found.checked_sub(expected) else {
        return Err(RowError::TooFewColumns { found, expected });
    };
    let name_column = column(titles, "jobname");
    let state_column = column(titles, "state");
    let in_name = if state_column > name_column {
        (0..=surplus)
            .find(|bars| looks_like_state(pieces[state_column + bars]))
            .unwrap_or(0)
    } else {
        surplus
    };
    let other_text_column = titles
        .iter()
        .rposition(|title| OTHER_FREE_TEXT.contains(&title.as_str()));
    let is_ambiguous = match other_text_column {
        // Only a state between the name and the other text shows which of them holds a `|`.
        Some(other) => surplus > 0 && (other < name_column || state_column < name_column),
        None => in_name < surplus,
    };
    if is_ambiguous {
        return Err(RowError::AmbiguousColumns { found, expected });
    }
    Ok(in_name)
}

/// Returns whether the text starts with six capitals or underscores, as each of Slurm's states
/// does.
fn looks_like_state(text: &str) -> bool {
    let is_state_letter = |byte: &u8| byte.is_ascii_uppercase() || *byte == b'_';
    let start = text.as_bytes().get(..6);
    start.is_some_and(|start| start.iter().all(is_state_letter))
}
