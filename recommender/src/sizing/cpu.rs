//! CPU: the cheapest number that barely slows the task down.

use std::collections::BTreeMap;

use snugfit_proto::{Bytes, CpuLevel, MilliCpu, Millis, Profile};

use super::{CPU_AS_MEMORY, Target, is_complete};

/// For less of its time at its limit, more CPUs could not have saved a task more than that.
const TIME_AT_LIMIT: f64 = 0.05;
/// The share of successful runs that each stay within the allowed slow-down.
const RUNS_COVERED: f64 = 0.95;
/// Use this close to a limit counts as sitting at it.
const NEAR_LIMIT: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CpuSizing {
    pub(crate) mean: MilliCpu,
    /// Over all runs, with `target.ample`.
    pub(crate) slowdown: f64,
    /// The limit at which a run sat, unless a later one had more and did not use it all.
    pub(crate) sat_at: Option<MilliCpu>,
    pub(crate) target: Target<MilliCpu>,
}

impl CpuSizing {
    /// `memory` is paid for during a slow-down too.
    pub(super) fn from_runs(
        runs: &[Profile],
        all_levels: &[CpuLevel],
        allowed: f64,
        memory: Bytes,
    ) -> Option<Self> {
        let time: f64 = all_levels
            .iter()
            .map(|level| f64::from(level.duration))
            .sum();
        if time == 0.0 {
            return None;
        }
        let successes = runs
            .iter()
            .filter(|run| is_complete(run) && !run.cpu.levels.is_empty());
        let mut each: Vec<MilliCpu> = successes
            .map(|run| fewest(&run.cpu.levels, allowed).max(contended_demand(run, allowed)))
            .collect();
        each.sort();
        let rank = (each.len() as f64 * RUNS_COVERED).ceil() as usize;
        let most_runs = each[..rank].last().copied();
        // The runs together count too, so that many short successes cannot outvote long failures.
        let least = fewest(all_levels, allowed).max(most_runs.unwrap_or_default());
        let cost = |cpus: MilliCpu| {
            (f64::from(cpus) + memory.0 as f64 / CPU_AS_MEMORY.0 as f64)
                * (1.0 + slowdown(all_levels, cpus))
        };
        let mut ample = MilliCpu::cpus(least.0.div_ceil(1000).max(1));
        while cost(ample + MilliCpu::cpus(1)) < cost(ample) {
            ample = ample + MilliCpu::cpus(1);
        }

        let sat_at = unexplained_limit(runs);
        let work: f64 = all_levels
            .iter()
            .map(|l| f64::from(l.duration) * f64::from(l.cores))
            .sum();
        Some(Self {
            mean: MilliCpu::from(work / time),
            slowdown: slowdown(all_levels, ample),
            sat_at,
            target: Target {
                least,
                ample,
                may_lower: most_runs.is_some() && sat_at.is_none(),
            },
        })
    }
}

/// The time that the runs together spent at each level.
pub(super) fn all_levels(runs: &[Profile]) -> Vec<CpuLevel> {
    let mut times = BTreeMap::<MilliCpu, Millis>::new();
    for level in runs.iter().flat_map(|run| &run.cpu.levels) {
        let time = times.entry(level.cores).or_default();
        *time = *time + level.duration;
    }
    times
        .into_iter()
        .map(|(cores, duration)| CpuLevel { cores, duration })
        .collect()
}

/// One run's time, and how it was spent.
#[derive(Clone, Debug)]
pub(super) struct Pace {
    duration: Millis,
    levels: Vec<CpuLevel>,
}

impl Pace {
    /// The longest run and the busiest, one of which suffers most from fewer CPUs.
    pub(super) fn of_slowest(runs: &[Profile]) -> Vec<Self> {
        let slowest = [
            runs.iter().max_by_key(|run| run.duration),
            runs.iter().max_by_key(|run| run.cpu_time()),
        ];
        let pace = |run: &Profile| {
            let steady = run.cpu.mean.map(|cores| CpuLevel {
                cores,
                duration: run.duration,
            });
            let levels = if run.cpu.levels.is_empty() {
                steady.into_iter().collect()
            } else {
                run.cpu.levels.clone()
            };
            Self {
                duration: run.duration,
                levels,
            }
        };
        slowest.into_iter().flatten().map(pace).collect()
    }

    pub(super) fn duration_on(&self, cpus: MilliCpu) -> Millis {
        Millis::from(
            f64::from(self.duration) * (1.0 + slowdown(&self.levels, cpus.max(MilliCpu(1)))),
        )
    }
}

/// On `cpus`, a second at a higher level of use stretches in proportion.
pub(super) fn slowdown(levels: &[CpuLevel], cpus: MilliCpu) -> f64 {
    let time: f64 = levels.iter().map(|level| f64::from(level.duration)).sum();
    let stretch = |level: &CpuLevel| f64::from(level.cores - cpus) / f64::from(cpus);
    let added: f64 = levels
        .iter()
        .map(|level| f64::from(level.duration) * stretch(level))
        .sum();
    if time > 0.0 { added / time } else { 0.0 }
}

fn fewest(levels: &[CpuLevel], allowed: f64) -> MilliCpu {
    let (mut too_few, mut enough) = (
        0,
        levels.iter().map(|level| level.cores.0).max().unwrap_or(0),
    );
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        if slowdown(levels, MilliCpu(middle)) <= allowed {
            enough = middle;
        } else {
            too_few = middle;
        }
    }
    MilliCpu(enough)
}

fn limit(run: &Profile) -> Option<MilliCpu> {
    run.allowance
        .limit_cpus
        .or(run.machine.cpus.map(MilliCpu::cpus))
}

/// On a busy machine a task gets less than it wants. Its time in the run queue shows how much.
fn mean_demand(run: &Profile) -> f64 {
    let wanted = run.cpu_time() + run.cpu.waited.unwrap_or_default();
    f64::from(wanted) / f64::from(run.duration.max(Millis(1)))
}

fn contended_demand(run: &Profile, allowed: f64) -> MilliCpu {
    /// A shorter run's wait is mostly the noise of starting.
    const TELLING: Millis = Millis(5000);
    if run.duration < TELLING {
        return MilliCpu(0);
    }
    let demand = MilliCpu::from(mean_demand(run) / (1.0 + allowed));
    limit(run).map_or(demand, |limit| demand.min(limit))
}

fn sat_at_limit(run: &Profile, limit: MilliCpu) -> bool {
    let near = f64::from(limit) * NEAR_LIMIT;
    let at_limit = run
        .cpu
        .levels
        .iter()
        .filter(|level| f64::from(level.cores) >= near);
    let held_back = at_limit
        .map(|level| level.duration)
        .sum::<Millis>()
        .max(run.cpu.throttled.unwrap_or_default());
    f64::from(held_back) > f64::from(run.duration) * TIME_AT_LIMIT || mean_demand(run) >= near
}

fn unexplained_limit(runs: &[Profile]) -> Option<MilliCpu> {
    let (mut highest_later_unused, mut sat_at) = (None, None);
    for (run, limit) in runs.iter().filter_map(|run| Some((run, limit(run)?))) {
        if !sat_at_limit(run, limit) {
            highest_later_unused = highest_later_unused.max(is_complete(run).then_some(limit));
        } else if highest_later_unused <= Some(limit) {
            sat_at = sat_at.max(Some(limit));
        }
    }
    sat_at
}
