//! This module runs the commands that work on recorded workloads: `recommend list`, `show`,
//! `export` and `forget`.

use jiff::Timestamp;
use snugfit_engine::wording::counted;
use snugfit_proto::Profile;

use super::{
    args::{ExportFormat, Format, ListArgs},
    exit::Exit,
    failure::Failure,
};
use crate::{
    history::History,
    pipeline::{self, Export, ListOptions},
    render, terminal,
};

pub(super) fn list(
    args: &ListArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let options = ListOptions {
        scope,
        name_contains: args.matching.as_deref(),
        only_killed: args.killed,
        since: args.since,
        sort: args.sort,
        limit: args.limit,
    };
    let list = pipeline::list(&options, history)?;
    match args.format {
        Format::Json => terminal::print(&render::history::list_json(&list.workloads))?,
        Format::Text if !list.has_history => warn_of_empty_history(history),
        Format::Text if list.workloads.is_empty() => {
            terminal::print_to_stderr("no workload matches; leave out a filter");
        }
        Format::Text => terminal::print(&render::history::list_text(&list.workloads))?,
    }
    Ok(Exit::Done)
}

fn warn_of_empty_history(history: &History) {
    let location = match history {
        History::Collector(..) => "at the collector".into(),
        History::Local(home, _) => format!("in {}", home.path().display()),
    };
    terminal::print_to_stderr(format_args!(
        "no runs are recorded {location}; try `snugfit-agent run --workload NAME -- COMMAND`"
    ));
}

pub(super) fn show(
    name: &str,
    format: Format,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let recent = pipeline::show(name, scope, history)?;
    terminal::print(&match format {
        Format::Text => render::history::show_text(&recent),
        Format::Json => render::history::show_json(&recent),
    })?;
    Ok(Exit::Done)
}

pub(super) fn export(
    name: Option<&str>,
    format: ExportFormat,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let export = Export::new(name, scope, history)?;
    if format == ExportFormat::Csv {
        terminal::print(render::trace::HEADER)?;
    }
    export.for_each_page(|profiles| -> Result<(), Failure> {
        let text = match format {
            ExportFormat::Jsonl => profiles.iter().map(Profile::to_json_line).collect(),
            ExportFormat::Csv => render::trace::rows(profiles)?,
        };
        Ok(terminal::print(&text)?)
    })?;
    Ok(Exit::Done)
}

pub(super) fn forget(
    name: &str,
    before: Option<Timestamp>,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let forgotten = pipeline::forget(name, before, scope, history)?;
    terminal::print(&format!(
        "Forgot {} of {}, and kept {}.\n",
        counted(forgotten.removed_runs, "run"),
        forgotten.workload,
        forgotten.kept_runs
    ))?;
    Ok(Exit::Done)
}
