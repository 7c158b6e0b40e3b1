//! This module renders one workload and its newest runs, for `recommend show`.

use serde_json::json;
use snugfit_engine::wording::counted;
use snugfit_proto::Profile;

use super::{
    advice_json,
    layout::{columns, join_sections, table},
    list::{cpus_beside_request, memory_beside_request, summary_json},
    size,
    sparkline::{sparkline, timeline_rows},
    values::{json_document, or_dash, start_minute, variant_name},
    verify,
};
use crate::report::RecentRuns;

/// Renders a workload's regression if it has one, and then its totals, its sparklines and a table
/// of its newest runs.
pub(crate) fn text(recent: &RecentRuns) -> String {
    let RecentRuns { summary, runs, .. } = recent;
    let titles = [
        "STARTED (UTC)",
        "TOOK",
        "OUTCOME",
        "PEAK/REQUEST",
        "CPUS/REQUEST",
        "JOB",
    ];
    let mut text = format!(
        "Workload {}: {}, {} killed for memory, highest peak {}\n\n{}\n{}",
        summary.workload,
        counted(summary.runs, "run"),
        summary.out_of_memory_runs,
        or_dash(summary.peak_memory),
        charts(recent),
        table(&titles, runs.iter().map(run_row))
    );
    if summary.runs > runs.len() as u64 {
        text += &format!(
            "\nThese are the newest {}; `recommend export` gives them all.\n",
            runs.len()
        );
    }
    join_sections([
        verify::regression_notice(&recent.verification),
        text,
        size::summary(&recent.next),
    ])
}

pub(crate) fn json(recent: &RecentRuns) -> String {
    let mut document = summary_json(&recent.summary, Some(&recent.verification), None);
    document["schema"] = json!(1);
    document["profiles"] = json!(recent.runs);
    document["next"] = json!(advice_json::entry(&recent.next));
    json_document(&document)
}

fn run_row(run: &Profile) -> Vec<String> {
    let at_least = if run.memory.peak_is_lower_bound && run.memory.peak.is_some() {
        ">="
    } else {
        ""
    };
    let memory = memory_beside_request(run.memory.peak, run.allowance.granted_memory());
    let job = match (&run.job_id, &run.task_id) {
        (Some(job), Some(task)) => format!("{job}[{task}]"),
        (job, _) => or_dash(job.as_ref()),
    };
    vec![
        or_dash(start_minute(run.started_at)),
        run.duration.to_string(),
        variant_name(run.outcome),
        format!("{at_least}{memory}"),
        cpus_beside_request(run.cpu.mean, run.granted_cpus()),
        job,
    ]
}

/// Draws the peaks of the runs, and the memory and CPU use of the newest measured run over time.
fn charts(recent: &RecentRuns) -> String {
    let mut rows = vec![vec![
        "Peaks".into(),
        peaks_sparkline(&recent.runs),
        "oldest first; x is a kill".into(),
    ]];
    if let Some(run) = &recent.newest_measured
        && let Some(timeline) = &run.timeline
    {
        rows.push(vec!["Newest run".into(), run.duration.to_string()]);
        rows.extend(timeline_rows(timeline));
    }
    columns("", rows)
}

/// Draws one bar for each run's peak, oldest first, and an `x` for a run that ran out of memory.
/// A run without a peak gets the lowest bar.
fn peaks_sparkline(newest_first: &[Profile]) -> String {
    let runs = newest_first.iter().rev();
    let peaks: Vec<_> = runs
        .clone()
        .map(|run| run.memory.peak.unwrap_or_default().gib())
        .collect();
    let mut line = String::new();
    for (bar, run) in sparkline(&peaks).chars().zip(runs) {
        line.push(if run.ran_out_of_memory() { 'x' } else { bar });
    }
    line
}
