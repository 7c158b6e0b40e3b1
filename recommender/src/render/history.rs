//! This module renders recorded workloads and their runs, for `recommend list` and `show`.

use serde_json::json;
use snugfit_engine::wording::counted;
use snugfit_proto::{MilliCpu, Millis, Profile, WorkloadSummary};

use super::{
    layout::{columns, join_sections, paragraph, table},
    values::{json_document, or_dash, start_day, start_minute, variant_name},
    verify,
};
use crate::report::{ListedWorkload, RecentRuns, Verification};

/// A sparkline is a chart that is drawn in one line of text, with these characters as its bars.
const SPARKLINE_BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_SPARKLINE_WIDTH: usize = 40;

/// Renders the regressions among the workloads, and then a table of all of them.
pub(crate) fn list_text(workloads: &[ListedWorkload]) -> String {
    let mut sections = Vec::new();
    let mut checked = 0;
    for listed in workloads {
        if let Some(verification) = &listed.verification {
            checked += 1;
            sections.push(verify::regression_notice(verification));
        }
    }
    let summaries: Vec<_> = workloads.iter().map(|listed| &listed.summary).collect();
    let mut text = list_table(&summaries);
    if checked < workloads.len() {
        text += &paragraph(&format!(
            "Only the {checked} that ran last were checked for regressions; `recommend verify` \
             checks all."
        ));
    }
    sections.push(text);
    join_sections(sections)
}

/// Renders a table of workloads. It has a column for the scope only if some workload has a scope.
fn list_table(summaries: &[&WorkloadSummary]) -> String {
    let has_scopes = summaries
        .iter()
        .any(|summary| !summary.workload.scope.is_empty());
    let mut titles = vec![
        "WORKLOAD", "WASTE", "RUNS", "KILLED", "PEAK", "CPUS", "LAST RUN",
    ];
    if has_scopes {
        titles.push("SCOPE");
    }
    let mut rows = Vec::new();
    for summary in summaries {
        let has_cpu_time = summary.cpu_time > Millis(0);
        let mut row = vec![
            summary.workload.name.to_string(),
            or_dash(waste(summary)),
            summary.runs.to_string(),
            summary.out_of_memory_runs.to_string(),
            or_dash(summary.peak_memory),
            cores(if has_cpu_time {
                mean_cpu(summary)
            } else {
                None
            }),
            or_dash(start_day(summary.last_started_at)),
        ];
        if has_scopes {
            row.push(summary.workload.scope.to_string());
        }
        rows.push(row);
    }
    table(&titles, rows) + "\nWASTE is GiB-hours requested and not used. CPUS is the mean use.\n"
}

pub(crate) fn list_json(listed: &[ListedWorkload]) -> String {
    let workloads: Vec<_> = listed
        .iter()
        .map(|row| summary_json(&row.summary, row.verification.as_ref()))
        .collect();
    json_document(&json!({"schema": 1, "workloads": workloads}))
}

/// Renders a workload's regression if it has one, and then its totals, its sparklines and a table
/// of its newest runs.
pub(crate) fn show_text(recent: &RecentRuns) -> String {
    let RecentRuns { summary, runs, .. } = recent;
    let titles = ["STARTED (UTC)", "TOOK", "OUTCOME", "PEAK", "CPUS", "JOB"];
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
    join_sections([verify::regression_notice(&recent.verification), text])
}

pub(crate) fn show_json(recent: &RecentRuns) -> String {
    let mut document = summary_json(&recent.summary, Some(&recent.verification));
    document["schema"] = json!(1);
    document["profiles"] = json!(recent.runs);
    json_document(&document)
}

fn run_row(run: &Profile) -> Vec<String> {
    let peak = match run.memory.peak {
        Some(peak) if run.memory.peak_is_lower_bound => format!(">={peak}"),
        peak => or_dash(peak),
    };
    let job = match (&run.job_id, &run.task_id) {
        (Some(job), Some(task)) => format!("{job}[{task}]"),
        (job, _) => or_dash(job.as_ref()),
    };
    vec![
        or_dash(start_minute(run.started_at)),
        run.duration.to_string(),
        variant_name(run.outcome),
        peak,
        cores(run.cpu.mean),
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
        let memory: Vec<_> = timeline.memory.iter().map(|size| size.gib()).collect();
        let cpu: Vec<_> = timeline.cpu.iter().copied().map(f64::from).collect();
        rows.push(vec!["Newest run".into(), run.duration.to_string()]);
        rows.push(vec![
            "  memory".into(),
            sparkline(&memory),
            format!("to {}", or_dash(timeline.memory.iter().max())),
        ]);
        rows.push(vec![
            "  CPUs".into(),
            sparkline(&cpu),
            format!("to {}", cores(timeline.cpu.iter().copied().max())),
        ]);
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

/// Draws `values` on a scale from zero to the highest of them. If there are too many values for
/// one line, each bar shows the highest of several neighbours.
fn sparkline(values: &[f64]) -> String {
    let highest = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let top = highest(values);
    let top_level = (SPARKLINE_BARS.len() - 1) as f64;
    let values_per_bar = values.len().div_ceil(MAX_SPARKLINE_WIDTH).max(1);
    let mut line = String::new();
    for neighbours in values.chunks(values_per_bar) {
        let level = (highest(neighbours) / top * top_level).round() as usize;
        line.push(SPARKLINE_BARS[level]);
    }
    line
}

fn summary_json(
    summary: &WorkloadSummary,
    verification: Option<&Verification>,
) -> serde_json::Value {
    json!({
        "scope": summary.workload.scope,
        "workload": summary.workload.name,
        "runs": summary.runs,
        "out_of_memory_runs": summary.out_of_memory_runs,
        "peak_memory_bytes": summary.peak_memory,
        "unused_gib_hours": unused_gib_hours(summary),
        "cpu_cores_mean": mean_cpu(summary),
        "last_started_at": summary.last_started_at,
        "last_change": verification.map(verify::last_change_json),
    })
}

/// Formats the GiB-hours that were requested and not used, or returns `None` if there are none.
fn waste(summary: &WorkloadSummary) -> Option<String> {
    let gib_hours = unused_gib_hours(summary);
    if gib_hours >= 100.0 {
        Some(format!("{gib_hours:.0}"))
    } else if gib_hours > 0.0 {
        Some(format!("{gib_hours:.1}"))
    } else {
        None
    }
}

fn unused_gib_hours(summary: &WorkloadSummary) -> f64 {
    summary.unused_mib_seconds as f64 / 1024.0 / 3600.0
}

fn mean_cpu(summary: &WorkloadSummary) -> Option<MilliCpu> {
    if summary.duration == Millis(0) {
        return None;
    }
    Some(MilliCpu::from(
        f64::from(summary.cpu_time) / f64::from(summary.duration),
    ))
}

fn cores(cpu: Option<MilliCpu>) -> String {
    or_dash(cpu.map(|cpu| format!("{:.2}", f64::from(cpu))))
}
