//! The command line of `snugfit-agent`.

use std::{env, ffi::OsString, path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};
use snugfit_proto::{Bytes, Client, Home};

use crate::{
    CommonOptions, MethodChoice, Removal, Run, Spool, Streams, Task,
    budget::Budget,
    courier::{Courier, Failures},
    doctor,
    handover::{JsonCopy, hand_over},
    input, launch, say, warn,
    watch::{self, WatchArgs},
};

const EXIT_USAGE: u8 = 2;
const EXIT_FAILED: u8 = 3;
/// `run` keeps its own failures apart from the command's, as `env` does.
const EXIT_RUN_USAGE: u8 = 125;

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
    /// Say what can be measured here, and whether the collector accepts profiles
    #[command(
        after_help = "Example:\n  sudo snugfit-agent doctor --collector http://10.0.0.5:7733\n\n\
        Exits with 3 if profiles cannot be saved or the collector does not take them."
    )]
    Doctor(WatchArgs),
    /// Send the profiles that wait in the spool to the collector
    #[command(after_help = "Example:\n  snugfit-agent flush --collector http://127.0.0.1:7733")]
    Flush,
}

#[derive(Args)]
struct RunArgs {
    /// The name to record it under [default: SNUGFIT_WORKLOAD, the job's id, or the program's name]
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
    /// A file or folder that the command reads, to record its size; may be repeated
    #[arg(long, value_name = "PATH")]
    input: Vec<PathBuf>,
    /// The size of the command's input, if it is not in local files
    #[arg(long, value_name = "N", conflicts_with = "input")]
    input_bytes: Option<u64>,
    /// Where to take memory readings
    #[arg(long, value_enum, default_value_t)]
    method: MethodChoice,
    /// Also write the profile to this file
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The command line, for its manual.
pub fn command() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

/// Runs `snugfit-agent`.
pub fn main() -> ExitCode {
    match Cli::try_parse() {
        Ok(Cli {
            command: Command::Run(args),
            common,
        }) => run(args, &common),
        Ok(Cli {
            command: Command::Watch(args),
            common,
        }) => match watch::run(&args, &common) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                say(format_args!("{error:#}"));
                EXIT_FAILED.into()
            }
        },
        Ok(Cli {
            command: Command::Doctor(args),
            common,
        }) => {
            if doctor::is_healthy(&args, &common) {
                ExitCode::SUCCESS
            } else {
                EXIT_FAILED.into()
            }
        }
        Ok(Cli {
            command: Command::Flush,
            common,
        }) => flush(&common),
        Err(error) if error.use_stderr() && env::args_os().any(|arg| arg == "run") => {
            let _ = error.print();
            ExitCode::from(EXIT_RUN_USAGE)
        }
        Err(error) => error.exit(),
    }
}

fn run(args: RunArgs, common: &CommonOptions) -> ExitCode {
    let streams = Streams::handed_over();
    let json = args.json.map(JsonCopy::to);
    let (program, arguments) = (&args.command[0], &args.command[1..]);
    let mut budget = Budget::new();
    let run = Run {
        program,
        arguments,
        task: Task::from_env(common.scope(), args.workload.as_deref(), program),
        input: args
            .input_bytes
            .map(Bytes)
            .or_else(|| input::size(args.input, &mut budget)),
        method: args.method,
        streams,
    };
    // The final profile will meet the same failures, and report them.
    let mut courier = Courier::new(common.connection(), Failures::Silent);
    let finished = match run.measure_with(Some(&mut courier)) {
        Ok(finished) => finished,
        Err(error) => {
            say(&error);
            return ExitCode::from(error.exit_code());
        }
    };
    if let Some(profile) = &finished.profile {
        if profile.ran_out_of_memory() {
            let peak = profile.memory.peak.unwrap_or_default();
            warn(format_args!(
                "the kernel killed a process for lack of memory; the task had reached {peak}"
            ));
        }
        hand_over(profile, courier, json, common.connection(), budget);
    }
    // `finished` still blocks signals, so one that comes now cannot change how we exit.
    launch::exit_like(finished.status)
}

fn flush(common: &CommonOptions) -> ExitCode {
    let Some(connection) = common.connection() else {
        say("there is no collector to flush to; give --collector URL or set SNUGFIT_COLLECTOR");
        return ExitCode::from(EXIT_USAGE);
    };
    let deliver = || -> anyhow::Result<_> {
        Ok(Spool::of(&Home::from_env()?).deliver(&Client::to(connection)?, Removal::All)?)
    };
    match deliver() {
        Ok(delivery) => {
            delivery.problems.iter().for_each(warn);
            say(format_args!(
                "profiles delivered: {}",
                delivery.acknowledged
            ));
            if delivery.problems.is_empty() {
                ExitCode::SUCCESS
            } else {
                EXIT_FAILED.into()
            }
        }
        Err(error) => {
            say(error);
            ExitCode::from(EXIT_FAILED)
        }
    }
}
