//! The verifier's snapshot, which holds the sizing of every workload so that a submission can be
//! answered without the store.
//!
//! Format 1 has one line of JSON for the site, and then one for each workload. Those lines are
//! sorted and start with their key, so that a binary search finds one in a few reads.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    path::Path,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;
use snugfit_engine::{
    resource::Measure,
    sizing::{Estimate, Goal, Peers, SafeSize, Sizing, is_complete},
};
use snugfit_proto::{Booked, Bytes, Profile, Scheduler, Workload};

use super::doubt::Doubt;
use crate::platform::Consumable;

const SCHEMA: u32 = 1;
/// Workloads and sites change, so a snapshot that nobody renews stops counting after this time.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Fewer jobs than this are too little evidence for changing someone else's job. The tasks of an
/// array count as one job, because they say nothing about how one submission differs from the next.
const MIN_JOBS: usize = 3;
const MAX_LINE_BYTES: u64 = 4 << 20;
/// Which of these measures applies depends on the resources that a submission requests.
const MEASURES: [Measure; 3] = [
    Measure::SummedRss,
    Measure::AddressSpace { is_summed: false },
    Measure::AddressSpace { is_summed: true },
];

/// The first line of a snapshot.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    schema: u32,
    made_at: Timestamp,
    pub(super) consumable: Option<Consumable>,
    /// The site's settings, as `qconf` printed them.
    pub(super) site: Vec<String>,
}

impl Header {
    pub(crate) fn new(consumable: Option<Consumable>, site: Vec<String>) -> Self {
        Self {
            schema: SCHEMA,
            made_at: Timestamp::now(),
            consumable,
            site,
        }
    }
}

/// What a snapshot holds for one workload.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The number of runs that succeeded.
    pub(super) runs: usize,
    /// The total memory for a job of one task, by each measure whose estimate may lower a request.
    memory: Vec<(Measure, Bytes)>,
    /// The same for an array of any number of tasks. Some snapshots of format 1 lack it.
    #[serde(default, rename = "sizes")]
    array_memory: Vec<(Measure, SafeSize)>,
    pub(super) booked: Booked,
    /// The most slots that a successful run requested.
    pub(super) most_slots: u32,
    /// The most memory that a successful run requested.
    pub(super) most_memory: Option<Bytes>,
}

impl Entry {
    /// Sizes a workload from `runs`, which are ordered newest first. Returns `None` unless the
    /// workload has run on Grid Engine and its runs leave no doubt.
    pub(crate) fn from_runs(runs: &[Profile], peers: Peers) -> Option<Self> {
        if !runs
            .iter()
            .any(|run| run.platform.as_str() == Scheduler::GridEngine.platform())
        {
            return None;
        }
        let sizing = Sizing::from_runs(
            runs,
            &MEASURES,
            Goal {
                peers,
                ..Goal::default()
            },
        );
        let successes = runs.iter().filter(|run| is_complete(run));
        let jobs: BTreeSet<_> = successes
            .clone()
            .filter_map(|run| run.job_id.as_ref())
            .collect();
        if jobs.len() < MIN_JOBS {
            return None;
        }
        let mut entry = Self {
            runs: sizing.summary.succeeded,
            memory: Vec::new(),
            array_memory: Vec::new(),
            booked: sizing.conditions.booked,
            most_slots: sizing.conditions.most_cpus_requested?.0 / 1000,
            most_memory: successes
                .filter_map(|run| run.allowance.requested_memory)
                .max(),
        };
        for (estimate, memory) in sizing.memory_by_measure() {
            if estimate.may_lower() && memory.complete_runs >= MIN_JOBS {
                entry
                    .memory
                    .push((memory.measure, estimate.recommended.bytes()?));
                entry.array_memory.push((memory.measure, memory.safe_size));
            }
        }
        (!entry.memory.is_empty()).then_some(entry)
    }

    /// Returns the memory estimates for each task of a job that has `tasks` tasks. There are none
    /// for an array if the snapshot holds only the size for a single task, which would be too
    /// small.
    pub(super) fn estimates(&self, tasks: u32) -> Vec<(Measure, Estimate)> {
        if self.array_memory.is_empty() && tasks == 1 {
            let exactly =
                |&(measure, size): &(Measure, Bytes)| (measure, Estimate::exactly(size, None));
            return self.memory.iter().map(exactly).collect();
        }
        let sizes = self.array_memory.iter();
        sizes
            .map(|(measure, size)| (*measure, size.estimate(tasks)))
            .collect()
    }
}

/// Returns the start of a workload's line.
fn key(workload: &Workload) -> String {
    format!("[{},{},", json!(workload.scope), json!(workload.name))
}

pub(crate) fn render_snapshot(header: &Header, entries: &[(Workload, Entry)]) -> String {
    let mut lines: Vec<_> = entries
        .iter()
        .map(|(workload, entry)| format!("{}{}]\n", key(workload), json!(entry)))
        .collect();
    lines.sort();
    format!("{}\n{}", json!(header), lines.concat())
}

/// Finds a workload in the snapshot.
pub(super) fn look_up(path: &Path, workload: &Workload) -> Result<(Header, Entry), Doubt> {
    let mut file = BufReader::new(File::open(path).map_err(|_| Doubt::NoSnapshot)?);
    let first_line = read_line(&mut file).ok_or(Doubt::NoSnapshot)?;
    let header: Header = serde_json::from_slice(&first_line).map_err(|_| Doubt::NoSnapshot)?;
    if header.schema != SCHEMA {
        return Err(Doubt::NoSnapshot);
    }
    if Timestamp::now().duration_since(header.made_at) > MAX_AGE {
        return Err(Doubt::OldSnapshot);
    }
    let entry = search(&mut file, first_line.len() as u64, workload);
    Ok((header, entry.ok_or(Doubt::TooLittleHistory)?))
}

/// Searches the sorted lines, which start at the offset `start`.
fn search(file: &mut BufReader<File>, start: u64, workload: &Workload) -> Option<Entry> {
    let key = key(workload).into_bytes();
    let mut low = start;
    let mut high = file.get_ref().metadata().ok()?.len();
    while low < high {
        let middle = low.midpoint(high);
        let line = first_line_from(file, middle)?;
        if line.is_empty() || line >= key {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    let line = first_line_from(file, low)?;
    let entry = line.strip_prefix(&key[..])?.strip_suffix(b"]\n")?;
    serde_json::from_slice(entry).ok()
}

/// Returns the first line that starts at `offset` or later. It is empty at the end of the file.
fn first_line_from(file: &mut BufReader<File>, offset: u64) -> Option<Vec<u8>> {
    file.seek(SeekFrom::Start(offset.checked_sub(1)?)).ok()?;
    let _rest_of_previous_line = read_line(file)?;
    read_line(file)
}

fn read_line(file: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    file.take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .ok()?;
    Some(line)
}
