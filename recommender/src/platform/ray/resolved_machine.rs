//! This module holds what the catalog says about a node type's machine, on either cloud.

use snugfit_engine::{
    catalog::Machine,
    finding::Finding,
    placement::{CurrentPlacement, Placement},
    request::Capacity,
};

use crate::prices::Reserve;

/// Ray kills workers once a node has used 95% of its memory.
pub(super) const RESERVE: Reserve = Reserve::Share(0.05);

/// A node type's present machine, and the machines that it may move to.
pub(super) struct ResolvedMachine {
    pub(super) capacity: Capacity,
    /// The machine that the file names, or `None` if the catalog does not have it.
    pub(super) current: Option<Machine>,
    /// The number of GPUs that the node has, or `None` if it is not known.
    pub(super) gpu_count: Option<u32>,
    /// The faults in the node's VM, which `recommend check` reports.
    pub(super) faults: Vec<Finding>,
}

impl ResolvedMachine {
    /// Describes a machine that could not be looked up. The `capacity` gives the reason.
    pub(super) fn unknown(capacity: Capacity) -> Self {
        Self {
            capacity,
            current: None,
            gpu_count: None,
            faults: Vec::new(),
        }
    }
}

/// Returns the placement of a node on `machine`. To the engine, a node is one task that has the
/// whole machine to itself.
pub(super) fn node_placement(machine: &Machine, may_stay: bool) -> CurrentPlacement {
    CurrentPlacement {
        may_stay,
        ..CurrentPlacement::exact(Placement {
            machine: machine.clone(),
            tasks_per_machine: 1,
        })
    }
}
