//! This module reads the metadata of a run of Cromwell. It has each task's outcome, request and
//! input files, and no measurements, so it completes the profiles that agents have made.

use std::{collections::BTreeMap, io::Read, path::Path};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use snugfit_proto::{
    Bytes, Millis, Name, Outcome, Profile, ProfileId, ScheduledTask, Source, Workload,
    workflow_engine::{CromwellJob, WorkflowEngine, wdl_task_id},
};

use super::amount::cromwell_size;
use crate::import::{Defaults, HistoryFormat, Lines, Row, Rows};

const MAX_SIZE: Bytes = Bytes::mib(1024);
/// Cromwell writes its keys in no fixed order, and one of these comes early in every order seen.
const TYPICAL_KEYS: [&str; 5] = [
    "\"workflowName\"",
    "\"workflowProcessingEvents\"",
    "\"actualWorkflowLanguage",
    "\"submittedFiles\"",
    "\"executionStatus\"",
];

pub(super) const FORMAT: HistoryFormat = HistoryFormat {
    description: "Cromwell's metadata",
    starts_here: |line| TYPICAL_KEYS.iter().any(|key| line.contains(key)),
    has_header: false,
    rows,
};

#[derive(Deserialize)]
struct Workflow {
    id: String,
    #[serde(default)]
    calls: BTreeMap<String, Vec<Attempt>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Attempt {
    execution_status: String,
    backend_status: String,
    /// This is -1 for a call that is not scattered.
    shard_index: Option<i64>,
    attempt: u32,
    return_code: Option<i32>,
    job_id: Option<String>,
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    runtime_attributes: BTreeMap<String, Value>,
    call_caching: Value,
    inputs: Value,
    sub_workflow_id: Option<String>,
    sub_workflow_metadata: Option<Workflow>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}; give the whole metadata of one workflow, of at most {MAX_SIZE}")]
struct InvalidMetadata(serde_json::Error);

fn rows<'a>(lines: Lines<'a>, defaults: Defaults<'a>) -> Rows<'a> {
    let mut rows = Vec::new();
    match serde_json::from_reader(lines.into_stream().take(MAX_SIZE.0)) {
        Ok(workflow) => add_rows(&workflow, defaults.scope, &mut rows),
        Err(error) => rows.push(Row::from_error(error.line() as u64, InvalidMetadata(error))),
    }
    Box::new(rows.into_iter())
}

fn add_rows(workflow: &Workflow, scope: Option<&str>, rows: &mut Vec<Row>) {
    for (call, attempts) in &workflow.calls {
        for attempt in attempts {
            if let Some(subworkflow) = &attempt.sub_workflow_metadata {
                add_rows(subworkflow, scope, rows);
            } else if attempt.sub_workflow_id.is_some() {
                let remedy = "ask Cromwell for the metadata with expandSubWorkflows=true";
                rows.push(Row::Remark(format!(
                    "the tasks of {call} are missing; {remedy}"
                )));
            } else {
                rows.push(Row::from_profile(
                    1,
                    run_from(&workflow.id, call, attempt, scope),
                ));
            }
        }
    }
}

/// Returns `None` for a task that has not ended, or whose result came from the cache.
fn run_from(run_id: &str, call: &str, attempt: &Attempt, scope: Option<&str>) -> Option<Profile> {
    let outcome = match attempt.execution_status.as_str() {
        _ if attempt.call_caching["hit"] == true => return None,
        "Done" => Outcome::Succeeded,
        _ if attempt.backend_status == "Preempted" => Outcome::Preempted,
        "Aborted" => Outcome::Preempted,
        "Failed" | "RetryableFailure" => Outcome::Failed,
        _ => return None,
    };
    let (start, end) = (attempt.start?, attempt.end?);
    let platform = WorkflowEngine::Wdl.platform();
    let task = wdl_task_id(attempt.shard_index.and_then(|index| index.try_into().ok()));
    // On GCP an agent knows a call only by the job's name.
    let job_name = attempt
        .job_id
        .as_deref()
        .and_then(|id| id.rsplit('/').next());
    let name = job_name
        .and_then(CromwellJob::parse)
        .map_or(call, |job| job.call);
    let mut run = Profile {
        id: ProfileId::scheduled(ScheduledTask {
            platform,
            site: scope.unwrap_or_default(),
            job: run_id,
            task: &task,
            part: call,
            attempt: attempt.attempt,
        }),
        source: Source::Import,
        revision: 1,
        workload: Workload::named(scope, name),
        platform: Name::fit(platform),
        job_id: Some(Name::fit(run_id)),
        task_id: Some(Name::fit(&task)),
        attempt: Some(attempt.attempt),
        started_at: start,
        updated_at: end,
        duration: Millis::from(end.duration_since(start).as_secs_f64()),
        outcome,
        exit_code: attempt.return_code,
        input: size_of_files(&attempt.inputs).filter(|&size| size > Bytes(0)),
        ..Profile::default()
    };
    let attribute = |name: &str| attempt.runtime_attributes.get(name)?.as_str();
    run.allowance.requested_memory = attribute("memory").and_then(cromwell_size);
    let cpus = attribute("cpu").and_then(|count| count.parse::<f64>().ok());
    run.allowance.requested_cpus = cpus.map(Into::into);
    Some(run)
}

/// Returns the total size of the files that a value names, unless some are not on this machine.
fn size_of_files(value: &Value) -> Option<Bytes> {
    match value {
        Value::Array(items) => items.iter().map(size_of_files).sum(),
        Value::Object(entries) => entries.values().map(size_of_files).sum(),
        Value::String(text) if text.contains("://") => None,
        Value::String(text) if text.starts_with('/') => {
            let metadata = Path::new(text).metadata().ok()?;
            metadata.is_file().then_some(Bytes(metadata.len()))
        }
        _ => Some(Bytes(0)),
    }
}
