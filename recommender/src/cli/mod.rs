//! This module is the command line of `recommend`. It turns the flags and `snugfit.toml` into plain
//! options, calls the pipeline, prints the result and gives the exit status.

mod advise;
mod args;
mod backtest;
mod catalog;
mod check;
mod config;
mod exit;
mod failure;
mod families;
mod import;
mod instrument;
mod job;
mod jsv;
mod machines;
mod manuals;
mod nextflow;
mod report;
mod results;
mod size;
mod snakemake;
mod values;
mod verify;
mod workloads;

use std::{env, process::ExitCode};

use clap::CommandFactory;

use self::{
    args::{Cli, Command},
    exit::Exit,
    failure::Failure,
};
use crate::{
    history::{ChosenBy, History},
    pipeline::catalog::LazyCatalog,
    render::Detail,
};

/// Runs `recommend`.
pub fn main() -> ExitCode {
    let cli = Cli::from_arguments(env::args_os().collect());
    let exit = run(cli).unwrap_or_else(Failure::report);
    ExitCode::from(exit as u8)
}

fn run(mut cli: Cli) -> Result<Exit, Failure> {
    let catalog = &mut LazyCatalog::default();
    if let Some(list) = cli.command.families()
        && let Err(error) = catalog.validate_families(&list.families)
    {
        list.to_clap_error(&error, Cli::command()).exit();
    }
    let site = config::apply(&mut cli, catalog)?;

    let Cli {
        command,
        verbose,
        common,
    } = cli;
    let detail = if verbose {
        Detail::Verbose
    } else {
        Detail::Brief
    };
    let history = || match (common.connection(), &site.collector_file) {
        (Some(connection), Some(file)) => History::new(Some(connection), ChosenBy::Repository)
            .inspect(|_| config::announce_collector(connection, file)),
        (connection, _) => History::new(connection, ChosenBy::User),
    };
    // The other commands move or remove runs, or write an engine's settings for each recorded name.
    let grouped_history = || history().map(|history| history.with_groups(site.groups.clone()));
    let scope = common.scope();
    match command {
        Command::Advise(args) => advise::run(*args, detail, scope, catalog, &grouped_history()?),
        Command::Size(args) => size::run(args, detail, scope, catalog, &grouped_history()?),
        Command::Check(args) => check::run(args, catalog),
        Command::Machines(args) => machines::run(args, catalog),
        Command::Catalog(args) => catalog::run(&args, catalog),
        Command::Instrument(_) if scope.is_some() => Err(Failure::ScopeHasNoEffect),
        Command::Instrument(args) => instrument::run(args, detail, common.collector()),
        Command::Import(args) => import::run(&args, &common, &history()?),
        Command::Job { id, format } => {
            job::run(&id, format, detail, scope, site.prices, &grouped_history()?)
        }
        Command::Jsv(args) if args.refresh => jsv::refresh(&args, &history()?),
        Command::Jsv(args) => jsv::verify(&args, scope),
        Command::Backtest(args) => backtest::run(&args, scope, &history()?),
        Command::Nextflow(args) => nextflow::run(&args, scope, catalog, &history()?),
        Command::Snakemake(args) => snakemake::run(&args, scope, catalog, &history()?),
        Command::Report(args) => {
            report::run(args, scope, site.prices, catalog, &grouped_history()?)
        }
        Command::Verify(args) => {
            verify::run(args, scope, site.prices, catalog, &grouped_history()?)
        }
        Command::Manuals { folder } => manuals::run(&folder),
        Command::List(args) => workloads::list(&args, scope, site.prices, &grouped_history()?),
        Command::Show { workload, format } => {
            workloads::show(&workload, format, scope, &grouped_history()?)
        }
        Command::Export { workload, format } => {
            workloads::export(workload.as_deref(), format, scope, &history()?)
        }
        Command::Forget { workload, before } => {
            workloads::forget(&workload, before, scope, &history()?)
        }
    }
}
