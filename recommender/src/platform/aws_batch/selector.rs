//! How Batch selects an EC2 instance type for a task.

use std::rc::Rc;

use snugfit_engine::{
    catalog::{Arch, Machine, Tariff},
    finding::Finding,
    placement::{Candidates, Concurrency, CurrentPlacement, Placement, Pool, Strategy},
    request::Capacity,
    resource::Allocation,
};

use super::{
    container::NodeRange,
    effective::EffectiveContainer,
    environment::{DEFAULT_X86_FAMILIES, Environment, LaunchType},
    instances::{self, MAX_JOBS_PER_INSTANCE},
    reservation::{self, Offer},
};
use crate::{
    platform::{Context, Families},
    prices::{PriceList, ShapeTraits, aws},
};

/// All that decides which instance type one task gets in one environment. `'a` is the lifetime of
/// the parsed files, and `'c` is that of the context.
pub(super) struct MachineSelector<'a, 'c> {
    pub(super) context: Context<'c>,
    pub(super) prices: Rc<PriceList>,
    /// What had to be assumed about the region in order to choose `prices`.
    pub(super) price_assumptions: Vec<Finding>,
    pub(super) environment: Option<&'a Environment>,
    /// Whether several environments were given, of which the job may run in any.
    pub(super) is_ambiguous: bool,
    pub(super) reservations: Vec<Offer<'a>>,
    /// The memory and CPUs of all the task's containers together.
    pub(super) task: Option<Allocation>,
    /// The number of GPUs that the task is known to need.
    pub(super) min_gpus: u32,
    pub(super) array_size: Option<u32>,
    pub(super) node_range: Option<&'a NodeRange>,
    /// The most that a container of another node range asks for. All ranges get the same type.
    other_ranges: Allocation,
}

impl<'a, 'c> MachineSelector<'a, 'c> {
    pub(super) fn new(
        container: &EffectiveContainer<'a>,
        environment: Option<&'a Environment>,
        context: Context<'c>,
    ) -> Self {
        let environment_place = environment.and_then(|environment| environment.place.as_ref());
        let place = environment_place.or(container.job.place.as_ref());
        let region = context.region(place);
        let tariff = environment.map_or(Tariff::OnDemand, |environment| environment.tariff);
        let mut price_assumptions = Vec::new();
        let prices = instances::prices(context, place, tariff, &mut price_assumptions);
        let environments = container.environments(LaunchType::Ec2, context.options);
        let reservations = container.inventory.reservations.iter();
        Self {
            context,
            prices,
            price_assumptions,
            environment,
            is_ambiguous: environments.len() > 1,
            reservations: reservations
                .map(|reservation| reservation.offer(region.as_deref(), tariff))
                .collect(),
            task: container.task_allocation(),
            // GPUs that a placeholder hides are left out, because a task that does not fit without
            // them does not fit with them either.
            min_gpus: container.task_gpus().unwrap_or(0),
            array_size: container.array_size(),
            node_range: container.node_range(),
            other_ranges: container.largest_in_other_ranges(),
        }
    }

    /// Returns the instance type that a multi-node job names for itself.
    pub(super) fn named_type(&self) -> Option<String> {
        self.node_range?.instance_type.get()
    }

    /// Returns whether the types are a guess, because neither an environment nor the job names any.
    pub(super) fn is_guess(&self) -> bool {
        self.environment.is_none() && self.named_type().is_none()
    }

    /// Returns whether Batch might run the task on `machine`, even if no margin would be left.
    pub(super) fn admits(&self, machine: &Machine) -> bool {
        let fits = |task: Allocation| task.times_within(machine.admitted, machine.cpus) > 0;
        machine.gpu_count >= self.min_gpus && self.task.is_some_and(fits)
    }

    /// Returns whether the environment, if there is one, can launch `machine`.
    pub(super) fn can_launch(&self, machine: &Machine) -> bool {
        self.environment
            .is_none_or(|environment| environment.can_launch(machine))
    }

    /// Returns whether the job's other node ranges fit on `machine`, or the job names its type.
    pub(super) fn suits_other_ranges(&self, machine: &Machine) -> bool {
        self.named_type().is_some()
            || self.other_ranges.times_within(machine.usable, machine.cpus) > 0
    }

