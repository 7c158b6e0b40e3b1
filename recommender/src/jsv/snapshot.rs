//! The verifier's snapshot, in format 1: a line of JSON for the site, then one for each workload.
//! Those are sorted and start with their key, so that one is found in a few reads.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    path::Path,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;
use snugfit_proto::{Booked, Bytes, Profile, Scheduler, Workload};

use crate::{
    platform::Consumable,
    sizing::{Goal, Measure, Sizing, is_complete},
};

const SCHEMA: u32 = 1;
/// Workloads and sites change, and a snapshot that nobody renews must stop counting.
const SHELF_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Fewer are too little to change someone else's job on.
const LEAST_RUNS: usize = 3;
const MAX_LINE_BYTES: u64 = 4 << 20;
const MEASURES: [Measure; 3] = [
    Measure::SummedRss,
    Measure::AddressSpace { is_summed: false },
    Measure::AddressSpace { is_summed: true },
];

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    schema: u32,
    made_at: Timestamp,
    pub(super) consumable: Option<Consumable>,
    /// What `qconf` printed.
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

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(super) runs: usize,
    /// What one job should have in all, by each measure that may be trusted.
    pub(super) memory: Vec<(Measure, Bytes)>,
    pub(super) booked: Booked,
    pub(super) most_slots: u32,
    pub(super) most_memory: Option<Bytes>,
}

impl Entry {
    /// `None` if the runs leave any doubt.
    pub(crate) fn of(runs: &[Profile]) -> Option<Self> {
        runs.iter()
            .find(|run| run.platform.as_str() == Scheduler::GridEngine.platform())?;
        let sizing = Sizing::of(runs, &MEASURES, Goal::default());
        let sure = sizing.memory.iter().chain(&sizing.other_memory);
        let sure = sure.filter(|own| own.target.may_lower && own.whole_runs >= LEAST_RUNS);
        let entry = Self {
            runs: sizing.succeeded,
            memory: sure.map(|own| (own.measure, own.target.ample)).collect(),
            booked: sizing.circumstances.booked,
            most_slots: sizing.circumstances.most_cpus_requested?.0 / 1000,
            most_memory: runs
                .iter()
                .filter(|run| is_complete(run))
                .filter_map(|run| run.allowance.requested_memory)
                .max(),
        };
        (!entry.memory.is_empty()).then_some(entry)
    }
}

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

pub(super) fn look_up(path: &Path, workload: &Workload) -> Option<(Header, Entry)> {
    let mut file = BufReader::new(File::open(path).ok()?);
    let header = read_line(&mut file)?;
    let (mut low, mut high) = (header.len() as u64, file.get_ref().metadata().ok()?.len());
    let header: Header = serde_json::from_slice(&header).ok()?;
    if header.schema != SCHEMA || Timestamp::now().duration_since(header.made_at) > SHELF_LIFE {
        return None;
    }
    let key = key(workload).into_bytes();
    let mut first_line_from = |offset: u64| {
        file.seek(SeekFrom::Start(offset.checked_sub(1)?)).ok()?;
        read_line(&mut file).and_then(|_| read_line(&mut file))
    };
    while low < high {
        let middle = low.midpoint(high);
        let line = first_line_from(middle)?;
        if line.is_empty() || line >= key {
            high = middle
        } else {
            low = middle + 1
        }
    }
    let line = first_line_from(low)?;
    Some((
        header,
        serde_json::from_slice(line.strip_prefix(&key[..])?.strip_suffix(b"]\n")?).ok()?,
    ))
}

fn read_line(file: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    file.take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .ok()
        .map(|_| line)
}
