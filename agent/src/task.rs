//! Which task is being measured. Only the variables named here are ever read from its environment.

use std::{collections::BTreeMap, env, ffi::OsStr, iter, path::Path};

use nix::unistd::Pid;
use snugfit_proto::{Name, Profile, ProfileId, ScheduledTask, Workload};

use crate::{
    cluster::{Job, Mark},
    discover::Process,
};

/// What a scheduler tells a task about itself.
struct Scheduled {
    platform: &'static str,
    /// Never used for another job.
    unique_job: String,
    /// As users know it.
    job_id: String,
    index: String,
    attempt: Option<u32>,
}

/// All that is ever kept of a task's environment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variables(BTreeMap<&'static str, String>);

impl Variables {
    const NAMES: [&str; 29] = [
        Workload::VARIABLE,
        "BATCH_JOB_ID",
        "BATCH_JOB_UID",
        "BATCH_TASK_INDEX",
        "BATCH_TASK_RETRY_ATTEMPT",
        "AWS_BATCH_JOB_ID",
        "AWS_BATCH_JOB_ARRAY_INDEX",
        "AWS_BATCH_JOB_NODE_INDEX",
        "AWS_BATCH_JOB_ATTEMPT",
        "SGE_JOB_SPOOL_DIR",
        "SLURM_JOB_ID",
        "SLURM_JOB_NAME",
        "SLURM_JOB_USER",
        "SLURM_JOB_NUM_NODES",
        "SLURM_JOB_CPUS_PER_NODE",
        "SLURM_CPUS_ON_NODE",
        "SLURM_MEM_PER_NODE",
        "SLURM_MEM_PER_CPU",
        "SLURM_ARRAY_JOB_ID",
        "SLURM_ARRAY_TASK_ID",
        "SLURM_STEP_ID",
        "SLURM_STEP_NUM_TASKS",
        "SLURM_TASK_PID",
        "RAY_NODE_TYPE_NAME",
        "RAY_OVERRIDE_RESOURCES",
        "RAY_memory_usage_threshold",
        "RAY_CLUSTER_NAME",
        "HOME",
        // Set only in runc's own process, before it becomes the container's.
        "_LIBCONTAINER_INITPIPE",
    ];

    /// From entries of the form `NAME=VALUE`.
    pub(crate) fn parse<'a>(entries: impl IntoIterator<Item = &'a str>) -> Self {
        let named = entries.into_iter().filter_map(|entry| {
            let (name, value) = entry
                .split_once('=')
                .filter(|(_, value)| !value.is_empty())?;
            Some((
                Self::NAMES.into_iter().find(|&known| known == name)?,
                value.to_owned(),
            ))
        });
        Self(named.collect())
    }

    fn own() -> Self {
        let named = Self::NAMES
            .into_iter()
            .filter_map(|name| Some((name, env::var(name).ok()?)));
        Self(named.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub(crate) fn are_gcp_batchs(&self) -> bool {
        self.0.contains_key("BATCH_TASK_INDEX")
    }

    fn are_a_batch_services(&self) -> bool {
        self.0.keys().any(|name| name.contains("BATCH_"))
    }

    pub(crate) fn mark_a_task(&self) -> bool {
        self.are_a_batch_services() || self.0.contains_key(Workload::VARIABLE)
    }
}

/// What names a task, where its variables do not.
pub(crate) struct Fallback<'a> {
    pub(crate) workload: Workload,
    /// Tells apart the containers of one scheduled task.
    pub(crate) part: &'a str,
    pub(crate) id: ProfileId,
    pub(crate) platform: &'static str,
}

impl Scheduled {
    fn on_gcp_batch(variables: &Variables) -> Option<Self> {
        let variable = |name| variables.get(name);
        let job_id = variable("BATCH_JOB_ID");
        // A job's id can be used again once the job is deleted; its uid cannot.
        let unique_job = variable("BATCH_JOB_UID").or(job_id.clone())?;
        Some(Self {
            platform: "gcp-batch",
            job_id: job_id.unwrap_or(unique_job.clone()),
            unique_job,
            index: variable("BATCH_TASK_INDEX")?,
            attempt: variable("BATCH_TASK_RETRY_ATTEMPT").and_then(|count| count.parse().ok()),
        })
    }

    fn on_aws_batch(variables: &Variables) -> Option<Self> {
        let variable = |name| variables.get(name);
        // An array's child is `ID:INDEX`, and a node `ID#INDEX`.
        let job_id: String = variable("AWS_BATCH_JOB_ID")?
            .split([':', '#'])
            .next()?
            .into();
        let index =
            variable("AWS_BATCH_JOB_ARRAY_INDEX").or_else(|| variable("AWS_BATCH_JOB_NODE_INDEX"));
        Some(Self {
            platform: "aws-batch",
            unique_job: job_id.clone(),
            job_id,
            index: index.unwrap_or("0".into()),
            attempt: variable("AWS_BATCH_JOB_ATTEMPT").and_then(|count| count.parse().ok()),
        })
    }
}

/// A task's identity and names.
#[derive(Clone, Debug)]
pub struct Task {
    /// Holds the names, and what the scheduler has granted.
    blank: Profile,
    is_scheduled: bool,
    /// Set if the task is the whole of a cluster's job.
    mark: Option<Mark>,
}

