//! This module renders what has come of each workload's newest change, for `recommend verify` and
//! for the commands that lead with regressions.

use serde_json::{Value, json};
use snugfit_engine::{
    evaluate::{ChangeStatus, Comparison, Period},
    finding::Finding,
    wording::counted,
};
use snugfit_proto::Bytes;

use super::{
    layout::{columns, indented_paragraph, join_sections, paragraph},
    markdown::{escape, finding_item},
    page::numbers::usd,
    values::{json_document, or_dash, start_day, variant_name},
};
use crate::report::Verification;

/// Renders each workload that has something to report, or every workload if the user has named it.
/// The result is empty if there is nothing to report, so that cron sends no mail.
pub(crate) fn text(verifications: &[Verification], is_named: bool) -> String {
    let mut sections = Vec::new();
    for verification in worth_showing(verifications, is_named) {
        let mut section = indented_paragraph("", "  ", &heading(verification));
        section += &indented_paragraph("  ", "  ", &describe_change(verification));
        if let Some(comparison) = &verification.comparison {
            section += &columns("  ", comparison_rows(verification, comparison));
        }
        section.extend(verification.findings.iter().map(describe_finding));
        sections.push(section);
    }
    if sections.len() > 1 {
        sections.push(summary(verifications));
    }
    join_sections(sections)
}

/// Renders the same workloads as [`text`] does, as Markdown.
pub(crate) fn markdown(verifications: &[Verification], is_named: bool) -> String {
    let mut sections = Vec::new();
    for verification in worth_showing(verifications, is_named) {
        sections.push(format!("### {}\n", escape(&heading(verification))));
        sections.push(escape(&describe_change(verification)) + "\n");
        if let Some(comparison) = &verification.comparison {
            let rows = comparison_rows(verification, comparison);
            sections.push(super::markdown::table(&rows));
        }
        sections.push(verification.findings.iter().map(finding_item).collect());
    }
    sections.push(summary(verifications));
    join_sections(sections)
}

pub(crate) fn json(verifications: &[Verification]) -> String {
    let results: Vec<_> = verifications.iter().map(result_json).collect();
    json_document(&json!({"schema": 1, "results": results}))
}

/// Renders a regression and its way back in brief, or nothing if the workload has not regressed.
pub(super) fn regression_notice(verification: &Verification) -> String {
    let mut notice = String::new();
    if verification.has_regressed() {
        notice += &indented_paragraph("", "  ", &heading(verification));
        notice.extend(verification.findings.iter().map(describe_finding));
    }
    notice
}

/// Returns the part of a result that `list` and `show` give, which needs no prices.
pub(super) fn last_change_json(verification: &Verification) -> Value {
    let comparison = verification.comparison.as_ref();
    json!({
        "status": verification.status(),
        "changed_at": comparison.map(|comparison| comparison.changed_at),
        "findings": verification.findings,
    })
}

/// Says what changed and when, and what that has saved unless it is still too early to tell.
pub(super) fn describe_change(verification: &Verification) -> String {
    let Some(comparison) = &verification.comparison else {
        return "The recorded runs show no change of memory, CPUs or machine type.".into();
    };
    let (mut before, mut after) = (
        comparison.before.setup.clone(),
        comparison.after.setup.clone(),
    );
    // Unchanged CPUs may be only those of the machine, which a reader would take for the request.
    if before.cpus == after.cpus {
        (before.cpus, after.cpus) = (None, None);
    }
    let mut text = format!("Changed from {before} to {after}");
    if let Some(day) = start_day(comparison.changed_at) {
        text += &format!(", starting {day}");
    }
    let runs = counted(comparison.after.runs as u64, "run");
    text += &match (comparison.status, verification.cost) {
        (ChangeStatus::TooFewRuns, _) => format!(". It is too early to judge from {runs}."),
        (ChangeStatus::Held, Some(cost)) if cost.saved >= 0.0 => {
            format!(". That has saved {} in {runs}.", usd(cost.saved))
        }
        (_, Some(cost)) if cost.saved < 0.0 => {
            format!(". That has added {} in {runs}.", usd(-cost.saved))
        }
        _ => ".".into(),
    };
    text
}

fn worth_showing(
    verifications: &[Verification],
    is_named: bool,
) -> impl Iterator<Item = &Verification> {
    verifications.iter().filter(move |verification| {
        is_named || verification.comparison.is_some() || !verification.findings.is_empty()
    })
}

