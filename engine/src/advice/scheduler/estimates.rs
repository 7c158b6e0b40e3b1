//! A workload's estimates, in the terms of a cluster's scheduler.

use snugfit_proto::MilliCpu;

use crate::{
    resource::{Measure, Resource},
    sizing::{Estimate, Sizing},
};

/// What the runs say about a cluster job. It is small enough to come from a stored snapshot, which
/// lets a submission be advised on without the runs.
#[derive(Default)]
pub struct SchedulerEstimates {
    /// The memory of the whole job, by each measure that the runs give.
    pub memory: Vec<(Measure, Estimate)>,
    pub cpu: Option<Estimate>,
    /// The most slots that a successful run had.
    pub most_slots_measured: Option<u32>,
    /// The slots that the newest run had. The submitter's command line may go on giving the job
    /// this many, whatever the script says.
    pub newest_slots: Option<u32>,
}

impl SchedulerEstimates {
    pub(super) fn from_sizing(platform: &str, sizing: &Sizing) -> Self {
        let newest_grant = sizing.conditions.newest_grant_on(platform);
        Self {
            memory: sizing
                .memory_by_measure()
                .map(|(estimate, memory)| (memory.measure, estimate))
                .collect(),
            cpu: sizing.estimate(Resource::Cpu),
            most_slots_measured: sizing.conditions.most_cpus_requested.map(whole_cpus),
            newest_slots: newest_grant.and_then(|grant| grant.cpu).map(whole_cpus),
        }
    }
}

/// Rounds up to whole CPUs, because a slot cannot be divided.
pub(super) fn whole_cpus(cpus: MilliCpu) -> u32 {
    cpus.0.div_ceil(1000)
}
