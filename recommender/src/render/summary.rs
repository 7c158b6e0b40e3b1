//! This module renders the line that sums up the results for several jobs.

use std::collections::BTreeSet;

use snugfit_engine::{
    finding::{Finding, Severity},
    wording::counted,
};

use super::layout::paragraph;
use crate::report::{Report, Status};

/// Sums up how many jobs are to change, are to be kept, and have no advice.
pub(crate) fn advice(reports: &[Report]) -> String {
    let count = |status| {
        reports
            .iter()
            .filter(|report| report.status == status)
            .count()
    };
    let counts = format!(
        "{} to change, {} to keep, {} with no advice",
        count(Status::Change),
        count(Status::Keep),
        count(Status::NoAdvice)
    );
    summary(reports, &counts)
}

/// Sums up the errors and warnings of the jobs that could be read.
pub(crate) fn check(reports: &[Report]) -> String {
    let findings = readable(reports).flat_map(|report| &report.findings);
    summary(reports, &count_findings(findings))
}

/// Counts the errors and warnings among `findings`, as in "1 error, 2 warnings".
pub(super) fn count_findings<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    let mut errors = 0_u64;
    let mut warnings = 0_u64;
    for finding in findings {
        match finding.severity {
            Severity::Error => errors += 1,
            Severity::Warning => warnings += 1,
            Severity::Note => {}
        }
    }
    format!(
        "{}, {}",
        counted(errors, "error"),
        counted(warnings, "warning")
    )
}

fn readable(reports: &[Report]) -> impl Iterator<Item = &Report> {
    reports
        .iter()
        .filter(|report| report.status != Status::Unreadable)
}

/// Puts the numbers of jobs and files before `counts`, and the number of unreadable files after it.
fn summary(reports: &[Report], counts: &str) -> String {
    let jobs = readable(reports).count();
    let files: BTreeSet<_> = readable(reports).map(|report| &report.file).collect();
    let mut text = format!(
        "{} in {}: {counts}.",
        counted(jobs as u64, "job"),
        counted(files.len() as u64, "file")
    );
    let unreadable = reports.len() - jobs;
    if unreadable > 0 {
        text += &format!(" {} could not be read.", counted(unreadable as u64, "file"));
    }
    paragraph(&text)
}
