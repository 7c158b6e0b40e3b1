//! The list of platforms, and the questions that `run` and `watch` put to all of them.

use std::{ffi::OsStr, path::Path};

use nix::unistd::Pid;
use snugfit_proto::{ProfileId, Workload};

use super::{
    cluster::{JobMark, JobStep},
    definition::{
        ContainerLabels, ContainerLookup, ContainerResources, Daemon, LabelledContainer, Platform,
    },
    task::{DefaultIdentity, Task},
    variables::{COMMON_VARIABLES, Variables},
    worker_node::WorkerNode,
};
use crate::kernel::{Kernel, process::Process};

/// Returns every platform. Where several recognise a task, the first in the list wins.
fn all(flags: &PlatformFlags) -> Vec<Box<dyn Platform>> {
    vec![
        Box::new(super::gcp_batch::GcpBatch),
        Box::new(super::aws_batch::AwsBatch),
        // Grid Engine comes before Slurm because its evidence exists only while its job runs,
        // whereas `qsub -V` may have handed down Slurm's variables from another job.
        Box::new(super::grid_engine::GridEngine),
        Box::new(super::slurm::Slurm::default()),
        Box::new(super::ray::Ray::new(&flags.ray)),
    ]
}

/// The flags of `watch` that belong to a platform.
#[derive(Default, clap::Args)]
pub(crate) struct PlatformFlags {
    #[command(flatten)]
    ray: super::ray::RayFlags,
}

/// A process that a cluster's scheduler has started for a job.
pub(crate) struct JobStart {
    pub(crate) task: Task,
    pub(crate) mark: JobMark,
    /// Whether the process is the job's script, as opposed to a task of one of its steps.
    pub(crate) is_script: bool,
}

/// Identifies tasks by asking each platform in turn.
pub(crate) struct Platforms {
    kernel: Kernel,
    scope: Option<String>,
    platforms: Vec<Box<dyn Platform>>,
    /// The names of all the variables that may be kept from a task's environment.
    variable_names: Vec<&'static str>,
}

impl Platforms {
    pub(crate) fn new(kernel: &Kernel, scope: Option<&str>, flags: &PlatformFlags) -> Self {
        let platforms = all(flags);
        let mut variable_names = Vec::from(COMMON_VARIABLES);
        for platform in &platforms {
            variable_names.extend(platform.variables());
        }
        Self {
            kernel: kernel.clone(),
            scope: scope.map(String::from),
            platforms,
            variable_names,
        }
    }

    /// Returns the listed variables among entries of the form `NAME=VALUE`.
    pub(crate) fn parse_variables(&self, entries: &[String]) -> Variables {
        Variables::from_entries(entries.iter().map(String::as_str), &self.variable_names)
    }

    /// Returns the listed variables of a process, or `None` if its environment cannot be read.
    pub(crate) fn read_variables(&self, pid: Pid) -> Option<Variables> {
        Variables::from_process(&self.kernel, pid, &self.variable_names)
    }

    /// Returns whether a container that has these variables is a task.
    pub(crate) fn marks_a_task(&self, variables: &Variables) -> bool {
        self.is_on_batch_service(variables) || variables.workload_name().is_some()
    }

    pub(crate) fn daemons(&self) -> Vec<Daemon> {
        self.platforms
            .iter()
            .filter_map(|platform| platform.daemon())
            .collect()
    }

    pub(crate) fn read_labels(
        &self,
        labels: &ContainerLabels,
        resources: ContainerResources,
    ) -> LabelledContainer {
        self.first(|platform| platform.read_labels(labels, resources))
            .unwrap_or_default()
    }

    /// Returns a way to ask about the agent's own container, if that is a batch service's task.
    pub(crate) fn own_container_lookup(&self) -> Option<ContainerLookup> {
        let variables = Variables::from_env(&self.variable_names);
        self.first(|platform| {
            platform
                .batch_task(&variables)
                .and(platform.own_container_lookup())
        })
    }

    /// Returns the task for a `program` that the agent is about to run in `container`.
    /// `workload_flag` is the value of `--workload`.
    pub(crate) fn command_task(
        &self,
        program: &OsStr,
        workload_flag: Option<&str>,
        container: &LabelledContainer,
    ) -> Task {
        let workload_flag = workload_flag.filter(|name| !name.is_empty());
        let mut variables = Variables::from_env(&self.variable_names);
        if let Some(name) = workload_flag {
            variables.set(Workload::VARIABLE, name);
        }
        if !self.is_on_batch_service(&variables)
            && let Some(job) =
                self.first(|platform| platform.enclosing_job(&self.kernel, Pid::this(), &variables))
        {
            let step = self.job_step(&variables);
            return Task::inside_cluster_job(
                &self.kernel,
                &job,
                step,
                &variables,
                self.scope(),
                workload_flag,
            );
        }
        let file_name = Path::new(program).file_name().unwrap_or(program);
        let default = DefaultIdentity {
            platform: "local",
            workload: Workload::guessed(self.scope(), &file_name.to_string_lossy(), Path::new(".")),
            id: ProfileId::unscheduled(),
            part: String::new(),
        };
        self.identify_in_container(&variables, default, container)
    }

