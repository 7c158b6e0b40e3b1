//! Runs a command so that neither the command nor the agent's caller can tell that the agent stands
//! between them.

mod sentinel;
mod signals;
mod streams;

use std::{
    ffi::{OsStr, OsString},
    io,
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::process::ExitStatusExt,
    },
    process::{self, Command, ExitStatus},
    time::{Duration, Instant},
};

use nix::{
    sys::{prctl, signal::SigSet},
    unistd::Pid,
};

pub(super) use self::signals::BlockedSignals;
use self::signals::SignalRelay;
pub use self::streams::Streams;
use crate::kernel::{
    Kernel,
    exits::shell_exit_code,
    sys::{self, ChildEvent, ChildUsage},
};

pub(super) enum StartError {
    /// The program could not be executed.
    Exec(io::Error),
    /// The kernel refused to move the child into its cgroup.
    CgroupRefused,
}

/// The running command.
pub(super) struct Child<'s> {
    kernel: Kernel,
    pid: Pid,
    started: Instant,
    relay: SignalRelay<'s>,
    /// The children that the agent had before the command started. They are the background jobs of
    /// a shell that replaced itself with the agent.
    inherited_children: Vec<Pid>,
}

impl<'s> Child<'s> {
    pub(super) fn start(
        kernel: &Kernel,
        program: &OsStr,
        arguments: &[OsString],
        streams: &Streams,
        cgroup_join_file: Option<BorrowedFd<'_>>,
        signals: &'s BlockedSignals,
    ) -> Result<Self, StartError> {
        // As a subreaper the agent adopts the task's orphans, so they stay in the measured tree.
        let _ = prctl::set_child_subreaper(true);
        let inherited_children = kernel.own_children().unwrap_or_default();
        let mut command = Command::new(program);
        command.args(arguments).stdout(streams.stdout());
        let join_file = cgroup_join_file.map(|file| file.as_raw_fd());
        sys::prepare_child(&mut command, signals.inherited(), join_file);

        let started = Instant::now();
        let child = command
            .spawn()
            .map_err(|error| match error.raw_os_error() {
                Some(sys::CGROUP_REFUSED) if join_file.is_some() => StartError::CgroupRefused,
                _ => StartError::Exec(error),
            })?;
        let pid = Pid::from_raw(child.id().cast_signed());
        streams.close_agent_copies();
        // If the kernel killed the agent for lack of memory, the command would die too, with no
        // record of why. The exemption comes after the spawn so that the command does not get it.
        kernel.exempt_from_oom_killer();
        Ok(Self {
            kernel: kernel.clone(),
            pid,
            started,
            relay: SignalRelay::new(kernel, signals, pid),
            inherited_children,
        })
    }

    pub(super) fn started(&self) -> Instant {
        self.started
    }

    /// Returns the agent's children that are not part of the task.
    pub(super) fn unrelated_children(&self) -> Vec<Pid> {
        let mut pids = self.inherited_children.clone();
        if let Some(sentinel) = self.relay.sentinel_pid() {
            pids.push(sentinel);
        }
        pids
    }

    /// Leaves the task's further orphans to init, because reaping thousands of them takes CPU time.
    pub(super) fn stop_adopting_orphans() {
        let _ = prctl::set_child_subreaper(false);
    }

    /// Returns whether any process of the task is left. The command must have been reaped.
    pub(super) fn has_orphans(&self) -> bool {
        let unrelated = self.unrelated_children();
        let children = self.kernel.own_children().unwrap_or_default();
        children.iter().any(|pid| !unrelated.contains(pid))
    }

    /// Waits up to `timeout` for signals, and passes them on to the command. Returns whether any
    /// child has exited, stopped or continued.
    pub(super) fn relay_signals(&mut self, timeout: Duration) -> io::Result<bool> {
        self.relay.wait(timeout)
    }

    /// Reaps the children that have exited, and passes the usage of those that belong to the task
    /// to `on_reaped`. Returns the command's status if the command is one of them.
    pub(super) fn reap(
        &mut self,
        mut on_reaped: impl FnMut(ChildUsage),
    ) -> io::Result<Option<ExitStatus>> {
        while let Some(ChildEvent { pid, status, usage }) = sys::next_child_event()? {
            if status.stopped_signal().is_some() || status.continued() {
                if pid == self.pid {
                    self.relay.set_command_stopped(!status.continued());
                }
            } else if self.unrelated_children().contains(&pid) {
                self.inherited_children.retain(|&child| child != pid);
                self.relay.note_reaped(pid);
            } else {
                on_reaped(usage);
                if pid == self.pid {
                    return Ok(Some(status));
                }
            }
        }
        self.relay.stop_with_command();
        Ok(None)
    }
}

/// Ends the agent in the way that the command ended. The way matters because a shell treats death
/// by SIGINT differently from an exit with code 130.
pub(super) fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // A core dump of the agent would overwrite that of the command.
        let _ = prctl::set_dumpable(false);
        signals::discard_pending();
        sys::restore_default_action(signal);
        sys::send_signal(Pid::this(), signal);
        let _ = SigSet::empty().thread_set_mask();
    }
    // An agent that is PID 1 gets here even after a signal, because PID 1 cannot kill itself.
    process::exit(shell_exit_code(status))
}
