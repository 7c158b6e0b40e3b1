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
mod jsv;
mod machines;
mod manuals;
mod nextflow;
mod report;
mod results;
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
    let collector_file = config::apply(&mut cli, catalog)?;

    let Cli { command, common } = cli;
    let history = || match (common.connection(), &collector_file) {
        (Some(connection), Some(file)) => History::new(Some(connection), ChosenBy::Repository)
            .inspect(|_| config::announce_collector(connection, file)),
        (connection, _) => History::new(connection, ChosenBy::User),
    };
    let scope = common.scope();
    match command {
        Command::Advise(args) => advise::run(*args, scope, catalog, &history()?),
        Command::Check(args) => check::run(args, catalog),
        Command::Machines(args) => machines::run(args, catalog),
        Command::Catalog(args) => catalog::run(&args, catalog),
        Command::Instrument(_) if scope.is_some() => Err(Failure::ScopeHasNoEffect),
        Command::Instrument(args) => instrument::run(args, common.collector()),
        Command::Import { paths } => import::run(&paths, scope, &history()?),
        Command::Jsv(args) if args.refresh => jsv::refresh(&args, &history()?),
        Command::Jsv(args) => jsv::verify(&args, scope),
        Command::Backtest(args) => backtest::run(&args, scope, &history()?),
        Command::Nextflow(args) => nextflow::run(&args, scope, catalog, &history()?),
        Command::Snakemake(args) => snakemake::run(&args, scope, catalog, &history()?),
        Command::Report(args) => report::run(args, scope, catalog, &history()?),
        Command::Verify(args) => verify::run(args, scope, catalog, &history()?),
        Command::Manuals { folder } => manuals::run(&folder),
        Command::List(args) => workloads::list(&args, scope, &history()?),
        Command::Show { workload, format } => {
            workloads::show(&workload, format, scope, &history()?)
        }
        Command::Export { workload, format } => {
            workloads::export(workload.as_deref(), format, scope, &history()?)
        }
        Command::Forget { workload, before } => {
            workloads::forget(&workload, before, scope, &history()?)
        }
    }
}
