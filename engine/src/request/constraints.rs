//! The limits that a platform and a job put on a new request.

use std::ops::RangeInclusive;

use snugfit_proto::{Bytes, MilliCpu, Millis};

use super::Disk;
use crate::resource::{Allocation, MemoryFloor, Setting};

/// The limits on what a request may become.
#[derive(Clone, Default)]
pub struct Constraints {
    pub form: Form,
    /// The shortest time limit that the platform accepts.
    pub shortest_time_limit: Option<Millis>,
    /// The longest time for which the platform runs a task, whatever its limit is.
    pub longest_time_limit: Option<Millis>,
    /// Whether the job says in so many words that it wants no time limit.
    pub has_unlimited_time: bool,
    /// The time limits of parts of a task, which are not edited.
    pub inner_time_limits: Vec<Setting<Millis>>,
    /// Whether the number of CPUs is part of the job's shape, so that history must not change it.
    pub cpu_is_fixed: bool,
    /// The number of CPUs has to be a multiple of this.
    pub cpu_step: Option<MilliCpu>,
    /// Whether the platform kills a task that exceeds its request. If it does not, a task may be
    /// using more memory than it requests.
    pub memory_is_limit: bool,
    pub memory_floor: Option<MemoryFloor>,
    /// The lowest and the highest memory limit inside the job, such as a container's `--memory`.
    /// These limits have to move with the request.
    pub inner_limits: Option<RangeInclusive<Bytes>>,
    /// What the task's other containers take of the same machine.
    pub sidecars: Allocation,
    /// Whether a submission can replace the numbers in this file.
    pub may_be_overridden: bool,
    /// The name of a given file that does replace them.
    pub overridden_by: Option<String>,
    /// The disk of the tasks' scratch files, if this kind of job has one to size.
    pub disk: Option<Disk>,
    /// The number of GPUs that a cluster's script asks for.
    pub gpus: Option<u32>,
}

/// How a request relates to the machine that it runs on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// The request is for any part of a machine.
    #[default]
    Share,
    /// The request has to be exactly one of the sizes on offer.
    WholeSize,
    /// The request is for a whole node, which runs one task in each of its `slots`. If
    /// `slots_follow_cpus` is set, a node with more CPUs has more slots.
    Node { slots: u32, slots_follow_cpus: bool },
}

impl Form {
    pub fn is_node(self) -> bool {
        matches!(self, Self::Node { .. })
    }
}
