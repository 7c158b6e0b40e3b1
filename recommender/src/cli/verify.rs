//! This module runs `recommend verify`.

use std::io::{self, IsTerminal};

use snugfit_engine::evaluate::UnitPrices;

use super::{
    args::{ResultFormat, VerifyArgs},
    exit::Exit,
    failure::Failure,
    results,
};
use crate::{
    history::History,
    pipeline::{AdviseOptions, Error, catalog::LazyCatalog, spending, verify},
    render,
    report::Verification,
    terminal,
};

pub(super) fn run(
    args: VerifyArgs,
    scope: Option<&str>,
    prices: Option<UnitPrices>,
    catalog: &mut LazyCatalog,
    history: &History,
) -> Result<Exit, Failure> {
    let options = AdviseOptions {
        files: args.placement.files(args.paths),
        placement: args.placement.options(),
        scope: scope.map(String::from),
        workload: args.workload,
        ..AdviseOptions::default()
    };
    let catalog = catalog.get()?;
    let jobs = verify::read_jobs(&options, catalog, history)?;
    // A region without prices must not hide a regression, so the costs are then left out.
    let rate = spending::default_rate(prices, &jobs, &options.placement.site_only(), catalog).ok();
    let verifications = match verify::verify(&options, &jobs, rate.as_ref(), history) {
        // Other commands exit with 1 for an unknown name, but here that status means a regression.
        Err(error @ Error::WorkloadNotRecorded { .. }) => {
            terminal::print_to_stderr(error);
            return Ok(Exit::BadInput);
        }
        result => result?,
    };

    let mut exit = Exit::Done;
    if verifications.iter().any(Verification::has_regressed) {
        exit = Exit::NoAdvice;
    }
    for job in &jobs {
        if job.failure.is_some() {
            results::warn_of_failure(job);
            exit = Exit::BadInput;
        }
    }
    let is_named = options.workload.is_some();
    let printed = match args.format {
        ResultFormat::Json => terminal::print(&render::verify::json(&verifications)),
        ResultFormat::Markdown => {
            terminal::print(&render::verify::markdown(&verifications, is_named))
        }
        ResultFormat::Text => {
            let text = render::verify::text(&verifications, is_named);
            // Cron mails any output, so only a person at a terminal is told why there is none.
            if text.is_empty() && io::stderr().is_terminal() {
                terminal::print_to_stderr(
                    "no recorded run has had a new size, so there is nothing to compare yet",
                );
            }
            terminal::print_in_colour(&text)
        }
    };
    match printed {
        // The exit status still matters to a caller that has stopped reading.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(exit),
    }
}
