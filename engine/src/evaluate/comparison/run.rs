//! The runs that a comparison rests on, each with what it was given and how it ended.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use snugfit_proto::{Bytes, MilliCpu, Outcome, Profile, ShortName};

use crate::sizing::{HarmKind, memory_limit};

/// The memory, the CPUs and the machine type that a run was given. A part is `None` if it was not
/// recorded, or if it varies from task to task.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setup {
    /// The lower of the run's memory request and its memory limit.
    pub memory: Option<Bytes>,
    /// The lower of the run's CPU request and its CPU limit.
    pub cpus: Option<MilliCpu>,
    pub machine: Option<ShortName>,
}

impl Setup {
    fn from_run(run: &Profile) -> Self {
        let cpus = match (run.allowance.requested_cpus, run.allowance.limit_cpus) {
            (Some(requested), Some(limit)) if requested > MilliCpu(0) => Some(requested.min(limit)),
            (Some(requested), None) if requested > MilliCpu(0) => Some(requested),
            (_, limit) => limit,
        };
        Self {
            memory: memory_limit(run),
            cpus,
            machine: run.machine.machine_type.clone(),
        }
    }

    pub(super) fn has_less_memory_than(&self, other: &Self) -> bool {
        is_lower_limit(self.memory, other.memory)
    }

    pub(super) fn has_fewer_cpus_than(&self, other: &Self) -> bool {
        is_lower_limit(self.cpus, other.cpus)
    }

    /// Returns whether this setup gives a task all that `other` does, on the same machine type.
    pub(super) fn covers(&self, other: &Self) -> bool {
        !self.has_less_memory_than(other)
            && !self.has_fewer_cpus_than(other)
            && self.machine == other.machine
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (None, None, Some(machine)) = (self.memory, self.cpus, &self.machine) {
            return write!(f, "{machine}");
        }
        match (self.memory, self.cpus) {
            (Some(memory), Some(cpus)) => write!(f, "{memory} and {cpus}")?,
            (Some(memory), None) => write!(f, "{memory}")?,
            (None, Some(cpus)) => write!(f, "{cpus} and no known memory limit")?,
            (None, None) => f.write_str("no known limit")?,
        }
        match &self.machine {
            Some(machine) => write!(f, " on {machine}"),
            None => Ok(()),
        }
    }
}

/// Compares two limits, of which `None` is no limit at all.
fn is_lower_limit<T: Ord>(limit: Option<T>, other: Option<T>) -> bool {
    match (limit, other) {
        (Some(limit), Some(other)) => limit < other,
        (Some(_), None) => true,
        (None, _) => false,
    }
}

/// A run that has either gone well or gone wrong.
pub(super) struct Run<'a> {
    pub(super) profile: &'a Profile,
    pub(super) setup: Setup,
    /// What went wrong, or `None` if the run went well.
    pub(super) harm: Option<HarmKind>,
    /// The later attempts at the same task that were given more memory.
    pub(super) larger_retries: Vec<&'a Profile>,
}

impl Run<'_> {
    pub(super) fn went_well(&self) -> bool {
        self.harm.is_none()
    }

    pub(super) fn job(&self) -> Option<&ShortName> {
        self.profile.job_id.as_ref()
    }
}

/// Returns the runs in the order in which their sizes were chosen, given `profiles` newest first.
///
/// A job's size is chosen when the job is submitted, so the late tasks of an old job come before
/// all tasks of a newer job. A retry at a larger size is no change of the request, so it is filed
/// under the attempt that it repeats.
pub(super) fn in_submission_order(profiles: &[Profile]) -> Vec<Run<'_>> {
    let mut first_of_job = BTreeMap::new();
    let mut ordered = Vec::new();
    for (position, profile) in profiles.iter().rev().enumerate() {
        let submitted = match &profile.job_id {
            Some(job) => *first_of_job.entry(job).or_insert(position),
            None => position,
        };
        ordered.push((submitted, profile));
    }
    ordered.sort_by_key(|&(submitted, _)| submitted);

    let mut runs: Vec<Run<'_>> = Vec::new();
    let mut failure_of_task = BTreeMap::<_, usize>::new();
    let mut finished = BTreeSet::new();
    let mut newest_failure = None;
    for (_, profile) in ordered {
        let harm = HarmKind::in_run(profile);
        if harm.is_none() && profile.outcome != Outcome::Succeeded {
            continue;
        }
        let setup = Setup::from_run(profile);
        let task = (&profile.job_id, &profile.task_id);
        // A task that runs again after it has succeeded is a trial of some size, and not the job's.
        if profile.job_id.is_some() && profile.is_retry() && finished.contains(&task) {
            continue;
        }
        let has_grown = runs
            .last()
            .is_some_and(|last| last.setup.has_less_memory_than(&setup));
        let repeated = match failure_of_task.get(&task) {
            Some(&index) if !is_resubmission(profile, &setup, &runs) => Some(index),
            // Some workflow engines give each attempt a task id of its own.
            _ if profile.is_retry() && has_grown => newest_failure,
            _ => None,
        };
        if let Some(index) = repeated
            && runs[index].setup.has_less_memory_than(&setup)
        {
            runs[index].larger_retries.push(profile);
            continue;
        }
        if harm.is_none() {
            failure_of_task.remove(&task);
            if profile.task_id.is_some() {
                finished.insert(task);
            }
        } else {
            newest_failure = Some(runs.len());
            if profile.task_id.is_some() {
                failure_of_task.insert(task, runs.len());
            }
        }
        runs.push(Run {
            profile,
            setup,
            harm,
            larger_retries: Vec::new(),
        });
    }
    runs
}

/// Returns whether a task that ran again belongs to a new submission. Without a job id, the only
/// sign of that is a return to a setup that has worked before.
fn is_resubmission(profile: &Profile, setup: &Setup, earlier: &[Run<'_>]) -> bool {
    profile.job_id.is_none()
        && earlier
            .iter()
            .any(|run| run.went_well() && run.setup == *setup)
}
