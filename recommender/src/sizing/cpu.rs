//! CPU: the fewest that barely slow the task down.

use snugfit_proto::{CpuLevel, MilliCpu, Millis, Profile};

use super::{Target, is_complete};

pub(crate) const MAX_SLOWDOWN: f64 = 0.05;
/// The share of successful runs that each stay within [`MAX_SLOWDOWN`].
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
    pub(super) fn from_runs(runs: &[Profile]) -> Option<Self> {
        let all_levels: Vec<CpuLevel> =
            runs.iter().flat_map(|run| &run.cpu.levels).copied().collect();
        let time: f64 = all_levels.iter().map(|level| f64::from(level.duration)).sum();
        if time == 0.0 {
            return None;
        }
        let successes = runs.iter().filter(|run| is_complete(run) && !run.cpu.levels.is_empty());
        let mut each: Vec<MilliCpu> =
            successes.map(|run| fewest(&run.cpu.levels).max(contended_demand(run))).collect();
        each.sort();
        let rank = (each.len() as f64 * RUNS_COVERED).ceil() as usize;
        let most_runs = each[..rank].last().copied();
        // The runs together count too, so that many short successes cannot outvote long failures.
        let least = fewest(&all_levels).max(most_runs.unwrap_or_default());
        let ample = MilliCpu::cpus(least.0.div_ceil(1000).max(1));

        let sat_at = unexplained_limit(runs);
        let work: f64 = all_levels.iter().map(|l| f64::from(l.duration) * f64::from(l.cores)).sum();
        Some(Self {
            mean: MilliCpu::from(work / time),
            slowdown: slowdown(&all_levels, ample),
            sat_at,
            target: Target { least, ample, may_lower: most_runs.is_some() && sat_at.is_none() },
        })
    }
}

/// On `cpus`, a second at a higher level of use stretches in proportion.
fn slowdown(levels: &[CpuLevel], cpus: MilliCpu) -> f64 {
    let time: f64 = levels.iter().map(|level| f64::from(level.duration)).sum();
    let stretch = |level: &CpuLevel| f64::from(level.cores - cpus) / f64::from(cpus);
    let added: f64 = levels.iter().map(|level| f64::from(level.duration) * stretch(level)).sum();
    if time > 0.0 { added / time } else { 0.0 }
}

fn fewest(levels: &[CpuLevel]) -> MilliCpu {
    let (mut too_few, mut enough) =
        (0, levels.iter().map(|level| level.cores.0).max().unwrap_or(0));
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        if slowdown(levels, MilliCpu(middle)) <= MAX_SLOWDOWN {
            enough = middle;
        } else {
            too_few = middle;
        }
    }
    MilliCpu(enough)
}

fn limit(run: &Profile) -> Option<MilliCpu> {
    run.allowance.limit_cpus.or(run.machine.cpus.map(MilliCpu::cpus))
}

/// On a busy machine a task gets less than it wants. Its time in the run queue shows how much.
fn mean_demand(run: &Profile) -> f64 {
    let wanted = run.cpu_time() + run.cpu.waited.unwrap_or_default();
    f64::from(wanted) / f64::from(run.duration.max(Millis(1)))
}

fn contended_demand(run: &Profile) -> MilliCpu {
    /// A shorter run's wait is mostly the noise of starting.
    const TELLING: Millis = Millis(5000);
    if run.duration < TELLING {
        return MilliCpu(0);
    }
    let demand = MilliCpu::from(mean_demand(run) / (1.0 + MAX_SLOWDOWN));
    limit(run).map_or(demand, |limit| demand.min(limit))
}

/// For less time than [`MAX_SLOWDOWN`], no number of CPUs could have saved more than that.
fn sat_at_limit(run: &Profile, limit: MilliCpu) -> bool {
    let near = f64::from(limit) * NEAR_LIMIT;
    let at_limit = run.cpu.levels.iter().filter(|level| f64::from(level.cores) >= near);
    let held_back = at_limit
        .map(|level| level.duration)
        .sum::<Millis>()
        .max(run.cpu.throttled.unwrap_or_default());
    f64::from(held_back) > f64::from(run.duration) * MAX_SLOWDOWN || mean_demand(run) >= near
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
