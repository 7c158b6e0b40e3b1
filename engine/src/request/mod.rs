//! What a job asks for, and where it can run, in terms that every platform shares.

mod capacity;
mod change;
mod constraints;
mod disk;

use snugfit_proto::{Bytes, MilliCpu, Millis};

pub use self::{
    capacity::{Capacity, EngineCapacity},
    change::Change,
    constraints::{Constraints, Form},
    disk::{Disk, DiskClass, DiskScope},
};
use crate::{
    finding::Finding,
    placement::{MachineOptions, Placement, SchedulerRequest},
    resource::{Allocation, Quantity, Resource, Resources, Setting},
};

/// What one task of a job asks for now.
#[derive(Clone)]
pub struct Request {
    /// The name of the job's platform, as profiles record it. The engine only compares it with
    /// them.
    pub platform: &'static str,
    /// The job file's setting for each resource that the platform lets a job request.
    pub resources: Resources<Setting<Quantity>>,
    pub machine: Setting<String>,
    pub tasks_per_machine: Setting<u32>,
    pub capacity: Capacity,
    pub constraints: Constraints,
    /// What had to be assumed in order to understand the request.
    pub assumptions: Vec<Finding>,
}

impl Request {
    pub fn memory(&self) -> Setting<Bytes> {
        self.setting(Resource::Memory).and_then(Quantity::bytes)
    }

    pub fn cpu(&self) -> Setting<MilliCpu> {
        self.setting(Resource::Cpu).and_then(Quantity::cpus)
    }

    pub fn time_limit(&self) -> Setting<Millis> {
        self.setting(Resource::Time).and_then(Quantity::time)
    }

    /// Returns the resource's setting, which is unset if the platform has none for it.
    pub fn setting(&self, resource: Resource) -> Setting<Quantity> {
        let setting = self.resources.get(resource).copied();
        setting.unwrap_or(Setting::unset(self.machine.line))
    }

    /// Returns the amount that is in force for each resource.
    pub fn amounts(&self) -> Resources<Quantity> {
        Resources::from_fn(|resource| self.setting(resource).get())
    }

    /// Returns the requested memory and CPUs, if both are known.
    pub fn allocation(&self) -> Option<Allocation> {
        self.amounts().allocation()
    }

    /// Returns the line of the memory or the CPUs, if that setting is a placeholder.
    pub fn placeholder_line(&self) -> Option<usize> {
        let mut resources = Allocation::RESOURCES.into_iter();
        resources.find_map(|resource| self.setting(resource).placeholder_line())
    }

    pub fn machine_options(&self) -> Option<&MachineOptions> {
        match &self.capacity {
            Capacity::Machines(options) => Some(options),
            _ => None,
        }
    }

    pub fn current_placement(&self) -> Option<&Placement> {
        self.machine_options()?.current_placement()
    }

    pub fn scheduler_request(&self) -> Option<&SchedulerRequest> {
        match &self.capacity {
            Capacity::Cluster(request) => Some(request),
            _ => None,
        }
    }
}
