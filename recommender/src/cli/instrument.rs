//! This module runs `recommend instrument`.

use super::{
    args::{Format, InstrumentArgs, ResultFormat, destination},
    exit::Exit,
    failure::Failure,
    results,
};
use crate::{
    pipeline,
    platform::{self, InstrumentOptions, Wrap},
    render::Detail,
    report::{Report, Status},
    terminal,
};

pub(super) fn run(
    args: InstrumentArgs,
    detail: Detail,
    collector: Option<&str>,
) -> Result<Exit, Failure> {
    let file_name = args.path.file_name().unwrap_or_default().to_string_lossy();
    if let Some(settings) = platform::recording_settings(&file_name) {
        return print_settings(settings, &args);
    }
    let wrap = Wrap {
        agent: args.agent,
        home: args.home,
        prints_summary: args.summary,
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
    if !args.wrap {
        terminal::print_to_stderr(
            "this only names the job's runs; --wrap also makes the job start the agent",
        );
    }
    let format = match args.format {
        Format::Text => ResultFormat::Text,
        Format::Json => ResultFormat::Json,
    };
    let exit_for = |report: &Report| match report.status {
        Status::NoAdvice => Exit::NoAdvice,
        _ => Exit::Done,
    };
    results::print(reports, format, detail, &results::EDITS, exit_for)
}

/// A workflow engine's file is never edited, because the settings belong in another file.
fn print_settings(settings: &str, args: &InstrumentArgs) -> Result<Exit, Failure> {
    let is_edit = args.wrap || args.workload.is_some() || args.write || args.output.is_some();
    if is_edit {
        return Err(Failure::EngineFileIsNotEdited);
    }
    terminal::print(&match args.format {
        Format::Text => settings.into(),
        Format::Json => {
            let output = serde_json::json!({"schema": 1, "results": [], "settings": settings});
            format!("{output}\n")
        }
    })?;
    Ok(Exit::Done)
}
