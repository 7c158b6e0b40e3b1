//! Running and measuring the command of `recommend FILE -- COMMAND`.

use std::{ffi::OsString, os::unix::process::ExitStatusExt, process::ExitStatus};

use nix::sys::signal::{Signal, raise};
use snugfit_agent::{Finished, MethodChoice, Run, RunError, Streams, Task};
use snugfit_proto::Workload;

use super::error::Error;
use crate::{history::History, terminal};

const INTERRUPTS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

/// Runs the program once, and records its profile under `workload`.
pub(super) fn run_and_record(
    program: &OsString,
    arguments: &[OsString],
    workload: Workload,
    history: &History,
) -> Result<(), Error> {
    let finished =
        run(program, arguments, workload).map_err(|error| Error::CannotRunCommand(error.into()))?;
    if let Some(profile) = &finished.profile {
        history.record(profile)?;
    }
    let (status, left_processes_running) = (finished.status, finished.left_processes_running);
    // Dropping the run restores the handling of signals, which has to happen before one is raised.
    drop(finished);

    if let Some(interrupt) = INTERRUPTS
        .into_iter()
        .find(|&signal| status.signal() == Some(signal as i32))
    {
        // Whoever stopped the command meant to stop this program too, before it writes anything.
        let _ = raise(interrupt);
    }
    warn_if_incomplete(status, left_processes_running);
    Ok(())
}

/// Runs and measures the program. Its output goes to stderr, which keeps stdout free for results.
pub(super) fn run(
    program: &OsString,
    arguments: &[OsString],
    workload: Workload,
) -> Result<Finished, RunError> {
    let run = Run {
        program,
        arguments,
        task: Task::local(workload),
        input: None,
        method: MethodChoice::Auto,
        streams: Streams::stdout_to_stderr(),
    };
    run.measure()
}

/// Tells the user if a run's profile does not show all that the command needs.
pub(super) fn warn_if_incomplete(status: ExitStatus, left_processes_running: bool) {
    if !status.success() {
        terminal::print_to_stderr(format_args!(
            "the command failed ({status}), so this run gives only a lower bound"
        ));
    }
    if left_processes_running {
        terminal::print_to_stderr(
            "warning: the command left processes running, and the rest of their work is not \
             measured",
        );
    }
}
