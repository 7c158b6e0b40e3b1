//! Recognises the processes through which a task hands its work to something else.

use nix::unistd::Pid;

use crate::kernel::Kernel;

const ENGINE_CLIENTS: [&str; 4] = ["docker", "podman", "nerdctl", "ctr"];
const SUBCOMMANDS_THAT_START_WORK: [&str; 5] = ["run", "start", "exec", "up", "build"];

/// Returns whether a process asks a container engine to do work, as `docker run` does. That work
/// happens outside the process's own tree.
pub(super) fn is_engine_client(kernel: &Kernel, pid: Pid) -> bool {
    let process = kernel.process(pid);
    let Some(identity) = process.identity() else {
        return false;
    };
    if !ENGINE_CLIENTS.contains(&identity.name.as_str()) {
        return false;
    }
    let command_line = process.command_line();
    command_line
        .words()
        .any(|word| SUBCOMMANDS_THAT_START_WORK.contains(&word))
}

/// Returns whether a process is a `snugfit-agent run` whose profile would not merge with that of
/// `watch`. The two have the same id only without `--workload`, and if the task `is_known_to_run`.
pub(super) fn is_separately_reporting_run(
    kernel: &Kernel,
    pid: Pid,
    is_known_to_run: bool,
) -> bool {
    let command_line = kernel.process(pid).command_line();
    if !command_line.program().ends_with("snugfit-agent") {
        return false;
    }
    let mut is_run = false;
    let mut names_workload = false;
    for word in command_line.words().take_while(|&word| word != "--") {
        is_run |= word == "run";
        names_workload |= word.starts_with("--workload");
    }
    is_run && (names_workload || !is_known_to_run)
}

/// Returns whether a process has begun to exit, which empties its command line.
pub(super) fn is_exiting(kernel: &Kernel, pid: Pid) -> bool {
    kernel.process(pid).command_line().program().is_empty()
}
