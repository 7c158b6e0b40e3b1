//! Facts about a workload's runs that belong to no single resource.

use std::collections::{BTreeMap, BTreeSet};

use snugfit_proto::{Bytes, Method, MilliCpu, Millis, Outcome, Profile, Sample, ShortName, Source};

use super::Squeeze;
use crate::resource::Measure;

/// Returns whether the run shows all that its task needed. Any other run was cut short or was short
/// of memory, and might have gone on to use more.
pub fn is_complete(run: &Profile) -> bool {
    run.outcome == Outcome::Succeeded
        && !run.ran_out_of_memory()
        && !run.memory.peak_is_lower_bound
        && Squeeze::in_run(run).is_none()
}

/// Returns whether a run is a trial of advice that snugfit itself gave up on. Such a run is
/// recorded as timed out, and says nothing about the job's time limit.
pub(super) fn is_stopped_trial(run: &Profile) -> bool {
    let allowance = run.allowance;
    run.outcome == Outcome::TimedOut
        && run.source == Source::Run
        && run.scheduler_outcome == Outcome::Unknown
        && run.attempt.is_some()
        && allowance.limit_memory.is_some()
        && allowance.limit_memory == allowance.requested_memory
}

/// Counts and extremes over a workload's runs.
#[derive(Clone, Debug, Default)]
pub struct RunSummary {
    pub runs: usize,
    pub succeeded: usize,
    pub out_of_memory: usize,
    pub timed_out: usize,
    pub measured_without_cgroup: usize,
    pub longest: Millis,
    /// The highest peak by [`Measure::Need`], whichever measure the request is sized by.
    pub highest_need: Option<Bytes>,
    /// The highest address space of all of a run's processes together, even if only sampled.
    pub highest_address_space: Option<Bytes>,
    /// The highest mean use of CPUs by any run.
    pub highest_mean_cpus: Option<MilliCpu>,
    /// The highest share of its own time limit that any run took.
    pub highest_share_of_time_limit: f64,
    /// The most GPUs that any run used, if some success was watched for long enough to tell.
    pub most_gpus_used: Option<u32>,
    /// The GPUs that the newest run requested, if it recorded that.
    pub requested_gpus: Option<u32>,
    /// Whether any run recorded the size of its input.
    pub has_inputs: bool,
    /// Whether the newest run is still running or was lost.
    pub newest_is_unfinished: bool,
}

impl RunSummary {
    pub(super) fn from_sample(Sample { runs, omitted }: &Sample) -> Self {
        let count =
            |is_counted: fn(&Profile) -> bool| runs.iter().filter(|run| is_counted(run)).count();
        let newest_outcome = runs.first().map(|run| run.outcome);
        Self {
            runs: runs.len() + omitted.successes + omitted.out_of_memory + omitted.others,
            succeeded: count(is_complete) + omitted.successes,
            out_of_memory: count(Profile::ran_out_of_memory) + omitted.out_of_memory,
            timed_out: count(|run| run.outcome == Outcome::TimedOut),
            measured_without_cgroup: count(|run| run.method == Method::Proc),
            longest: runs
                .iter()
                .map(|run| run.duration)
                .max()
                .unwrap_or_default(),
            highest_need: runs.iter().filter_map(|run| run.memory.peak).max(),
            highest_address_space: runs
                .iter()
                .filter_map(|run| run.memory.address_space_sum)
                .max(),
            highest_mean_cpus: runs.iter().filter_map(|run| run.cpu.mean).max(),
            highest_share_of_time_limit: runs
                .iter()
                .filter_map(|run| {
                    Some(f64::from(run.duration) / f64::from(run.allowance.requested_time?))
                })
                .fold(0.0, f64::max),
            most_gpus_used: runs
                .iter()
                .filter_map(|run| run.gpu.used)
                .max()
                .filter(|_| runs.iter().any(shows_use_of_gpus)),
            requested_gpus: runs.first().and_then(|run| run.allowance.requested_gpus),
            has_inputs: runs.iter().any(|run| run.input.is_some()),
            newest_is_unfinished: matches!(newest_outcome, Some(Outcome::Running | Outcome::Lost)),
        }
    }
}

