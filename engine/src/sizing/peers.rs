//! What the other workloads of a scope say about a workload that has few runs of its own.
//!
//! They show how much one job differs from the next in this kind of work, and what a task usually
//! costs, which tells whether headroom is cheap.

use std::{cmp::Reverse, collections::BTreeMap};

use snugfit_proto::{Bytes, Millis, Profile, Workload, WorkloadSummary};

use super::memory::{Observation, log_size, spread};
use crate::resource::Measure;

/// Spreads are taken from this many of the workloads that ran last.
pub(crate) const PEERS_READ: usize = 8;
/// A workload's spread is taken from this many of its newest runs.
pub const PEER_RUNS: usize = 32;
/// A task holds its memory for about this long besides its run time, while it is set up and
/// cleared.
const TASK_OVERHEAD: Millis = Millis(60_000);
/// The default spread counts as much as this many workloads.
const DEFAULT_WEIGHT: f64 = 4.0;

/// The memory that some tasks have held, multiplied by the time for which they held it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Footprint {
    pub(crate) byte_seconds: f64,
    pub(crate) tasks: f64,
}

impl Footprint {
    /// Returns the footprint of `tasks` tasks that took `duration` together, if each had held
    /// `peak`.
    pub(crate) fn new(peak: Bytes, duration: Millis, tasks: f64) -> Self {
        let seconds = f64::from(duration) + tasks * f64::from(TASK_OVERHEAD);
        Self {
            byte_seconds: peak.0 as f64 * seconds,
            tasks,
        }
    }

    /// Adds another footprint, or subtracts it if `sign` is -1.
    pub(crate) fn plus(self, other: Self, sign: f64) -> Self {
        Self {
            byte_seconds: (self.byte_seconds + sign * other.byte_seconds).max(0.0),
            tasks: self.tasks + sign * other.tasks,
        }
    }

    pub(crate) fn per_task(self) -> f64 {
        self.byte_seconds / self.tasks.max(1.0)
    }
}

/// The other workloads of one workload's scope. The default stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Peers {
    pub(crate) footprint: Footprint,
    spread_sum: f64,
    spread_count: f64,
}

impl Peers {
    /// `spreads` belong to the other workloads, starting with the one that ran last.
    pub(crate) fn new(footprint: Footprint, spreads: impl Iterator<Item = Option<f64>>) -> Self {
        let mut peers = Self {
            footprint,
            ..Self::default()
        };
        for spread in spreads.take(PEERS_READ).flatten() {
            peers.spread_sum += spread;
            peers.spread_count += 1.0;
        }
        peers
    }

    /// Returns the spread between jobs to expect of a workload, before its own jobs are considered.
    pub(crate) fn expected_spread(self, default: f64) -> f64 {
        (DEFAULT_WEIGHT * default + self.spread_sum) / (DEFAULT_WEIGHT + self.spread_count)
    }
}

/// Returns the spread between the jobs that some runs belong to, unless they all belong to one.
pub(crate) fn spread_between_jobs<'a>(runs: impl Iterator<Item = &'a Observation>) -> Option<f64> {
    let mut by_job = BTreeMap::<u64, f64>::new();
    let mut tops = Vec::new();
    for run in runs.filter(|run| run.is_complete) {
        let log_peak = log_size(run.peak?);
        match run.job {
            Some(job) => {
                let top = by_job.entry(job).or_default();
                *top = top.max(log_peak);
            }
            None => tops.push(log_peak),
        }
    }
    tops.extend(by_job.into_values());
    (tops.len() > 1).then(|| spread(&mut tops))
}

/// The workloads of one scope, from which the [`Peers`] of each of them follow.
#[derive(Default)]
pub struct ScopeSummary {
    footprints: BTreeMap<Workload, Footprint>,
    total: Footprint,
    /// The workloads that ran last and more than once, newest first.
    spreads: Vec<(Workload, Option<f64>)>,
}

impl ScopeSummary {
    /// `newest_runs` has to return the newest [`PEER_RUNS`] runs of a workload.
    pub fn new<E>(
        mut workloads: Vec<WorkloadSummary>,
        mut newest_runs: impl FnMut(&Workload) -> Result<Vec<Profile>, E>,
    ) -> Result<Self, E> {
        let mut scope = Self::default();
        // A workload is no peer of its own.
        if workloads.len() < 2 {
            return Ok(scope);
        }
        workloads
            .sort_by_key(|summary| (Reverse(summary.last_started_at), summary.workload.clone()));
        for summary in workloads {
            let peak = summary.peak_memory.unwrap_or_default();
            let footprint = Footprint::new(peak, summary.duration, summary.runs as f64);
            scope.total = scope.total.plus(footprint, 1.0);
            if summary.runs > 1 && scope.spreads.len() <= PEERS_READ {
                let observe = |run| Observation::from_run(run, Measure::Need, Bytes(0));
                let runs = newest_runs(&summary.workload)?;
                let observations = Vec::from_iter(runs.iter().take(PEER_RUNS).map(observe));
                let spread = spread_between_jobs(observations.iter());
                scope.spreads.push((summary.workload.clone(), spread));
            }
            scope.footprints.insert(summary.workload, footprint);
        }
        Ok(scope)
    }

    pub fn peers_of(&self, workload: &Workload) -> Peers {
        let own = self.footprints.get(workload).copied().unwrap_or_default();
        let others = self.spreads.iter().filter(|(other, _)| other != workload);
        Peers::new(
            self.total.plus(own, -1.0),
            others.map(|&(_, spread)| spread),
        )
    }
}
