//! Which task is being measured. Only the variables named here are ever read from its environment.

use std::{collections::BTreeMap, env, ffi::OsStr, path::Path};

use snugfit_proto::{Name, Profile, ProfileId, ScheduledTask, ShortName, Workload};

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
    const NAMES: [&str; 15] = [
        Workload::VARIABLE,
        "BATCH_JOB_ID",
        "BATCH_JOB_UID",
        "BATCH_TASK_INDEX",
        "BATCH_TASK_RETRY_ATTEMPT",
        "AWS_BATCH_JOB_ID",
        "AWS_BATCH_JOB_ARRAY_INDEX",
        "AWS_BATCH_JOB_NODE_INDEX",
        "AWS_BATCH_JOB_ATTEMPT",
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
            let (name, value) = entry.split_once('=').filter(|(_, value)| !value.is_empty())?;
            Some((Self::NAMES.into_iter().find(|&known| known == name)?, value.to_owned()))
        });
        Self(named.collect())
    }

    fn own() -> Self {
        let named = Self::NAMES.into_iter().filter_map(|name| Some((name, env::var(name).ok()?)));
        Self(named.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub(crate) fn are_gcp_batchs(&self) -> bool {
        self.0.contains_key("BATCH_TASK_INDEX")
    }

    pub(crate) fn mark_a_task(&self) -> bool {
        self.0.keys().any(|name| name.contains("BATCH_") || *name == Workload::VARIABLE)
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
        let job_id: String = variable("AWS_BATCH_JOB_ID")?.split([':', '#']).next()?.into();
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
    id: ProfileId,
    workload: Workload,
    platform: &'static str,
    job_id: Option<ShortName>,
    task_id: Option<ShortName>,
    attempt: Option<u32>,
}

impl Task {
    /// A task that no scheduler knows.
    pub fn local(workload: Workload) -> Self {
        let id = ProfileId::unscheduled();
        Self { id, workload, platform: "local", job_id: None, task_id: None, attempt: None }
    }

    pub(crate) fn from_env(scope: Option<&str>, workload: Option<&str>, program: &OsStr) -> Self {
        let mut variables = Variables::own();
        variables.0.extend(
            workload
                .filter(|name| !name.is_empty())
                .map(|name| (Workload::VARIABLE, name.to_owned())),
        );
        let file_name = Path::new(program).file_name().unwrap_or(program);
        let workload = Workload::guessed(scope, &file_name.to_string_lossy(), Path::new("."));
        Self::identify(
            &variables,
            scope,
            Fallback { workload, part: "", id: ProfileId::unscheduled(), platform: "local" },
        )
    }

    /// `run` and `watch` both come here, so that their reports of one task meet.
    pub(crate) fn identify(
        variables: &Variables,
        scope: Option<&str>,
        fallback: Fallback<'_>,
    ) -> Self {
        let (job_id, given_name) =
            (variables.get("BATCH_JOB_ID"), variables.get(Workload::VARIABLE));
        let workload = given_name
            .as_ref()
            .or(job_id.as_ref())
            .map_or(fallback.workload, |name| Workload::named(scope, name));
        let Some(task) =
            Scheduled::on_gcp_batch(variables).or_else(|| Scheduled::on_aws_batch(variables))
        else {
            let Fallback { id, platform, .. } = fallback;
            return Self {
                id,
                workload,
                platform,
                job_id: job_id.as_deref().map(Name::fit),
                task_id: None,
                attempt: None,
            };
        };
        let Scheduled { platform, attempt, .. } = task;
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
        Self { id, workload, platform, job_id, task_id, attempt }
    }

    pub(crate) fn id(&self) -> &ProfileId {
        &self.id
    }

    pub(crate) fn is_scheduled(&self) -> bool {
        self.task_id.is_some()
    }

    /// A profile that holds the names and nothing else.
    pub(crate) fn into_profile(self) -> Profile {
        let Self { id, workload, platform, job_id, task_id, attempt } = self;
        let platform = Name::fit(platform);
        Profile { id, workload, platform, job_id, task_id, attempt, ..Profile::default() }
    }
}
