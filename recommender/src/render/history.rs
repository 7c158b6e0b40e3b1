//! What `list` and `show` print.

use jiff::Timestamp;
use serde_json::json;
use snugfit_proto::{MilliCpu, Millis, Profile, WorkloadSummary};

use super::{columns, counted, json_document, or_blank};

pub(crate) fn list_text(summaries: &[WorkloadSummary]) -> String {
    let titles = ["WORKLOAD", "RUNS", "KILLED", "PEAK", "MEAN CPU", "LAST RUN (UTC)", "SCOPE"];
    let rows = summaries.iter().map(|summary| {
        vec![
            summary.workload.name.to_string(),
            summary.runs.to_string(),
            summary.out_of_memory_runs.to_string(),
            or_blank(summary.peak_memory),
            cores(mean_cpu(summary)),
            minute(summary.last_started_at),
            summary.workload.scope.to_string(),
        ]
    });
    table(&titles, rows)
}

pub(crate) fn list_json(summaries: &[WorkloadSummary]) -> String {
    json_document(
        &json!({"schema": 1, "workloads": summaries.iter().map(summary_json).collect::<Vec<_>>()}),
    )
}

pub(crate) fn show_text(summary: &WorkloadSummary, newest: &[Profile]) -> String {
    let titles = ["STARTED (UTC)", "TOOK", "OUTCOME", "PEAK", "MEAN CPU", "METHOD", "JOB"];
    let rows = newest.iter().map(|run| {
        let at_least = if run.memory.peak_is_lower_bound { ">=" } else { "" };
        let task = run.task_id.as_ref().map(|task| format!("[{task}]")).unwrap_or_default();
        vec![
            minute(run.started_at),
            run.duration.to_string(),
            super::word(run.outcome),
            or_blank(run.memory.peak.map(|peak| format!("{at_least}{peak}"))),
            cores(run.cpu.mean),
            super::word(run.method),
            or_blank(run.job_id.as_ref().map(|job| format!("{job}{task}"))),
        ]
    });
    let mut text = format!(
        "Workload {}: {}, {} killed for memory, highest peak {}\n\n{}",
        summary.workload,
        counted(summary.runs, "run"),
        summary.out_of_memory_runs,
        or_blank(summary.peak_memory),
        table(&titles, rows)
    );
    if summary.runs > newest.len() as u64 {
        text += &format!(
            "\nThese are the newest {}; `recommend export` gives them all.\n",
            newest.len()
        );
    }
    text
}

pub(crate) fn show_json(summary: &WorkloadSummary, newest: &[Profile]) -> String {
    let mut document = summary_json(summary);
    document["schema"] = json!(1);
    document["profiles"] = json!(newest);
    json_document(&document)
}

fn summary_json(summary: &WorkloadSummary) -> serde_json::Value {
    json!({
        "scope": summary.workload.scope,
        "workload": summary.workload.name,
        "runs": summary.runs,
        "out_of_memory_runs": summary.out_of_memory_runs,
        "peak_memory_bytes": summary.peak_memory,
        "cpu_cores_mean": mean_cpu(summary),
        "last_started_at": summary.last_started_at,
    })
}

fn mean_cpu(summary: &WorkloadSummary) -> Option<MilliCpu> {
    (summary.duration > Millis(0))
        .then(|| (f64::from(summary.cpu_time) / f64::from(summary.duration)).into())
}

fn cores(cpu: Option<MilliCpu>) -> String {
    or_blank(cpu.map(|cpu| format!("{:.2}", f64::from(cpu))))
}

fn minute(time: Timestamp) -> String {
    or_blank((time != Timestamp::UNIX_EPOCH).then(|| time.strftime("%Y-%m-%d %H:%M")))
}

fn table(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    columns("", [titles.iter().map(ToString::to_string).collect()].into_iter().chain(rows))
}
