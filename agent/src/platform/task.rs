//! The identity of the task that is being measured.

use std::path::Path;

use nix::unistd::Pid;
use snugfit_proto::{Allowance, Bytes, Name, Profile, ProfileId, ScheduledTask, Workload};

use super::{
    cluster::{ClusterJob, JobMark, JobStep},
    variables::Variables,
};
use crate::kernel::{Kernel, process::Process};

/// What a batch service tells a task about itself.
pub(super) struct BatchTask<'v> {
    pub(super) platform: &'static str,
    /// An id that the service never gives to another job.
    pub(super) unique_job_id: &'v str,
    /// The id by which users know the job.
    pub(super) job_id: &'v str,
    pub(super) index: &'v str,
    pub(super) attempt: Option<u32>,
    /// Whether the service stops this task with a signal once the job's main task has ended.
    pub(super) is_stopped_by_platform: bool,
}

/// The names that a task gets where its variables give none.
pub(crate) struct DefaultIdentity {
    pub(super) platform: &'static str,
    pub(super) workload: Workload,
    pub(super) id: ProfileId,
    /// The name that tells apart the containers of one scheduled task. It is empty if there is one.
    pub(super) part: String,
}

impl DefaultIdentity {
    /// Returns the identity of a task that is named after the program of its `main` process.
    pub(super) fn from_process(
        kernel: &Kernel,
        main: &Process,
        platform: &'static str,
        scope: Option<&str>,
    ) -> Self {
        Self {
            platform,
            workload: Workload::guessed(scope, &main.name, Path::new("/")),
            id: profile_id_from_process(kernel, main, platform, ""),
            part: String::new(),
        }
    }
}

/// Returns an id for a task that has no scheduler. The id is derived from the task's `main`
/// process, so an agent that is restarted arrives at the same id.
pub(super) fn profile_id_from_process(
    kernel: &Kernel,
    main: &Process,
    platform: &str,
    part: &str,
) -> ProfileId {
    ProfileId::scheduled(ScheduledTask {
        platform,
        site: &kernel.boot_id().unwrap_or_default(),
        job: &format!("{:012}-{}", main.start_ticks, main.pid),
        part,
        ..ScheduledTask::default()
    })
}

/// A task's identity and names.
#[derive(Clone, Debug)]
pub struct Task {
    /// A profile without measurements, which holds the names and what the scheduler has granted.
    blank: Profile,
    origin: Origin,
    is_stopped_by_platform: bool,
    /// Whether the id holds a name from a container's labels, which `run` may not be able to learn.
    pub(super) has_id_from_labels: bool,
    polled_limit: Option<Bytes>,
    /// Whether the workload is named after a program, and so has a folder as its scope.
    pub(super) has_guessed_scope: bool,
    /// Whether the user has named the task's workload.
    pub(super) has_given_name: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    /// No scheduler knows the task.
    Unscheduled,
    /// The task belongs to a batch service, or is one part of a cluster's job.
    Scheduled,
    /// The task is the whole of a cluster's job, whose processes carry this mark.
    ClusterJob(JobMark),
}

impl Task {
    fn new(blank: Profile, origin: Origin) -> Self {
        Self {
            blank,
            origin,
            is_stopped_by_platform: false,
            has_id_from_labels: false,
            polled_limit: None,
            has_guessed_scope: false,
            has_given_name: false,
        }
    }

    /// Returns a task that no scheduler knows.
    pub fn local(workload: Workload) -> Self {
        Self::unscheduled(ProfileId::unscheduled(), workload, "local", None)
    }

    pub(super) fn unscheduled(
        id: ProfileId,
        workload: Workload,
        platform: &str,
        job_id: Option<&str>,
    ) -> Self {
        let blank = Profile {
            id,
            workload,
            platform: Name::fit(platform),
            job_id: job_id.map(Name::fit),
            ..Profile::default()
        };
        Self::new(blank, Origin::Unscheduled)
    }

    /// Returns a task of a batch service. `part` is empty for the whole task.
    pub(super) fn from_batch_task(task: &BatchTask<'_>, workload: Workload, part: &str) -> Self {
        let id = ProfileId::scheduled(ScheduledTask {
            platform: task.platform,
            job: task.unique_job_id,
            task: task.index,
            part,
            attempt: task.attempt.unwrap_or_default(),
            ..ScheduledTask::default()
        });
        let blank = Profile {
            id,
            workload,
            platform: Name::fit(task.platform),
            job_id: Some(Name::fit(task.job_id)),
            task_id: Some(Name::fit(task.index)),
            attempt: task.attempt,
            ..Profile::default()
        };
        Self {
            is_stopped_by_platform: task.is_stopped_by_platform,
            ..Self::new(blank, Origin::Scheduled)
        }
    }

