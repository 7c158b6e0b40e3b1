//! Advice for a step of a workflow engine, which can retry a failed task with more memory.

use std::ops::RangeInclusive;

use snugfit_proto::{Bytes, MilliCpu, Millis, Profile};

use super::{ResourceRequest, decide};
use crate::{
    resource::{Resource, whole_mib},
    sizing::{MemoryExplanation, Policy, ResourceSizing, Sizing, estimate_from_means},
};

/// A container and an engine's wrapper script do not start in much less memory than this.
const LEAST_MEMORY: Bytes = Bytes::mib(128);
const MIN_ATTEMPTS: usize = 3;
/// A size that is more than this multiple of a machine's advertised memory no longer just misses
/// it.
const NEAR_MISS: f64 = 1.05;
/// Under `thrifty`, a first attempt may be lowered onto a machine as far as this multiple of the
/// expected peak.
const THRIFTY_MIN_MARGIN: f64 = 1.02;

/// Returns the memory of each attempt at a task that requests `current` now, in rising order. The
/// first attempt is the decision of [`decide`]. Returns `None` if that gives no decision.
pub(crate) fn memory_attempts(
    current: Option<Bytes>,
    sizing: Option<&ResourceSizing>,
) -> Option<Vec<Bytes>> {
    let estimate = sizing.map(|sizing| sizing.estimate);
    let first = decide(ResourceRequest::from_amount(current), None, estimate)?.value;
    let retries = sizing.iter().flat_map(|sizing| &sizing.retries);
    let attempts = [&first]
        .into_iter()
        .chain(retries.filter(|&&size| size > first));
    attempts.map(|size| size.bytes()).collect()
}

/// What a step's attempts must not go below, whatever its runs show.
#[derive(Clone, Copy, Default)]
pub struct RetryBounds {
    /// No request is lowered below this size.
    pub first: Bytes,
    /// The second attempt of the advice that is being replaced. Runs under that advice no longer
    /// show the pipeline's own request, which it stands for.
    pub second: Option<Bytes>,
}

/// What each task of a workflow step should request.
pub struct RetryPlan {
    /// The memory of each attempt, in rising order.
    pub attempts: Vec<Bytes>,
    /// The number of CPUs, or `None` to leave the step's own.
    pub cpus: Option<u32>,
    /// The most memory that the pipeline itself has given a first attempt.
    pub own_request: Option<Bytes>,
}

/// Returns the time limit of a step's first attempt, or `None` to leave the step's own. `cpus` are
/// those that the step is going to get.
pub fn step_time_limit(runs: &[Profile], sizing: &Sizing, cpus: Option<u32>) -> Option<Millis> {
    /// CPUs that are above a task's mean use make it take at most this many times as long.
    const MAX_SLOWDOWN: f64 = 2.0;
    let first_attempts = || runs.iter().filter(|run| !run.is_retry());
    let current = first_attempts().find_map(|run| run.allowance.requested_time);
    let mut estimate = sizing.estimate(Resource::Time)?;
    let own_cpus = first_attempts().find_map(|run| run.allowance.requested_cpus);
    if cpus.is_some_and(|cpus| own_cpus.is_none_or(|own| MilliCpu::cpus(cpus) < own) && cpus > 1) {
        estimate = estimate.map(|limit| limit.scaled(MAX_SLOWDOWN));
    }
    let limit = decide(ResourceRequest::from_amount(current), None, Some(estimate))?;
    let limit = limit.value.time()?;
    let is_raise = current.is_some_and(|current| limit > current);
    let has_timed_out = sizing.time()?.timed_out_at.is_some();
    let is_wanted = has_timed_out && is_raise || sizing.goal.lowerable.contains(Resource::Time);
    (is_wanted && Some(limit) != current).then_some(limit)
}

