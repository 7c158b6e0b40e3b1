//! What a platform has to tell the agent.

use std::collections::BTreeMap;

use nix::unistd::Pid;
use serde::Deserialize;
use snugfit_proto::Allowance;

use super::{
    cluster::{ClusterJob, JobStep},
    task::{BatchTask, DefaultIdentity},
    variables::Variables,
    worker_node::WorkerNode,
};
use crate::kernel::{Kernel, process::Process};

/// A scheduler or service that runs tasks. Each method apart from `variables` has a default that
/// recognises nothing, so a platform implements only those that apply to it.
pub(super) trait Platform {
    /// Returns the names of the environment variables that the platform reads.
    fn variables(&self) -> &'static [&'static str];

    /// Returns the daemon that starts the platform's tasks, if it runs them outside containers.
    fn daemon(&self) -> Option<Daemon> {
        None
    }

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
    fn read_labels(
        &self,
        _labels: &ContainerLabels,
        _resources: ContainerResources,
    ) -> Option<LabelledContainer> {
        None
    }

    /// Returns a way to ask the platform about the container that the agent itself is in.
    fn own_container_lookup(&self) -> Option<ContainerLookup> {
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
    fn enclosing_job(
        &self,
        _kernel: &Kernel,
        _pid: Pid,
        _variables: &Variables,
    ) -> Option<ClusterJob> {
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

    // A platform whose workers outlive their tasks implements the following methods.

    /// Returns whether a program with this name may be one that starts a node.
    fn may_start_node(&self, _program: &str) -> bool {
        false
    }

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

/// The sizes that a container was given, named as in Docker's files. Zero means unset.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct ContainerResources {
    /// The hard limit on memory, in bytes.
    pub(super) memory: u64,
    pub(super) cpu_shares: u64,
}

/// A call that may block, and that describes the agent's own container.
pub(crate) type ContainerLookup = Box<dyn FnOnce() -> Option<LabelledContainer> + Send>;

/// The program that runs on each of a platform's hosts.
#[derive(Clone, Copy)]
pub(crate) struct Daemon {
    /// The platform's name in messages.
    pub(crate) title: &'static str,
    pub(crate) program: &'static str,
    /// A variable that the program sets for every job.
    pub(super) job_variable: &'static str,
}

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
    /// The memory and CPUs that the job requested for the container.
    pub(crate) request: Allowance,
}
