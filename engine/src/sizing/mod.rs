//! From the runs of a workload to an estimate of what one task should request.
//!
//! Each resource has its own [`Model`]. Sizing never sees the request in the job file, so the same
//! runs always give the same estimate.

mod conditions;
mod cpu;
mod disk;
mod estimate;
mod explanation;
mod goal;
mod gpu;
mod harm;
mod idle_cpus;
mod margin;
mod memory;
mod model;
mod outlook;
mod peers;
mod risk;
mod run_time;
mod runs;
mod safe_size;
mod squeeze;
#[cfg(test)]
mod tests;
mod time;

use snugfit_proto::{Bytes, MilliCpu, Millis, Outcome, Profile, Sample};

use self::{
    cpu::CpuModel, disk::DiskModel, gpu::GpuModel, idle_cpus::IdleCpus, run_time::SlowestRuns,
};
use crate::resource::{Measure, Resource, Resources};

pub(crate) use self::harm::JobOutcome;
pub use self::{
    conditions::{Grant, RunConditions},
    disk::DiskExplanation,
    estimate::{Estimate, LowerBoundReason},
    explanation::{CpuExplanation, Explanation, MemoryExplanation, TimeExplanation},
    goal::{Goal, Policy},
    gpu::GpuExplanation,
    harm::{Harm, HarmKind},
    memory::{Calibration, InputFormula, LEAST_PLAUSIBLE_PEAK, input_predicts_peak},
    model::{Model, ResourceSizing},
    peers::{PEER_RUNS, Peers, ScopeSummary},
    risk::{Confidence, Risk},
    runs::{RunSummary, is_complete, name_timeouts, tasks_in_largest_job},
    safe_size::{Reserve, ReserveKind, SafeSize},
    squeeze::{Squeeze, memory_limit},
};
pub(crate) use self::{
    cpu::estimate_from_means,
    disk::GROWTH_AFTER_FILLING,
    memory::{Fit, MemoryModel, Observation},
    peers::{Footprint, PEERS_READ, spread_between_jobs},
    time::TimeModel,
};

/// All that the runs of a workload say about its next task.
#[derive(Clone, Debug, Default)]
pub struct Sizing {
    pub goal: Goal,
    pub summary: RunSummary,
    pub conditions: RunConditions,
    /// The result of each resource's model. Memory is sized by the first measure that was asked
    /// for.
    pub resources: Resources<ResourceSizing>,
    /// Memory as it is sized by each further measure.
    pub other_measures: Vec<ResourceSizing>,
    /// Whether a run has failed under a limit on address space, with no later job that succeeded.
    pub has_failure_under_limit: bool,
    slowest_runs: SlowestRuns,
    /// What the mean use of CPUs proves, if nothing better was measured.
    idle_cpus: Option<IdleCpus>,
    /// The memory that would be advised after more jobs like those so far, if there are few.
    outlook: Option<Bytes>,
}

impl Sizing {
    /// Sizes every resource from `runs`, which are ordered newest first. Memory is sized once for
    /// each of `measures`.
    ///
    /// Only the [`Sample`] of the runs is used, so that the result is the same as for a caller that
    /// has loaded no more than the sample.
    pub fn from_runs(runs: &[Profile], measures: &[Measure], goal: Goal) -> Self {
        Self::from_sample(&Sample::from_runs(runs), measures, goal)
    }

    pub fn from_sample(sample: &Sample, measures: &[Measure], goal: Goal) -> Self {
        let runs = &sample.runs;
        let running = runs.iter().filter(|run| run.outcome == Outcome::Running);
        let goal = Goal {
            running_tasks: running.clone().count() + sample.omitted.running,
            longest_running: running.map(|run| run.duration).max().unwrap_or_default(),
            ..goal
        };
        let has_failure_under_limit = runs::has_failure_under_limit(runs, measures);
        let size = |resource, mut model: Box<dyn Model>, earlier: &Resources<ResourceSizing>| {
            for run in runs.iter().rev() {
                model.observe(run);
            }
            let mut sizing = model.estimate(&goal, earlier)?;
            sizing.estimate.keeps_higher_request = !goal.lowerable.contains(resource);
            if has_failure_under_limit {
                let reason = &mut sizing.estimate.lower_bound_only;
                reason.get_or_insert(LowerBoundReason::FailedUnderLimit);
            }
            Some(sizing)
        };

        let mut resources = Resources::default();
        let mut other_measures = Vec::new();
        for resource in Resource::ALL {
            for model in models(resource, measures, runs, &goal) {
                let Some(sizing) = size(resource, model, &resources) else {
                    continue;
                };
                if resources.contains(resource) {
                    other_measures.push(sizing);
                } else {
                    resources.set(resource, Some(sizing));
                }
            }
        }
        let idle_cpus = IdleCpus::from_runs(runs, goal.max_slowdown);
        let mut sizing = Self {
            outlook: None,
            idle_cpus: idle_cpus.filter(|_| !resources.contains(Resource::Cpu)),
            goal,
            summary: RunSummary::from_sample(sample),
            conditions: RunConditions::from_runs(runs),
            resources,
            other_measures,
            has_failure_under_limit,
            slowest_runs: SlowestRuns::from_runs(runs),
        };
        sizing.outlook = outlook::outlook(&sizing, runs);
        // A little more waiting for the CPUs would leave the dearest part of the machine idle.
        if sizing.gpu().is_some_and(GpuExplanation::is_busy) {
            sizing.idle_cpus = None;
            if let Some(cpu) = sizing.resources.get_mut(Resource::Cpu) {
                cpu.estimate.keeps_higher_request = true;
            }
        }
        sizing
    }

