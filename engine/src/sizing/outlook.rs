//! The request that a workload with few jobs would get once more of them have agreed.

use snugfit_proto::{Bytes, Profile};

use super::{MemoryModel, Model, Observation, Policy, Sizing};
use crate::resource::Resource;

/// The outlook is for a workload that has this many jobs.
pub(super) const OUTLOOK_JOBS: usize = 10;
/// A workload with more jobs than this is given no outlook.
const FEW_JOBS: usize = 4;

/// Sizes memory as if further jobs had repeated the largest success among `runs`.
pub(super) fn outlook(sizing: &Sizing, runs: &[Profile]) -> Option<Bytes> {
    let memory = sizing.memory()?;
    let may_lower = sizing.estimate(Resource::Memory)?.may_lower();
    if memory.jobs > FEW_JOBS || !may_lower || sizing.goal.policy != Policy::Safe {
        return None;
    }
    let (measure, goal) = (memory.measure, &sizing.goal);
    let mut model = MemoryModel::new(measure, runs, goal);
    runs.iter().rev().for_each(|run| model.observe(run));
    let observations = runs
        .iter()
        .map(|run| Observation::from_run(run, measure, Bytes(0)));
    let mut largest = observations
        .filter(|run| run.is_complete)
        .max_by_key(|run| run.peak)?;
    let tasks_per_job = memory.complete_runs.div_ceil(memory.jobs);
    for job in memory.jobs..OUTLOOK_JOBS {
        largest.job = Some(job as u64);
        (0..tasks_per_job).for_each(|_| model.add(&largest));
    }
    let later = model.estimate_from(model.fit(goal), goal)?;
    later.estimate.recommended.bytes()
}
