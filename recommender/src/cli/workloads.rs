//! This module runs the commands that work on recorded workloads: `recommend list`, `show`,
//! `export` and `forget`.

use std::io::{self, IsTerminal};

use jiff::Timestamp;
use snugfit_engine::{evaluate::UnitPrices, wording::counted};
use snugfit_proto::Profile;

use super::{
    args::{ExportFormat, Format, ListArgs},
    exit::Exit,
    failure::Failure,
};
use crate::{
    history::History,
    pipeline::{self, Export, ListOptions},
    progress, render, terminal,
};

pub(super) fn list(
    args: &ListArgs,
    scope: Option<&str>,
    prices: Option<UnitPrices>,
    history: &History,
) -> Result<Exit, Failure> {
    let options = ListOptions {
        scope,
        name_contains: args.matching.as_deref(),
        only_killed: args.killed,
        period: args.period.span()?,
        prices,
        sort: args.sort,
        limit: args.limit,
    };
    let breakdown = args.by.breakdown();
    let listing = match breakdown {
        Some(breakdown) => pipeline::list_by(breakdown, &options, history)?,
        None => pipeline::list(&options, history)?,
    };
    match (args.format, breakdown) {
        (Format::Json, None) => terminal::print(&render::list::workloads_json(&listing, prices))?,
        (Format::Json, Some(_)) => terminal::print(&render::list::groups_json(&listing, prices))?,
        _ if !listing.has_history => terminal::print_to_stderr(format_args!(
            "no runs are recorded {}; try `snugfit-agent run --workload NAME -- COMMAND`, or on a \
             cluster `recommend import --from sacct`",
            history.describe_place()
        )),
        _ if listing.rows.is_empty() => {
            terminal::print_to_stderr("no workload matches; leave out a filter");
        }
        (_, None) => terminal::print(&render::list::workloads_text(&listing, prices))?,
        (_, Some(by)) => terminal::print(&render::list::groups_text(&listing, by, prices))?,
    }
    Ok(Exit::Done)
}

pub(super) fn show(
    name: &str,
    format: Format,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let recent = pipeline::show(name, scope, history)?;
    terminal::print(&match format {
        Format::Text => render::show::text(&recent),
        Format::Json => render::show::json(&recent),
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
    // On a terminal the profiles themselves show the progress.
    let _spinner = (!io::stdout().is_terminal()).then(|| progress::spinner("Exporting".into()));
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
