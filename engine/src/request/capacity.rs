//! What a job can run on.

use std::rc::Rc;

use snugfit_proto::Bytes;

use crate::{
    finding::{Code, Finding},
    placement::{MachineOptions, SchedulerRequest},
};

/// The machines or the cluster that a job's tasks can run on.
#[derive(Clone)]
pub enum Capacity {
    /// The job runs on cloud machines, whose type can be chosen.
    Machines(Box<MachineOptions>),
    /// A cluster's scheduler chooses among its own hosts.
    Cluster(Rc<SchedulerRequest>),
    /// A workflow engine chooses where a task runs.
    Engine(EngineCapacity),
    /// The machine is decided outside the given files, or is not in the catalog.
    Unknown { reason: String, line: usize },
    /// The job cannot run on the machine that the user has named.
    Refused(Finding),
}

/// What a request to a workflow engine has to allow for.
#[derive(Clone)]
pub struct EngineCapacity {
    /// The file can state only multiples of this size.
    pub memory_step: Bytes,
    /// Returns the request that leaves a task the given memory, even if the engine makes the
    /// request the size of a whole machine.
    pub with_system: Rc<dyn Fn(Bytes) -> Bytes>,
}

impl Capacity {
    pub fn unknown(line: usize, reason: impl Into<String>) -> Self {
        Self::Unknown {
            reason: reason.into(),
            line,
        }
    }

    pub fn refused(machine_type: &str, reason: &str) -> Self {
        let message = format!("--machine {machine_type} cannot be used: {reason}");
        Self::Refused(Finding::new(Code::MachineRefused, message))
    }
}

impl From<MachineOptions> for Capacity {
    fn from(options: MachineOptions) -> Self {
        Self::Machines(Box::new(options))
    }
}
