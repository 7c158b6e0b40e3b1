//! The use case of `recommend machines`: rank the machines for a task without a job file.

use snugfit_engine::{
    catalog::{Machine, Tariff, UsdPerHour},
    placement::{Candidates, Concurrency, Placement},
    resource::Allocation,
};
use snugfit_proto::{Bytes, MilliCpu};

use super::catalog::warn_of_old_prices;
use crate::{
    platform::{Context, MachineList, MachineLister, PlacementOptions, SiteCommands},
    prices::{Catalog, Cloud},
    report::{MachineRanking, RankedMachine},
    terminal,
};

/// At most this many machines are listed, unless the user asks for all of them.
const MACHINES_SHOWN: usize = 10;

pub(crate) struct MachinesOptions {
    /// The function that lists the machines of the chosen platform.
    pub(crate) list_machines: MachineLister,
    pub(crate) placement: PlacementOptions,
    pub(crate) tariff: Tariff,
    /// The memory of one task. Without it, memory does not limit the tasks on a machine.
    pub(crate) memory: Option<Bytes>,
    /// The CPUs of one task. Without them, a task takes one CPU.
    pub(crate) cpus: Option<MilliCpu>,
    /// The number of tasks that run at the same time.
    pub(crate) tasks: Option<u32>,
    /// Whether to list every machine type, including those that are too small for the task.
    pub(crate) list_all: bool,
}

/// Ranks a platform's machines by what one task costs on them.
pub(crate) fn rank(options: &MachinesOptions, catalog: &Catalog) -> MachineRanking {
    let site = SiteCommands::disabled();
    let context = Context::new(&options.placement, catalog, &site);
    let MachineList {
        prices,
        mut candidates,
        findings,
    } = (options.list_machines)(options.tariff, context);
    for finding in &findings {
        terminal::print_to_stderr(&finding.message);
    }

    let task = options.task(prices.cloud);
    let concurrency = options.concurrency();
    candidates.concurrency = concurrency;
    let mut machines = Vec::new();
    if options.list_all {
        for machine in prices.offered() {
            if options.placement.families.allow(&machine.family) {
                machines.push(match candidates.placement_on(machine, task) {
                    Some(placement) => with_cost(placement, concurrency),
                    None => without_tasks(machine),
                });
            }
        }
    } else {
        for placement in candidates.ranked(task, MACHINES_SHOWN) {
            machines.push(with_cost(placement, concurrency));
        }
    }
    sort_by_cost(&mut machines);

    let cheapest_for_one_task = match concurrency {
        Concurrency::Unknown => cheapest_for_one_task(candidates, task),
        Concurrency::Waves { .. } => None,
    };
    let ranking = MachineRanking {
        task,
        machines,
        cheapest_for_one_task,
    };
    warn_of_old_prices(ranking.price_origins());
    ranking
}

impl MachinesOptions {
    fn task(&self, cloud: Cloud) -> Allocation {
        let mut cpu = self.cpus.unwrap_or(MilliCpu::cpus(1));
        // AWS Batch gives a task on EC2 only whole vCPUs.
        if cloud == Cloud::Aws {
            cpu = MilliCpu::cpus(cpu.0.div_ceil(1000));
        }
        Allocation {
            memory: self.memory.unwrap_or(Bytes(0)),
            cpu,
        }
    }

    fn concurrency(&self) -> Concurrency {
        match self.tasks {
            Some(tasks) => Concurrency::all_at_once(tasks),
            None if self.memory.is_some() || self.cpus.is_some() => Concurrency::Unknown,
            // The user has described no task, so a single task bears each machine's whole price.
            None => Concurrency::all_at_once(1),
        }
    }
}

fn with_cost(placement: Placement, concurrency: Concurrency) -> RankedMachine {
    let cost = placement.cost_per_task(concurrency);
    RankedMachine {
        machine: placement.machine,
        tasks_per_machine: Some(placement.tasks_per_machine),
        cost_per_task: cost.map(UsdPerHour::to_micro_dollars),
    }
}

fn without_tasks(machine: &Machine) -> RankedMachine {
    RankedMachine {
        machine: machine.clone(),
        tasks_per_machine: None,
        cost_per_task: None,
    }
}

/// Puts the cheapest machine first, and the machines without a cost last. Of two machines with the
/// same cost, the one with fewer CPUs comes first.
fn sort_by_cost(machines: &mut [RankedMachine]) {
    machines.sort_by(|a, b| {
        let by_cost = match (a.cost_per_task, b.cost_per_task) {
            (Some(a), Some(b)) => a.0.total_cmp(&b.0),
            (a, b) => a.is_none().cmp(&b.is_none()),
        };
        by_cost.then(a.machine.cpus.cmp(&b.machine.cpus))
    });
}

fn cheapest_for_one_task(mut candidates: Candidates, task: Allocation) -> Option<Machine> {
    candidates.concurrency = Concurrency::all_at_once(1);
    Some(candidates.cheapest(task)?.machine)
}
