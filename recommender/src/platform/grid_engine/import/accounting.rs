//! This module reads Grid Engine's accounting file, which has a job on each line, in fields that
//! colons separate. Positions of fields are counted from one, as in accounting(5).

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, ClusterTask, Profile, Scheduler, grid_engine_account, grid_engine_seconds,
};

use super::record::Record;
use crate::import::{HistoryFormat, InvalidField, parse_number};

pub(super) const FORMAT: HistoryFormat = HistoryFormat {
    description: "Grid Engine's accounting file",
    starts_here: |line| line.starts_with("# Version: ") || parse_line(line, None).is_ok(),
    has_header: false,
    rows: |lines, defaults| {
        lines
            .skip_comments()
            .parse_each(move |line| parse_line(line, defaults.scope))
    },
};

/// Every variant of Grid Engine writes at least this many fields.
const MIN_FIELDS: usize = 45;
/// The position of the category, which is the field that holds the job's request.
const CATEGORY: usize = 40;

#[derive(Debug, thiserror::Error)]
enum RecordError {
    #[error("it has {0} fields, and an accounting record has at least {MIN_FIELDS}")]
    TooFewFields(usize),
    #[error(transparent)]
    InvalidField(#[from] InvalidField),
}

/// The fields of one line.
struct Fields<'a> {
    /// The pieces of the line between its colons.
    pieces: Vec<&'a str>,
    /// The number of colons that are part of the category, which Grid Engine does not escape.
    category_colons: usize,
}

impl<'a> Fields<'a> {
    fn split(line: &'a str) -> Result<Self, RecordError> {
        let pieces: Vec<&str> = line.split(':').collect();
        if pieces.len() < MIN_FIELDS {
            return Err(RecordError::TooFewFields(pieces.len()));
        }
        // The three fields after the category are a number, the name of a task and a number.
        let is_number = |index: usize| pieces[index].parse::<f64>().is_ok();
        let follows_category =
            |index| is_number(index) && !is_number(index + 1) && is_number(index + 2);
        let category_colons = (0..=pieces.len() - MIN_FIELDS)
            .find(|colons| follows_category(CATEGORY + colons))
            .unwrap_or(0);
        Ok(Self {
            pieces,
            category_colons,
        })
    }

    /// Returns the field at any position other than that of the category.
    fn get(&self, position: usize) -> &'a str {
        if position > CATEGORY {
            self.pieces[position - 1 + self.category_colons]
        } else {
            self.pieces[position - 1]
        }
    }

    fn category(&self) -> String {
        self.pieces[CATEGORY - 1..CATEGORY + self.category_colons].join(":")
    }

    /// Returns the time in a field as seconds since 1970.
    fn seconds(&self, name: &'static str, position: usize) -> Result<i64, InvalidField> {
        let text = self.get(position);
        grid_engine_seconds(text).ok_or_else(|| InvalidField::new(name, text))
    }
}

/// Returns the run that a line records, or `None` if the job never started.
fn parse_line(line: &str, scope: Option<&str>) -> Result<Option<Profile>, RecordError> {
    let fields = Fields::split(line)?;
    let job = parse_number("a job's number", fields.get(6))?;
    let started_at_s = fields.seconds("the start time", 10)?;
    // A job that is no array has the task number zero.
    let task_number = parse_number("a task's number", fields.get(36))?;
    let record = Record {
        task: ClusterTask {
            scheduler: Scheduler::GridEngine,
            job,
            array_index: (task_number > 0).then_some(task_number),
            submitted_at_s: Some(fields.seconds("the submission time", 9)?),
            name: fields.get(5).into(),
            owner: fields.get(4).into(),
        },
        queue: fields.get(1),
        account: grid_engine_account(fields.get(32), fields.get(7)),
        started_at: Timestamp::from_second(started_at_s)
            .map_err(|_| InvalidField::new("the start time", fields.get(10)))?,
        wall_s: parse_number("ru_wallclock", fields.get(14))?,
        cpu_s: parse_number("cpu", fields.get(37))?,
        failure_code: parse_number("failed", fields.get(12))?,
        exit_status: parse_number("exit_status", fields.get(13))?,
        slots: parse_number("slots", fields.get(35))?,
        largest_process: Bytes(1024).scaled(parse_number("ru_maxrss", fields.get(17))?),
        maxvmem: Bytes(1).scaled(parse_number("maxvmem", fields.get(43))?),
        maxrss: Bytes(0),
        category: &fields.category(),
        is_parallel_task: fields.get(42) != "NONE",
    };
    Ok((started_at_s > 0).then(|| record.into_profile(scope)))
}
