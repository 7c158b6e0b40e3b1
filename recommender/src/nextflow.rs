//! What a Nextflow process should ask for. Pure.

use std::{collections::BTreeMap, ops::RangeInclusive};

use snugfit_proto::{Bytes, Name, Profile};

use crate::{
    catalog::{Catalog, Tariff},
    platform::{BatchService, Situation, Wishes},
    sizing::{Goal, Measure, MemorySizing, Policy, Sizing},
};

/// A container and Nextflow's wrapper do not start in much less.
const LEAST_MEMORY: Bytes = Bytes::mib(128);
const LEAST_ATTEMPTS: usize = 3;
/// A size this far above a machine's own no longer just misses it.
const NEAR_MISS: f64 = 1.05;

pub(crate) struct Process {
    pub(crate) name: Name,
    pub(crate) successes: usize,
    pub(crate) sizing: MemorySizing,
    pub(crate) cpus: Option<u32>,
    pub(crate) attempts: Vec<Bytes>,
}

impl Process {
    /// `None` if no run shows enough to replace the pipeline's own request.
    pub(crate) fn of(name: Name, runs: &[Profile], policy: Policy, gaps: &Gaps) -> Option<Self> {
        let all = Sizing::of(
            runs,
            &[Measure::Need],
            Goal {
                policy,
                ..Goal::default()
            },
        );
        let sizing = all.memory?;
        // Where a task may need more than any has shown, the request is not lowered.
        let first_attempts = runs.iter().filter(|run| run.attempt <= Some(1));
        let requests = || {
            first_attempts
                .clone()
                .filter_map(|run| run.allowance.requested_memory)
        };
        let (asked, most_asked) = (requests().next(), requests().max());
        let kept = if sizing.target.may_lower {
            LEAST_MEMORY
        } else {
            asked.or(sizing.killed_at)?
        };
        let mut attempts: Vec<Bytes> = Vec::new();
        let doublings = std::iter::repeat_n(Bytes(0), LEAST_ATTEMPTS);
        for (index, size) in sizing.attempts.iter().copied().chain(doublings).enumerate() {
            let size = match attempts.last() {
                None => size.max(kept),
                Some(&last) if size > last => size,
                Some(&last)
                    if index >= sizing.attempts.len() && attempts.len() < LEAST_ATTEMPTS =>
                {
                    last * 2
                }
                Some(_) => continue,
            };
            let least = match attempts.last() {
                Some(&last) => last.scaled(NEAR_MISS),
                None if !sizing.target.may_lower => size,
                None if policy == Policy::Safe => sizing.floor,
                None => sizing.expected.scaled(1.02).min(size),
            };
            attempts.push(gaps.avoid(Bytes::mib(size.whole_mib()), least));
        }
        // The last attempt has all that the pipeline gave before.
        attempts.last_mut().into_iter().for_each(|last| {
            *last = gaps.avoid(
                Bytes::mib(most_asked.unwrap_or_default().max(*last).whole_mib()),
                Bytes(u64::MAX),
            )
        });
        let cpus = match all.cpu {
            Some(cpu) => cpu.target.may_lower.then_some(cpu.target.ample.0 / 1000),
            None => cpus_from_means(runs),
        };
        Some(Self {
            name,
            successes: all.succeeded,
            cpus: bounded_cpus(cpus, runs),
            sizing,
            attempts,
        })
    }
}

/// A trace has only means, which hide phases, so a task that uses several CPUs gets a quarter more.
fn cpus_from_means(runs: &[Profile]) -> Option<u32> {
    let means = runs
        .iter()
        .filter(|run| crate::sizing::is_complete(run))
        .filter_map(|run| run.cpu.mean);
    let mut means: Vec<_> = means.collect();
    means.sort();
    let high = f64::from(*means[..(means.len() * 95).div_ceil(100)].last()?);
    Some(if high <= 1.05 {
        1
    } else {
        (high * 1.25).ceil() as u32
    })
}

/// `task.cpus` sets a tool's threads, and more of them take memory that no run has shown. A task
/// that used all it had keeps it.
fn bounded_cpus(cpus: Option<u32>, runs: &[Profile]) -> Option<u32> {
    let asked = runs
        .iter()
        .filter_map(|run| run.allowance.requested_cpus)
        .max();
    match asked {
        Some(asked) => Some(cpus?.min(asked.0.div_ceil(1000)).max(1)),
        None => cpus.map(|cpus| {
            let highest_mean = runs
                .iter()
                .filter_map(|run| run.cpu.mean)
                .max()
                .unwrap_or_default();
            cpus.min((highest_mean.0.saturating_add(750) / 1000).max(1))
        }),
    }
}

/// The sizes that are more than a usual machine of either Batch service holds, but only just.
pub(crate) struct Gaps(Vec<RangeInclusive<Bytes>>);

impl Gaps {
    pub(crate) fn of(catalog: &Catalog) -> Self {
        let (situation, mut usable) = (
            Situation {
                wishes: &Wishes::default(),
                catalog,
            },
            BTreeMap::new(),
        );
        for service in [BatchService::GcpBatch, BatchService::AwsBatch] {
            let machines = service
                .showroom(Tariff::OnDemand, situation)
                .choices
                .machines;
            let usual = machines
                .iter()
                .filter(|machine| machine.memory().0.is_power_of_two() && !machine.is_custom());
            for machine in usual {
                let least = usable.entry(machine.memory()).or_insert(machine.usable);
                *least = machine.usable.min(*least);
            }
        }
        let gap = |(whole, usable): (Bytes, Bytes)| {
            usable.floored_to_mib()..=Bytes::mib(whole.scaled(NEAR_MISS).whole_mib())
        };
        Self(usable.into_iter().map(gap).collect())
    }

    /// Down onto the machine if `least` allows, and else clear of it.
    fn avoid(&self, size: Bytes, least: Bytes) -> Bytes {
        match self
            .0
            .iter()
            .find(|gap| gap.contains(&size) && size > *gap.start())
        {
            Some(gap) if *gap.start() >= least => *gap.start(),
            Some(gap) => *gap.end(),
            None => size,
        }
    }
}
