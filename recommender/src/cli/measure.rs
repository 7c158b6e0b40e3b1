//! `recommend … -- COMMAND`: one run, here and now.

use std::{ffi::OsString, os::unix::process::ExitStatusExt};

use nix::sys::signal::{Signal, raise};
use snugfit_agent::{MethodChoice, Run, Streams, Task};
use snugfit_proto::Workload;

use super::Failure;
use crate::{history::History, render};

/// `command` is not empty.
pub(super) fn run(
    command: &[OsString],
    workload: Workload,
    history: &History,
) -> Result<(), Failure> {
    let run = Run {
        program: &command[0],
        arguments: &command[1..],
        task: Task::local(workload),
        input: None,
        method: MethodChoice::Auto,
        streams: Streams::stdout_to_stderr(),
    };
    let finished = run
        .measure()
        .map_err(|error| Failure::Usage(error.to_string()))?;
    finished
        .profile
        .iter()
        .try_for_each(|profile| history.record(profile))?;
    let (status, left_processes_running) = (finished.status, finished.left_processes_running);
    drop(finished);
    let interrupts = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
    if let Some(interrupt) = interrupts
        .into_iter()
        .find(|&signal| status.signal() == Some(signal as i32))
    {
        // Whoever stopped the command meant to stop us too, before anything is written.
        let _ = raise(interrupt);
    }
    if !status.success() {
        render::say(format_args!(
            "the command failed ({status}), so this run gives only a lower bound"
        ));
    }
    if left_processes_running {
        render::say(
            "warning: the command left processes running, and the rest of their work is not measured",
        );
    }
    Ok(())
}
