//! A table with one optional value for each resource.

use serde::{Serialize, Serializer};
use snugfit_proto::{Bytes, MilliCpu, Millis};

use super::{Allocation, Quantity, Resource, Setting};

/// One value for each [`Resource`]. A value that is not known is absent; it is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources<T>([Option<T>; Resource::ALL.len()]);

impl<T> Default for Resources<T> {
    fn default() -> Self {
        Self::from_fn(|_| None)
    }
}

impl<T> Resources<T> {
    pub fn from_fn(value_of: impl FnMut(Resource) -> Option<T>) -> Self {
        Self(Resource::ALL.map(value_of))
    }

    pub fn get(&self, resource: Resource) -> Option<&T> {
        self.0[resource as usize].as_ref()
    }

    pub fn get_mut(&mut self, resource: Resource) -> Option<&mut T> {
        self.0[resource as usize].as_mut()
    }

    pub fn set(&mut self, resource: Resource, value: Option<T>) {
        self.0[resource as usize] = value;
    }

    pub fn contains(&self, resource: Resource) -> bool {
        self.get(resource).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Iterates over the resources that have a value.
    pub fn iter(&self) -> impl Iterator<Item = (Resource, &T)> {
        Resource::ALL
            .into_iter()
            .filter_map(|resource| Some((resource, self.get(resource)?)))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }
}

impl Resources<()> {
    pub fn set_of(resources: &[Resource]) -> Self {
        Self::from_fn(|resource| resources.contains(&resource).then_some(()))
    }
}

impl Resources<Quantity> {
    /// Returns the table with one more amount, which may be unknown.
    #[must_use]
    pub fn with(mut self, resource: Resource, amount: Option<impl Into<Quantity>>) -> Self {
        self.set(resource, amount.map(Into::into));
        self
    }

    pub fn memory(&self) -> Option<Bytes> {
        self.get(Resource::Memory)?.bytes()
    }

    pub fn cpu(&self) -> Option<MilliCpu> {
        self.get(Resource::Cpu)?.cpus()
    }

    pub fn time(&self) -> Option<Millis> {
        self.get(Resource::Time)?.time()
    }

    pub fn disk(&self) -> Option<Bytes> {
        self.get(Resource::Disk)?.bytes()
    }

    pub fn gpu_memory(&self) -> Option<Bytes> {
        self.get(Resource::Gpu)?.bytes()
    }

    /// Returns the memory and the CPUs together, if both are known.
    pub fn allocation(&self) -> Option<Allocation> {
        Some(Allocation {
            memory: self.memory()?,
            cpu: self.cpu()?,
        })
    }

    /// Returns the table with its memory and its CPUs replaced.
    #[must_use]
    pub fn with_allocation(self, allocation: Allocation) -> Self {
        self.with(Resource::Memory, Some(allocation.memory))
            .with(Resource::Cpu, Some(allocation.cpu))
    }
}

impl Resources<Setting<Quantity>> {
    /// Returns the table with one more setting of a job file.
    #[must_use]
    pub fn with_setting(
        mut self,
        resource: Resource,
        setting: Setting<impl Into<Quantity>>,
    ) -> Self {
        self.set(resource, Some(setting.map(Into::into)));
        self
    }
}

/// JSON has a key for every resource, and the value is null where it is not known.
impl Serialize for Resources<Quantity> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entries = Resource::ALL.map(|resource| (resource.names().json_key, self.get(resource)));
        serializer.collect_map(entries)
    }
}