impl Task {
    /// A task that no scheduler knows.
    pub fn local(workload: Workload) -> Self {
        Self::unscheduled(ProfileId::unscheduled(), workload, "local")
    }

    fn unscheduled(id: ProfileId, workload: Workload, platform: &str) -> Self {
        let blank = Profile {
            id,
            workload,
            platform: Name::fit(platform),
            ..Profile::default()
        };
        Self {
            blank,
            is_scheduled: false,
            mark: None,
        }
    }

    pub(crate) fn from_env(scope: Option<&str>, workload: Option<&str>, program: &OsStr) -> Self {
        let (mut variables, workload) =
            (Variables::own(), workload.filter(|name| !name.is_empty()));
        variables
            .0
            .extend(workload.map(|name| (Workload::VARIABLE, name.to_owned())));
        if let Some(job) = Job::around(&variables).filter(|_| !variables.are_a_batch_services()) {
            return Self::within(&job, &variables, scope, workload);
        }
        let file_name = Path::new(program).file_name().unwrap_or(program);
        let workload = Workload::guessed(scope, &file_name.to_string_lossy(), Path::new("."));
        Self::identify(
            &variables,
            scope,
            Fallback {
                workload,
                part: "",
                id: ProfileId::unscheduled(),
                platform: "local",
            },
        )
    }

    /// We may be the job's own process, or only one command of its script or one task of a step.
    fn within(job: &Job, variables: &Variables, scope: Option<&str>, name: Option<&str>) -> Self {
        let is_in_step = variables.get("SLURM_STEP_ID").is_some();
        let is_whole = job.main == Some(Pid::this().as_raw()) && !is_in_step;
        let part = name.filter(|&name| !is_whole && name != job.task.name);
        let mut task = Self::on_cluster(job, variables, scope, part);
        let mut ancestors = iter::successors(Process::of(Pid::parent()), |process| {
            Process::of(process.parent)
        });
        // The script may go on to need more, so one command does not speak for the job.
        let is_one_command =
            part.is_none() && ancestors.any(|process| Some(process.pid.as_raw()) == job.main);
        task.blank.memory.peak_is_lower_bound |= is_one_command
            || (is_in_step
                && variables
                    .get("SLURM_STEP_NUM_TASKS")
                    .is_some_and(|count| count != "1"));
        task.mark.take_if(|_| is_in_step || part.is_some());
        task
    }

    /// A name from the environment renames the job, and leaves it the id that its accounting has.
    pub(crate) fn on_cluster(
        job: &Job,
        variables: &Variables,
        scope: Option<&str>,
        part: Option<&str>,
    ) -> Self {
        let mut blank = job.task.profile(scope, part.unwrap_or_default());
        if let Some(name) = variables.get(Workload::VARIABLE) {
            blank.workload.name = Name::fit(&name);
        }
        (blank.allowance, blank.memory.peak_is_lower_bound) = (job.allowance, job.spans_hosts);
        Self {
            blank,
            is_scheduled: true,
            mark: Some(job.mark),
        }
    }

    /// `run` and `watch` both come here, so that their reports of one task meet.
    pub(crate) fn identify(
        variables: &Variables,
        scope: Option<&str>,
        fallback: Fallback<'_>,
    ) -> Self {
        let (job_id, given_name) = (
            variables.get("BATCH_JOB_ID"),
            variables.get(Workload::VARIABLE),
        );
        let workload = given_name
            .as_ref()
            .or(job_id.as_ref())
            .map_or(fallback.workload, |name| Workload::named(scope, name));
        let Some(task) =
            Scheduled::on_gcp_batch(variables).or_else(|| Scheduled::on_aws_batch(variables))
        else {
            let mut task = Self::unscheduled(fallback.id, workload, fallback.platform);
            task.blank.job_id = job_id.as_deref().map(Name::fit);
            return task;
        };
        let Scheduled {
            platform, attempt, ..
        } = task;
        let id = ProfileId::scheduled(ScheduledTask {
            platform,
            job: &task.unique_job,
            task: &task.index,
            // Steps of one task that are given names of their own must not merge into one profile.
            part: given_name
                .as_deref()
                .filter(|&name| Some(name) != job_id.as_deref())
                .unwrap_or(fallback.part),
            attempt: attempt.unwrap_or_default(),
            ..ScheduledTask::default()
        });
        let (job_id, task_id) = (Some(Name::fit(&task.job_id)), Some(Name::fit(&task.index)));
        let blank = Profile {
            job_id,
            task_id,
            attempt,
            ..Self::unscheduled(id, workload, platform).blank
        };
        Self {
            blank,
            is_scheduled: true,
            mark: None,
        }
    }

    pub(crate) fn id(&self) -> &ProfileId {
        &self.blank.id
    }

    pub(crate) fn is_scheduled(&self) -> bool {
        self.is_scheduled
    }

    pub(crate) fn cluster_mark(&self) -> Option<Mark> {
        self.mark
    }

    /// A profile with no readings yet.
    pub(crate) fn blank_profile(&self) -> Profile {
        self.blank.clone()
    }
}
