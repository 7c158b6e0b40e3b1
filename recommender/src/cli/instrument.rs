//! `recommend instrument`.

use super::{
    Exit, Failure,
    args::{Format, InstrumentArgs, ResultFormat, destination},
    results,
};
use crate::{
    pipeline,
    platform::{InstrumentOptions, Wrap},
    report::{Report, Status},
};

pub(super) fn run(args: InstrumentArgs, collector: Option<&str>) -> Result<Exit, Failure> {
    let wrap = Wrap {
        agent: args.agent,
        home: args.home,
        collector: collector.map(String::from),
    };
    let options = InstrumentOptions {
        name: args.workload,
        default_name: args
            .path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        wrap: args.wrap.then_some(wrap),
    };
    let destination = destination(args.write, args.output);
    let reports = pipeline::instrument(&args.path, args.unit.as_deref(), &options, &destination)?;
    let format = match args.format {
        Format::Text => ResultFormat::Text,
        Format::Json => ResultFormat::Json,
    };
    let exit_for = |report: &Report| match report.status {
        Status::NoAdvice => Exit::NoAdvice,
        _ => Exit::Done,
    };
    results::finish(reports, format, &results::EDITS, exit_for)
}
