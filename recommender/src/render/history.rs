//! What `list` and `show` print.

use jiff::Timestamp;
use serde_json::json;
use snugfit_engine::wording::counted;
use snugfit_proto::{MilliCpu, Millis, Profile, WorkloadSummary};

use super::{columns, json_document, or_blank};

pub(crate) fn list_text(summaries: &[WorkloadSummary]) -> String {
    let titles = [
        "WORKLOAD", "WASTE", "RUNS", "KILLED", "PEAK", "CPUS", "LAST RUN", "SCOPE",
    ];
    let shown = titles.len()
        - usize::from(
            summaries
                .iter()
                .all(|summary| summary.workload.scope.is_empty()),
        );
    let rows = summaries.iter().map(|summary| {
        let waste = unused_gib_hours(summary);
        let cells = [
            summary.workload.name.to_string(),
            or_blank((waste > 0.0).then(|| format!("{waste:.*}", usize::from(waste < 100.0)))),
            summary.runs.to_string(),
            summary.out_of_memory_runs.to_string(),
            or_blank(summary.peak_memory),
            cores(mean_cpu(summary).filter(|_| summary.cpu_time > Millis(0))),
            or_blank(day(summary.last_started_at)),
            summary.workload.scope.to_string(),
        ];
        cells[..shown].to_vec()
    });
    table(&titles[..shown], rows)
        + "\nWASTE is GiB-hours requested and not used. CPUS is the mean use.\n"
}

fn unused_gib_hours(summary: &WorkloadSummary) -> f64 {
    summary.unused_mib_seconds as f64 / 1024.0 / 3600.0
}

pub(super) fn day(time: Timestamp) -> Option<String> {
    (time != Timestamp::UNIX_EPOCH).then(|| time.strftime("%Y-%m-%d").to_string())
}

/// From zero to the highest, with each bar the highest of those that it stands for.
fn bars(values: &[f64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const MOST: usize = 40;
    let highest = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let highest_of_all = highest(values);
    let bar = |values| BARS[(highest(values) / highest_of_all * 7.0).round() as usize];
    values
        .chunks(values.len().div_ceil(MOST).max(1))
        .map(bar)
        .collect()
}

fn drawings(newest: &[Profile], latest: Option<&Profile>) -> String {
    let peaks = Vec::from_iter(
        newest
            .iter()
            .rev()
            .map(|run| run.memory.peak.unwrap_or_default().gib()),
    );
    let marked = bars(&peaks)
        .chars()
        .zip(newest.iter().rev())
        .map(|(bar, run)| if run.ran_out_of_memory() { 'x' } else { bar })
        .collect();
    let mut rows = vec![vec![
        "Peaks".into(),
        marked,
        "oldest first; x is a kill".into(),
    ]];
    if let Some(timeline) = latest.and_then(|run| run.timeline.as_ref()) {
        let memory = bars(&Vec::from_iter(
            timeline.memory.iter().map(|size| size.gib()),
        ));
        let cpu = bars(&Vec::from_iter(timeline.cpu.iter().copied().map(f64::from)));
        rows.push(vec![
            "Newest run".into(),
            or_blank(latest.map(|run| run.duration)),
        ]);
        rows.push(vec![
            "  memory".into(),
            memory,
            format!("to {}", or_blank(timeline.memory.iter().max())),
        ]);
        rows.push(vec![
            "  CPUs".into(),
            cpu,
            format!("to {}", cores(timeline.cpu.iter().copied().max())),
        ]);
    }
    columns("", rows)
}

pub(crate) fn list_json(summaries: &[WorkloadSummary]) -> String {
    json_document(
        &json!({"schema": 1, "workloads": summaries.iter().map(summary_json).collect::<Vec<_>>()}),
    )
}

pub(crate) fn show_text(
    summary: &WorkloadSummary,
    newest: &[Profile],
    latest: Option<&Profile>,
) -> String {
    let titles = ["STARTED (UTC)", "TOOK", "OUTCOME", "PEAK", "CPUS", "JOB"];
    let rows = newest.iter().map(|run| {
        let at_least = if run.memory.peak_is_lower_bound {
            ">="
        } else {
            ""
        };
        let task = run
            .task_id
            .as_ref()
            .map(|task| format!("[{task}]"))
            .unwrap_or_default();
        vec![
            minute(run.started_at),
            run.duration.to_string(),
            super::word(run.outcome),
            or_blank(run.memory.peak.map(|peak| format!("{at_least}{peak}"))),
            cores(run.cpu.mean),
            or_blank(run.job_id.as_ref().map(|job| format!("{job}{task}"))),
        ]
    });
    let mut text = format!(
        "Workload {}: {}, {} killed for memory, highest peak {}\n\n{}\n{}",
        summary.workload,
        counted(summary.runs, "run"),
        summary.out_of_memory_runs,
        or_blank(summary.peak_memory),
        drawings(newest, latest),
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
        "unused_gib_hours": unused_gib_hours(summary),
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
    columns(
        "",
        [titles.iter().map(ToString::to_string).collect()]
            .into_iter()
            .chain(rows),
    )
}