fn heading(verification: &Verification) -> String {
    let status = status_words(verification.status());
    format!("Workload {}: {status}", verification.workload)
}

fn status_words(status: ChangeStatus) -> String {
    variant_name(status).replace('_', " ")
}

/// Counts the workloads by status.
fn summary(verifications: &[Verification]) -> String {
    let mut counts = Vec::new();
    for group in verifications.chunk_by(|a, b| a.status() == b.status()) {
        let words = match group[0].status() {
            ChangeStatus::Regressed => "regressed",
            ChangeStatus::TooFewRuns => "with too few runs",
            ChangeStatus::Held => "held",
            ChangeStatus::NoChange => "with no change",
        };
        counts.push(format!("{} {words}", group.len()));
    }
    if counts.is_empty() {
        return "No runs are recorded.\n".into();
    }
    let workloads = counted(verifications.len() as u64, "workload");
    paragraph(&format!("{workloads}: {}.", counts.join(", ")))
}

fn comparison_rows(verification: &Verification, comparison: &Comparison) -> Vec<Vec<String>> {
    let Comparison { before, after, .. } = comparison;
    let row = |label: &str, cell: &dyn Fn(&Period) -> String| {
        vec![label.into(), cell(before), cell(after)]
    };
    let mut rows = vec![
        vec![String::new(), "Before".into(), "After".into()],
        row("Runs", &|period| period.runs.to_string()),
        row("Went wrong", &|period| period.bad_runs.to_string()),
        row("Median time", &|period| or_dash(period.median_duration)),
    ];
    if before.mean_refaults.is_some() || after.mean_refaults.is_some() {
        rows.push(row("Refaults", &|period| or_dash(period.mean_refaults)));
    }
    if let Some(cost) = verification.cost {
        let cell = |usd: Option<f64>| or_dash(usd.map(|usd| format!("${usd:.4}")));
        rows.push(vec![
            "Cost per task".into(),
            cell(cost.per_task_before),
            cell(cost.per_task_after),
        ]);
    }
    rows
}

fn describe_finding(finding: &Finding) -> String {
    let description = format!(
        "{}[{}]: {}",
        finding.severity, finding.code, finding.message
    );
    let mut text = indented_paragraph("", "  ", &description);
    // The fix may be a command, so it stays on one line.
    if let Some(fix) = &finding.fix {
        text += &format!("  fix: {fix}\n");
    }
    text
}

fn result_json(verification: &Verification) -> Value {
    let comparison = verification.comparison.as_ref();
    let cost = verification.cost;
    let mut result = json!({
        "scope": verification.workload.scope,
        "workload": verification.workload.name,
        "status": verification.status(),
        "changed_at": comparison.map(|comparison| comparison.changed_at),
        "before": comparison.map(|comparison| {
            period_json(&comparison.before, cost.and_then(|cost| cost.per_task_before))
        }),
        "after": comparison.map(|comparison| {
            period_json(&comparison.after, cost.and_then(|cost| cost.per_task_after))
        }),
        "time_ratio": comparison.and_then(|comparison| comparison.time_ratio),
        "saved_usd": cost.map(|cost| cost.saved),
        "way_back": null,
        "findings": verification.findings,
    });
    if let Some(comparison) = comparison
        && comparison.has_regressed()
    {
        let way_back = comparison.way_back();
        result["way_back"] = json!({
            "memory_mib": way_back.memory.map(Bytes::whole_mib),
            "cpus": way_back.cpus,
            "machine": way_back.machine,
        });
    }
    result
}

fn period_json(period: &Period, usd_per_task: Option<f64>) -> Value {
    json!({
        "memory_mib": period.setup.memory.map(Bytes::whole_mib),
        "cpus": period.setup.cpus,
        "machine": period.setup.machine,
        "runs": period.runs,
        "bad_runs": period.bad_runs,
        "median_duration_s": period.median_duration,
        "mean_refault_bytes": period.mean_refaults,
    "peak_disk_mib": period.peak_disk.map(Bytes::whole_mib),
    "peak_gpu_memory_mib": period.peak_gpu_memory.map(Bytes::whole_mib),
    "gpu_memory_mib": period.gpu_size.map(Bytes::whole_mib),
        "usd_per_task": usd_per_task,
    })
}
