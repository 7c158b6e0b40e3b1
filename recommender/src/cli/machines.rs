//! `recommend machines`: the cheapest homes for a task that has no file.

use snugfit_proto::{Bytes, MilliCpu};

use super::{
    Exit, Failure,
    args::{Format, MachinesArgs},
    catalog,
};
use crate::{
    catalog::{Cloud, Tariff},
    placement::{Choices, Concurrency, Demand, Layout},
    platform::{Showroom, Situation, Wishes},
    render::{self, machines::Listing},
};

const SHOWN: usize = 10;

pub(super) fn run(args: &MachinesArgs) -> Result<Exit, Failure> {
    let wishes = Wishes {
        region: args.region.clone(),
        usual_region: args.usual_region.clone(),
        families: args.families.clone().unwrap_or_default(),
        ..Wishes::default()
    };
    let tariff = if args.spot {
        Tariff::Spot
    } else {
        Tariff::OnDemand
    };
    let situation = Situation {
        wishes: &wishes,
        catalog: &catalog::load()?,
    };
    let Showroom {
        prices,
        choices,
        findings,
    } = args.platform.showroom(tariff, situation);
    findings
        .iter()
        .for_each(|finding| render::say(&finding.message));

    // With no task to place, each machine is priced whole.
    let is_sized = args.memory.is_some() || args.cpus.is_some();
    let cpu = args.cpus.unwrap_or(MilliCpu::cpus(1));
    let cpu = if prices.cloud == Cloud::Aws {
        MilliCpu::cpus(cpu.0.div_ceil(1000))
    } else {
        cpu
    };
    let demand = Demand {
        memory: args.memory.unwrap_or(Bytes(0)),
        cpu,
    };
    let tasks = args.tasks.or((!is_sized).then_some(1));
    let choices = Choices {
        concurrency: tasks.map_or(Concurrency::Unknown, Concurrency::all_at_once),
        ..choices
    };
    let mut layouts = if args.all {
        let misfit = |machine| Layout {
            machine,
            tasks_per_machine: 0,
        };
        let wished = prices
            .offered()
            .filter(|machine| wishes.families.allow(&machine.family));
        wished
            .map(|machine| {
                choices
                    .layout_on(machine, demand)
                    .unwrap_or_else(|| misfit(machine.clone()))
            })
            .collect()
    } else {
        choices.ranked(demand, SHOWN)
    };
    let cost = |layout: &Layout| {
        Listing::cost(layout, choices.concurrency).map_or(f64::INFINITY, |cost| cost.0)
    };
    layouts.sort_by(|a, b| {
        cost(a)
            .total_cmp(&cost(b))
            .then(a.machine.cpus.cmp(&b.machine.cpus))
    });

    let single = Choices {
        concurrency: Concurrency::all_at_once(1),
        ..choices.clone()
    }
    .cheapest(demand);
    let listing = Listing {
        layouts,
        concurrency: choices.concurrency,
        single: single.filter(|_| tasks.is_none()),
    };
    catalog::warn_of_age(listing.origins());
    render::print(&if args.format == Format::Json {
        listing.json()
    } else {
        listing.text()
    })?;
    if listing.layouts.is_empty() {
        render::say(format_args!(
            "no machine holds {demand}; --families any considers more, and --all lists every type"
        ));
        return Ok(Exit::NoAdvice);
    }
    Ok(Exit::Done)
}
