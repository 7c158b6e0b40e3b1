//! This module holds what Nextflow and Snakemake share: both size a step from its runs alone, and
//! retry a task with more memory.

use std::fmt;

use snugfit_engine::{
    advice::{NearMisses, RetryBounds, RetryPlan, step_disk, step_time_limit},
    resource::Measure,
    sizing::{Goal, InputFormula, Sizing, tasks_in_largest_job},
    wording::counted,
};
use snugfit_proto::{Bytes, MemoryUse, Millis, Name, Outcome, PeakBasis, Profile, ShortName};

const SECONDS_PER_DAY: u64 = 86_400;
/// The engines take their first samples about a second apart, and none at a task's end. A task that
/// is shorter than this may have been caught only while it started.
const SHORTEST_SAMPLED_TASK: Millis = Millis(5000);

/// Neither engine's record names the pipeline's run, and each task may be a job of its own to the
/// scheduler. The tasks that start on one day therefore count as one job.
pub(super) fn job_by_day(run: &Profile) -> ShortName {
    let day = run.started_at.as_second().unsigned_abs() / SECONDS_PER_DAY;
    Name::fit(&format!("day-{day}"))
}

/// Describes a peak that an engine has found by sampling a task that ran for `duration`.
pub(super) fn sampled_memory(peak: Option<Bytes>, duration: Millis) -> MemoryUse {
    MemoryUse {
        peak,
        peak_basis: PeakBasis::SummedRss,
        peak_may_be_missed: true,
        peak_is_lower_bound: duration < SHORTEST_SAMPLED_TASK,
        ..MemoryUse::default()
    }
}

/// The advice for one step of a pipeline.
pub(crate) struct Step {
    pub(crate) name: Name,
    pub(super) sizing: Sizing,
    /// The new request, or `None` if the runs do not show enough to replace the step's own.
    pub(super) plan: Option<RetryPlan>,
    pub(super) time_limit: Option<Millis>,
    /// The size of the disk of the task's machine, if it is to be written.
    pub(super) disk: Option<Bytes>,
    pub(super) saving: Saving,
}

impl Step {
    /// The next run of the pipeline is taken to start as many tasks of the step as its largest run
    /// did.
    pub(super) fn new(
        name: Name,
        runs: &[Profile],
        goal: Goal,
        near_misses: &NearMisses,
        bounds: RetryBounds,
    ) -> Self {
        let goal = Goal {
            tasks: tasks_in_largest_job(runs),
            ..goal
        };
        let sizing = Sizing::from_runs(runs, &[Measure::Need], goal);
        let plan = RetryPlan::new(runs, &sizing, near_misses, bounds);
        Self {
            name,
            time_limit: step_time_limit(runs, &sizing, plan.as_ref().and_then(|plan| plan.cpus)),
            disk: step_disk(&sizing),
            saving: Saving::new(runs, |run| {
                Some(plan.as_ref()?.memory_spent_on(run.memory.peak?))
            }),
            sizing,
            plan,
        }
    }

    /// Takes back the advice on memory and CPUs.
    pub(super) fn keep_request(&mut self) {
        self.plan = None;
        self.saving.after = self.saving.before;
    }

    pub(super) fn formula(&self) -> Option<InputFormula> {
        self.sizing.memory()?.formula
    }

    /// Says what the advice rests on.
    pub(super) fn evidence(&self) -> String {
        let successes = counted(self.sizing.summary.succeeded as u64, "task");
        let mut text = format!("{successes} succeeded");
        if let Some(memory) = self.sizing.memory() {
            text += &format!("; highest peak {}", memory.peak);
        }
        let first = self.plan.as_ref().map(|plan| plan.attempts[0]);
        if let Some(confidence) = first.and(self.sizing.confidence(first)) {
            text += &format!("; confidence {confidence}");
        }
        if let Some(risk) = first.and(self.sizing.risk(first)) {
            text += &format!("; {} at first", risk.describe_task());
        }
        text
    }

    pub(super) fn timeout(&self) -> Option<String> {
        let timeout = self.sizing.time()?.timed_out_at?;
        Some(format!("a task ran out of time after {timeout}"))
    }
}

/// The memory that the successful tasks were given, in GiB-hours, and what the advice would have
/// given them, with its failed attempts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Saving {
    before: f64,
    after: f64,
}

impl Saving {
    /// `advised` returns the memory that a task would get, or `None` if it keeps its request.
    pub(super) fn new(runs: &[Profile], advised: impl Fn(&Profile) -> Option<Bytes>) -> Self {
        let mut saving = Self::default();
        for run in runs.iter().filter(|run| run.outcome == Outcome::Succeeded) {
            if let Some(request) = run.allowance.requested_memory {
                let hours = f64::from(run.duration) / 3600.0;
                saving.before += request.gib() * hours;
                saving.after += advised(run).unwrap_or(request).gib() * hours;
            }
        }
        saving
    }

    /// Returns `None` if no task's request is known.
    pub(super) fn total<'a>(steps: impl Iterator<Item = &'a Step>) -> Option<Self> {
        let add = |sum: Self, step: &Step| Self {
            before: sum.before + step.saving.before,
            after: sum.after + step.saving.after,
        };
        let total = steps.fold(Self::default(), add);
        (total.before > 0.0).then_some(total)
    }
}

impl fmt::Display for Saving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { before, after } = self;
        let direction = if after <= before { "less" } else { "more" };
        let percent = (after / before - 1.0).abs() * 100.0;
        // Amounts this small would be printed as zero.
        if before.min(*after) < 0.1 {
            return write!(
                f,
                "The same tasks would have reserved {percent:.0}% {direction} memory."
            );
        }
        write!(
            f,
            "The same tasks would have reserved {after:.1} GiB-hours of memory in place of \
             {before:.1}, which is {percent:.0}% {direction}."
        )
    }
}
