//! This module reads Open Cluster Scheduler's `accounting.jsonl`, which has a job on each line.

use jiff::Timestamp;
use serde::Deserialize;
use snugfit_proto::{Bytes, ClusterTask, Profile, Scheduler, grid_engine_account};

use super::record::Record;
use crate::import::HistoryFormat;

pub(super) const FORMAT: HistoryFormat = HistoryFormat {
    description: "Open Cluster Scheduler's accounting.jsonl",
    starts_here: |line| line.starts_with('{') && line.contains(r#""job_number":"#),
    has_header: false,
    rows: |lines, defaults| {
        lines
            .skip_comments()
            .parse_each(move |line| parse_line(line, defaults.scope))
    },
};

#[derive(Debug, thiserror::Error)]
enum RecordError {
    #[error("it is not an accounting record: {0}")]
    Json(#[from] serde_json::Error),
    #[error("it has a time that is out of range: {0}")]
    Time(#[from] jiff::Error),
}

/// A line of the file. Its times are in microseconds since 1970.
#[derive(Deserialize)]
struct Job {
    job_number: u64,
    /// This is zero for a job that is no array.
    task_number: u64,
    job_name: String,
    owner: String,
    submission_time: i64,
    start_time: i64,
    slots: u32,
    failed: u32,
    exit_status: i32,
    #[serde(default)]
    category: String,
    #[serde(default)]
    qname: String,
    #[serde(default)]
    project: String,
    #[serde(default)]
    account: String,
    pe_taskid: Option<String>,
    #[serde(default)]
    usage: Usage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    rusage: KernelUsage,
    eusage: SampledUsage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KernelUsage {
    ru_wallclock: f64,
    /// This size is in KiB.
    ru_maxrss: f64,
}

/// What the execution daemon has measured, in seconds and bytes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SampledUsage {
    cpu: f64,
    maxvmem: f64,
    maxrss: f64,
}

/// Returns the run that a line records, or `None` if the job never started.
fn parse_line(line: &str, scope: Option<&str>) -> Result<Option<Profile>, RecordError> {
    let job: Job = serde_json::from_str(line)?;
    if job.start_time <= 0 {
        return Ok(None);
    }
    let Usage { rusage, eusage } = job.usage;
    let record = Record {
        task: ClusterTask {
            scheduler: Scheduler::GridEngine,
            job: job.job_number,
            array_index: (job.task_number > 0).then_some(job.task_number),
            submitted_at_s: Some(Timestamp::from_microsecond(job.submission_time)?.as_second()),
            name: job.job_name,
            owner: job.owner,
        },
        queue: &job.qname,
        account: grid_engine_account(&job.project, &job.account),
        started_at: Timestamp::from_microsecond(job.start_time)?,
        wall_s: rusage.ru_wallclock,
        cpu_s: eusage.cpu,
        failure_code: job.failed,
        exit_status: job.exit_status,
        slots: job.slots,
        largest_process: Bytes(1024).scaled(rusage.ru_maxrss),
        maxvmem: Bytes(1).scaled(eusage.maxvmem),
        maxrss: Bytes(1).scaled(eusage.maxrss),
        category: &job.category,
        is_parallel_task: job.pe_taskid.is_some_and(|task| task != "NONE"),
    };
    Ok(Some(record.into_profile(scope)))
}
