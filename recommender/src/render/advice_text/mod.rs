//! This module renders advice as text. What to do comes first, with any warnings. The reasons,
//! the notes and the diff follow.

mod comparison;
mod findings;
mod reasons;
mod verdict;

pub(crate) use self::findings::Detail;

pub(super) use self::{
    comparison::comparison_rows,
    findings::{hidden_notes, notes, warnings},
    reasons::reason_lines,
    verdict::{headline, request_sentence},
};
use super::{
    layout::{columns, indented_paragraph, join_sections, paragraph},
    values::or_dash,
};
use crate::report::{Report, Status};

/// The label of each reason is padded to this width, so that the reasons line up.
const LABEL_WIDTH: usize = 9;

pub(crate) fn render(report: &Report, detail: Detail) -> String {
    join_sections([
        heading(report) + &paragraph(&headline(report)),
        warnings(report),
        columns("  ", comparison_rows(report)),
        reasons(report),
        notes(report, detail),
        report.diff.clone(),
        next_step(report),
    ])
}

/// Renders a result that has edits and no sizes, as `recommend instrument` gives.
pub(crate) fn edits_only(report: &Report, detail: Detail) -> String {
    let verdict = if report.status == Status::Keep {
        "Nothing needs to change.\n"
    } else {
        ""
    };
    join_sections([
        heading(report),
        verdict.into(),
        warnings(report) + &notes(report, detail),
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

fn next_step(report: &Report) -> String {
    match &report.written_to[..] {
        [] if report.edits.is_empty() || report.failure.is_some() => String::new(),
        [] => "Nothing was written. Add --write to apply this change.\n".into(),
        paths => format!("Wrote {}.\n", paths.join(" and ")),
    }
}
