//! This module decides what a config may safely set for each process of a pipeline.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use snugfit_engine::{
    advice::{NearMisses, RetryBounds},
    resource::{MemoryFloor, Resource},
    sizing::{Goal, Policy},
};
use snugfit_proto::{Bytes, Name, Outcome, Profile};

use super::source::{Facts, Source};
use crate::platform::Step;

/// The exit statuses that mean a lack of memory or a lost machine on some executor. They are those
/// of signals, of memory kills on Grid Engine and in containers, of Fusion, of lost VMs on GCP, and
/// the value that stands for no status.
pub(super) const RETRIED_STATUSES: [RangeInclusive<i32>; 6] = [
    104..=104,
    130..=145,
    175..=177,
    247..=247,
    50_001..=50_006,
    i32::MAX..=i32::MAX,
];

/// Some of nf-core's modules subtract 2 GB from their memory, and give the rest to their tool.
pub(super) const UNCHECKED_FLOOR: Bytes = Bytes::mib(3 * 1024);

/// The advice for one process.
pub(crate) struct Process {
    pub(super) step: Step,
    /// What the pipeline's code says, or `None` if the process's code was not seen.
    pub(super) facts: Option<Facts>,
    /// Whether the config leaves the handling of failures to the pipeline.
    pub(super) keeps_strategy: bool,
    /// The memory and CPUs that come nearest to the pipeline's own request.
    pub(super) own_request: (Option<Bytes>, Option<u32>),
}

pub(crate) struct Planner<'a> {
    pub(crate) source: Option<&'a Source>,
    pub(crate) near_misses: &'a NearMisses,
    /// The least memory that the user allows a process to be lowered to.
    pub(crate) floor: Option<Bytes>,
    /// The second attempt of each process in the config that is being replaced.
    pub(crate) second_attempts: BTreeMap<String, Bytes>,
}

impl Planner<'_> {
    pub(crate) fn plan(&self, name: Name, runs: &[Profile], mut goal: Goal) -> Process {
        let facts = self.source.and_then(|source| source.facts(name.as_str()));
        // The pipeline may have ignored such a failure or retried it, and must go on doing so.
        let keeps_strategy = match &facts {
            Some(facts) => facts.has_own_strategy,
            None => runs.iter().any(has_failed_for_other_reasons),
        };
        if keeps_strategy {
            goal.policy = Policy::Safe;
        }
        let default_floor = if facts.is_some() {
            Bytes(0)
        } else {
            UNCHECKED_FLOOR
        };
        let setting = facts.as_ref().and_then(|facts| facts.memory_floor.as_ref());
        let needed = setting.and_then(MemoryFloor::needed);
        let bounds = RetryBounds {
            first: self
                .floor
                .unwrap_or(default_floor)
                .max(needed.unwrap_or_default()),
            second: self.second_attempts.get(name.as_str()).copied(),
        };
        let mut step = Step::new(name, runs, goal, self.near_misses, bounds);
        if let Some(facts) = &facts {
            if facts.depends_on_memory() {
                step.keep_request();
            } else if let Some(plan) = &mut step.plan {
                plan.cpus.take_if(|_| facts.computes_with_cpus);
            }
        }
        Process {
            own_request: own_request(runs, &step),
            step,
            facts,
            keeps_strategy,
        }
    }
}

fn has_failed_for_other_reasons(run: &Profile) -> bool {
    let is_retried = |code| RETRIED_STATUSES.iter().any(|range| range.contains(&code));
    run.outcome == Outcome::Failed && !run.exit_code.is_none_or(is_retried)
}

/// A trace with the default fields has no requests, so what the tasks used has to stand in for
/// them.
fn own_request(runs: &[Profile], step: &Step) -> (Option<Bytes>, Option<u32>) {
    let first_attempts = || runs.iter().filter(|run| !run.is_retry());
    let memory = first_attempts().filter_map(|run| run.allowance.requested_memory);
    let least = step.sizing.estimate(Resource::Memory);
    let least = least.and_then(|it| it.recommended.bytes());
    let cpus = first_attempts().filter_map(|run| run.allowance.requested_cpus.or(run.cpu.mean));
    (
        memory.max().or(least.map(|size| size.max(UNCHECKED_FLOOR))),
        cpus.max().map(|cpus| cpus.0.div_ceil(1000).max(1)),
    )
}

impl Process {
    /// A selector without a colon also matches every alias of the process that it names.
    pub(super) fn has_bare_name(&self) -> bool {
        !self.step.name.as_str().contains(':')
    }

    /// Returns whether the process's block replaces all that the block of another process could
    /// set.
    pub(super) fn has_full_block(&self) -> bool {
        !self.keeps_strategy
            && self
                .step
                .plan
                .as_ref()
                .is_some_and(|plan| plan.cpus.is_some())
    }

    /// Leaves the process alone if its selector would also match an alias that has no full block.
    /// `names` are the last parts of the names of all the processes that have one.
    pub(super) fn spare_unseen_aliases(&mut self, names: &BTreeSet<String>) {
        if self.has_bare_name() && self.unseen_alias(names).is_some() {
            self.step.keep_request();
            self.step.time_limit = None;
        }
    }

    pub(super) fn unseen_alias(&self, names: &BTreeSet<String>) -> Option<&String> {
        let aliases = &self.facts.as_ref()?.aliases;
        aliases.iter().find(|&alias| !names.contains(alias))
    }
}
