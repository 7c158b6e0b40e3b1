//! This module reads what `qacct -j` prints, which is a block of keys and values for each job.

use std::{collections::BTreeMap, str::FromStr};

use jiff::Timestamp;
use snugfit_proto::{Bytes, ClusterTask, Profile, Scheduler, grid_engine_account};

use super::record::Record;
use crate::import::{
    HistoryFormat, InvalidField, Line, LineReader, MASK, Row, parse_local_time, parse_number,
};

pub(super) const FORMAT: HistoryFormat = HistoryFormat {
    description: "`qacct -j`",
    starts_here: |line| {
        matches!(
            line.split_whitespace().collect::<Vec<_>>()[..],
            [FIRST_KEY, _]
        )
    },
    has_header: true,
    rows: |lines, defaults| {
        lines.parse_with(Reader {
            scope: defaults.scope,
            block: None,
        })
    },
};

/// The patterns in which Son of Grid Engine, Univa's and Open Cluster Scheduler print a time.
const TIME_PATTERNS: [&str; 3] = [
    "%a %b %e %H:%M:%S %Y",
    "%m/%d/%Y %H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
];

/// The key with which every block starts.
const FIRST_KEY: &str = "qname";

/// The keys that are read. A line with any other key is ignored.
const KEYS: [&str; 19] = [
    FIRST_KEY,
    "project",
    "account",
    "owner",
    "jobname",
    "jobnumber",
    "taskid",
    "pe_taskid",
    "qsub_time",
    "start_time",
    "slots",
    "failed",
    "exit_status",
    "ru_wallclock",
    "ru_maxrss",
    "cpu",
    "maxvmem",
    "maxrss",
    "category",
];

#[derive(Debug, thiserror::Error)]
enum BlockError {
    #[error("this job's block has no {0}")]
    MissingKey(&'static str),
    #[error(transparent)]
    InvalidField(#[from] InvalidField),
}

struct Reader<'a> {
    scope: Option<&'a str>,
    /// The block to which the next line may belong.
    block: Option<Block>,
}

impl LineReader for Reader<'_> {
    fn read_line(&mut self, line: &Line) -> Vec<Row> {
        let (key, value) = split_key(&line.text);
        let Some(key) = KEYS.into_iter().find(|known| *known == key) else {
            return Vec::new();
        };
        // A repeated key starts a block too, in case that block's first line is missing.
        let is_repeated = |block: &Block| block.values.contains_key(key);
        let rows = if key == FIRST_KEY || self.block.as_ref().is_some_and(is_repeated) {
            self.finish()
        } else {
            Vec::new()
        };
        let block = self.block.get_or_insert_with(|| Block::new(line.number));
        block.values.insert(key, value.into());
        rows
    }

    fn skip_line(&mut self, masked: &Line) -> Vec<Row> {
        // The line is read for its key, which may end the block before it.
        let rows = self.read_line(masked);
        let is_value_needed = match split_key(&masked.text).0 {
            key @ (FIRST_KEY | "project" | "account") => {
                if let Some(block) = &mut self.block {
                    block.values.remove(key);
                }
                false
            }
            // A masked `pe_taskid` still differs from `NONE`, and that block has to be kept,
            // because it makes its job's peak a lower bound.
            "pe_taskid" => false,
            // A key that cannot be read could be any of those that are needed.
            key => key.is_empty() || key.contains(MASK) || KEYS.contains(&key),
        };
        if is_value_needed && let Some(block) = &mut self.block {
            block.is_damaged = true;
        }
        rows
    }

    fn finish(&mut self) -> Vec<Row> {
        match self.block.take() {
            Some(block) if !block.is_damaged => {
                let profile = block.to_profile(self.scope);
                vec![Row::from_result(block.first_line, profile)]
            }
            _ => Vec::new(),
        }
    }
}

/// Splits a line into its key and its value.
fn split_key(line: &str) -> (&str, &str) {
    match line.split_once(char::is_whitespace) {
        Some((key, value)) => (key, value.trim()),
        None => (line, ""),
    }
}