    /// Records the memory and CPUs that the task requested.
    pub(super) fn with_request(mut self, request: Allowance) -> Self {
        self.blank.allowance = request;
        self
    }

    /// Returns a cluster's job, or the named `part` of it. A workload name in the variables renames
    /// the job but leaves its id alone, so that the id still matches the scheduler's accounting.
    pub(super) fn from_cluster_job(
        job: &ClusterJob,
        variables: &Variables,
        scope: Option<&str>,
        part: Option<&str>,
    ) -> Self {
        let mut blank = job.identity.blank_profile(scope, part.unwrap_or_default());
        if let Some(name) = variables.workload_name() {
            blank.workload.name = Name::fit(name);
        }
        blank.allowance = job.allowance;
        blank.memory.peak_is_lower_bound = job.spans_hosts;
        blank.cluster = job.cluster.as_deref().map(Name::fit);
        blank.account.clone_from(&job.account);
        blank.partition.clone_from(&job.partition);
        Self {
            polled_limit: job.allowance.requested_memory,
            has_given_name: variables.workload_name().is_some(),
            ..Self::new(blank, Origin::ClusterJob(job.mark))
        }
    }

    /// Returns the task for a command that the agent runs inside a cluster's job. The agent may be
    /// the job's main process, one command of the job's script, or one task of a `step`.
    /// `workload_flag` is the value of `--workload`.
    pub(super) fn inside_cluster_job(
        kernel: &Kernel,
        job: &ClusterJob,
        step: Option<JobStep>,
        variables: &Variables,
        scope: Option<&str>,
        workload_flag: Option<&str>,
    ) -> Self {
        let is_whole_job = job.main == Some(Pid::this()) && step.is_none();
        let part = match workload_flag {
            Some(name) if !is_whole_job && name != job.identity.job_name() => Some(name),
            _ => None,
        };
        let mut task = Self::from_cluster_job(job, variables, scope, part);
        if step.is_some() || part.is_some() {
            task.origin = Origin::Scheduled;
        }
        // The script's other commands, or the step's other tasks, may need more than this one.
        let is_one_command_of_script = part.is_none()
            && job
                .main
                .is_some_and(|main| is_ancestor_of_agent(kernel, main));
        let is_one_task_of_step = step.is_some_and(|step| step.has_several_tasks);
        task.blank.memory.peak_is_lower_bound |= is_one_command_of_script || is_one_task_of_step;
        task
    }

    pub(crate) fn with_id(mut self, id: ProfileId) -> Self {
        self.blank.id = id;
        self
    }

    pub(crate) fn id(&self) -> &ProfileId {
        &self.blank.id
    }

    pub(crate) fn is_scheduled(&self) -> bool {
        self.origin != Origin::Unscheduled
    }

    /// Returns whether a `snugfit-agent run` inside the task arrives at the same id by itself.
    pub(crate) fn is_known_to_run(&self) -> bool {
        self.is_scheduled() && !self.has_id_from_labels
    }

    /// Returns whether the platform stops the task with a signal once its job's main task has
    /// ended.
    pub(crate) fn is_stopped_by_platform(&self) -> bool {
        self.is_stopped_by_platform
    }

    /// Returns the size above which the task's scheduler may kill it without the kernel's help.
    pub(crate) fn polled_limit(&self) -> Option<Bytes> {
        self.polled_limit
    }

    /// Returns whether both are parts of one attempt at one task, such as two of its containers.
    pub(crate) fn is_sibling_of(&self, other: &Self) -> bool {
        let (own, others) = (&self.blank, &other.blank);
        self.origin == Origin::Scheduled
            && own.id != others.id
            && (&own.job_id, &own.task_id) == (&others.job_id, &others.task_id)
            && own.attempt == others.attempt
    }

    /// Returns the task's names, in a profile that has no measurements.
    pub(crate) fn names(&self) -> &Profile {
        &self.blank
    }

    /// Returns the mark on the task's processes, if the task is the whole of a cluster's job.
    pub(crate) fn job_mark(&self) -> Option<JobMark> {
        match self.origin {
            Origin::ClusterJob(mark) => Some(mark),
            Origin::Unscheduled | Origin::Scheduled => None,
        }
    }

    /// Returns whether the scheduler starts some of the task's processes outside its process tree.
    pub(crate) fn has_separate_steps(&self) -> bool {
        self.job_mark()
            .is_some_and(|mark| mark.kind.recognise_step_task.is_some())
    }

    /// Returns a profile that has the task's names and request, but no measurements.
    pub(crate) fn blank_profile(&self) -> Profile {
        self.blank.clone()
    }
}

fn is_ancestor_of_agent(kernel: &Kernel, pid: Pid) -> bool {
    let mut next = Pid::parent();
    while let Some(ancestor) = kernel.process(next).identity() {
        if ancestor.pid == pid {
            return true;
        }
        next = ancestor.parent;
    }
    false
}
