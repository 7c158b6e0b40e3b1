//! The command line of `recommend`.

mod advise;
mod args;
mod backtest;
mod browse;
mod catalog;
mod check;
mod config;
mod import;
mod instrument;
mod jsv;
mod machines;
mod manuals;
mod nextflow;
mod report;
mod results;
mod values;

use std::{env, io, process::ExitCode};

use snugfit_proto::StoreError;

use self::args::{Cli, Command};
use crate::{history::History, pipeline, prices::LoadError, terminal};

/// Of several, the highest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done = 0,
    NoAdvice = 1,
    BadInput = 2,
    StoreFailed = 3,
}

impl Exit {
    /// A history with bad lines is still used, but the exit status shows that some of it was left out.
    fn for_bad_lines(count: usize) -> Self {
        if count == 0 {
            Self::Done
        } else {
            Self::BadInput
        }
    }
}

/// What ends a whole command.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Pipeline(#[from] pipeline::Error),
    #[error(transparent)]
    Catalog(#[from] LoadError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot write the results: {0}")]
    Output(#[from] io::Error),
}

/// Runs `recommend`.
pub fn main() -> ExitCode {
    let exit = match run(Cli::from_words(env::args_os().collect())) {
        Ok(exit) => exit,
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Exit::Done,
        Err(failure) => {
            terminal::warn(&failure);
            match failure {
                Failure::Pipeline(pipeline::Error::JobNotRecorded(_)) => Exit::NoAdvice,
                Failure::Pipeline(pipeline::Error::Store(_)) => Exit::StoreFailed,
                Failure::Usage(_)
                | Failure::Output(_)
                | Failure::Pipeline(_)
                | Failure::Catalog(_) => Exit::BadInput,
                Failure::Store(_) => Exit::StoreFailed,
            }
        }
    };
    ExitCode::from(exit as u8)
}

fn run(mut cli: Cli) -> Result<Exit, Failure> {
    config::apply(&mut cli)?;
    let Cli { command, common } = cli;
    let history = || History::new(common.connection()).map_err(|error| Failure::Usage(error.0));
    let scope = common.scope();
    match command {
        Command::Advise(args) => advise::run(*args, scope, &history()?),
        Command::Check(args) => check::run(args),
        Command::Machines(args) => machines::run(&args),
        Command::Catalog(args) => catalog::run(&args),
        Command::Instrument(_) if scope.is_some() => Err(Failure::Usage(
            "--scope has no effect here; a profile has the scope that its agent was given".into(),
        )),
        Command::Instrument(args) => instrument::run(args, common.collector()),
        Command::Import { paths } => import::run(&paths, scope, &history()?),
        Command::Jsv(args) if args.refresh => jsv::refresh(&args, &history()?),
        Command::Jsv(args) => jsv::verify(&args, scope),
        Command::Backtest(args) => backtest::run(&args, scope, &history()?),
        Command::Nextflow(args) => nextflow::run(&args, scope, &history()?),
        Command::Forget { workload, before } => {
            browse::forget(&workload, before, scope, &history()?)
        }
        Command::List(args) => browse::list(&args, scope, &history()?),
        Command::Report(args) => report::run(args, scope, &history()?),
        Command::Manuals { folder } => Ok(manuals::write(&folder).map(|()| Exit::Done)?),
        Command::Show { workload, format } => browse::show(&workload, format, scope, &history()?),
        Command::Export { workload, format } => {
            browse::export(workload.as_deref(), format, scope, &history()?)
        }
    }
}
