//! The command line of `snugfit-agent`.

use std::{
    env::{self, VarError},
    process::ExitCode,
};

use clap::{Arg, FromArgMatches, Parser, Subcommand};
use snugfit_proto::{Client, Connection};

use crate::{
    doctor::{self, DoctorArgs},
    kernel::Kernel,
    log,
    options::CommonOptions,
    run::{self, RunArgs},
    upload::{Delivery, Removal, Spool},
    watch::{self, WatchArgs},
};

const EXIT_USAGE: u8 = 2;
const EXIT_FAILED: u8 = 3;

/// Measures what a task really uses: its peak memory, and its CPU over time.
#[derive(Parser)]
#[command(
    name = "snugfit-agent",
    version,
    after_help = "Example:\n  snugfit-agent run --workload etl -- python3 load.py"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: CommonOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command and record its profile
    #[command(
        after_help = "Example:\n  snugfit-agent run --workload etl -- python3 load.py\n\n\
        Exits as the command did: 127 if it was not found, 126 if it could not be started, and \
        125 for wrong usage."
    )]
    Run(RunArgs),
    /// Find this machine's batch tasks and record each one, until stopped
    #[command(after_help = "Example:\n  sudo snugfit-agent watch --collector http://10.0.0.5:7733")]
    Watch(WatchArgs),
    /// Record the Cromwell task that runs in this folder, and print its profile
    #[command(after_help = "This is meant for Cromwell's monitoring script.\n\n\
        Example:\n  snugfit-agent monitor > monitoring.log")]
    Monitor,
    /// Say what can be measured here, and whether the collector accepts profiles
    #[command(
        after_help = "Example:\n  sudo snugfit-agent doctor --collector http://10.0.0.5:7733\n\n\
        Exits with 3 if profiles cannot be saved or the collector does not take them."
    )]
    Doctor(DoctorArgs),
    /// Send the profiles that wait in the spool to the collector
    #[command(after_help = "Example:\n  snugfit-agent flush --collector http://127.0.0.1:7733")]
    Flush,
}

/// Returns the definition of the command line, from which the manual is generated.
pub fn command() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

/// Runs `snugfit-agent`.
pub fn main() -> ExitCode {
    let is_run = env::args_os().any(|arg| arg == "run");
    let Cli { command, common } = match parse(is_run) {
        Ok(cli) => cli,
        // clap's usual code for wrong usage could be mistaken for the exit code of run's command.
        Err(error) if error.use_stderr() && is_run => {
            let _ = error.print();
            return ExitCode::from(run::EXIT_AGENT_FAILED);
        }
        Err(error) => error.exit(),
    };
    let kernel = Kernel::host();
    match command {
        Command::Run(args) => run::run(&kernel, args, &common),
        Command::Watch(args) => match watch::run(&kernel, &args, &common) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => fail(&error),
        },
        Command::Monitor => match watch::monitor::run(&kernel, &common) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => fail(&error),
        },
        Command::Doctor(args) => exit_code(doctor::run(&kernel, &args, &common)),
        Command::Flush => flush(&common),
    }
}

fn parse(is_run: bool) -> Result<Cli, clap::Error> {
    let mut definition = command();
    if is_run {
        definition = definition.mut_args(ignore_unreadable_variable);
    }
    Cli::from_arg_matches(&definition.try_get_matches()?)
}

/// Detaches a flag from its environment variable if that is not text. A job may inherit any
/// environment, and it has to run all the same.
fn ignore_unreadable_variable(flag: Arg) -> Arg {
    if let Some(name) = flag.get_env()
        && let Err(VarError::NotUnicode(_)) = env::var(name)
    {
        let name = name.display();
        log::warn(format_args!("{name} is not UTF-8 text, so it is ignored"));
        return flag.env(None);
    }
    flag
}

fn flush(common: &CommonOptions) -> ExitCode {
    let Some(connection) = common.connection() else {
        log::print(
            "there is no collector to flush to; give --collector URL or set SNUGFIT_COLLECTOR",
        );
        return ExitCode::from(EXIT_USAGE);
    };
    let delivery = match deliver_spool(connection) {
        Ok(delivery) => delivery,
        Err(error) => return fail(&error),
    };
    for problem in &delivery.problems {
        log::warn(problem);
    }
    log::print(format_args!(
        "profiles delivered: {}",
        delivery.acknowledged
    ));
    exit_code(delivery.problems.is_empty())
}

fn deliver_spool(connection: &Connection) -> anyhow::Result<Delivery> {
    let spool = Spool::from_env()?;
    Ok(spool.deliver(&Client::to(connection)?, Removal::All)?)
}

fn fail(error: &anyhow::Error) -> ExitCode {
    log::print(format_args!("{error:#}"));
    ExitCode::from(EXIT_FAILED)
}

fn exit_code(has_succeeded: bool) -> ExitCode {
    if has_succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(EXIT_FAILED)
    }
}
