//! A number of tasks on a machine, and what that costs.

use snugfit_proto::{Bytes, MilliCpu};

use crate::{
    catalog::{Machine, UsdPerHour},
    request::Disk,
    resource::Allocation,
};

/// How many of a job's tasks run at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concurrency {
    /// The job's `total` tasks run in waves of `at_once`, which is from one to `total`.
    Waves { at_once: u32, total: u32 },
    /// The number is not known, so the job is taken to have enough tasks to fill every machine.
    Unknown,
}

impl Concurrency {
    pub fn all_at_once(tasks: u32) -> Self {
        Self::Waves {
            at_once: tasks.max(1),
            total: tasks.max(1),
        }
    }

    /// Limits a number of tasks to the number that can run at the same time.
    pub fn cap(self, tasks: u32) -> u32 {
        match self {
            Self::Waves { at_once, .. } => tasks.min(at_once),
            Self::Unknown => tasks,
        }
    }
}

/// A machine type, and the number of tasks that share each machine of that type.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub machine: Machine,
    pub tasks_per_machine: u32,
}

impl Placement {
    /// Returns whether all the tasks of one machine fit there if each takes `task`.
    pub fn holds(&self, task: Allocation) -> bool {
        task.times_within(self.machine.usable, self.machine.cpus) >= self.tasks_per_machine
    }

    /// Returns each task's equal part of the machine.
    pub fn room(&self) -> Allocation {
        let tasks = self.tasks_per_machine;
        Allocation {
            memory: Bytes(self.machine.usable.0 / u64::from(tasks)).floored_to_mib(),
            cpu: MilliCpu(self.machine.cpus.0 / tasks),
        }
    }

    /// Returns the number of tasks that run at once, and then the number in the whole job.
    pub fn tasks(&self, concurrency: Concurrency) -> (u32, u32) {
        match concurrency {
            Concurrency::Waves { at_once, total } => (at_once, total),
            Concurrency::Unknown => (self.tasks_per_machine, self.tasks_per_machine),
        }
    }

    pub fn machines_at_once(&self, concurrency: Concurrency) -> u32 {
        let (at_once, _) = self.tasks(concurrency);
        at_once.div_ceil(self.tasks_per_machine)
    }

    /// Returns one task's cost at list price, or `None` if the machine has no price.
    pub fn cost_per_task(&self, concurrency: Concurrency) -> Option<UsdPerHour> {
        self.cost_with_free_machines(0, concurrency)
    }

    /// Returns what one task adds to the bill. Reserved machines are paid for in any case, so they
    /// add nothing.
    pub fn extra_cost_per_task(&self, concurrency: Concurrency) -> Option<UsdPerHour> {
        let prepaid = self.machine.prepaid.as_ref();
        self.cost_with_free_machines(prepaid.map_or(0, |paid| paid.machines), concurrency)
    }

    /// Returns false if the job names a reservation that has too few machines for it.
    pub(super) fn can_start(&self, concurrency: Concurrency) -> bool {
        match &self.machine.prepaid {
            Some(paid) if paid.is_named => self.machines_at_once(concurrency) <= paid.machines,
            _ => true,
        }
    }

    /// Returns one task's part of the price of the machines' disks, which no reservation pays for.
    pub fn disk_cost_per_task(&self, disk: Option<&Disk>, concurrency: Concurrency) -> UsdPerHour {
        let hourly = disk.and_then(|disk| disk.hourly(self.tasks_per_machine));
        hourly
            .unwrap_or_default()
            .times(self.machines_per_task(0, concurrency))
    }

    fn cost_with_free_machines(&self, free: u32, concurrency: Concurrency) -> Option<UsdPerHour> {
        Some(
            self.machine
                .hourly()?
                .times(self.machines_per_task(free, concurrency)),
        )
    }

    /// The last machine of each wave is paid for in full, even if it is half empty.
    fn machines_per_task(&self, free: u32, concurrency: Concurrency) -> f64 {
        let (at_once, total) = self.tasks(concurrency);
        let billed_machines =
            |tasks: u32| f64::from(tasks.div_ceil(self.tasks_per_machine).saturating_sub(free));
        let full_waves = f64::from(total / at_once);
        (full_waves * billed_machines(at_once) + billed_machines(total % at_once))
            / f64::from(total)
    }
}

/// Returns a price as a number to sort by. A missing price sorts last.
pub(super) fn price_rank(price: Option<UsdPerHour>) -> f64 {
    price.map_or(f64::INFINITY, |price| price.0)
}
