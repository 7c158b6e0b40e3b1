//! The cheapest way to house a job's tasks. Pure, and the same for every platform.

mod layout;
mod pool;
#[cfg(test)]
mod tests;

use std::{ops::RangeInclusive, rc::Rc};

pub(crate) use self::{
    layout::{Concurrency, Demand, Layout},
    pool::{Pool, Strategy},
};
use crate::catalog::{Machine, SpeedClass};

/// Prices within a family scale with size but for rounding, so closer costs than this are a tie.
const TIE: f64 = 0.001;

/// Gives the custom types that just hold a machine's whole load.
pub(crate) type Tailor = Rc<dyn Fn(Demand) -> Vec<Machine>>;

/// What a job may run on.
#[derive(Clone)]
pub(crate) struct Choices {
    pub(crate) machines: Vec<Machine>,
    pub(crate) tailor: Option<Tailor>,
    pub(crate) speed: Option<SpeedFloor>,
    /// Starts at one or more.
    pub(crate) tasks_per_machine: RangeInclusive<u32>,
    pub(crate) gpus_per_task: u32,
    pub(crate) concurrency: Concurrency,
    /// If the platform picks the machine, `machines` are those that may be added to its pool.
    pub(crate) pool: Option<Pool>,
}

/// No move goes to a slower processor than this.
#[derive(Clone, Debug)]
pub(crate) struct SpeedFloor {
    pub(crate) class: SpeedClass,
    /// The family that the job names, where it may always stay.
    pub(crate) home: Option<String>,
}

impl Choices {
    /// One task on one of `machines`.
    pub(crate) fn among(machines: Vec<Machine>) -> Self {
        Self {
            machines,
            tailor: None,
            speed: None,
            tasks_per_machine: 1..=1,
            gpus_per_task: 0,
            concurrency: Concurrency::all_at_once(1),
            pool: None,
        }
    }

    pub(crate) fn cheapest(&self, demand: Demand) -> Option<Layout> {
        self.ranked(demand, 1).pop()
    }

    /// The best layout of each family, the best first. A family's custom types and its reserved
    /// machines each count as a family of their own.
    pub(crate) fn ranked(&self, demand: Demand, most: usize) -> Vec<Layout> {
        let mut layouts = self.attainable(demand);
        let next = || {
            let best = self.best_of(&layouts)?.clone();
            let kind = |m: &Machine| (m.is_custom(), m.prepaid.is_some());
            layouts.retain(|other| {
                other.machine.family != best.machine.family
                    || kind(&other.machine) != kind(&best.machine)
            });
            Some(best)
        };
        std::iter::from_fn(next).take(most).collect()
    }

    /// Where the pool, as it is, would put such tasks.
    pub(crate) fn landing(&self, demand: Demand) -> Option<Layout> {
        let machine = self
            .pool
            .as_ref()?
            .pick(|machine| self.layout_on(machine, demand).is_some())?;
        self.layout_on(machine, demand)
    }

    /// With the number of tasks that costs least, or that a pool would pack.
    pub(crate) fn layout_on(&self, machine: &Machine, demand: Demand) -> Option<Layout> {
        let by_gpus = machine
            .gpu_count
            .checked_div(self.gpus_per_task)
            .unwrap_or(u32::MAX);
        let fitting = demand
            .times_within(machine.usable, machine.cpus)
            .min(by_gpus);
        let (&fewest, &most) = (self.tasks_per_machine.start(), self.tasks_per_machine.end());
        let most = fitting.min(self.concurrency.cap(most).max(fewest));
        // With tasks enough for every machine, the fullest is the cheapest.
        let is_packed = self.pool.is_some()
            || (self.concurrency == Concurrency::Unknown && machine.prepaid.is_none());
        let counts = if is_packed {
            most.max(fewest)..=most
        } else {
            fewest..=most
        };
        let layouts = counts.map(|tasks_per_machine| Layout {
            machine: machine.clone(),
            tasks_per_machine,
        });
        let layouts: Vec<_> = layouts
            .filter(|layout| layout.can_start(self.concurrency))
            .collect();
        self.best_of(&layouts).cloned()
    }

    pub(crate) fn is_fast_enough(&self, machine: &Machine) -> bool {
        let allows = |floor: &SpeedFloor| {
            machine.speed >= floor.class || floor.home.as_ref() == Some(&machine.family)
        };
        self.speed.as_ref().is_none_or(allows)
    }

    /// Raises the floor, as far as there are machines to meet it.
    pub(crate) fn no_slower_than(mut self, class: SpeedClass) -> Self {
        let fastest = self
            .machines
            .iter()
            .map(|machine| machine.speed)
            .max()
            .unwrap_or_default();
        if let Some(floor) = &mut self.speed {
            floor.class = floor.class.max(class.min(fastest));
        }
        self
    }

    fn attainable(&self, demand: Demand) -> Vec<Layout> {
        let loads = self
            .tasks_per_machine
            .clone()
            .take_while(|&tasks| self.concurrency.cap(tasks) == tasks);
        let tailored = self
            .tailor
            .iter()
            .flat_map(|tailor| loads.clone().flat_map(|tasks| tailor(demand * tasks)));
        let tailored: Vec<Machine> = tailored.collect();
        let open = self
            .machines
            .iter()
            .chain(&tailored)
            .filter(|machine| self.is_fast_enough(machine));
        let layouts = open.filter_map(|machine| self.layout_on(machine, demand));
        let Some((pool, landing)) = self.pool.as_ref().zip(self.landing(demand)) else {
            return layouts.collect();
        };
        let winners = layouts.filter(|layout| pool.would_prefer(&layout.machine, &landing.machine));
        winners.chain([landing.clone()]).collect()
    }

    /// What is not paid for yet counts first. A tie goes to a predefined type, and then to the
    /// smaller machine, which is easier to get and loses less when it dies.
    fn best_of<'a>(&self, layouts: &'a [Layout]) -> Option<&'a Layout> {
        let mut tied: Vec<&Layout> = layouts.iter().collect();
        for cost_of in [Layout::extra_cost_per_task, Layout::cost_per_task] {
            let cost = |layout: &Layout| {
                cost_of(layout, self.concurrency).map_or(f64::INFINITY, |cost| cost.0)
            };
            let lowest = tied
                .iter()
                .map(|layout| cost(layout))
                .min_by(f64::total_cmp)?;
            tied.retain(|layout| cost(layout) <= lowest * (1.0 + TIE));
        }
        tied.into_iter().min_by_key(
            |Layout {
                 machine,
                 tasks_per_machine,
             }| {
                (
                    machine.is_custom(),
                    machine.cpus,
                    machine.memory(),
                    *tasks_per_machine,
                )
            },
        )
    }
}
