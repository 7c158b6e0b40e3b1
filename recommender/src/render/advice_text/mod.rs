//! This module renders advice as text. The answer comes first, then the reasons, and then the diff.

mod comparison;
mod reasons;
mod verdict;

use snugfit_engine::finding::{Finding, Severity};

pub(super) use self::{
    comparison::comparison_rows,
    reasons::reason_lines,
    verdict::{request_sentence, verdict},
};
use super::{
    layout::{columns, indented_paragraph, join_sections},
    values::or_dash,
};
use crate::report::{Report, Status};

/// The label of each reason is padded to this width, so that the reasons line up.
const LABEL_WIDTH: usize = 9;

pub(crate) fn render(report: &Report) -> String {
    join_sections([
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
    join_sections([
        heading(report),
        verdict.into(),
        findings(report),
        report.diff.clone(),
        next_step(report),
    ])
}

/// Renders the line that names the file, the unit and the workload.
pub(super) fn heading(report: &Report) -> String {
    let platform = or_dash(report.platform);
    let unit = or_dash(report.unit.as_ref());
    let workload = match &report.workload {
        Some(workload) => format!(", workload \"{}\"", workload.name),
        None => String::new(),
    };
    format!(
        "{}: {platform} {unit}{workload}\n",
        report.file.replace('\n', "\\n")
    )
}

pub(super) fn reasons(report: &Report) -> String {
    let indent = " ".repeat(2 + LABEL_WIDTH);
    let mut text = String::new();
    for (label, reason) in reason_lines(report) {
        text += &indented_paragraph(&format!("  {label:LABEL_WIDTH$}"), &indent, &reason);
    }
    text
}

pub(super) fn findings(report: &Report) -> String {
    let mut text = String::new();
    for finding in &report.findings {
        text += &indented_paragraph("", "  ", &describe(finding));
    }
    text
}

/// Describes a finding and its fix. A note's fix is left out, because a note asks nothing of the
/// reader.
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
