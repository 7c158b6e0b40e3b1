//! Prints the reports of `advise` and `check`, and gives their exit status.

use std::io;

use super::{Exit, Failure, args::Format, catalog};
use crate::{
    render,
    report::{Report, Status},
};

/// Whatever made a file unusable goes to stderr too.
pub(super) fn finish(
    mut reports: Vec<Report>,
    format: Format,
    as_text: fn(&Report) -> String,
    exit_for: impl Fn(&Report) -> Exit,
) -> Result<Exit, Failure> {
    let mut exit = Exit::Done;
    for report in &mut reports {
        report.findings.sort_by_key(|finding| finding.severity);
        exit = exit.max(report.fault.as_ref().map_or(exit_for(report), |fault| {
            let line = fault.line.map(|line| format!(":{line}")).unwrap_or_default();
            render::say(format_args!("{}{line}: {}", report.file, fault.message));
            Exit::BadInput
        }));
    }
    let plans = reports.iter().flat_map(|report| report.current.iter().chain(&report.recommended));
    catalog::warn_of_age(
        plans.filter_map(|plan| {
            Some(&*plan.pricing.as_ref()?.layout.machine.price.as_ref()?.origin)
        }),
    );
    let text = match format {
        Format::Json => render::advice_json::render(&reports),
        Format::Text => {
            let readable = reports.iter().filter(|report| report.status != Status::Unreadable);
            readable.map(as_text).collect::<Vec<_>>().join("\n")
        }
    };
    match render::print(&text) {
        // The exit status still matters to a caller that has stopped reading.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(exit),
    }
}
