//! Where a workload's runs ran, and what they were given.

use std::collections::BTreeSet;

use snugfit_proto::{Booked, Bytes, MilliCpu, Profile};

use super::is_complete;
use crate::resource::Allocation;

/// The machines and the requests that a workload's runs had.
#[derive(Clone, Debug, Default)]
pub struct RunConditions {
    pub machine_types: BTreeSet<String>,
    /// The fewest CPUs that any run had.
    pub fewest_cpus: Option<MilliCpu>,
    /// The most CPUs that a successful run requested.
    pub most_cpus_requested: Option<MilliCpu>,
    /// Whether the scheduler counted memory for each slot or for the job, according to the newest
    /// run that could tell.
    pub booked: Booked,
    /// What the runs were granted, newest first. Equal neighbours are kept once.
    grants: Vec<Grant>,
}

/// The memory and the CPUs that a platform gave to a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    platform: String,
    pub memory: Option<Bytes>,
    pub cpu: Option<MilliCpu>,
}

impl Grant {
    fn agrees_with(&self, request: Allocation) -> bool {
        self.memory.is_none_or(|memory| memory == request.memory)
            && self.cpu.is_none_or(|cpu| cpu == request.cpu)
    }
}

impl RunConditions {
    /// Gathers the conditions of `runs`, which are ordered newest first.
    pub(super) fn from_runs(runs: &[Profile]) -> Self {
        let mut grants: Vec<_> = runs
            .iter()
            .map(|run| Grant {
                platform: run.platform.to_string(),
                memory: run.allowance.granted_memory(),
                cpu: run.allowance.requested_cpus,
            })
            .collect();
        grants.dedup();
        let machine_types = runs
            .iter()
            .filter_map(|run| run.machine.machine_type.as_ref());
        let successes = runs.iter().filter(|run| is_complete(run));
        Self {
            machine_types: machine_types.map(ToString::to_string).collect(),
            fewest_cpus: runs.iter().filter_map(cpus_available).min(),
            most_cpus_requested: successes
                .filter_map(|run| run.allowance.requested_cpus)
                .max(),
            booked: runs
                .iter()
                .map(|run| run.allowance.booked)
                .find(|&booked| booked != Booked::Unknown)
                .unwrap_or_default(),
            grants,
        }
    }

    pub fn newest_grant_on(&self, platform: &str) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.platform == platform)
    }

    /// Returns the newest grant on `platform` that differs from `request`.
    ///
    /// Runs from before the first one that had this request are passed over, because the job file
    /// may have held other numbers then.
    pub fn grant_other_than(&self, platform: &str, request: Allocation) -> Option<&Grant> {
        let mut grants: Vec<_> = self
            .grants
            .iter()
            .filter(|grant| grant.platform == platform)
            .filter(|grant| grant.memory.is_some() || grant.cpu.is_some())
            .collect();
        if let Some(oldest_match) = grants.iter().rposition(|grant| grant.agrees_with(request)) {
            grants.truncate(oldest_match);
        }
        grants.into_iter().find(|grant| !grant.agrees_with(request))
    }
}

/// Returns the CPUs that the run requested, or else those that it was limited to or could run on.
fn cpus_available(run: &Profile) -> Option<MilliCpu> {
    let machine_cpus = run.machine.cpus.map(MilliCpu::cpus);
    let cpus = run
        .allowance
        .requested_cpus
        .or(run.allowance.limit_cpus)
        .or(machine_cpus)?;
    (cpus > MilliCpu(0)).then_some(cpus)
}
