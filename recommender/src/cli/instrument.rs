//! `recommend instrument`: names a job's tasks, and can put them under the agent.

use super::{
    Exit, Failure,
    args::{InstrumentArgs, ResultFormat},
    catalog,
    draft::Draft,
    inputs::Inputs,
    results,
};
use crate::{
    finding::Severity,
    platform::{Instrumenting, Situation, Wishes, Wrap},
    report::{Report, Status},
};

pub(super) fn run(args: &InstrumentArgs, collector: Option<&str>) -> Result<Exit, Failure> {
    let inputs = Inputs::open(std::slice::from_ref(&args.path), &[]);
    let mut survey = inputs.survey(Situation {
        wishes: &Wishes::default(),
        catalog: &catalog::load()?,
    });
    let names: Vec<_> = survey
        .subjects
        .iter()
        .map(|subject| subject.unit.request().unit.clone())
        .collect();
    survey.subjects.retain(|subject| {
        args.unit
            .as_ref()
            .is_none_or(|name| subject.unit.request().is_called(name))
    });
    if !names.is_empty()
        && (survey.subjects.is_empty() || (survey.subjects.len() > 1 && args.workload.is_some()))
    {
        return Err(Failure::Usage(format!(
            "--unit must name one of: {}",
            names.join(", ")
        )));
    }
    let wish = Instrumenting {
        name: args.workload.clone(),
        default_name: args
            .path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        wrap: args.wrap.then(|| Wrap {
            agent: args.agent.clone(),
            home: args.home.clone(),
            collector: collector.map(String::from),
        }),
    };
    let mut draft = Draft::of(&inputs);
    for subject in &survey.subjects {
        let (rewrite, findings) = subject.unit.instrument(&wish);
        let is_refused = findings
            .iter()
            .any(|finding| finding.severity == Severity::Error);
        let status = if is_refused {
            Status::NoAdvice
        } else if rewrite.edits.is_empty() {
            Status::Keep
        } else {
            Status::Change
        };
        draft.add(
            subject.file,
            Report {
                findings,
                current: None,
                ..subject.report(&inputs, status)
            },
            rewrite,
        );
    }
    let reports = inputs.in_order(
        draft.write(args.write, args.output.as_deref()),
        survey.unreadable,
    );
    let exit_for = |report: &Report| {
        if report.status == Status::NoAdvice {
            Exit::NoAdvice
        } else {
            Exit::Done
        }
    };
    results::finish(
        reports,
        if args.format == super::args::Format::Json {
            ResultFormat::Json
        } else {
            ResultFormat::Text
        },
        &results::EDITS,
        exit_for,
    )
}
