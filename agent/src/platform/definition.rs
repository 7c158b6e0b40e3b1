//! What a platform has to tell the agent.

use std::{collections::BTreeMap, time::Duration};

use nix::unistd::Pid;
use snugfit_proto::{Bytes, MilliCpu};

use super::{
    cluster::{ClusterJob, JobStep},
    task::{BatchTask, DefaultIdentity},
    variables::Variables,
};
use crate::kernel::{Kernel, process::Process};

/// A scheduler or service that runs tasks. Each method apart from `variables` has a default that
/// recognises nothing, so a platform implements only those that apply to it.
pub(super) trait Platform {
    /// Returns the names of the environment variables that the platform reads.
    fn variables(&self) -> &'static [&'static str];

    // A batch service in a cloud implements the following methods.

    /// Returns whether any of the platform's variables marks a container or command as a task.
    fn is_batch_service(&self) -> bool {
        false
    }

    /// Returns the identity of the task that has these variables.
    fn batch_task<'v>(&self, _variables: &'v Variables) -> Option<BatchTask<'v>> {
        None
    }

    /// Returns the name that the user gave the job, which is then the default workload name.
    fn job_name<'v>(&self, _variables: &'v Variables) -> Option<&'v str> {
        None
    }

    /// Returns what the platform's labels say about a Docker container.
    fn read_labels(&self, _labels: &ContainerLabels) -> Option<LabelledContainer> {
        None
    }

    /// Returns a default identity if `process` starts a task's script outside any container.
    fn recognise_script(
        &self,
        _kernel: &Kernel,
        _process: &Process,
        _variables: &Variables,
        _scope: Option<&str>,
    ) -> Option<DefaultIdentity> {
        None
    }

    // A cluster's scheduler implements the following methods.

    /// Returns the job that a process with these variables is part of. `run` asks this.
    fn enclosing_job(&self, _variables: &Variables) -> Option<ClusterJob> {
        None
    }

    /// Returns the job for which the scheduler itself started `process`. `watch` asks this.
    fn recognise_job(
        &self,
        _kernel: &Kernel,
        _process: &Process,
        _variables: &Variables,
    ) -> Option<ClusterJob> {
        None
    }

    /// Returns the job step that a process with these variables is part of.
    fn job_step(&self, _variables: &Variables) -> Option<JobStep> {
        None
    }

    // A platform whose workers outlive their tasks implements the following method.

    /// Returns the node that `process` belongs to, if it is one of the platform's processes.
    fn recognise_node(
        &self,
        _kernel: &Kernel,
        _process: &Process,
        _variables: &Variables,
    ) -> Option<Box<dyn WorkerNode>> {
        None
    }
}

/// The labels of a Docker container. They are inspected and then dropped.
pub(crate) type ContainerLabels = BTreeMap<String, serde_json::Value>;

/// What a platform's labels say about a container.
#[derive(Clone, Debug, Default)]
pub(crate) struct LabelledContainer {
    /// Whether the platform runs the container for its own purposes, so that it is not a task.
    pub(crate) is_internal: bool,
    /// The default workload name. A container that has one is a task.
    pub(crate) workload: Option<String>,
    /// The name that tells the container from the other containers of its task.
    pub(crate) part: Option<String>,
    /// The assumption behind `workload`, as a message for the user.
    pub(crate) assumption: Option<String>,
}

/// A machine whose long-lived worker processes run many short tasks, as a Ray node does. `watch`
/// records one profile for each period in which the node is busy.
pub(crate) trait WorkerNode {
    /// Returns the process by which the node was recognised.
    fn pid(&self) -> Pid;

    /// Returns the node's main daemon, if that is the process by which it was recognised.
    fn daemon(&self) -> Option<Pid>;

    /// Returns how the path begins of the object store that the main daemon keeps open.
    fn store_path_prefix(&self) -> &'static str;

    /// Returns the variables of the process by which the node was recognised.
    fn variables(&self) -> &Variables;

    /// Returns the default identity of a busy period that starts at this moment.
    fn default_identity(&self, scope: Option<&str>) -> DefaultIdentity;

    /// Returns whether one of the node's processes is running the user's work.
    fn is_working(&self, pid: Pid) -> bool;

    /// Returns the time without work that ends a busy period.
    fn idle_timeout(&self) -> Duration;

    /// Returns the number of CPUs that the node offers to its scheduler.
    fn declared_cpus(&self) -> Option<MilliCpu>;

    /// Returns whether memory is so scarce that the platform may kill workers itself. The kernel
    /// does not count such kills.
    fn is_at_kill_threshold(&self, need: Bytes, limit: Option<Bytes>) -> bool;
}
