//! This module prints the reports of `advise`, `check` and `instrument`, and gives their exit
//! status.

use std::io;

use super::{args::ResultFormat, exit::Exit, failure::Failure};
use crate::{
    pipeline::catalog::warn_of_old_prices,
    render::{self, Detail},
    report::{Report, Status},
    terminal,
};

/// The functions that render one command's reports. JSON has the same form for every command.
pub(super) struct Renderers {
    text: fn(&Report, Detail) -> String,
    markdown: fn(&Report, Detail) -> String,
    /// The function for the closing line, which is printed only if there are several reports.
    summary: fn(&[Report]) -> String,
}

pub(super) const ADVICE: Renderers = Renderers {
    text: render::advice_text::render,
    markdown: render::markdown::advice,
    summary: render::summary::advice,
};
pub(super) const EDITS: Renderers = Renderers {
    text: render::advice_text::edits_only,
    ..ADVICE
};
/// The findings are the whole result of `check`, so it leaves none out.
pub(super) const CHECK: Renderers = Renderers {
    text: |report, _| render::check_text::render(report),
    markdown: |report, _| render::markdown::check(report),
    summary: render::summary::check,
};

/// Prints the reports, and returns the highest exit status among them. If a file could not be read
/// or written, the reason also goes to stderr. `exit_for` gives the status of every other report.
pub(super) fn print(
    mut reports: Vec<Report>,
    format: ResultFormat,
    detail: Detail,
    renderers: &Renderers,
    exit_for: impl Fn(&Report) -> Exit,
) -> Result<Exit, Failure> {
    let mut exit = Exit::Done;
    for report in &mut reports {
        report.findings.sort_by_key(|finding| finding.severity);
        if report.failure.is_some() {
            warn_of_failure(report);
            exit = exit.max(Exit::BadInput);
        } else {
            exit = exit.max(exit_for(report));
        }
    }
    warn_of_old_prices(reports.iter().flat_map(Report::price_origins));

    let with_summary = |mut sections: Vec<String>| {
        if reports.len() > 1 {
            sections.push((renderers.summary)(&reports));
        }
        sections.join("\n")
    };
    let printed = match format {
        ResultFormat::Json => terminal::print(&render::advice_json::render(&reports)),
        ResultFormat::Markdown => terminal::print(&with_summary(
            reports
                .iter()
                .map(|it| (renderers.markdown)(it, detail))
                .collect(),
        )),
        ResultFormat::Text => {
            // The warning on stderr has said all that there is to say about an unreadable file.
            let readable = reports
                .iter()
                .filter(|report| report.status != Status::Unreadable);
            let sections = readable.map(|it| (renderers.text)(it, detail));
            terminal::print_in_colour(&with_summary(sections.collect()))
        }
    };
    match printed {
        Ok(()) => Ok(exit),
        // The exit status still matters to a caller that has stopped reading.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(exit),
        Err(error) => Err(error.into()),
    }
}

/// Prints to stderr why the report's file could not be read, edited or written.
pub(super) fn warn_of_failure(report: &Report) {
    let Some(failure) = &report.failure else {
        return;
    };
    match failure.line {
        Some(line) => {
            terminal::print_to_stderr(format_args!("{}:{line}: {}", report.file, failure.message))
        }
        None => terminal::print_to_stderr(format_args!("{}: {}", report.file, failure.message)),
    }
}
