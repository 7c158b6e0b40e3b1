//! Advice as text. The answer comes first, then the reasons, and then the diff.

mod comparison;
mod reasons;
mod verdict;

use snugfit_engine::finding::{Finding, Severity};

pub(super) use self::{comparison::comparison_rows, reasons::reason_lines, verdict::verdict};
use super::{columns, joined, or_blank, paragraph};
use crate::report::{Report, Status};

pub(crate) fn render(report: &Report) -> String {
    joined([
        heading(report),
        columns("  ", comparison_rows(report)),
        verdict(report),
        reasons(report),
        findings(report),
        report.diff.clone(),
        next_step(report),
    ])
}

/// Renders a result that has edits and no sizes, as `recommend instrument` gives.
pub(crate) fn edits_only(report: &Report) -> String {
    let verdict = if report.status == Status::Keep {
        "Nothing needs to change.\n"
    } else {
        ""
    };
    joined([
        heading(report),
        verdict.into(),
        findings(report),
        report.diff.clone(),
        next_step(report),
    ])
}

pub(super) fn heading(report: &Report) -> String {
    let (platform, unit) = (or_blank(report.platform), or_blank(report.unit.as_ref()));
    let workload = match &report.workload {
        Some(workload) => format!(", workload \"{}\"", workload.name),
        None => String::new(),
    };
    format!(
        "{}: {platform} {unit}{workload}\n",
        report.file.replace('\n', "\\n")
    )
}

fn reasons(report: &Report) -> String {
    let indent = " ".repeat(11);
    let lines = reason_lines(report).into_iter();
    lines
        .map(|(label, text)| paragraph(&format!("  {label:9}"), &indent, &text))
        .collect()
}

fn findings(report: &Report) -> String {
    let findings = report.findings.iter();
    findings
        .map(|finding| paragraph("", "  ", &describe(finding)))
        .collect()
}

/// A note's fix is left out, because a note asks nothing of the reader.
fn describe(finding: &Finding) -> String {
    let mut text = format!("{}: ", finding.severity);
    if let Some(line) = finding.line {
        text += &format!("line {line}: ");
    }
    text += &finding.message;
    if let Some(fix) = &finding.fix
        && finding.severity != Severity::Note
    {
        text += &format!("; {fix}");
    }
    text
}

fn next_step(report: &Report) -> String {
    match &report.written_to[..] {
        [] if report.edits.is_empty() || report.failure.is_some() => String::new(),
        [] => "Nothing was written. --write applies this.\n".into(),
        paths => format!("Wrote {}.\n", paths.join(" and ")),
    }
}
