//! `recommend check`: what is wrong with each unit as it stands. It opens no store.

use super::{Exit, Failure, args::CheckArgs, catalog, inputs::Inputs, results};
use crate::{
    check,
    finding::Severity,
    platform::Situation,
    render,
    report::{Report, Status},
};

pub(super) fn run(args: &CheckArgs) -> Result<Exit, Failure> {
    let (wishes, catalog) = (args.place.wishes(), catalog::load()?);
    let inputs = Inputs::open(&args.paths, &args.place.context);
    let survey = inputs.survey(Situation { wishes: &wishes, catalog: &catalog });
    let reports = survey.subjects.iter().map(|subject| {
        let findings = check::findings(subject.unit.as_ref());
        let has_error = findings.iter().any(|finding| finding.severity == Severity::Error);
        let status = if has_error { Status::NoAdvice } else { Status::Keep };
        (subject.file, Report { findings, ..subject.report(&inputs, status) })
    });
    let reports = inputs.in_order(reports.collect(), survey.unreadable);
    let exit_for =
        |report: &Report| if report.status == Status::Keep { Exit::Done } else { Exit::NoAdvice };
    results::finish(reports, args.format, render::check_text::render, exit_for)
}
