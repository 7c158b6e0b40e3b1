//! This module reads what `gcloud batch jobs describe` adds to a job that has been submitted, and
//! explains why such a job failed.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::finding::{Code, Finding};

use super::locations::segment_after;
use crate::platform::field::Field;

static EXIT_CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)exit code:? (\d+)").expect("the pattern is valid"));

/// A finding quotes at most this many characters of an event's description.
const MAX_QUOTED_CHARS: usize = 300;

/// Batch uses the exit codes from this one up for failures that the task's program did not cause.
const FIRST_BATCH_EXIT_CODE: u64 = 50000;

const MORE_MEMORY_FIX: &str =
    "measure a run under snugfit-agent, or double the memory with `recommend FILE --memory SIZE`";
const RETRY_FIX: &str = "set maxRetryCount, and retry this exit code in lifecyclePolicies";

/// A known cause of a task's failure.
struct Cause {
    exit_code: u64,
    /// The words, in lower case, that identify the cause in an event that gives no exit code.
    phrase: &'static str,
    meaning: &'static str,
    fix: &'static str,
}

const CAUSES: [Cause; 7] = [
    Cause {
        exit_code: 137,
        phrase: "exit status 137",
        meaning: "a task was killed by SIGKILL, most often for lack of memory; Batch has no code \
                  for that",
        fix: MORE_MEMORY_FIX,
    },
    Cause {
        exit_code: 50001,
        phrase: "preemption",
        meaning: "a Spot VM was preempted, which says nothing of the job's size",
        fix: RETRY_FIX,
    },
    Cause {
        exit_code: 50002,
        phrase: "no longer receives vm updates",
        meaning: "a VM stopped reporting, as it does when tasks use up its memory or CPU",
        fix: MORE_MEMORY_FIX,
    },
    Cause {
        exit_code: 50003,
        phrase: "vm is rebooted",
        meaning: "a VM rebooted while a task ran",
        fix: RETRY_FIX,
    },
    Cause {
        exit_code: 50004,
        phrase: "cannot be canceled",
        meaning: "a task stopped responding and could not be cancelled",
        fix: RETRY_FIX,
    },
    Cause {
        exit_code: 50005,
        phrase: "over the maximum runtime",
        meaning: "a task ran past its time limit",
        fix: "raise maxRunDuration, or give the task more CPUs",
    },
    Cause {
        exit_code: 50006,
        phrase: "vm is recreated",
        meaning: "a VM was recreated while a task ran",
        fix: RETRY_FIX,
    },
];

/// The words that show that a VM could not be created, each with its fix. The first match counts.
const VM_CREATION_FIXES: [(&str, &str); 4] = [
    (
        "QUOTA_EXCEEDED",
        "lower parallelism or the request, or ask for more quota",
    ),
    (
        "RESOURCE_POOL_EXHAUSTED",
        "allow more zones, or name another machine type",
    ),
    (
        "not compatible",
        "give the disks a type that the machine type takes",
    ),
    ("CODE_GCE_", "correct the setting that the event names"),
];

/// What Batch has recorded about where a job ran. A job that was never submitted has none of it.
pub(super) struct JobStatus {
    pub(super) was_submitted: bool,
    /// The id of the job's project. It is `None` if the job gives the project's number, because a
    /// number cannot be compared with the id that a reservation has.
    pub(super) project: Option<String>,
    /// The machine type that Batch chose.
    pub(super) machine_type: Option<String>,
    /// The number of tasks that Batch put on each VM.
    pub(super) tasks_per_machine: Option<u32>,
}

impl JobStatus {
    pub(super) fn parse(job: &Field<'_>) -> Self {
        let mut status = Self {
            was_submitted: job.peek("status").is_set(),
            project: None,
            machine_type: None,
            tasks_per_machine: None,
        };
        if let Some(name) = job.peek("name").text()
            && let Some(project) = segment_after(name, "projects")
            && project.parse::<u64>().is_err()
        {
            status.project = Some(project.into());
        }
        if let Some((_, group)) = job.peek("status.taskGroups").entries().first() {
            let instance = group.peek("instances").first();
            status.machine_type = instance.peek("machineType").text().map(String::from);
            if let Ok(tasks) = instance.peek("taskPack").count() {
                status.tasks_per_machine = tasks.get();
            }
        }
        status
    }
}

/// Returns one finding for each distinct cause of failure in the job's events.
pub(super) fn explain_failures(job: &Field<'_>) -> Vec<Finding> {
    let events = job.peek("status.statusEvents").items();
    let mut findings: Vec<Finding> = Vec::new();
    for finding in events.iter().filter_map(explain_event) {
        let is_repeat = findings.iter().any(|seen| seen.message == finding.message);
        if !is_repeat && findings.len() < CAUSES.len() {
            findings.push(finding);
        }
    }
    let state = job.peek("status.state");
    if findings.is_empty() && state.text() == Some("FAILED") {
        let mut message = String::from("the job failed, and no event says why");
        if let Some(last_event) = events.last()
            && let Some(description) = last_event.peek("description").text()
        {
            message += &format!("; the last is {}", quote(description));
        }
        let fix = "`gcloud batch tasks list --job JOB --format=json` has each task's exit code";
        findings.push(
            Finding::new(Code::JobFailed, message)
                .at(state.line)
                .fix(fix),
        );
    }
    findings
}

/// Returns a finding if the event reports that a task failed or that a VM could not be created.
fn explain_event(event: &Field<'_>) -> Option<Finding> {
    let description_field = event.peek("description");
    let description = description_field.text().unwrap_or_default();
    let failure = |message: String, fix: &str| {
        let finding = Finding::new(Code::JobFailed, message);
        Some(finding.at(description_field.line).fix(fix))
    };
    let Some(code) = exit_code(event, description) else {
        let mut fixes = VM_CREATION_FIXES.iter();
        let (_, fix) = fixes.find(|(words, _)| description.contains(words))?;
        let message = format!(
            "Compute Engine could not create a VM: {}",
            quote(description)
        );
        return failure(message, fix);
    };
    let (meaning, fix) = match CAUSES.iter().find(|cause| cause.exit_code == code) {
        Some(cause) => (cause.meaning, cause.fix),
        None if code == 0 => return None,
        None if code >= FIRST_BATCH_EXIT_CODE => {
            ("Batch itself failed the task", "read the job's logs")
        }
        None => ("the task's own program failed", "read the task's log"),
    };
    failure(format!("exit code {code}: {meaning}"), fix)
}

/// Returns the exit code that the event states, or else the one that its description implies.
fn exit_code(event: &Field<'_>, description: &str) -> Option<u64> {
    if let Some(code) = event.peek("taskExecution.exitCode").whole_number() {
        return Some(code);
    }
    if let Some(found) = EXIT_CODE.captures(description)
        && let Ok(code) = found[1].parse()
    {
        return Some(code);
    }
    let lowercase = description.to_lowercase();
    let cause = CAUSES
        .iter()
        .find(|cause| lowercase.contains(cause.phrase))?;
    Some(cause.exit_code)
}

fn quote(description: &str) -> String {
    let start: String = description.chars().take(MAX_QUOTED_CHARS).collect();
    format!("{start:?}")
}
