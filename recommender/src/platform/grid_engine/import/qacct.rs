//! What `qacct -j` prints: a block of names and values for each job.

use std::collections::BTreeMap;

use snugfit_proto::{Bytes, ClusterTask, Profile, Scheduler};

use super::record::Record;
use crate::import::{Defaults, Line, LineReader, Row, local_time, number, unreadable};

/// Those of Son of Grid Engine, of Univa's and of Open Cluster Scheduler.
const TIMES: [&str; 3] = [
    "%a %b %e %H:%M:%S %Y",
    "%m/%d/%Y %H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
];
const KEYS: [&str; 16] = [
    "qname",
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
    "category",
];

pub(super) fn starts_here(line: &str) -> bool {
    matches!(
        line.split_whitespace().collect::<Vec<_>>()[..],
        ["qname", _]
    )
}

pub(super) struct Reader<'a> {
    scope: Option<&'a str>,
    first_line: u64,
    block: BTreeMap<&'static str, String>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(defaults: Defaults<'a>) -> Self {
        Self {
            scope: defaults.scope,
            first_line: 0,
            block: BTreeMap::new(),
        }
    }

    fn read(&self) -> Result<Option<Profile>, String> {
        let text = |key| {
            self.block
                .get(key)
                .map(String::as_str)
                .ok_or_else(|| format!("this job's block has no {key}"))
        };
        // `failed` and `exit_status` may be followed by words.
        let word = |key| Ok::<_, String>(text(key)?.split(' ').next().unwrap_or_default());
        let seconds = |key| number(key, word(key)?.trim_end_matches('s'));
        if text("start_time")? == "-/-" {
            return Ok(None);
        }
        let record = Record {
            task: ClusterTask {
                scheduler: Scheduler::GridEngine,
                job: number("jobnumber", text("jobnumber")?)?,
                array_index: text("taskid")?.parse().ok().filter(|&index| index > 0),
                submitted_at_s: Some(
                    local_time("qsub_time", text("qsub_time")?, &TIMES)?.as_second(),
                ),
                name: text("jobname")?.into(),
                owner: text("owner")?.into(),
            },
            started_at: local_time("start_time", text("start_time")?, &TIMES)?,
            wall_s: seconds("ru_wallclock")?,
            cpu_s: seconds("cpu")?,
            failed: number("failed", word("failed")?)?,
            exit_status: number("exit_status", word("exit_status")?)?,
            slots: number("slots", text("slots")?)?,
            largest_process: largest_process(text("ru_maxrss")?)?,
            sampled_sum: size("maxvmem", text("maxvmem")?, 1)?,
            category: text("category").unwrap_or_default(),
            is_part: text("pe_taskid").is_ok_and(|task| task != "NONE"),
        };
        Ok(Some(record.into_profile(self.scope)))
    }
}

impl LineReader for Reader<'_> {
    fn take(&mut self, line: Line) -> Vec<Row> {
        let (key, value) = line
            .text
            .split_once(char::is_whitespace)
            .unwrap_or((&line.text, ""));
        let Some(key) = KEYS.into_iter().find(|known| *known == key) else {
            return Vec::new();
        };
        let ended = if key == "qname" || self.block.contains_key(key) {
            self.finish()
        } else {
            Vec::new()
        };
        if self.block.is_empty() {
            self.first_line = line.number;
        }
        self.block.insert(key, value.trim().into());
        ended
    }

    fn finish(&mut self) -> Vec<Row> {
        let row = (!self.block.is_empty()).then(|| Row::of(self.first_line, self.read()));
        self.block.clear();
        row.into_iter().collect()
    }
}

/// The figure is in KiB, and Son of Grid Engine labels it as if it were bytes: 801 MiB is `801.113KB`.
fn largest_process(text: &str) -> Result<Bytes, String> {
    size(
        "ru_maxrss",
        text,
        if text.ends_with(['K', 'M', 'G', 'T']) {
            1
        } else {
            1024
        },
    )
}

fn size(field: &str, text: &str, unit: u64) -> Result<Bytes, String> {
    let count = text.trim_end_matches('B');
    let power = count
        .chars()
        .last()
        .and_then(|letter| "KMGT".find(letter))
        .map_or(0, |index| index + 1);
    let count: f64 = count[..count.len() - power.min(1)]
        .parse()
        .map_err(|_| unreadable(field, text))?;
    Ok(Bytes(unit << (10 * power)).scaled(count))
}