    /// Returns the types among which Batch picks as the files stand. Fails with an unknown capacity
    /// if the job names a type that the catalog lacks.
    pub(super) fn pool(&self) -> Result<Pool, Capacity> {
        let mut pool = if let Some(range) = self.node_range
            && let Some(name) = range.instance_type.get()
        {
            let Some(machine) = self.prices.find(&name) else {
                let reason = self.prices.describe_unknown(&name);
                return Err(Capacity::unknown(range.instance_type.line, reason));
            };
            closed_pool(vec![machine])
        } else if let Some(environment) = self.environment {
            environment.pool(&self.prices, self.context)
        } else {
            closed_pool(self.guess_types())
        };
        for (_, machine) in &mut pool.members {
            reservation::mark_if_reserved(machine, &self.reservations);
        }
        pool.members
            .retain(|(_, machine)| self.suits_other_ranges(machine));
        if self.is_ambiguous {
            pool.is_open = false;
        }
        Ok(pool)
    }

    /// Guesses the types of an environment that was not given. If the task fits none of the likely
    /// types, every x86 type without accelerators is added to them.
    fn guess_types(&self) -> Vec<Machine> {
        let is_likely = |machine: &Machine| match &self.context.options.families {
            Families::Only(names) => names.contains(&machine.family),
            _ if self.min_gpus > 0 => machine.gpu_count > 0,
            _ => DEFAULT_X86_FAMILIES.contains(&machine.family.as_str()),
        };
        let mut types: Vec<&Machine> = self.prices.offered().collect();
        types.retain(|machine| {
            machine.arch == Arch::X86 && !machine.shared_core && !machine.is_metal()
        });
        let fits_likely_type = types
            .iter()
            .any(|machine| is_likely(machine) && self.admits(machine));
        if fits_likely_type || self.task.is_none() {
            types.retain(|machine| is_likely(machine));
        } else {
            types.retain(|machine| is_likely(machine) || !aws::has_accelerators(&machine.family));
        }
        types.into_iter().cloned().collect()
    }

    /// Returns where Batch puts the task as it stands.
    pub(super) fn current_placement(&self, pool: &Pool) -> Option<CurrentPlacement> {
        let placement = match self.pool_alone(pool.clone()).pool_choice(self.task?) {
            Some(placement) => placement,
            // The task may still just fit on some type, with no margin.
            None => Placement {
                machine: pool.pick(|machine| self.admits(machine))?.clone(),
                tasks_per_machine: 1,
            },
        };
        Some(CurrentPlacement {
            may_stay: self.may_stay_on(&placement.machine),
            ..CurrentPlacement::exact(placement)
        })
    }

    fn may_stay_on(&self, machine: &Machine) -> bool {
        let options = self.context.options;
        if options.pin {
            let is_pinned = |environment: &Environment| environment.is_pinned_to(machine);
            self.environment.is_some_and(is_pinned)
                && options.accept(&machine.name, &machine.family)
        } else {
            let required = options.machine.as_ref();
            required.is_none_or(|name| *name == machine.name)
        }
    }

    /// Returns candidates that consist of `pool`, with no types that could be added to it.
    pub(super) fn pool_alone(&self, pool: Pool) -> Candidates {
        self.with_packing(Candidates::among(Vec::new()), Some(pool))
    }

    /// Adds the job's reservations and Batch's rules for packing tasks to `candidates`.
    pub(super) fn with_packing(
        &self,
        mut candidates: Candidates,
        pool: Option<Pool>,
    ) -> Candidates {
        for machine in &mut candidates.machines {
            reservation::mark_if_reserved(machine, &self.reservations);
        }
        if let Some(range) = self.node_range {
            // Each node of a multi-node job has an instance to itself.
            candidates.tasks_per_machine = 1..=1;
            candidates.concurrency = Concurrency::all_at_once(range.nodes_in_job);
        } else {
            candidates.tasks_per_machine = 1..=MAX_JOBS_PER_INSTANCE;
            candidates.concurrency = Concurrency::all_at_once(self.array_size.unwrap_or(1));
        }
        candidates.gpus_per_task = self.min_gpus;
        candidates.pool = pool;
        candidates
    }
}

/// Returns a pool from which the cheapest type is picked, and to which none is added to save money.
fn closed_pool(machines: Vec<Machine>) -> Pool {
    Pool {
        members: machines.into_iter().map(|machine| (0, machine)).collect(),
        strategy: Strategy::Cheapest,
        is_open: false,
    }
}
