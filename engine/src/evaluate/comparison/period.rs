//! The figures of the runs on one side of a change, and what the change has done to their cost.

use snugfit_proto::{Bytes, Millis, Outcome};

use super::run::{Run, Setup};
use crate::evaluate::Rate;

/// The runs that had one setup.
#[derive(Clone, Debug)]
pub struct Period {
    pub setup: Setup,
    /// The number of runs that have ended, without retries at a larger size.
    pub runs: usize,
    /// The number of those runs that failed, were killed, thrashed or filled their heap.
    pub bad_runs: usize,
    /// The median run time of the runs that succeeded.
    pub median_duration: Option<Millis>,
    /// The mean amount of data that a run had to read from disk a second time.
    pub mean_refaults: Option<Bytes>,
    pub peak_disk: Option<Bytes>,
    pub peak_gpu_memory: Option<Bytes>,
    /// The size of the newest run's GPU, by which a change of the model shows.
    pub gpu_size: Option<Bytes>,
    /// The number of tasks that succeeded at any attempt.
    finished_tasks: usize,
    /// The time that those tasks' successful attempts took.
    useful_hours: f64,
    /// The time that all attempts took.
    hours: f64,
    /// The memory that all attempts held, or `None` if that of some attempt is unknown.
    gib_hours: Option<f64>,
    /// The CPUs that all attempts held, or `None` if those of some attempt are unknown.
    cpu_hours: Option<f64>,
}

impl Period {
    /// Summarises `runs`, which share one setup.
    pub(super) fn new(setup: Setup, runs: &[Run<'_>]) -> Self {
        let mut period = Self {
            setup,
            runs: runs.len(),
            peak_disk: runs.iter().filter_map(|run| run.profile.disk.peak).max(),
            peak_gpu_memory: runs
                .iter()
                .filter_map(|run| run.profile.gpu.peak_memory)
                .max(),
            gpu_size: runs
                .iter()
                .rev()
                .find_map(|run| run.profile.gpu.memory_total),
            bad_runs: runs.iter().filter(|run| !run.went_well()).count(),
            median_duration: None,
            mean_refaults: None,
            finished_tasks: 0,
            useful_hours: 0.0,
            hours: 0.0,
            gib_hours: Some(0.0),
            cpu_hours: Some(0.0),
        };
        let mut durations = Vec::new();
        let mut refaults = Vec::new();
        for run in runs {
            refaults.extend(run.profile.memory.refaults);
            if run.profile.outcome == Outcome::Succeeded {
                durations.push(run.profile.duration);
            }
            for attempt in [&run.profile].into_iter().chain(&run.larger_retries) {
                let hours = f64::from(attempt.duration) / 3600.0;
                let add = |sum: Option<f64>, amount: Option<f64>| Some(sum? + amount? * hours);
                let allowance = attempt.allowance;
                let cpus = allowance.requested_cpus.or(allowance.limit_cpus);
                period.hours += hours;
                period.gib_hours =
                    add(period.gib_hours, allowance.granted_memory().map(Bytes::gib));
                period.cpu_hours = add(period.cpu_hours, cpus.map(f64::from));
                if attempt.outcome == Outcome::Succeeded {
                    period.finished_tasks += 1;
                    period.useful_hours += hours;
                }
            }
        }
        durations.sort();
        period.median_duration = durations.get(durations.len() / 2).copied();
        if !refaults.is_empty() {
            let total: Bytes = refaults.iter().copied().sum();
            period.mean_refaults = Some(Bytes(total.0 / refaults.len() as u64));
        }
        period
    }
}

/// What a task cost on each side of a change, in dollars. The cost of a task includes its share of
/// the attempts that failed, so it is `None` if no task succeeded.
#[derive(Clone, Copy, Debug)]
pub struct ChangeCost {
    pub per_task_before: Option<f64>,
    pub per_task_after: Option<f64>,
    /// What the tasks since the change would have cost at the old size and speed, less what they
    /// did cost. It is negative if the change has cost money.
    pub saved: f64,
}

impl ChangeCost {
    /// Returns `None` if the memory of a side is unknown, or if a side's machine type has no price
    /// and the type is what changed.
    pub(super) fn new(
        before: &Period,
        after: &Period,
        time_ratio: f64,
        rate: &Rate,
    ) -> Option<Self> {
        // CPUs that are known on only one side would look like a change in cost.
        let has_cpus = before.cpu_hours.is_some() && after.cpu_hours.is_some();
        let price = |period: &Period| {
            let cpu_hours = if has_cpus { period.cpu_hours? } else { 0.0 };
            let usd = rate.prices.cost(period.gib_hours?, cpu_hours);
            if before.setup.machine == after.setup.machine {
                return Some(usd);
            }
            Some(usd * rate.relative_price(period.setup.machine.as_ref()?.as_str())?)
        };
        let usd_before = price(before)?;
        let usd_after = price(after)?;
        if before.hours == 0.0 {
            return None;
        }
        let per_task = |usd: f64, period: &Period| {
            (period.finished_tasks > 0).then(|| usd / period.finished_tasks as f64)
        };
        let hours_at_old_speed = after.useful_hours / time_ratio;
        // Attempts that failed before the change would have gone on failing without it.
        let paid_hours = if before.useful_hours > 0.0 {
            before.useful_hours
        } else {
            before.hours
        };
        Some(Self {
            per_task_before: per_task(usd_before, before),
            per_task_after: per_task(usd_after, after),
            saved: usd_before / paid_hours * hours_at_old_speed - usd_after,
        })
    }
}
