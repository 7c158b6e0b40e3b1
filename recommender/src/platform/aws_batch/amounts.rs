//! What one container asks for, whether it runs on ECS or on EKS.

use snugfit_engine::{finding::Finding, resource::Setting};
use snugfit_proto::{Bytes, MilliCpu};

/// The memory, CPUs and GPUs that a container states in its own file.
pub(super) struct Amounts {
    pub(super) memory: Setting<Bytes>,
    pub(super) cpu: Setting<MilliCpu>,
    /// The number of GPUs, or `None` if a placeholder hides it.
    pub(super) gpus: Option<u32>,
    /// The mistakes in the way that the amounts are written.
    pub(super) faults: Vec<Finding>,
}

impl Amounts {
    /// Returns whether the container gives its memory or its CPUs, even if only as a placeholder.
    pub(super) fn sets_memory_or_cpu(&self) -> bool {
        self.memory.get().is_some()
            || self.cpu.get().is_some()
            || self.memory.is_placeholder()
            || self.cpu.is_placeholder()
    }
}
