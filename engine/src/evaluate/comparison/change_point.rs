//! The search for the newest point at which a workload's setup changed.

use std::collections::BTreeSet;

use super::run::{Run, Setup};

/// A value that this many runs in a row had is a workload's setting. A shorter stretch of the old
/// value among runs with the new one is an overlap of the two.
const SETTLED_RUNS: usize = 5;
/// A value that this many runs in a row had is a setting, however much it varied before.
const LONG_SETTLED_RUNS: usize = 30;
/// This many runs before a change are searched for signs that the value varies from task to task.
const RUNS_SEARCHED: usize = 50;
/// A value that has both risen and fallen this often varies from task to task.
const SWINGS_TO_VARY: usize = 3;
/// A value that differs within this many jobs varies from task to task. One such job is not enough,
/// because a user can resize the waiting tasks of a job.
const MIXED_JOBS_TO_VARY: usize = 2;

/// The runs on each side of a change, oldest first. Neither side is empty.
pub(super) struct Sides<'a> {
    pub(super) before: Vec<Run<'a>>,
    pub(super) after: Vec<Run<'a>>,
}

/// Splits `runs`, which are ordered oldest first, at the newest change of their setup.
pub(super) fn split_at_newest_change(mut runs: Vec<Run<'_>>) -> Option<Sides<'_>> {
    fill_in_machines(&mut runs);
    forget_if_varying(&mut runs, |setup| &mut setup.memory);
    forget_if_varying(&mut runs, |setup| &mut setup.cpus);
    forget_if_varying(&mut runs, |setup| &mut setup.machine);
    merge_failed_sizes(&mut runs);

    let setups: Vec<_> = runs.iter().map(|run| &run.setup).collect();
    let step = Step::newest(&setups)?;
    let old = setups[step.index - 1].clone();
    let new = setups[setups.len() - 1].clone();
    let mut sides = Sides {
        before: Vec::new(),
        after: Vec::new(),
    };
    for (index, run) in runs.into_iter().enumerate() {
        if run.setup == old {
            sides.before.push(run);
        } else if run.setup == new && index >= step.index {
            sides.after.push(run);
        }
    }
    Some(sides)
}

/// Gives each run that recorded no machine type that of its predecessor, or else the first known
/// one, because a gap in the record is no change.
fn fill_in_machines(runs: &mut [Run<'_>]) {
    let mut known = runs.iter().find_map(|run| run.setup.machine.clone());
    for run in runs {
        match &run.setup.machine {
            Some(machine) => known = Some(machine.clone()),
            None => run.setup.machine.clone_from(&known),
        }
    }
}

/// Removes one part from every run's setup if that part varies from task to task.
fn forget_if_varying<T: Clone + Ord>(runs: &mut [Run<'_>], part: fn(&mut Setup) -> &mut Option<T>) {
    let mut values = Vec::new();
    for run in runs.iter_mut() {
        values.push(part(&mut run.setup).clone());
    }
    if varies(runs, &values) {
        for run in runs {
            *part(&mut run.setup) = None;
        }
    }
}

fn varies<T: Ord>(runs: &[Run<'_>], values: &[T]) -> bool {
    let Some(step) = Step::newest(values) else {
        return false;
    };
    if step.old_stretch < SETTLED_RUNS && swings(&values[step.index - 1..]) >= SWINGS_TO_VARY {
        return true;
    }
    let mut mixed_jobs = BTreeSet::new();
    let first_searched = step.index.saturating_sub(RUNS_SEARCHED);
    for index in first_searched + 1..runs.len() {
        if let Some(job) = runs[index].job()
            && runs[index - 1].job() == Some(job)
            && values[index - 1] != values[index]
        {
            mixed_jobs.insert(job);
        }
    }
    let has_swung = swings(&values[first_searched..=step.index]) >= SWINGS_TO_VARY;
    mixed_jobs.len() >= MIXED_JOBS_TO_VARY || (has_swung && step.old_stretch < LONG_SETTLED_RUNS)
}

/// Counts how often the values rose or how often they fell, whichever is less. A series of cuts
/// has no swings.
fn swings<T: Ord>(values: &[T]) -> usize {
    let rises = values.windows(2).filter(|pair| pair[0] < pair[1]).count();
    let falls = values.windows(2).filter(|pair| pair[0] > pair[1]).count();
    rises.min(falls)
}

/// Treats several reduced sizes as one change if no run has gone well under any of them. A raise
/// from one failing size to another would otherwise hide the last size that worked.
fn merge_failed_sizes(runs: &mut [Run<'_>]) {
    let Some(last_good) = runs.iter().rposition(Run::went_well) else {
        return;
    };
    let good = runs[last_good].setup.clone();
    let newest = runs[runs.len() - 1].setup.clone();
    if !newest.has_less_memory_than(&good) {
        return;
    }
    for run in &mut runs[last_good + 1..] {
        if run.setup.has_less_memory_than(&good) {
            run.setup = newest.clone();
        }
    }
}

/// The place in a series at which its newest value took over from the one before.
struct Step {
    /// The index of the first run with the new value.
    index: usize,
    /// The number of runs in a row that had the old value just before.
    old_stretch: usize,
}

impl Step {
    /// Walks back through the stretches in which the two newest values alternate, until the old
    /// value is settled or a third value appears.
    fn newest<T: Eq>(values: &[T]) -> Option<Self> {
        let new = values.last()?;
        let old = values.iter().rfind(|&value| value != new)?;
        let mut step = None;
        let mut end = values.len();
        for stretch in values.chunk_by(|a, b| a == b).rev() {
            if stretch[0] == *old {
                step = Some(Self {
                    index: end,
                    old_stretch: stretch.len(),
                });
                if stretch.len() >= SETTLED_RUNS {
                    break;
                }
            } else if stretch[0] != *new {
                break;
            }
            end -= stretch.len();
        }
        step
    }
}
