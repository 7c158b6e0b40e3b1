//! `recommend machines`: the cheapest homes for a task that has no file.

use snugfit_engine::{
    catalog::Tariff,
    placement::{Candidates, Concurrency, Placement},
    resource::Allocation,
};
use snugfit_proto::{Bytes, MilliCpu};

use super::{
    Exit, Failure,
    args::{Format, MachinesArgs},
    catalog,
};
use crate::{
    platform::{Context, MachineList, PlacementOptions, SiteCommands},
    prices::{Catalog, Cloud},
    render::machines::Listing,
    terminal,
};

const SHOWN: usize = 10;

pub(super) fn run(args: &MachinesArgs) -> Result<Exit, Failure> {
    let options = PlacementOptions {
        region: args.region.clone(),
        default_region: args.default_region.clone(),
        families: args.families.clone().unwrap_or_default(),
        ..PlacementOptions::default()
    };
    let tariff = if args.spot {
        Tariff::Spot
    } else {
        Tariff::OnDemand
    };
    let (catalog, site) = (Catalog::load()?, SiteCommands::disabled());
    let context = Context::new(&options, &catalog, &site);
    let MachineList {
        prices,
        candidates,
        findings,
    } = (args.platform)(tariff, context);
    findings
        .iter()
        .for_each(|finding| terminal::warn(&finding.message));

    // With no task to place, each machine is priced whole.
    let is_sized = args.memory.is_some() || args.cpus.is_some();
    let cpu = args.cpus.unwrap_or(MilliCpu::cpus(1));
    let cpu = if prices.cloud == Cloud::Aws {
        MilliCpu::cpus(cpu.0.div_ceil(1000))
    } else {
        cpu
    };
    let demand = Allocation {
        memory: args.memory.unwrap_or(Bytes(0)),
        cpu,
    };
    let tasks = args.tasks.or((!is_sized).then_some(1));
    let candidates = Candidates {
        concurrency: tasks.map_or(Concurrency::Unknown, Concurrency::all_at_once),
        ..candidates
    };
    let mut placements = if args.all {
        let misfit = |machine| Placement {
            machine,
            tasks_per_machine: 0,
        };
        let wished = prices
            .offered()
            .filter(|machine| options.families.allow(&machine.family));
        wished
            .map(|machine| {
                candidates
                    .placement_on(machine, demand)
                    .unwrap_or_else(|| misfit(machine.clone()))
            })
            .collect()
    } else {
        candidates.ranked(demand, SHOWN)
    };
    let cost = |placement: &Placement| {
        Listing::cost(placement, candidates.concurrency).map_or(f64::INFINITY, |cost| cost.0)
    };
    placements.sort_by(|a, b| {
        cost(a)
            .total_cmp(&cost(b))
            .then(a.machine.cpus.cmp(&b.machine.cpus))
    });

    let single = Candidates {
        concurrency: Concurrency::all_at_once(1),
        ..candidates.clone()
    }
    .cheapest(demand);
    let listing = Listing {
        placements,
        concurrency: candidates.concurrency,
        single: single.filter(|_| tasks.is_none()),
    };
    catalog::warn_of_age(listing.origins());
    terminal::print(&if args.format == Format::Json {
        listing.json()
    } else {
        listing.text()
    })?;
    if listing.placements.is_empty() {
        terminal::warn(format_args!(
            "no machine holds {demand}; --families any considers more, and --all lists every type"
        ));
        return Ok(Exit::NoAdvice);
    }
    Ok(Exit::Done)
}
