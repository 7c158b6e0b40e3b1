//! What a platform with long-lived workers has to tell the agent about a node.

use std::time::Duration;

use jiff::Timestamp;
use nix::unistd::Pid;
use snugfit_proto::{Bytes, MilliCpu, Outcome};

use super::{task::DefaultIdentity, variables::Variables};
use crate::kernel::process::Process;

/// What a worker has been given to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Occupation {
    /// The worker is running the function with this name.
    Function(String),
    /// The worker holds an object of this class, and runs its methods when they are called.
    Actor { class: String, is_in_call: bool },
}

impl Occupation {
    /// Returns the name of the function or class.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Function(name) | Self::Actor { class: name, .. } => name,
        }
    }
}

/// A call that may block, and that asks the platform how a node's work has gone. It gives `None` if
/// the platform does not answer.
pub(crate) type Inquiry = Box<dyn FnOnce() -> Option<Outcome> + Send>;

/// A machine whose long-lived worker processes run many short tasks, as a Ray node does. `watch`
/// records one profile for each period in which the node is busy.
pub(crate) trait WorkerNode {
    /// Returns the process by which the node was recognised.
    fn pid(&self) -> Pid;

    /// Returns the node's main daemon, if that is the process by which it was recognised.
    fn daemon(&self) -> Option<Pid>;

    /// Returns whether the platform's own launcher started the node, as opposed to a job.
    fn is_from_launcher(&self) -> bool;

    /// Returns how the path begins of the object store that the main daemon keeps open.
    fn store_path_prefix(&self) -> &'static str;

    /// Returns the variables of the process by which the node was recognised.
    fn variables(&self) -> &Variables;

    /// Returns the default identity of a busy period that starts at this moment.
    fn default_identity(&self, scope: Option<&str>) -> DefaultIdentity;

    /// Returns those of the node's `processes` that have work of the user's, with that work.
    fn occupations(&mut self, processes: &[Pid]) -> Vec<(Pid, Occupation)>;

    /// Returns the drivers that have connected since the previous call. A driver is a program of
    /// the user's that hands out work.
    fn take_new_drivers(&mut self) -> Vec<Process>;

    /// Returns whether the platform has killed a worker for lack of memory since the previous call.
    /// The kernel does not count such kills.
    fn has_killed_for_memory(&mut self) -> bool;

    /// Returns whether memory is so scarce that the platform may kill workers.
    fn is_at_kill_threshold(&self, need: Bytes, limit: Option<Bytes>) -> bool;

    /// Returns a way to ask the platform about the work since this time, if it can be reached.
    fn inquiry(&self, since: Timestamp) -> Option<Inquiry>;

    /// Returns the time without work that ends a busy period.
    fn idle_timeout(&self) -> Duration;

    /// Returns the number of CPUs that the node offers to its scheduler.
    fn declared_cpus(&self) -> Option<MilliCpu>;
}
