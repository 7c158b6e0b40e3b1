//! A request together with its machine and its cost, before or after a change.

use crate::{
    catalog::UsdPerHour,
    placement::{Concurrency, Placement},
    request::{Capacity, Change, Disk, Form, Request},
    resource::{Allocation, Quantity, Resource, Resources},
};

/// What one task requests, where it runs, and what that costs.
#[derive(Clone, Debug)]
pub struct Plan {
    pub resources: Resources<Quantity>,
    pub machine: Option<String>,
    /// Whether the job names no machine, so that this is only the platform's likely choice.
    pub machine_is_guessed: bool,
    pub tasks_per_machine: Option<u32>,
    pub is_on_cluster: bool,
    /// Whether the task may be unable to use all of the requested memory.
    pub memory_includes_system: bool,
    /// The basis of the costs, if the machine is known.
    pub pricing: Option<Pricing>,
    pub disk: Option<Disk>,
    /// The number of GPUs that one task has.
    pub gpus: Option<u32>,
    pub gpu_model: Option<String>,
}

/// What a cost is computed from.
#[derive(Clone, Debug)]
pub struct Pricing {
    pub placement: Placement,
    pub concurrency: Concurrency,
    /// Whether the placement rests on a compute environment that was not given.
    pub is_assumed: bool,
}

impl Plan {
    /// Describes a request that no job file holds, and whose machine is not known.
    pub fn from_amounts(resources: Resources<Quantity>) -> Self {
        Self {
            resources,
            machine: None,
            machine_is_guessed: false,
            tasks_per_machine: None,
            is_on_cluster: false,
            memory_includes_system: false,
            disk: None,
            gpus: None,
            gpu_model: None,
            pricing: None,
        }
    }

    /// Describes the request as it stands.
    pub fn current(request: &Request) -> Self {
        let placement = request.current_placement();
        let is_chosen =
            request.machine.get().is_some() || request.constraints.form == Form::WholeSize;
        Self {
            machine_is_guessed: placement.is_some() && !is_chosen,
            ..Self::with_placement(request, placement)
        }
    }

    /// Describes the request once `change` is made.
    pub fn after(request: &Request, change: &Change) -> Self {
        let mut plan = Self::with_placement(request, change.placement.as_ref());
        for resource in Allocation::RESOURCES {
            plan.resources
                .set(resource, change.resources.get(resource).copied());
        }
        plan
    }

    /// Describes the present request on `placement`, or on the machine that its file names.
    pub fn with_placement(request: &Request, placement: Option<&Placement>) -> Self {
        let mut plan = Self {
            resources: request.amounts(),
            machine: request.machine.get(),
            machine_is_guessed: false,
            tasks_per_machine: request.tasks_per_machine.get(),
            is_on_cluster: request.scheduler_request().is_some(),
            memory_includes_system: matches!(request.capacity, Capacity::Engine(_)),
            disk: None,
            gpus: request.constraints.gpus,
            gpu_model: None,
            pricing: None,
        };
        if let Some(placement) = placement {
            plan.machine = Some(placement.machine.name.clone());
            plan.tasks_per_machine = Some(placement.tasks_per_machine);
            plan.pricing = request.machine_options().map(|options| Pricing {
                placement: placement.clone(),
                concurrency: options.candidates.concurrency,
                is_assumed: options.is_assumed,
            });
            if let Some(gpus) = placement.machine.gpus() {
                let asked = request
                    .machine_options()
                    .map(|it| it.candidates.gpus_per_task);
                plan.gpus = asked.filter(|&count| count > 0).or(Some(gpus.count));
                plan.resources = plan.resources.with(Resource::Gpu, gpus.memory());
                plan.gpu_model = Some(gpus.model);
            }
        }
        plan.set_disk(request.constraints.disk.clone());
        plan
    }

    pub fn set_disk(&mut self, disk: Option<Disk>) {
        let tasks = self.tasks_per_machine.unwrap_or(1).max(1);
        let share = disk.as_ref().and_then(|disk| disk.share(tasks));
        self.resources = self.resources.with(Resource::Disk, share);
        self.disk = disk;
    }

    /// Returns the part of one task's cost that is for its disk.
    pub fn disk_cost(&self) -> Option<UsdPerHour> {
        let pricing = self.pricing.as_ref()?;
        Some(
            pricing
                .placement
                .disk_cost_per_task(self.disk.as_ref(), pricing.concurrency),
        )
    }

    /// Returns the list price of one task for an hour.
    pub fn cost(&self) -> Option<UsdPerHour> {
        let pricing = self.pricing.as_ref()?;
        Some(pricing.placement.cost_per_task(pricing.concurrency)? + self.disk_cost()?)
    }

    /// Returns the part of the cost that no reservation has paid for.
    pub fn extra_cost(&self) -> Option<UsdPerHour> {
        let pricing = self.pricing.as_ref()?;
        Some(pricing.placement.extra_cost_per_task(pricing.concurrency)? + self.disk_cost()?)
    }

    /// Returns the name of the reservation that the tasks run on.
    pub fn reservation(&self) -> Option<&str> {
        let machine = &self.pricing.as_ref()?.placement.machine;
        Some(&machine.prepaid.as_ref()?.reservation)
    }
}
