//! `recommend check`.

use snugfit_engine::finding::{Code, Finding};

use super::{Exit, Failure, args::CheckArgs, results};
use crate::{pipeline, prices::Catalog, report::Report, terminal};

pub(super) fn run(args: CheckArgs) -> Result<Exit, Failure> {
    let allowed = allowed_codes(&args.allow);
    let reports = pipeline::check(
        &args.place.files(args.paths),
        &args.place.options(),
        &Catalog::load()?,
    )?;
    let fails =
        |finding: &Finding| finding.severity <= args.fail_on && !allowed.contains(&finding.code);
    let exit_for = |report: &Report| {
        if report.findings.iter().any(fails) {
            Exit::NoAdvice
        } else {
            Exit::Done
        }
    };
    results::finish(reports, args.format, &results::CHECK, exit_for)
}

/// An unknown name is only a warning, so that one command line can serve several releases.
fn allowed_codes(names: &[String]) -> Vec<Code> {
    let mut codes = Vec::new();
    for name in names {
        match Code::from_name(name) {
            Some(code) => codes.push(code),
            None => terminal::warn(format_args!(
                "warning: --allow {name:?} has no effect, because no finding has that code; the \
                 nearest is \"{}\"",
                Code::nearest(name)
            )),
        }
    }
    codes
}
