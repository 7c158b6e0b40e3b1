//! What the other workloads of a scope had shown by the time that each task started.

use std::collections::VecDeque;

use jiff::Timestamp;
use snugfit_proto::{Bytes, Millis};

use super::Task;
use crate::sizing::{Footprint, Observation, PEER_RUNS, PEERS_READ, Peers, spread_between_jobs};

/// The tasks of one workload that have ended.
#[derive(Default)]
struct Ended {
    newest: VecDeque<Observation>,
    count: usize,
    highest_peak: Bytes,
    duration: Millis,
    spread: Option<f64>,
}

impl Ended {
    fn add(&mut self, run: &Observation) {
        self.count += 1;
        self.highest_peak = self.highest_peak.max(run.peak.unwrap_or_default());
        self.duration = self.duration + run.duration;
        self.newest.push_front(*run);
        self.newest.truncate(PEER_RUNS);
        self.spread = spread_between_jobs(self.newest.iter());
    }

    fn footprint(&self) -> Footprint {
        Footprint::new(self.highest_peak, self.duration, self.count as f64)
    }
}

/// Tells each task of a scope's `workloads` about its peers. If any task lacks a start time, the
/// tasks are taken to have run one after the other, in the order of their rows.
pub fn introduce_peers(workloads: &mut [&mut Vec<Task>]) {
    if workloads.len() < 2 {
        return;
    }
    let mut tasks = workloads.iter().flat_map(|tasks| tasks.iter());
    let is_dated = tasks.all(|task| task.observation.started_at != Timestamp::UNIX_EPOCH);
    // Each event is a time, a rank among the events at that time, a workload and a task.
    let mut events = Vec::new();
    const END: u8 = 0;
    const START: u8 = 1;
    for (workload, tasks) in workloads.iter().enumerate() {
        for (index, task) in tasks.iter().enumerate() {
            let run = &task.observation;
            let (start, length) = if is_dated {
                (run.started_at.as_millisecond(), run.duration.0.max(1))
            } else {
                (task.row as i64, 1)
            };
            events.push((start, START, workload, index));
            events.push((start.saturating_add_unsigned(length), END, workload, index));
        }
    }
    events.sort_unstable();

    let mut ended = Vec::from_iter(workloads.iter().map(|_| Ended::default()));
    let mut total = Footprint::default();
    let mut last_active = VecDeque::<usize>::new();
    for (_, kind, workload, index) in events {
        let task = &mut workloads[workload][index];
        let others = total.plus(ended[workload].footprint(), -1.0);
        if kind == START {
            let peers = last_active.iter().filter(|&&other| other != workload);
            task.peers = Peers::new(others, peers.map(|&other| ended[other].spread));
            continue;
        }
        ended[workload].add(&task.observation);
        total = others.plus(ended[workload].footprint(), 1.0);
        if ended[workload].count > 1 {
            last_active.retain(|&other| other != workload);
            last_active.push_front(workload);
            last_active.truncate(PEERS_READ + 1);
        }
    }
}