impl RetryPlan {
    /// Plans a step from its `runs`, which are ordered newest first, and from their sizing. Returns
    /// `None` if they do not show enough to replace the step's own request.
    pub fn new(
        runs: &[Profile],
        sizing: &Sizing,
        near_misses: &NearMisses,
        bounds: RetryBounds,
    ) -> Option<Self> {
        let floor = bounds.first;
        let memory = sizing.resources.get(Resource::Memory)?;
        let explanation = memory.explanation.memory()?;
        let first_attempts = runs.iter().filter(|run| !run.is_retry());
        let requests: Vec<_> = first_attempts
            .filter_map(|run| run.allowance.requested_memory)
            .collect();
        // A task that was killed had requested the size at which that happened.
        let current = requests.first().copied().or(explanation.killed_at);

        let mut wanted = memory_attempts(current, Some(memory))?;
        if memory.estimate.may_lower() {
            let floor = current.map_or(floor, |current| floor.min(current));
            wanted[0] = wanted[0].max(LEAST_MEMORY).max(floor);
        }
        let first = whole_mib(wanted[0]);
        let least_first = least_first_attempt(first, memory, explanation, sizing.goal.policy);
        let mut last = first;
        if Some(first) != current.map(whole_mib) {
            last = near_misses.avoid(first, least_first.max(floor.min(first)));
        }
        let mut attempts = vec![last];
        // A program may fail for lack of memory with any exit code, so whatever has gone wrong, the
        // second attempt gets as much as the pipeline itself would have given.
        let own_request = requests
            .into_iter()
            .chain(bounds.second)
            .max()
            .map(whole_mib);
        if let Some(own) = own_request
            && own > last
        {
            last = own;
            attempts.push(own);
        }
        let mut retries = wanted.into_iter().skip(1);
        loop {
            let size = match retries.find(|&size| size > last.scaled(NEAR_MISS)) {
                Some(size) => size,
                None if attempts.len() < MIN_ATTEMPTS => last * 2,
                None => break,
            };
            last = near_misses.avoid(whole_mib(size), last.scaled(NEAR_MISS));
            attempts.push(last);
        }
        Some(Self {
            attempts,
            cpus: cpus(runs, sizing),
            own_request,
        })
    }

    /// Returns the memory that a task with this peak is given over all its attempts.
    pub fn memory_spent_on(&self, peak: Bytes) -> Bytes {
        let failed = self
            .attempts
            .iter()
            .take_while(|&&size| size < peak)
            .count();
        self.attempts.iter().take(failed + 1).copied().sum()
    }
}

/// Returns how far the `first` attempt may be lowered in order to fit a machine that it just
/// misses. Only `thrifty` lowers it at all, because that policy already counts on some first
/// attempts failing.
fn least_first_attempt(
    first: Bytes,
    memory: &ResourceSizing,
    explanation: &MemoryExplanation,
    policy: Policy,
) -> Bytes {
    if policy == Policy::Thrifty && memory.estimate.may_lower() {
        explanation.expected.scaled(THRIFTY_MIN_MARGIN).min(first)
    } else {
        first
    }
}

/// Returns the CPUs of a step. They are never raised, because a step's CPUs set its tool's threads,
/// and more threads take memory that no run has shown.
fn cpus(runs: &[Profile], sizing: &Sizing) -> Option<u32> {
    /// A mean of 1.25 CPUs or more shows that a task had a second CPU, and so on.
    const ROUND_UP_MILLI: u32 = 750;
    let estimate = sizing
        .estimate(Resource::Cpu)
        .or_else(|| estimate_from_means(runs))?;
    let most_requested = runs
        .iter()
        .filter_map(|run| run.allowance.requested_cpus)
        .max();
    let decision = decide(
        ResourceRequest::from_amount(most_requested),
        None,
        Some(estimate),
    )?;
    if !decision.basis.shows_whole_need() {
        return None;
    }
    let had_at_most = match most_requested {
        Some(cpus) => cpus.0.div_ceil(1000),
        None => {
            let highest_mean = runs.iter().filter_map(|run| run.cpu.mean).max();
            highest_mean.map_or(1, |mean| mean.0.saturating_add(ROUND_UP_MILLI) / 1000)
        }
    };
    Some(
        decision
            .value
            .cpus()?
            .0
            .div_ceil(1000)
            .min(had_at_most)
            .max(1),
    )
}

/// The ranges of sizes that just miss a common machine, and so would land on one twice as large.
#[derive(Default)]
pub struct NearMisses(Vec<RangeInclusive<Bytes>>);

impl NearMisses {
    /// Takes the advertised memory of each common machine, together with the memory that tasks can
    /// use on it.
    pub fn new(machines: impl IntoIterator<Item = (Bytes, Bytes)>) -> Self {
        let range = |(advertised, usable): (Bytes, Bytes)| {
            usable.floored_to_mib()..=whole_mib(advertised.scaled(NEAR_MISS))
        };
        Self(machines.into_iter().map(range).collect())
    }

    /// Moves a size that just misses a machine. It goes down onto the machine if that is no less
    /// than `least`, and otherwise up until it is clear of the machine.
    fn avoid(&self, size: Bytes, least: Bytes) -> Bytes {
        let missed = self
            .0
            .iter()
            .find(|range| range.contains(&size) && size > *range.start());
        match missed {
            Some(range) if *range.start() >= least => *range.start(),
            Some(range) => *range.end(),
            None => size,
        }
    }
}