    /// Makes every estimate a lower bound, for a reason that the runs themselves do not show.
    pub fn forbid_lowering(&mut self, reason: LowerBoundReason) {
        for resource in Resource::ALL {
            if let Some(sizing) = self.resources.get_mut(resource) {
                sizing.estimate.lower_bound_only.get_or_insert(reason);
            }
        }
    }

    pub fn estimate(&self, resource: Resource) -> Option<Estimate> {
        self.resources.get(resource).map(|sizing| sizing.estimate)
    }

    pub fn memory(&self) -> Option<&MemoryExplanation> {
        self.resources.get(Resource::Memory)?.explanation.memory()
    }

    pub fn cpu(&self) -> Option<&CpuExplanation> {
        self.resources.get(Resource::Cpu)?.explanation.cpu()
    }

    pub fn time(&self) -> Option<&TimeExplanation> {
        self.resources.get(Resource::Time)?.explanation.time()
    }

    pub fn disk(&self) -> Option<&DiskExplanation> {
        match &self.resources.get(Resource::Disk)?.explanation {
            Explanation::Disk(disk) => Some(disk),
            _ => None,
        }
    }

    pub fn gpu(&self) -> Option<&GpuExplanation> {
        match &self.resources.get(Resource::Gpu)?.explanation {
            Explanation::Gpu(gpu) => Some(gpu),
            _ => None,
        }
    }

    /// Iterates over the memory estimate of each measure, with its explanation.
    pub fn memory_by_measure(&self) -> impl Iterator<Item = (Estimate, &MemoryExplanation)> {
        let first = self.resources.get(Resource::Memory);
        let all = first.into_iter().chain(&self.other_measures);
        all.filter_map(|sizing| Some((sizing.estimate, sizing.explanation.memory()?)))
    }

    /// Returns the share by which all the runs together are predicted to take longer on `cpus`.
    pub fn slowdown_on(&self, cpus: MilliCpu) -> Option<f64> {
        self.cpu()?.slowdown_on(cpus)
    }

    /// Returns an estimate that can only lower the CPUs, for runs that recorded no more than their
    /// mean use, as accounting does. `time_limit` is the limit that the next job will have.
    pub fn cpus_proven_enough(&self, time_limit: Option<Millis>) -> Option<Estimate> {
        let (summary, slowdown) = (&self.summary, self.goal.max_slowdown);
        let share_of_next_limit = time_limit.map(|it| f64::from(summary.longest) / f64::from(it));
        let share_of_limit = share_of_next_limit.unwrap_or(summary.highest_share_of_time_limit);
        if share_of_limit * (1.0 + slowdown) >= 1.0 {
            return None;
        }
        Some(Estimate {
            minimum: MilliCpu(0).into(),
            recommended: self.idle_cpus?.enough(slowdown).into(),
            lower_bound_only: None,
            keeps_higher_request: !self.goal.lowerable.contains(Resource::Cpu),
        })
    }

    /// Returns how long the slowest task is predicted to take on `cpus`, if that is longer than any
    /// run has taken so far.
    pub fn slowest_time_on(&self, cpus: MilliCpu) -> Option<Millis> {
        let time = match self.idle_cpus {
            Some(idle) => {
                Millis::from(f64::from(self.summary.longest) * (1.0 + idle.worst_slowdown_on(cpus)))
            }
            None => self.slowest_runs.duration_on(cpus)?,
        };
        (time > self.summary.longest).then_some(time)
    }
}

/// Returns the models that size a resource. Memory has one model for each measure.
fn models(
    resource: Resource,
    measures: &[Measure],
    runs: &[Profile],
    goal: &Goal,
) -> Vec<Box<dyn Model>> {
    match resource {
        Resource::Memory => measures
            .iter()
            .map(|&measure| Box::new(MemoryModel::new(measure, runs, goal)) as _)
            .collect(),
        Resource::Cpu => vec![Box::new(CpuModel::default())],
        Resource::Time => vec![Box::new(TimeModel::default())],
        Resource::Disk => vec![Box::new(DiskModel::default())],
        Resource::Gpu => vec![Box::new(GpuModel::default())],
    }
}
