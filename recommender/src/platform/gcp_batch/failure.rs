//! What `gcloud batch jobs describe` says of a job that has run.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::finding::{Code, Finding};

use crate::platform::field::Field;

static EXIT_CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)exit code:? (\d+)").expect("the pattern is valid"));

/// Of an event's own words.
const MAX_QUOTE: usize = 300;

const MORE_MEMORY: &str =
    "measure a run under snugfit-agent, or double the memory with `recommend FILE --memory SIZE`";
const RETRY: &str = "set maxRetryCount, and retry this exit code in lifecyclePolicies";

/// Batch's own exit codes, the words of their events, and what each means.
const CAUSES: [(u64, &str, &str, &str); 7] = [
    (
        137,
        "exit status 137",
        "a task was killed by SIGKILL, most often for lack of memory; Batch has no code for that",
        MORE_MEMORY,
    ),
    (
        50001,
        "preemption",
        "a Spot VM was preempted, which says nothing of the job's size",
        RETRY,
    ),
    (
        50002,
        "no longer receives vm updates",
        "a VM stopped reporting, as it does when tasks use up its memory or CPU",
        MORE_MEMORY,
    ),
    (
        50003,
        "vm is rebooted",
        "a VM rebooted while a task ran",
        RETRY,
    ),
    (
        50004,
        "cannot be canceled",
        "a task stopped responding and could not be cancelled",
        RETRY,
    ),
    (
        50005,
        "over the maximum runtime",
        "a task ran past its time limit",
        "raise maxRunDuration, or give the task more CPUs",
    ),
    (
        50006,
        "vm is recreated",
        "a VM was recreated while a task ran",
        RETRY,
    ),
];

/// The machine type and the tasks per machine that Batch chose.
pub(super) fn last_layout<'a>(job: &Field<'a>) -> (Option<&'a str>, Option<u32>) {
    let groups = job.peek("status.taskGroups").entries();
    let Some(instance) = groups
        .first()
        .map(|(_, group)| group.peek("instances").first())
    else {
        return (None, None);
    };
    (
        instance.peek("machineType").text(),
        instance
            .peek("taskPack")
            .count()
            .ok()
            .and_then(|tasks| tasks.get()),
    )
}

/// One finding for each cause.
pub(super) fn explain(job: &Field<'_>) -> Vec<Finding> {
    let (state, events) = (
        job.peek("status.state"),
        job.peek("status.statusEvents").items(),
    );
    let mut findings: Vec<Finding> = Vec::new();
    for finding in events.iter().filter_map(explain_event) {
        if findings.len() < CAUSES.len()
            && !findings
                .iter()
                .any(|other| other.message == finding.message)
        {
            findings.push(finding);
        }
    }
    if findings.is_empty() && state.text() == Some("FAILED") {
        let last = events
            .last()
            .and_then(|event| event.peek("description").text().map(quote));
        let message = format!(
            "the job failed, and no event says why{}",
            last.map_or(String::new(), |last| format!("; the last is {last}"))
        );
        let fix = "`gcloud batch tasks list --job JOB --format=json` has each task's exit code";
        findings.push(
            Finding::new(Code::JobFailed, message)
                .at(state.line)
                .fix(fix),
        );
    }
    findings
}

fn explain_event(event: &Field<'_>) -> Option<Finding> {
    let description = event.peek("description");
    let words = description.text().unwrap_or_default();
    let lower = words.to_lowercase();
    let in_words = || EXIT_CODE.captures(words)?[1].parse().ok();
    let code = event
        .peek("taskExecution.exitCode")
        .whole_number()
        .or_else(in_words);
    let cause = CAUSES
        .iter()
        .find(|(known, phrase, ..)| code.map_or(lower.contains(phrase), |code| code == *known));
    let (message, fix) = match (cause, code) {
        (Some((code, _, meaning, fix)), _) => (format!("exit code {code}: {meaning}"), *fix),
        (None, Some(0)) => return None,
        (None, Some(code @ 50000..)) => (
            format!("exit code {code}: Batch itself failed the task"),
            "read the job's logs",
        ),
        (None, Some(code)) => (
            format!("exit code {code}: the task's own program failed"),
            "read the task's log",
        ),
        (None, None) => (
            format!("Compute Engine could not create a VM: {}", quote(words)),
            vm_fix(words)?,
        ),
    };
    Some(
        Finding::new(Code::JobFailed, message)
            .at(description.line)
            .fix(fix),
    )
}

fn vm_fix(words: &str) -> Option<&'static str> {
    let fixes = [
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
    fixes
        .into_iter()
        .find(|(sign, _)| words.contains(sign))
        .map(|(_, fix)| fix)
}

fn quote(words: &str) -> String {
    format!("{:?}", words.chars().take(MAX_QUOTE).collect::<String>())
}
