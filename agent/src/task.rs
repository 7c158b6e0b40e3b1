//! Which task is being measured. Only the variables named here are ever read from its environment.

use std::{env, ffi::OsStr, path::Path};

use snugfit_proto::{Name, Profile, ProfileId, ScheduledTask, ShortName, Workload};

const GCP_BATCH: &str = "gcp-batch";

/// A task's identity and names.
#[derive(Debug)]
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
        let variable = |name| env::var(name).ok().filter(|value: &String| !value.is_empty());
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
        // A job's id can be used again once the job is deleted; its uid cannot.
        let job = variable("BATCH_JOB_UID").or_else(|| job_id.clone());
        let Some((job, index)) = job.zip(variable("BATCH_TASK_INDEX")) else {
            return Self { job_id: job_id.as_deref().map(Name::fit), ..Self::local(workload) };
        };
        let attempt = variable("BATCH_TASK_RETRY_ATTEMPT").and_then(|count| count.parse().ok());
        let id = ProfileId::scheduled(ScheduledTask {
            platform: GCP_BATCH,
            job: &job,
            task: &index,
            // Steps of one task that are given names of their own must not merge into one profile.
            part: given_name
                .as_deref()
                .filter(|&name| Some(name) != job_id.as_deref())
                .unwrap_or_default(),
            attempt: attempt.unwrap_or_default(),
            ..ScheduledTask::default()
        });
        let job_id = Some(Name::fit(&job_id.unwrap_or(job)));
        Self {
            id,
            workload,
            platform: GCP_BATCH,
            job_id,
            task_id: Some(Name::fit(&index)),
            attempt,
        }
    }

    /// A profile that holds the names and nothing else.
    pub(crate) fn into_profile(self) -> Profile {
        let Self { id, workload, platform, job_id, task_id, attempt } = self;
        let platform = Name::fit(platform);
        Profile { id, workload, platform, job_id, task_id, attempt, ..Profile::default() }
    }
}
