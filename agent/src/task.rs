//! Which task is being measured. Only the variables named here are ever read from its environment.

use std::{env, ffi::OsStr, path::Path};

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

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl Scheduled {
    fn on_gcp_batch() -> Option<Self> {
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

    fn on_aws_batch() -> Option<Self> {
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
        let job_id = variable("BATCH_JOB_ID");
        let flag = workload.filter(|name| !name.is_empty()).map(str::to_owned);
        let given_name = flag.or_else(|| variable(Workload::VARIABLE));
        let workload = match given_name.as_ref().or(job_id.as_ref()) {
            Some(name) => Workload::named(scope, name),
            None => {
                let file_name = Path::new(program).file_name().unwrap_or(program);
                Workload::guessed(scope, &file_name.to_string_lossy(), Path::new("."))
            }
        };
        let Some(task) = Scheduled::on_gcp_batch().or_else(Scheduled::on_aws_batch) else {
            return Self { job_id: job_id.as_deref().map(Name::fit), ..Self::local(workload) };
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
                .unwrap_or_default(),
            attempt: attempt.unwrap_or_default(),
            ..ScheduledTask::default()
        });
        let (job_id, task_id) = (Some(Name::fit(&task.job_id)), Some(Name::fit(&task.index)));
        Self { id, workload, platform, job_id, task_id, attempt }
    }

    /// A profile that holds the names and nothing else.
    pub(crate) fn into_profile(self) -> Profile {
        let Self { id, workload, platform, job_id, task_id, attempt } = self;
        let platform = Name::fit(platform);
        Profile { id, workload, platform, job_id, task_id, attempt, ..Profile::default() }
    }
}
