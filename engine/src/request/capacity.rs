//! What a job can run on.

use std::rc::Rc;

use crate::{
    finding::{Code, Finding},
    placement::{MachineOptions, SchedulerRequest},
};

/// The machines or the cluster that a job's tasks can run on.
pub enum Capacity {
    /// The job runs on cloud machines, whose type can be chosen.
    Machines(Box<MachineOptions>),
    /// A cluster's scheduler chooses among its own hosts.
    Cluster(Rc<SchedulerRequest>),
    /// The machine is decided outside the given files, or is not in the catalog.
    Unknown { reason: String, line: usize },
    /// The job cannot run on the machine that the user has named.
    Refused(Finding),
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