fn shows_use_of_gpus(run: &Profile) -> bool {
    /// The GPUs are sampled once a second, so a briefer run may have used them unseen.
    const SHORTEST_WATCH: Millis = Millis(10_000);
    let is_seen =
        run.gpu.used.is_some() && run.gpu.watched.is_none_or(|time| time >= SHORTEST_WATCH);
    run.outcome == Outcome::Succeeded && is_seen
}

/// Returns the most tasks that any one job among the runs had. This stands for the size of the next
/// job when no job file gives it.
pub fn tasks_in_largest_job(runs: &[Profile]) -> u32 {
    // Several attempts at one task have the same id, and so count once.
    let mut tasks_by_job = BTreeMap::<&ShortName, BTreeSet<&ShortName>>::new();
    for run in runs {
        if let (Some(job), Some(task)) = (&run.job_id, &run.task_id) {
            tasks_by_job.entry(job).or_default().insert(task);
        }
    }
    let largest = tasks_by_job.values().map(BTreeSet::len).max();
    largest.map_or(1, |tasks| tasks as u32)
}

/// Returns whether a run may have failed because a limit on address space refused an allocation.
///
/// Such a run leaves no trace but its failure, and its peak may be far below its need. Only the
/// measured success of another job that started afterwards clears the suspicion, because tasks that
/// run side by side have different inputs.
pub(super) fn has_failure_under_limit(runs: &[Profile], measures: &[Measure]) -> bool {
    let request_limits_address_space = measures.iter().any(|measure| measure.is_address_space());
    let is_polled_by_scheduler = measures.iter().any(|&measure| measure != Measure::Need);
    let failed_under_limit = |run: &&Profile| {
        let has_failed = matches!(
            run.outcome,
            Outcome::Failed | Outcome::OutOfMemory | Outcome::Lost | Outcome::Unknown
        );
        let had_own_limit = is_polled_by_scheduler && run.allowance.limit_address_space.is_some();
        has_failed && (request_limits_address_space || had_own_limit)
    };
    let failures = runs.iter().rev().filter(failed_under_limit);
    let Some(last_failure) = failures.max_by_key(|run| end_ms(run)) else {
        return false;
    };
    let clears_failure = |run: &Profile| {
        let is_measured = run.memory.address_space.is_some() || !request_limits_address_space;
        let started_afterwards = run.started_at.as_millisecond() >= end_ms(last_failure);
        let is_other_job = run.job_id != last_failure.job_id || last_failure.job_id.is_none();
        is_complete(run) && is_measured && started_afterwards && is_other_job
    };
    !runs.iter().any(clears_failure)
}

fn end_ms(run: &Profile) -> i64 {
    run.started_at
        .as_millisecond()
        .saturating_add_unsigned(run.duration.0)
}

/// Marks the runs that a job's time `limit` has evidently ended. An agent sees only a signal, or
/// dies with its task, and would otherwise leave such a run to be taken for a kill for memory.
pub fn name_timeouts(runs: &mut [Profile], limit: Millis) {
    /// The agent starts after the platform's clock, and a lost task's last checkpoint is this old.
    const MAX_SHORTFALL: Millis = Millis(35_000);
    /// Slurm looks at its limits twice a minute, and then gives a task half a minute to end.
    const MAX_OVERRUN: Millis = Millis(100_000);
    /// A shell reports these codes for SIGKILL, SIGUSR1, SIGUSR2 and SIGTERM.
    const SIGNAL_EXIT_CODES: [i32; 4] = [137, 138, 140, 143];
    for run in runs {
        let limit = run.allowance.requested_time.unwrap_or(limit);
        let durations = limit - MAX_SHORTFALL.min(Millis(limit.0 / 2))..=limit + MAX_OVERRUN;
        let was_ended = match run.outcome {
            Outcome::Lost | Outcome::Preempted => true,
            Outcome::Failed => run
                .exit_code
                .is_some_and(|code| SIGNAL_EXIT_CODES.contains(&code)),
            _ => false,
        };
        // A scheduler's own record says why a task ended.
        let is_explained =
            run.source == Source::Import || run.scheduler_outcome != Outcome::Unknown;
        if was_ended && !is_explained && durations.contains(&run.duration) {
            (run.outcome, run.scheduler_outcome) = (Outcome::TimedOut, Outcome::TimedOut);
            run.duration = run.duration.max(limit);
        }
    }
}
