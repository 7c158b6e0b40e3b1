//! Google Cloud Batch. A task is a sequence of *runnables*, each of which is a container or a
//! script. A script runs directly on the host and has no cgroup of its own.

use super::{
    definition::Platform,
    task::{BatchTask, DefaultIdentity},
    variables::Variables,
};
use crate::kernel::{Kernel, process::Process};

const NAME: &str = "gcp-batch";

const JOB_ID: &str = "BATCH_JOB_ID";
const JOB_UID: &str = "BATCH_JOB_UID";
const TASK_INDEX: &str = "BATCH_TASK_INDEX";
const RETRY_ATTEMPT: &str = "BATCH_TASK_RETRY_ATTEMPT";

pub(super) struct GcpBatch;

impl Platform for GcpBatch {
    fn variables(&self) -> &'static [&'static str] {
        &[JOB_ID, JOB_UID, TASK_INDEX, RETRY_ATTEMPT]
    }

    fn is_batch_service(&self) -> bool {
        true
    }

    fn batch_task<'v>(&self, variables: &'v Variables) -> Option<BatchTask<'v>> {
        let job_id = variables.get(JOB_ID);
        // A job's id can be used again once the job is deleted, but its uid cannot.
        let unique_job_id = variables.get(JOB_UID).or(job_id)?;
        Some(BatchTask {
            platform: NAME,
            unique_job_id,
            job_id: job_id.unwrap_or(unique_job_id),
            index: variables.get(TASK_INDEX)?,
            attempt: variables.parse(RETRY_ATTEMPT),
            is_stopped_by_platform: false,
        })
    }

    fn job_name<'v>(&self, variables: &'v Variables) -> Option<&'v str> {
        variables.get(JOB_ID)
    }

    /// Recognises the topmost process that has Batch's variables and is not in a container.
    fn recognise_script(
        &self,
        kernel: &Kernel,
        process: &Process,
        variables: &Variables,
        scope: Option<&str>,
    ) -> Option<DefaultIdentity> {
        if !variables.contains(TASK_INDEX) {
            return None;
        }
        let parent_variables = Variables::from_process(kernel, process.parent, &[TASK_INDEX]);
        let is_parent_in_task = parent_variables.is_some_and(|found| found.contains(TASK_INDEX));
        if is_parent_in_task || process.is_child_of_container_runtime(kernel) {
            return None;
        }
        Some(DefaultIdentity::from_process(kernel, process, NAME, scope))
    }
}
