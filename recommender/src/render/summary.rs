//! The last line of results for several jobs.

use std::collections::BTreeSet;

use snugfit_engine::{finding::Severity, wording::counted};

use super::paragraph;
use crate::report::{Report, Status};

pub(crate) fn advice(reports: &[Report]) -> String {
    let count = |status| {
        reports
            .iter()
            .filter(|report| report.status == status)
            .count()
    };
    let (change, keep, none) = (
        count(Status::Change),
        count(Status::Keep),
        count(Status::NoAdvice),
    );
    sentence(
        reports,
        &format!("{change} to change, {keep} to keep, {none} with no advice"),
    )
}

pub(crate) fn check(reports: &[Report]) -> String {
    let findings = || readable(reports).flat_map(|report| &report.findings);
    let count = |severity, noun| {
        counted(
            findings()
                .filter(|finding| finding.severity == severity)
                .count() as u64,
            noun,
        )
    };
    sentence(
        reports,
        &format!(
            "{}, {}",
            count(Severity::Error, "error"),
            count(Severity::Warning, "warning")
        ),
    )
}

fn readable(reports: &[Report]) -> impl Iterator<Item = &Report> {
    reports
        .iter()
        .filter(|report| report.status != Status::Unreadable)
}

fn sentence(reports: &[Report], tally: &str) -> String {
    let (jobs, files) = (
        readable(reports).count(),
        BTreeSet::from_iter(readable(reports).map(|report| &report.file)),
    );
    let broken = match reports.len() - jobs {
        0 => String::new(),
        count => format!(" {} could not be read.", counted(count as u64, "file")),
    };
    paragraph(
        "",
        "",
        &format!(
            "{} in {}: {tally}.{broken}",
            counted(jobs as u64, "job"),
            counted(files.len() as u64, "file")
        ),
    )
}
