//! This module runs `recommend check`.

use snugfit_engine::finding::{Code, Finding};

use super::{args::CheckArgs, exit::Exit, failure::Failure, results};
use crate::{
    pipeline::{self, catalog::LazyCatalog},
    render::Detail,
    report::Report,
    terminal,
};

pub(super) fn run(args: CheckArgs, catalog: &mut LazyCatalog) -> Result<Exit, Failure> {
    let allowed = allowed_codes(&args.allow);
    let reports = pipeline::check(
        &args.placement.files(args.paths),
        &args.placement.options(),
        catalog.get()?,
    )?;
    // Severities are ordered from the gravest to the mildest.
    let fails =
        |finding: &Finding| finding.severity <= args.fail_on && !allowed.contains(&finding.code);
    let exit_for = |report: &Report| {
        if report.findings.iter().any(fails) {
            Exit::NoAdvice
        } else {
            Exit::Done
        }
    };
    results::print(
        reports,
        args.format,
        Detail::Verbose,
        &results::CHECK,
        exit_for,
    )
}

/// Looks up the names that `--allow` gives. An unknown name is only a warning, so that one command
/// line can serve several releases.
fn allowed_codes(names: &[String]) -> Vec<Code> {
    let mut codes = Vec::new();
    for name in names {
        match Code::from_name(name) {
            Some(code) => codes.push(code),
            None => terminal::print_to_stderr(format_args!(
                "warning: --allow {name:?} has no effect, because no finding has that code; the \
                 nearest is \"{}\"",
                Code::nearest(name)
            )),
        }
    }
    codes
}