    /// Returns the task of the container whose first process is `main`.
    pub(crate) fn container_task(
        &self,
        main: &Process,
        variables: &Variables,
        labelled: &LabelledContainer,
    ) -> Task {
        let default = DefaultIdentity::from_process(&self.kernel, main, "container", self.scope());
        self.identify_in_container(variables, default, labelled)
    }

    /// Returns the task of a `script` that the agent was started beside.
    pub(crate) fn monitored_task(&self, script: &Process) -> Task {
        let default = DefaultIdentity::from_process(&self.kernel, script, "local", self.scope());
        self.identify(&Variables::from_env(&self.variable_names), default)
    }

    /// Does the same as [`Self::identify`], with whatever the container's labels add.
    fn identify_in_container(
        &self,
        variables: &Variables,
        mut default: DefaultIdentity,
        labelled: &LabelledContainer,
    ) -> Task {
        if let Some(name) = &labelled.workload {
            default.workload = Workload::named(self.scope(), name);
        }
        default.part = labelled.part.clone().unwrap_or_default();
        let mut task = self
            .identify(variables, default)
            .with_request(labelled.request);
        task.has_id_from_labels = labelled.part.is_some() && variables.workload_name().is_none();
        task
    }

    /// Returns the task for a busy period of `node` that starts at this moment.
    pub(crate) fn busy_period_task(&self, node: &dyn WorkerNode) -> Task {
        self.identify(node.variables(), node.default_identity(self.scope()))
    }

    /// Returns the task if `process` starts a script of a batch service outside any container.
    pub(crate) fn recognise_script(
        &self,
        process: &Process,
        variables: &Variables,
    ) -> Option<Task> {
        let default = self.first(|platform| {
            platform.recognise_script(&self.kernel, process, variables, self.scope())
        })?;
        Some(self.identify(variables, default))
    }

    /// Returns the job if a cluster's scheduler started `process` for one.
    pub(crate) fn recognise_job(
        &self,
        process: &Process,
        variables: &Variables,
    ) -> Option<JobStart> {
        let job =
            self.first(|platform| platform.recognise_job(&self.kernel, process, variables))?;
        Some(JobStart {
            task: Task::from_cluster_job(&job, variables, self.scope(), None),
            mark: job.mark,
            is_script: self.job_step(variables).is_none(),
        })
    }

    /// Returns whether a process is worth a closer look even inside a task's container.
    pub(crate) fn may_start_node(&self, process: &Process) -> bool {
        self.platforms
            .iter()
            .any(|platform| platform.may_start_node(&process.name))
    }

    /// Returns the node if `process` belongs to a platform with long-lived workers. A node that a
    /// scheduled job has started is a part of that job, and so is not returned.
    pub(crate) fn recognise_node(
        &self,
        process: &Process,
        variables: &Variables,
    ) -> Option<Box<dyn WorkerNode>> {
        if self.is_in_scheduled_job(variables) {
            return None;
        }
        self.first(|platform| platform.recognise_node(&self.kernel, process, variables))
    }

    /// Names a task from its variables, and from `default` where they say nothing. Both `run` and
    /// `watch` use this function, so that their reports of one task have the same id and merge.
    fn identify(&self, variables: &Variables, default: DefaultIdentity) -> Task {
        let job_name = self.first(|platform| platform.job_name(variables));
        let given_name = variables.workload_name();
        let workload = match given_name.or(job_name) {
            Some(name) => Workload::named(self.scope(), name),
            None => default.workload,
        };
        // The steps of one task must not merge into one profile if the user has named them apart.
        let part = match given_name {
            Some(name) if given_name != job_name => name,
            _ => &default.part,
        };
        let mut task = match self.first(|platform| platform.batch_task(variables)) {
            Some(task) => Task::from_batch_task(&task, workload, part),
            None => Task::unscheduled(default.id, workload, default.platform, job_name),
        };
        task.has_given_name = given_name.is_some();
        task.has_guessed_scope =
            task.names().workload.scope.as_str() != self.scope().unwrap_or_default();
        task
    }

    fn is_in_scheduled_job(&self, variables: &Variables) -> bool {
        self.platforms.iter().any(|platform| {
            let job_variable = platform.daemon().map(|daemon| daemon.job_variable);
            platform.batch_task(variables).is_some()
                || job_variable.is_some_and(|name| variables.contains(name))
        })
    }

    fn is_on_batch_service(&self, variables: &Variables) -> bool {
        self.platforms
            .iter()
            .filter(|platform| platform.is_batch_service())
            .flat_map(|platform| platform.variables())
            .any(|name| variables.contains(name))
    }

    fn job_step(&self, variables: &Variables) -> Option<JobStep> {
        self.first(|platform| platform.job_step(variables))
    }

    /// Returns the first answer that any platform gives.
    fn first<T>(&self, ask: impl Fn(&dyn Platform) -> Option<T>) -> Option<T> {
        self.platforms
            .iter()
            .find_map(|platform| ask(platform.as_ref()))
    }

    fn scope(&self) -> Option<&str> {
        self.scope.as_deref()
    }
}
