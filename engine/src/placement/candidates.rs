//! The search for the cheapest placement of a job's tasks.

use std::{ops::RangeInclusive, rc::Rc};

use super::{Concurrency, Placement, Pool, packing::price_rank};
use crate::{
    catalog::{Machine, SpeedClass},
    request::{Disk, DiskScope},
    resource::Allocation,
};

/// Costs that differ by less than this share are a tie. Within a family, prices are proportional to
/// size except for rounding.
const TIE_TOLERANCE: f64 = 0.001;

/// A function that returns the smallest custom machine types that hold the given total.
pub type CustomTypes = Rc<dyn Fn(Allocation) -> Vec<Machine>>;

/// The machines that a job may run on, and the rules for packing its tasks onto them.
#[derive(Clone)]
pub struct Candidates {
    /// The predefined types. If there is a `pool`, these are the types that may be added to it.
    pub machines: Vec<Machine>,
    pub custom_types: Option<CustomTypes>,
    pub speed: Option<SpeedFloor>,
    /// The numbers of tasks that may share a machine. The range starts at one or more.
    pub tasks_per_machine: RangeInclusive<u32>,
    pub gpus_per_task: u32,
    pub concurrency: Concurrency,
    /// The list from which the platform picks, if the job does not name its own machine.
    pub pool: Option<Pool>,
    /// The disk that each machine gets, whose price counts in the choice.
    pub disk: Option<Disk>,
}

/// The slowest processor that a job may be moved to.
#[derive(Clone, Debug)]
pub struct SpeedFloor {
    pub class: SpeedClass,
    /// The family that the job names now. The job may always stay in it.
    pub current_family: Option<String>,
}

impl Candidates {
    /// Returns the candidates for running a single task on one of `machines`.
    pub fn among(machines: Vec<Machine>) -> Self {
        Self {
            machines,
            custom_types: None,
            speed: None,
            tasks_per_machine: 1..=1,
            gpus_per_task: 0,
            concurrency: Concurrency::all_at_once(1),
            pool: None,
            disk: None,
        }
    }

    pub fn cheapest(&self, task: Allocation) -> Option<Placement> {
        self.ranked(task, 1).pop()
    }

    /// Returns the best placement in each family, best first, and at most `limit` of them. A
    /// family's custom types count as a family of their own, and so do its reserved machines.
    pub fn ranked(&self, task: Allocation, limit: usize) -> Vec<Placement> {
        let is_same_group = |a: &Machine, b: &Machine| {
            a.family == b.family
                && a.is_custom == b.is_custom
                && a.prepaid.is_some() == b.prepaid.is_some()
        };
        let mut remaining = self.attainable(task);
        let mut ranked = Vec::new();
        while ranked.len() < limit
            && let Some(best) = self.best_of(&remaining).cloned()
        {
            remaining.retain(|other| !is_same_group(&other.machine, &best.machine));
            ranked.push(best);
        }
        ranked
    }

    /// Returns where the pool, as it is now, would put tasks of this size.
    pub fn pool_choice(&self, task: Allocation) -> Option<Placement> {
        let pool = self.pool.as_ref()?;
        let machine = pool.pick(|machine| self.placement_on(machine, task).is_some())?;
        self.placement_on(machine, task)
    }

    /// Iterates over the members of the pool. There are none if the job picks its own machine.
    pub fn pool_machines(&self) -> impl Iterator<Item = &Machine> {
        self.pool.iter().flat_map(Pool::machines)
    }

