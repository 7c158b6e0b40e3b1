//! Where and with what a workload's runs ran.

use std::collections::BTreeSet;

use snugfit_proto::{Booked, Bytes, MilliCpu, Profile};

#[derive(Clone, Debug, Default)]
pub(crate) struct Circumstances {
    pub(crate) machine_types: BTreeSet<String>,
    /// The fewest that any run had.
    pub(crate) cpus: Option<MilliCpu>,
    /// By a run that succeeded.
    pub(crate) most_cpus_requested: Option<MilliCpu>,
    /// As the newest run that knows saw it.
    pub(crate) booked: Booked,
    /// Newest first, without repeats in a row.
    grants: Vec<Grant>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Grant {
    platform: String,
    pub(crate) memory: Option<Bytes>,
    pub(crate) cpu: Option<MilliCpu>,
}

impl Circumstances {
    pub(super) fn of(runs: &[Profile]) -> Self {
        let grant = |run: &Profile| Grant {
            platform: run.platform.to_string(),
            memory: run.allowance.granted_memory(),
            cpu: run.allowance.requested_cpus,
        };
        let cpus = |run: &Profile| {
            run.allowance
                .requested_cpus
                .or(run.allowance.limit_cpus)
                .or(run.machine.cpus.map(MilliCpu::cpus))
        };
        let mut grants: Vec<_> = runs.iter().map(grant).collect();
        grants.dedup();
        let types = runs
            .iter()
            .filter_map(|run| run.machine.machine_type.as_ref());
        Self {
            machine_types: types.map(ToString::to_string).collect(),
            cpus: runs
                .iter()
                .filter_map(cpus)
                .filter(|&cpus| cpus > MilliCpu(0))
                .min(),
            most_cpus_requested: runs
                .iter()
                .filter(|run| super::is_complete(run))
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

    pub(crate) fn newest_on(&self, platform: &str) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.platform == platform)
    }

    /// A run on `platform` that had other numbers than these. Those from before the first run with
    /// these numbers do not count, since the file may have had others then.
    pub(crate) fn other_than(
        &self,
        platform: &str,
        memory: Bytes,
        cpu: MilliCpu,
    ) -> Option<&Grant> {
        let is_relevant = |grant: &&Grant| {
            grant.platform == platform && (grant.memory.is_some() || grant.cpu.is_some())
        };
        let grants: Vec<_> = self.grants.iter().filter(is_relevant).collect();
        let matches = |grant: &Grant| {
            grant.memory.is_none_or(|size| size == memory)
                && grant.cpu.is_none_or(|count| count == cpu)
        };
        let since = grants
            .iter()
            .rposition(|grant| matches(grant))
            .unwrap_or(grants.len());
        grants[..since]
            .iter()
            .copied()
            .find(|grant| !matches(grant))
    }
}
