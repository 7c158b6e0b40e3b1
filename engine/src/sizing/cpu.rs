//! The CPU model. It finds the cheapest number of CPUs that barely slows a task down.

use std::collections::BTreeMap;

use snugfit_proto::{Bytes, CpuLevel, MilliCpu, Millis, Profile};

use super::{
    CpuExplanation, Estimate, Explanation, Goal, LowerBoundReason, Model, ResourceSizing,
    is_complete, run_time::slowdown,
};
use crate::{
    catalog::MEMORY_PRICED_AS_ONE_CPU,
    resource::{Resource, Resources},
};

/// A run that spent more than this share of its time at its limit might have used more CPUs. Below
/// this share, more CPUs could not have saved it more than the same share of its time.
const MAX_TIME_AT_LIMIT: f64 = 0.05;
/// Use above this share of a limit counts as being at the limit.
const NEAR_LIMIT: f64 = 0.9;
/// This share of the successful runs must each stay within the allowed slow-down.
const RUNS_COVERED: f64 = 0.95;
/// In a shorter run, most of the time spent waiting for a CPU is noise from starting up.
const MIN_DURATION_FOR_WAIT: Millis = Millis(5000);

#[derive(Default)]
pub(super) struct CpuModel {
    /// The time that all runs together spent at each level of use.
    time_at_level: BTreeMap<MilliCpu, Millis>,
    successes: Vec<Success>,
    /// The limits that runs have used in full and that no later run has shown to be enough.
    reached_limits: Vec<MilliCpu>,
    overloaded_runs: usize,
    /// Whether a run wanted all of its CPUs on an overloaded host, with no undisturbed success
    /// since.
    is_demand_hidden: bool,
}

/// The CPU use of one successful run.
struct Success {
    levels: Vec<CpuLevel>,
    /// The mean number of CPUs that the run used or waited for, if it ran long enough to tell.
    mean_demand: Option<f64>,
    limit: Option<MilliCpu>,
}

impl Model for CpuModel {
    fn observe(&mut self, run: &Profile) {
        for level in &run.cpu.levels {
            let time = self.time_at_level.entry(level.cores).or_default();
            *time = *time + level.duration;
        }
        let limit = run
            .allowance
            .limit_cpus
            .or(run.machine.cpus.map(MilliCpu::cpus));
        if is_complete(run) && !run.cpu.levels.is_empty() {
            self.successes.push(Success {
                levels: run.cpu.levels.clone(),
                mean_demand: (run.duration >= MIN_DURATION_FOR_WAIT).then(|| mean_demand(run)),
                limit,
            });
        }
        if was_on_overloaded_host(run, limit) {
            self.overloaded_runs += 1;
            self.is_demand_hidden |=
                limit.is_some_and(|limit| mean_demand(run) >= f64::from(limit) * NEAR_LIMIT);
            return;
        }
        self.is_demand_hidden &= !is_complete(run);
        let Some(limit) = limit else { return };
        if has_reached(run, limit) {
            if !self.reached_limits.contains(&limit) {
                self.reached_limits.push(limit);
            }
        } else if is_complete(run) {
            self.reached_limits.retain(|&reached| reached >= limit);
        }
    }

    fn estimate(&self, goal: &Goal, earlier: &Resources<ResourceSizing>) -> Option<ResourceSizing> {
        let levels: Vec<_> = self
            .time_at_level
            .iter()
            .map(|(&cores, &duration)| CpuLevel { cores, duration })
            .collect();
        let time: f64 = levels.iter().map(|level| f64::from(level.duration)).sum();
        if time == 0.0 {
            return None;
        }
        let work: f64 = levels
            .iter()
            .map(|level| f64::from(level.duration) * f64::from(level.cores))
            .sum();

        // All runs together must meet the slow-down too, so that many short successes cannot
        // outvote a few long failures.
        let mut minimum = fewest_cpus(&levels, goal.max_slowdown);
        let for_most_successes = |cpus_for: &dyn Fn(&Success) -> MilliCpu| {
            quantile(self.successes.iter().map(cpus_for).collect(), RUNS_COVERED)
        };
        if let Some(cpus) = for_most_successes(&|run| fewest_cpus(&run.levels, goal.max_slowdown)) {
            minimum = minimum.max(cpus);
        }
        // Time spent waiting keeps a request from being lowered, and is no reason to raise one.
        let with_waiting = for_most_successes(&|run| run.fewest_cpus(goal.max_slowdown));
        let with_waiting = with_waiting.map_or(minimum, |cpus| cpus.max(minimum));

        let memory = earlier.get(Resource::Memory);
        let memory = memory.and_then(|sizing| sizing.estimate.recommended.bytes());
        let reached_limit = self.reached_limits.iter().copied().max();
        let lower_bound_only = if self.successes.is_empty() {
            Some(LowerBoundReason::NoCompleteRun)
        } else if reached_limit.is_some() {
            Some(LowerBoundReason::ReachedLimit)
        } else if self.is_demand_hidden {
            Some(LowerBoundReason::HostOverloaded)
        } else {
            None
        };
        Some(ResourceSizing {
            estimate: Estimate {
                minimum: minimum.into(),
                recommended: cheapest_whole_cpus(with_waiting, &levels, memory).into(),
                lower_bound_only,
                keeps_higher_request: false,
            },
            retries: Vec::new(),
            explanation: Explanation::Cpu(CpuExplanation {
                mean: MilliCpu::from(work / time),
                reached_limit,
                overloaded_runs: self.overloaded_runs,
                levels,
            }),
        })
    }
}

