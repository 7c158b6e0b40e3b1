//! `recommend check`: what is wrong with each unit as it stands. It opens no store.

use super::{Exit, Failure, args::CheckArgs, catalog, folders, inputs::Inputs, results};
use crate::{
    check,
    finding::{Finding, Severity},
    platform::Situation,
    report::{Report, Status},
};

pub(super) fn run(args: &CheckArgs) -> Result<Exit, Failure> {
    let (wishes, catalog) = (args.place.wishes(), catalog::load()?);
    let reports = folders::reports(&args.paths, |paths| {
        let inputs = Inputs::open(paths, &args.place.context);
        let survey = inputs.survey(Situation {
            wishes: &wishes,
            catalog: &catalog,
        });
        let reports = survey.subjects.iter().map(|subject| {
            let findings = check::findings(subject.unit.as_ref());
            let has_error = findings
                .iter()
                .any(|finding| finding.severity == Severity::Error);
            let status = if has_error {
                Status::NoAdvice
            } else {
                Status::Keep
            };
            (
                subject.file,
                Report {
                    findings,
                    ..subject.report(&inputs, status)
                },
            )
        });
        Ok(inputs.in_order(reports.collect(), survey.unreadable))
    })?;
    let fails = |finding: &Finding| {
        finding.severity <= args.fail_on && !args.allow.iter().any(|code| code == finding.code)
    };
    let exit_for = |report: &Report| {
        if report.findings.iter().any(fails) {
            Exit::NoAdvice
        } else {
            Exit::Done
        }
    };
    results::finish(reports, args.format, &results::CHECK, exit_for)
}