/// The lines that describe one job.
struct Block {
    first_line: u64,
    values: BTreeMap<&'static str, String>,
    /// Whether a needed line was unreadable. That line has been reported, and the job is left out.
    is_damaged: bool,
}

impl Block {
    fn new(first_line: u64) -> Self {
        Self {
            first_line,
            values: BTreeMap::new(),
            is_damaged: false,
        }
    }

    /// Returns the run that the block records, or `None` if the job never started.
    fn to_profile(&self, scope: Option<&str>) -> Result<Option<Profile>, BlockError> {
        if self.text("start_time")? == "-/-" {
            return Ok(None);
        }
        let record = Record {
            task: ClusterTask {
                scheduler: Scheduler::GridEngine,
                job: self.number("jobnumber")?,
                // A job that is no array has the task number `undefined` or zero.
                array_index: self.text("taskid")?.parse().ok().filter(|&index| index > 0),
                submitted_at_s: Some(self.time("qsub_time")?.as_second()),
                name: self.text("jobname")?.into(),
                owner: self.text("owner")?.into(),
            },
            queue: self.text(FIRST_KEY).unwrap_or_default(),
            account: grid_engine_account(
                self.text("project").unwrap_or_default(),
                self.text("account").unwrap_or_default(),
            ),
            started_at: self.time("start_time")?,
            wall_s: self.seconds("ru_wallclock")?,
            cpu_s: self.seconds("cpu")?,
            failure_code: parse_number("failed", self.first_word("failed")?)?,
            exit_status: parse_number("exit_status", self.first_word("exit_status")?)?,
            slots: self.number("slots")?,
            largest_process: parse_ru_maxrss(self.text("ru_maxrss")?)?,
            maxvmem: parse_size("maxvmem", self.text("maxvmem")?, 1)?,
            maxrss: parse_size("maxrss", self.text("maxrss").unwrap_or("0"), 1)?,
            category: self.text("category").unwrap_or_default(),
            is_parallel_task: self.text("pe_taskid").is_ok_and(|task| task != "NONE"),
        };
        Ok(Some(record.into_profile(scope)))
    }

    fn text(&self, key: &'static str) -> Result<&str, BlockError> {
        let value = self.values.get(key).ok_or(BlockError::MissingKey(key))?;
        Ok(value)
    }

    /// Returns a value without the explanation that may follow it, as in `137 (Killed)`.
    fn first_word(&self, key: &'static str) -> Result<&str, BlockError> {
        Ok(self.text(key)?.split(' ').next().unwrap_or_default())
    }

    fn number<T: FromStr>(&self, key: &'static str) -> Result<T, BlockError> {
        Ok(parse_number(key, self.text(key)?)?)
    }

    fn seconds(&self, key: &'static str) -> Result<f64, BlockError> {
        let count = self.first_word(key)?.trim_end_matches('s');
        Ok(parse_number(key, count)?)
    }

    fn time(&self, key: &'static str) -> Result<Timestamp, BlockError> {
        Ok(parse_local_time(key, self.text(key)?, &TIME_PATTERNS)?)
    }
}

/// Parses the peak of the job's largest process. The figure is in KiB unless it ends in a bare
/// letter such as `M`. Son of Grid Engine labels it as if it were bytes: 801 MiB is `801.113KB`.
fn parse_ru_maxrss(text: &str) -> Result<Bytes, InvalidField> {
    let has_true_unit = text.ends_with(['K', 'M', 'G', 'T']);
    parse_size("ru_maxrss", text, if has_true_unit { 1 } else { 1024 })
}

/// Parses a size such as `399.840MB`, whose units are powers of 1024, and multiplies it by
/// `factor`.
fn parse_size(field: &'static str, text: &str, factor: u64) -> Result<Bytes, InvalidField> {
    let quantity = text.trim_end_matches('B');
    let (count, power) = match quantity.chars().last().and_then(|last| "KMGT".find(last)) {
        Some(index) => (&quantity[..quantity.len() - 1], index + 1),
        None => (quantity, 0),
    };
    let count: f64 = count.parse().map_err(|_| InvalidField::new(field, text))?;
    Ok(Bytes(factor << (10 * power)).scaled(count))
}
