//! The cheapest way to house a job's tasks. Pure, and the same for every platform.

use std::ops::RangeInclusive;

use snugfit_proto::{Bytes, MilliCpu};

use crate::catalog::{Machine, UsdPerHour};

/// Prices within a family scale with size but for rounding, so closer costs than this are a tie.
const TIE: f64 = 0.001;

/// What one task takes of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Demand {
    pub(crate) memory: Bytes,
    pub(crate) cpu: MilliCpu,
}

impl Demand {
    /// How many such tasks fit in that much.
    pub(crate) fn times_within(self, memory: Bytes, cpus: MilliCpu) -> u32 {
        let by_memory = (memory.0 / self.memory.0.max(1)).try_into().unwrap_or(u32::MAX);
        (cpus.0 / self.cpu.0.max(1)).min(by_memory)
    }
}

/// How many of a job's tasks run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Concurrency {
    Tasks(u32),
    /// Taken as enough to fill every machine.
    Unknown,
}

impl Concurrency {
    pub(crate) fn cap(self, tasks: u32) -> u32 {
        match self {
            Self::Tasks(at_once) => tasks.min(at_once),
            Self::Unknown => tasks,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    pub(crate) machine: Machine,
    pub(crate) tasks_per_machine: u32,
}

impl Layout {
    pub(crate) fn holds(&self, demand: Demand) -> bool {
        demand.times_within(self.machine.usable, self.machine.cpus) >= self.tasks_per_machine
    }

    /// Each task's part of the machine.
    pub(crate) fn room(&self) -> Demand {
        let tasks = self.tasks_per_machine;
        Demand {
            memory: Bytes(self.machine.usable.0 / u64::from(tasks)),
            cpu: MilliCpu(self.machine.cpus.0 / tasks),
        }
    }

    /// The last machine is paid for even if it is half empty.
    pub(crate) fn cost_per_task(&self, concurrency: Concurrency) -> UsdPerHour {
        let tasks = match concurrency {
            Concurrency::Tasks(at_once) => at_once,
            Concurrency::Unknown => self.tasks_per_machine,
        };
        self.machine
            .price
            .times(f64::from(tasks.div_ceil(self.tasks_per_machine)) / f64::from(tasks))
    }
}

/// What a job may run on.
#[derive(Clone, Debug)]
pub(crate) struct Choices {
    pub(crate) machines: Vec<Machine>,
    /// Starts at one or more.
    pub(crate) tasks_per_machine: RangeInclusive<u32>,
    pub(crate) concurrency: Concurrency,
}

impl Choices {
    /// Ties go to the smaller machine, which is easier to get and loses less when it dies.
    pub(crate) fn cheapest(&self, demand: Demand) -> Option<Layout> {
        let fitting = || {
            self.machines.iter().flat_map(|machine| {
                let most = demand.times_within(machine.usable, machine.cpus);
                let counts = self.tasks_per_machine.clone().take_while(move |&tasks| tasks <= most);
                counts
                    .map(|tasks_per_machine| Layout { machine: machine.clone(), tasks_per_machine })
            })
        };
        let cost = |layout: &Layout| layout.cost_per_task(self.concurrency).0;
        let lowest = fitting().map(|layout| cost(&layout)).min_by(f64::total_cmp)?;
        fitting().filter(|layout| cost(layout) <= lowest * (1.0 + TIE)).min_by_key(|layout| {
            (layout.machine.cpus, layout.machine.memory, layout.tasks_per_machine)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::catalog::gcp::{DEFAULT_REGION, PriceList};

    fn choices(family: &str, at_once: u32) -> Choices {
        let types = PriceList { region: DEFAULT_REGION, spot: false }.types();
        let types =
            types.filter(|t| t.family.starts_with(family) && t.machine.shared_core.is_none());
        let machines = types.map(|t| t.machine).collect();
        Choices { machines, tasks_per_machine: 1..=20, concurrency: Concurrency::Tasks(at_once) }
    }

    fn place(mib: u64, cpus: u32, at_once: u32) -> (String, u32) {
        let demand = Demand { memory: Bytes::mib(mib), cpu: MilliCpu::cpus(cpus) };
        let layout = choices("e2", at_once).cheapest(demand).unwrap();
        (layout.machine.name, layout.tasks_per_machine)
    }

    #[test]
    fn a_request_of_the_nominal_size_takes_the_next_machine() {
        assert_eq!(place(8192, 2, 1), ("e2-highmem-2".into(), 1));
    }

    #[test]
    fn a_tie_goes_to_the_smaller_machine() {
        assert_eq!(place(61440, 2, 4), ("e2-highmem-8".into(), 1));
    }

    #[test]
    fn tasks_share_a_machine_only_if_there_are_enough_of_them() {
        assert_eq!(place(9000, 1, 1), ("e2-highmem-2".into(), 1));
        assert_eq!(place(9000, 1, 3), ("e2-highmem-4".into(), 3));
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn the_result_fits_and_no_layout_is_cheaper(mib in 1..900_000u64, milli in 1..100_000u32, at_once in 1..50u32, shift in 0..8u32) {
            let (mib, milli) = ((mib >> shift) + 1, (milli >> shift) + 1);
            let choices = choices("n", at_once);
            let fits = |machine: &Machine, tasks: u32| Bytes::mib(mib) * tasks <= machine.usable && milli * tasks <= machine.cpus.0;
            let bill = |machine: &Machine, tasks: u32| machine.price.0 * f64::from(at_once.div_ceil(tasks));
            let bills = choices.machines.iter().flat_map(|m| (1..=20).filter(|&n| fits(m, n)).map(|n| bill(m, n)));
            let lowest = bills.min_by(f64::total_cmp);

            let found = choices.cheapest(Demand { memory: Bytes::mib(mib), cpu: MilliCpu(milli) });
            prop_assert_eq!(found.is_some(), lowest.is_some());
            if let Some((Layout { machine, tasks_per_machine }, lowest)) = found.zip(lowest) {
                prop_assert!(fits(&machine, tasks_per_machine) && tasks_per_machine <= at_once.min(20));
                prop_assert!(bill(&machine, tasks_per_machine) <= lowest * 1.0011);
            }
        }
    }
}