impl Success {
    /// On a busy machine a task gets less than it wants, so the answer also covers its mean demand.
    fn fewest_cpus(&self, max_slowdown: f64) -> MilliCpu {
        let for_use = fewest_cpus(&self.levels, max_slowdown);
        let Some(demand) = self.mean_demand else {
            return for_use;
        };
        let mut for_demand = MilliCpu::from(demand / (1.0 + max_slowdown));
        if let Some(limit) = self.limit {
            for_demand = for_demand.min(limit);
        }
        for_use.max(for_demand)
    }
}

/// Estimates CPUs from runs that recorded only their mean use, as the traces of workflow engines
/// do. A mean hides phases, so a task that uses several CPUs gets a quarter more than its mean.
pub(crate) fn estimate_from_means(runs: &[Profile]) -> Option<Estimate> {
    /// A single thread can show a mean slightly above one CPU.
    const SINGLE_THREAD: f64 = 1.05;
    const PHASE_MARGIN: f64 = 1.25;
    let successes = runs.iter().filter(|run| is_complete(run));
    let means = successes.filter_map(|run| run.cpu.mean).collect();
    let high_mean = f64::from(quantile(means, RUNS_COVERED)?);
    let cpus = if high_mean <= SINGLE_THREAD {
        1
    } else {
        (high_mean * PHASE_MARGIN).ceil() as u32
    };
    Some(Estimate::exactly(MilliCpu::cpus(cpus), None))
}

/// Returns the smallest value that is at least as large as the given share of `values`.
fn quantile(mut values: Vec<MilliCpu>, share: f64) -> Option<MilliCpu> {
    values.sort();
    let rank = (values.len() as f64 * share).ceil() as usize;
    values[..rank].last().copied()
}

/// Finds by bisection the fewest CPUs on which the slow-down stays within `max_slowdown`.
fn fewest_cpus(levels: &[CpuLevel], max_slowdown: f64) -> MilliCpu {
    let mut too_few = 0;
    let mut enough = levels.iter().map(|level| level.cores.0).max().unwrap_or(0);
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        if slowdown(levels, MilliCpu(middle)) <= max_slowdown {
            enough = middle;
        } else {
            too_few = middle;
        }
    }
    MilliCpu(enough)
}

/// Returns the whole number of CPUs, from `minimum` up, on which a task costs least. A task that is
/// slowed down also holds its `memory` for longer, so another CPU can pay for itself.
fn cheapest_whole_cpus(minimum: MilliCpu, levels: &[CpuLevel], memory: Option<Bytes>) -> MilliCpu {
    let memory_in_cpus = memory.map_or(0.0, |size| {
        size.0 as f64 / MEMORY_PRICED_AS_ONE_CPU.0 as f64
    });
    let cost = |cpus: MilliCpu| (f64::from(cpus) + memory_in_cpus) * (1.0 + slowdown(levels, cpus));
    let one = MilliCpu::cpus(1);
    let mut cpus = MilliCpu::cpus(minimum.0.div_ceil(1000)).max(one);
    while cost(cpus + one) < cost(cpus) {
        cpus = cpus + one;
    }
    cpus
}

/// Returns the mean number of CPUs that the run either used or waited for.
fn mean_demand(run: &Profile) -> f64 {
    let wanted = run.cpu_time() + run.cpu.waited.unwrap_or_default();
    f64::from(wanted) / f64::from(run.duration.max(Millis(1)))
}

/// Returns whether the run got clearly less than it wanted, although its own limit allowed more.
fn was_on_overloaded_host(run: &Profile, limit: Option<MilliCpu>) -> bool {
    /// A run on an undisturbed host gets more than this share of the CPU time that it could use.
    const LEAST_UNDISTURBED_SHARE: f64 = 0.7;
    /// A shortfall of less than this many CPUs is too small to matter.
    const LEAST_SHORTFALL: f64 = 0.25;
    let Some(used) = run.cpu.mean.map(f64::from) else {
        return false;
    };
    let wanted = limit.map_or(mean_demand(run), |limit| mean_demand(run).min(limit.into()));
    let is_throttled = run
        .cpu
        .throttled
        .is_some_and(|time| f64::from(time) > f64::from(run.duration) * MAX_TIME_AT_LIMIT);
    let time_at_limit = limit
        .map(|limit| time_at_limit(run, limit))
        .unwrap_or_default();
    run.duration >= MIN_DURATION_FOR_WAIT
        && !is_throttled
        && f64::from(time_at_limit) <= f64::from(run.duration) * MAX_TIME_AT_LIMIT
        && used < wanted * LEAST_UNDISTURBED_SHARE
        && wanted - used >= LEAST_SHORTFALL
}

fn time_at_limit(run: &Profile, limit: MilliCpu) -> Millis {
    let near_limit = f64::from(limit) * NEAR_LIMIT;
    let levels = run
        .cpu
        .levels
        .iter()
        .filter(|level| f64::from(level.cores) >= near_limit);
    levels.map(|level| level.duration).sum()
}

/// Returns whether the run used so much of its `limit` that it might have used more.
fn has_reached(run: &Profile, limit: MilliCpu) -> bool {
    let near_limit = f64::from(limit) * NEAR_LIMIT;
    let held_back = time_at_limit(run, limit).max(run.cpu.throttled.unwrap_or_default());
    f64::from(held_back) > f64::from(run.duration) * MAX_TIME_AT_LIMIT
        || mean_demand(run) >= near_limit
}
