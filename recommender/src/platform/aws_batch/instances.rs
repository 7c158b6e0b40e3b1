//! The EC2 instances that Batch can launch, whichever job they are for.

use std::rc::Rc;

use snugfit_engine::{catalog::Tariff, finding::Finding, placement::Candidates};

use crate::{
    platform::{Context, MachineList, context::Place, ec2::MachineRequirements},
    prices::{Cloud, PriceList, Reserve, aws::ECS_RESERVE},
};

/// A job takes at least one vCPU, and no instance has more vCPUs than this.
pub(super) const MAX_JOBS_PER_INSTANCE: u32 = 2048;

/// Returns EC2's types and prices, with the memory that ECS keeps for itself set aside. Any
/// assumption about the region is added to `findings`.
pub(super) fn prices(
    context: Context<'_>,
    place: Option<&Place>,
    tariff: Tariff,
    findings: &mut Vec<Finding>,
) -> Rc<PriceList> {
    let reserve = Reserve::Fixed(ECS_RESERVE);
    context.prices(Cloud::Aws, place, (tariff, reserve), findings)
}

/// Lists the instance types for a task that has no job file.
pub(super) fn machine_list(tariff: Tariff, context: Context<'_>) -> MachineList {
    let mut findings = Vec::new();
    let prices = prices(context, None, tariff, &mut findings);
    let candidates = Candidates {
        tasks_per_machine: 1..=MAX_JOBS_PER_INSTANCE,
        ..MachineRequirements::default().candidates(&prices, &context.options.families)
    };
    MachineList {
        prices,
        candidates,
        findings,
    }
}
