//! Prints the reports of `advise` and `check`, and gives their exit status.

use std::io;

use super::{Exit, Failure, args::ResultFormat, catalog};
use crate::{
    render,
    report::{Report, Status},
    terminal,
};

pub(super) struct Wording {
    text: fn(&Report) -> String,
    markdown: fn(&Report) -> String,
    /// Of several reports.
    summary: fn(&[Report]) -> String,
}

pub(super) const ADVICE: Wording = Wording {
    text: render::advice_text::render,
    markdown: render::markdown::advice,
    summary: render::summary::advice,
};
pub(super) const EDITS: Wording = Wording {
    text: render::advice_text::edits_only,
    ..ADVICE
};
pub(super) const CHECK: Wording = Wording {
    text: render::check_text::render,
    markdown: render::markdown::check,
    summary: render::summary::check,
};

pub(super) fn warn_of_failure(report: &Report) {
    if let Some(fault) = &report.failure {
        let line = fault
            .line
            .map(|line| format!(":{line}"))
            .unwrap_or_default();
        terminal::warn(format_args!("{}{line}: {}", report.file, fault.message));
    }
}

/// Whatever made a file unusable goes to stderr too.
pub(super) fn finish(
    mut reports: Vec<Report>,
    format: ResultFormat,
    wording: &Wording,
    exit_for: impl Fn(&Report) -> Exit,
) -> Result<Exit, Failure> {
    let mut exit = Exit::Done;
    for report in &mut reports {
        report.findings.sort_by_key(|finding| finding.severity);
        warn_of_failure(report);
        exit = exit.max(if report.failure.is_some() {
            Exit::BadInput
        } else {
            exit_for(report)
        });
    }
    let plans = reports
        .iter()
        .flat_map(|report| report.current.iter().chain(&report.recommended));
    catalog::warn_of_age(plans.filter_map(|plan| {
        Some(
            &*plan
                .pricing
                .as_ref()?
                .placement
                .machine
                .price
                .as_ref()?
                .origin,
        )
    }));
    let sections = |render: fn(&Report) -> String, is_shown: fn(&&Report) -> bool| {
        let summary = (reports.len() > 1).then(|| (wording.summary)(&reports));
        Vec::from_iter(reports.iter().filter(is_shown).map(render).chain(summary)).join("\n")
    };
    let printed = match format {
        ResultFormat::Json => terminal::print(&render::advice_json::render(&reports)),
        ResultFormat::Markdown => terminal::print(&sections(wording.markdown, |_| true)),
        ResultFormat::Text => terminal::print_in_colour(&sections(wording.text, |report| {
            report.status != Status::Unreadable
        })),
    };
    match printed {
        // The exit status still matters to a caller that has stopped reading.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(exit),
    }
}
