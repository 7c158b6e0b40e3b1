//! The safety margin that a workload's evidence calls for.

use snugfit_proto::{Bytes, Millis};

use super::{evidence::Evidence, forecast::Forecast, reserves::reserves};
use crate::{
    resource::whole_mib,
    sizing::{Goal, SafeSize, peers::Footprint, safe_size::Headroom},
};

/// This margin stays however many runs there are, because inputs and libraries drift.
const BASE_MARGIN_PERCENT: u32 = 5;
/// This margin is added when sampling may have missed a peak.
const MISSED_PEAK_MARGIN_PERCENT: u32 = 10;
/// Whatever else a failure costs, someone has to deal with it. That is counted as this many
/// byte-seconds, which are a twentieth of a GiB-hour.
const FIXED_FAILURE_COST: f64 = Bytes::mib(1024).0 as f64 * 180.0;
/// Each task that is still running counts as this much of an unseen record.
const RUNNING_TASK_WEIGHT: f64 = 0.023;
/// Every request gets this much room for the pages of the program itself.
const FIXED_HEADROOM: Bytes = Bytes::mib(64);
/// A measured working set already holds the program's own pages. What remains is room for the
/// agent, for the kernel's read-ahead and for pages that wait to be written.
const FIXED_HEADROOM_BESIDE_WORKING_SET: Bytes = Bytes::mib(24);
/// A kill does not say how much memory was missing. Doubling finds out in few attempts.
const GROWTH_AFTER_KILL: u32 = 2;

/// Returns the safe size that the evidence calls for. `peak` is the highest of all runs, and
/// `expected` is the forecast for the next task.
pub(super) fn safe_size(
    evidence: &Evidence,
    forecast: &Forecast,
    peak: Bytes,
    expected: Bytes,
    goal: &Goal,
) -> SafeSize {
    let mut base_margin_percent = BASE_MARGIN_PERCENT;
    if evidence.peak_may_be_missed {
        base_margin_percent += MISSED_PEAK_MARGIN_PERCENT;
    }
    let after_kill = evidence
        .killed_at()
        .map(|size| whole_mib(size) * GROWTH_AFTER_KILL);
    // When a kill is the only evidence, the doubling is the whole margin.
    let has_only_kills = evidence.highest_complete_peak().is_none() && after_kill.is_some();
    let tasks_per_job = forecast.fit.tasks_per_job;
    let unseen_jobs = 1.0 + RUNNING_TASK_WEIGHT * goal.running_tasks as f64 / tasks_per_job;
    let job_record_probability = unseen_jobs / (forecast.jobs + unseen_jobs);
    let mut size = SafeSize {
        expected,
        base_margin_percent,
        job_record_probability,
        task_record_probability: job_record_probability
            * tasks_per_job.powf(-goal.calibration.task_exponent),
        tasks_per_job,
        tail: forecast.tail,
        headroom: match goal.risk {
            _ if has_only_kills => Headroom::None,
            Some(risk) => Headroom::ByRisk(risk),
            None => Headroom::ByCost(failure_cost(evidence, forecast, peak, expected, goal)),
        },
        ceiling: None,
        after_kill,
        fixed_headroom: if evidence.has_working_sets() {
            FIXED_HEADROOM_BESIDE_WORKING_SET
        } else {
            FIXED_HEADROOM
        },
        reserves: reserves(evidence, expected.0 as f64 / peak.0.max(1) as f64),
    };
    if let Some(request) = evidence.newest_successful_request
        && peak <= request
        && (goal.risk.is_none() || evidence.highest_includes_cache())
    {
        let for_next_input = whole_mib(request.scaled(forecast.input.log_excess.exp()));
        // A peak that includes the cache reaches whatever limit it is given, so a thin margin means
        // nothing.
        size.ceiling = Some(if evidence.highest_includes_cache() {
            for_next_input
        } else {
            for_next_input.max(size.with_base_margin())
        });
    }
    size
}

/// Returns what a failure costs, as a multiple of what the expected peak costs for one task's time.
///
/// A failure wastes the attempt, and takes someone's attention, which is worth more where tasks
/// cost more. A task that is cheap beside the others of its scope therefore gets generous headroom.
fn failure_cost(
    evidence: &Evidence,
    forecast: &Forecast,
    peak: Bytes,
    expected: Bytes,
    goal: &Goal,
) -> f64 {
    let (seconds, runs) = (
        forecast.fit.mean_seconds,
        evidence.complete_runs.max(1) as f64,
    );
    let own = Footprint::new(peak, Millis::from(seconds * runs), runs);
    let average_task = goal.peers.footprint.plus(own, 1.0).per_task();
    let attention = FIXED_FAILURE_COST + goal.calibration.failure_in_tasks * average_task;
    let task = Footprint::new(expected.max(Bytes::mib(1)), Millis::from(seconds), 1.0);
    1.0 + attention / task.per_task()
}
