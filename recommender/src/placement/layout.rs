//! A number of tasks on a machine, and what that costs.

use std::ops;

use snugfit_proto::{Bytes, MilliCpu};

use crate::catalog::{Machine, UsdPerHour};

/// What one task takes of a machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Demand {
    pub(crate) memory: Bytes,
    pub(crate) cpu: MilliCpu,
}

impl Demand {
    /// How many such tasks fit in that much.
    pub(crate) fn times_within(self, memory: Bytes, cpus: MilliCpu) -> u32 {
        let by_memory = (memory.0 / self.memory.0.max(1))
            .try_into()
            .unwrap_or(u32::MAX);
        (cpus.0 / self.cpu.0.max(1)).min(by_memory)
    }
}

impl ops::Add for Demand {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            memory: self.memory + other.memory,
            cpu: self.cpu + other.cpu,
        }
    }
}

impl ops::Sub for Demand {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self {
            memory: self.memory - other.memory,
            cpu: self.cpu - other.cpu,
        }
    }
}

impl ops::Mul<u32> for Demand {
    type Output = Self;
    fn mul(self, tasks: u32) -> Self {
        Self {
            memory: self.memory * tasks,
            cpu: self.cpu * tasks,
        }
    }
}

impl std::fmt::Display for Demand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} and {}", self.memory, self.cpu)
    }
}

/// How a job's tasks follow each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Concurrency {
    /// In waves of `at_once`, which is at least one and at most `total`.
    Waves { at_once: u32, total: u32 },
    /// Taken as enough to fill every machine.
    Unknown,
}

impl Concurrency {
    pub(crate) fn all_at_once(tasks: u32) -> Self {
        Self::Waves {
            at_once: tasks.max(1),
            total: tasks.max(1),
        }
    }

    pub(crate) fn cap(self, tasks: u32) -> u32 {
        match self {
            Self::Waves { at_once, .. } => tasks.min(at_once),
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
            memory: Bytes(self.machine.usable.0 / u64::from(tasks)).floored_to_mib(),
            cpu: MilliCpu(self.machine.cpus.0 / tasks),
        }
    }

    /// Tasks at once, and in all.
    pub(crate) fn tasks(&self, concurrency: Concurrency) -> (u32, u32) {
        match concurrency {
            Concurrency::Waves { at_once, total } => (at_once, total),
            Concurrency::Unknown => (self.tasks_per_machine, self.tasks_per_machine),
        }
    }

    pub(crate) fn machines_at_once(&self, concurrency: Concurrency) -> u32 {
        self.tasks(concurrency).0.div_ceil(self.tasks_per_machine)
    }

    /// At list price. `None` if the machine has none.
    pub(crate) fn cost_per_task(&self, concurrency: Concurrency) -> Option<UsdPerHour> {
        self.cost_beyond(0, concurrency)
    }

    /// What is added to the bill, since reserved machines are paid for in any case.
    pub(crate) fn extra_cost_per_task(&self, concurrency: Concurrency) -> Option<UsdPerHour> {
        self.cost_beyond(
            self.machine
                .prepaid
                .as_ref()
                .map_or(0, |paid| paid.machines),
            concurrency,
        )
    }

    pub(super) fn can_start(&self, concurrency: Concurrency) -> bool {
        let named = self.machine.prepaid.as_ref().filter(|paid| paid.is_named);
        named.is_none_or(|paid| self.machines_at_once(concurrency) <= paid.machines)
    }

    /// The last machine of each wave is paid for even if it is half empty.
    fn cost_beyond(&self, free: u32, concurrency: Concurrency) -> Option<UsdPerHour> {
        let (at_once, total) = self.tasks(concurrency);
        let billed =
            |tasks: u32| f64::from(tasks.div_ceil(self.tasks_per_machine).saturating_sub(free));
        let machine_hours = f64::from(total / at_once) * billed(at_once) + billed(total % at_once);
        Some(
            self.machine
                .hourly()?
                .times(machine_hours / f64::from(total)),
        )
    }
}