    /// Returns the placement on `machine` with the number of tasks that costs least, or with the
    /// number that a pool would pack. Returns `None` if the tasks do not fit there.
    pub fn placement_on(&self, machine: &Machine, task: Allocation) -> Option<Placement> {
        let mut fitting = task.times_within(machine.usable, machine.cpus);
        let gpus = machine
            .attached_gpus
            .as_ref()
            .map_or(machine.gpu_count, |it| it.count);
        if let Some(by_gpus) = gpus.checked_div(self.gpus_per_task) {
            fitting = fitting.min(by_gpus);
        }
        let fewest = *self.tasks_per_machine.start();
        let most_allowed = self
            .concurrency
            .cap(*self.tasks_per_machine.end())
            .max(fewest);
        let most = fitting.min(most_allowed);
        if most < fewest {
            return None;
        }
        // When there are tasks enough for every machine, the fullest machine is the cheapest.
        let is_packed_full = self.pool.is_some()
            || (self.concurrency == Concurrency::Unknown && machine.prepaid.is_none());
        let task_counts = if is_packed_full {
            most..=most
        } else {
            fewest..=most
        };
        let placements: Vec<_> = task_counts
            .map(|tasks_per_machine| Placement {
                machine: machine.clone(),
                tasks_per_machine,
            })
            .filter(|placement| placement.can_start(self.concurrency))
            .collect();
        self.best_of(&placements).cloned()
    }

    pub fn is_fast_enough(&self, machine: &Machine) -> bool {
        self.speed.as_ref().is_none_or(|floor| {
            machine.speed >= floor.class || floor.current_family.as_ref() == Some(&machine.family)
        })
    }

    /// Raises the speed floor to `class`, or as near to it as some machine can meet.
    #[must_use]
    pub fn no_slower_than(mut self, class: SpeedClass) -> Self {
        let fastest = self.machines.iter().map(|machine| machine.speed).max();
        if let (Some(floor), Some(fastest)) = (&mut self.speed, fastest) {
            floor.class = floor.class.max(class.min(fastest));
        }
        self
    }

    /// Returns the best placement on each machine that the job can be made to run on.
    fn attainable(&self, task: Allocation) -> Vec<Placement> {
        let custom_machines = self.custom_machines(task);
        let mut placements: Vec<_> = self
            .machines
            .iter()
            .chain(&custom_machines)
            .filter(|machine| self.is_fast_enough(machine))
            .filter_map(|machine| self.placement_on(machine, task))
            .collect();
        // Adding a type to a pool is of no use if the platform would still pick a present member.
        if let (Some(pool), Some(present)) = (&self.pool, self.pool_choice(task)) {
            placements.retain(|placement| pool.would_prefer(&placement.machine, &present.machine));
            placements.push(present);
        }
        placements
    }

    /// Returns the custom types that just hold each allowed number of tasks.
    fn custom_machines(&self, task: Allocation) -> Vec<Machine> {
        let Some(custom_types) = &self.custom_types else {
            return Vec::new();
        };
        let most = self.concurrency.cap(*self.tasks_per_machine.end());
        (*self.tasks_per_machine.start()..=most)
            .flat_map(|tasks| custom_types(task * tasks))
            .collect()
    }

    /// The cost that is not yet paid for counts first, and then the list price. A tie goes to a
    /// predefined type, and then to the smaller machine, which is easier to get and loses less work
    /// when it dies.
    fn best_of<'a>(&self, placements: &'a [Placement]) -> Option<&'a Placement> {
        // A disk that grows with the tasks costs about the same for each task on any machine.
        let disk = self
            .disk
            .as_ref()
            .filter(|disk| disk.scope == DiskScope::Machine);
        let mut tied: Vec<&Placement> = placements.iter().collect();
        for cost_of in [Placement::extra_cost_per_task, Placement::cost_per_task] {
            let cost = |placement: &Placement| {
                price_rank(
                    cost_of(placement, self.concurrency)
                        .map(|cost| cost + placement.disk_cost_per_task(disk, self.concurrency)),
                )
            };
            let lowest = tied
                .iter()
                .map(|placement| cost(placement))
                .min_by(f64::total_cmp)?;
            tied.retain(|placement| cost(placement) <= lowest * (1.0 + TIE_TOLERANCE));
        }
        tied.into_iter().min_by_key(|placement| {
            let machine = &placement.machine;
            (
                machine.is_custom,
                machine.cpus,
                machine.memory(),
                placement.tasks_per_machine,
            )
        })
    }
}
