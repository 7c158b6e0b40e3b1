//! This module runs `recommend instrument`.

use super::{
    args::{Format, InstrumentArgs, ResultFormat, destination},
    exit::Exit,
    failure::Failure,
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
    let file_stem = args.path.file_stem().unwrap_or_default();
    let options = InstrumentOptions {
        name: args.workload,
        default_name: file_stem.to_string_lossy().into(),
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
    results::print(reports, format, &results::EDITS, exit_for)
}
