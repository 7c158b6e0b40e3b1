//! What a request should become.

use snugfit_proto::Bytes;

use super::Request;
use crate::{
    placement::Placement,
    resource::{Allocation, Quantity, Resources},
};

/// The new request, which a platform turns into edits of the job file.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// The new amounts for one task. A change to a cloud job always has memory and CPUs. A change
    /// to a cluster script lacks those that a placeholder or an unknown site hides.
    pub resources: Resources<Quantity>,
    /// The new machine and packing, or `None` to leave them as they are.
    pub placement: Option<Placement>,
    /// Whether the new memory is known to be all that a task needs. Only then may a limit inside
    /// the job come down to it.
    pub memory_is_known: bool,
    /// Whether the user has stated the number of CPUs.
    pub cpu_is_stated: bool,
    /// The new value of each memory field of a cluster script. `None` leaves a field as it is.
    pub field_values: Vec<Option<Bytes>>,
    /// The new number of slots of a cluster script, or `None` to leave it as it is.
    pub slots: Option<u32>,
}

impl Change {
    /// Returns the change that leaves the request as it is.
    pub fn none(request: &Request) -> Self {
        Self {
            resources: request.amounts(),
            ..Self::default()
        }
    }

    /// Returns the new memory and CPUs, if both are known.
    pub fn allocation(&self) -> Option<Allocation> {
        self.resources.allocation()
    }
}
