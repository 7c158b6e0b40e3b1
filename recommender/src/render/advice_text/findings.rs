//! This module prints the findings that come with advice.

use snugfit_engine::{
    finding::{Finding, Severity},
    wording::counted,
};

use crate::{render::layout::indented_paragraph, report::Report};

/// How many of the notes the reader wants to see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Brief,
    Verbose,
}

impl Detail {
    pub(in crate::render) fn shows(self, finding: &Finding) -> bool {
        self == Self::Verbose || !finding.is_minor_note()
    }
}

/// Renders the errors, and then the warnings.
pub(in crate::render) fn warnings(report: &Report) -> String {
    let mut findings = Vec::from_iter(&report.findings);
    findings.retain(|finding| finding.severity != Severity::Note);
    findings.sort_by_key(|finding| finding.severity);
    findings.into_iter().map(describe).collect()
}

/// Renders the notes, and says how many of them are left out.
pub(in crate::render) fn notes(report: &Report, detail: Detail) -> String {
    let shown = report
        .findings
        .iter()
        .filter(|finding| detail.shows(finding));
    let notes = shown.filter(|finding| finding.severity == Severity::Note);
    notes.map(describe).collect::<String>() + &hidden_notes(report, detail)
}

/// Returns a line that says how many notes are left out, if any are.
pub(in crate::render) fn hidden_notes(report: &Report, detail: Detail) -> String {
    let hidden = report
        .findings
        .iter()
        .filter(|finding| !detail.shows(finding));
    match hidden.count() as u64 {
        0 => String::new(),
        count => format!("--verbose shows {}.\n", counted(count, "minor note")),
    }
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
    indented_paragraph("", "  ", &text)
}
