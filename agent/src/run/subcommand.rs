//! The flags of `snugfit-agent run`, and the order of its steps.

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use snugfit_proto::Bytes;

use super::{
    budget::TimeBudget,
    command::{MethodChoice, Run},
    final_profile::{self, JsonOutput},
    input,
    launch::{self, Streams},
    summary,
};
use crate::{
    kernel::Kernel,
    log,
    options::CommonOptions,
    platform::{PlatformFlags, Platforms},
    upload::{Uploader, UploaderRole},
};

/// The platform gets this share of the time budget to describe the agent's container.
const CONTAINER_LOOKUP_SHARE: f64 = 0.3;

#[derive(clap::Args)]
pub(crate) struct RunArgs {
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
    /// Print what `recommend job` says to stderr when the command has ended
    #[arg(long)]
    summary: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Runs the command and exits as it did. The function returns only if the command did not run.
pub(crate) fn run(kernel: &Kernel, args: RunArgs, common: &CommonOptions) -> ExitCode {
    let streams = Streams::inherit_all(kernel);
    let json_output = args.json.map(JsonOutput::new);
    let mut budget = TimeBudget::new();
    // clap has checked that the command is not empty.
    let program = &args.command[0];
    let platforms = Platforms::new(kernel, common.scope(), &PlatformFlags::default());
    let container = platforms
        .own_container_lookup()
        .and_then(|look_up| budget.spend(CONTAINER_LOOKUP_SHARE, |_| look_up())?)
        .unwrap_or_default();
    let run = Run {
        program,
        arguments: &args.command[1..],
        task: platforms.command_task(program, args.workload.as_deref(), &container),
        input: match args.input_bytes {
            Some(size) => Some(Bytes(size)),
            None => input::total_size(args.input, &mut budget),
        },
        method: args.method,
        streams,
    };
    let mut uploader = Uploader::new(kernel, common.connection(), UploaderRole::Run);
    let finished = match run.measure_with(kernel, Some(&mut uploader)) {
        Ok(finished) => finished,
        Err(error) => {
            log::print(&error);
            return ExitCode::from(error.exit_code());
        }
    };
    if let Some(profile) = &finished.profile {
        if profile.ran_out_of_memory() {
            let peak = profile.memory.peak.unwrap_or_default();
            log::warn(format_args!(
                "the kernel killed a process for lack of memory; the task had reached {peak}"
            ));
        }
        final_profile::deliver(profile, uploader, json_output, common.connection(), budget);
        if args.summary {
            summary::print(profile, common);
        }
    }
    // `finished` keeps signals blocked, so a late signal cannot change how the agent exits.
    launch::exit_like(finished.status)
}
