//! Running a command so that neither it nor its caller can tell that we stand between them.

mod signals;
mod streams;
mod sys;
mod witness;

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

use self::signals::Relay;
pub use self::streams::Streams;
pub(crate) use self::{signals::HeldSignals, sys::exit_status};
use crate::measure::{self, Reaped};

pub(crate) enum StartError {
    Exec(io::Error),
    CgroupRefused,
}

/// The running command.
pub(crate) struct Child<'s> {
    pid: Pid,
    started: Instant,
    relay: Relay<'s>,
    /// Background jobs of a shell that replaced itself with us.
    inherited_children: Vec<Pid>,
}

impl<'s> Child<'s> {
    pub(crate) fn start(
        program: &OsStr,
        arguments: &[OsString],
        streams: &Streams,
        cgroup_entrance: Option<BorrowedFd<'_>>,
        signals: &'s HeldSignals,
    ) -> Result<Self, StartError> {
        // Orphans then come to us, so they stay in the tree that is measured.
        let _ = prctl::set_child_subreaper(true);
        let inherited_children = measure::own_children().unwrap_or_default();
        let mut command = Command::new(program);
        command.args(arguments).stdout(streams.stdout());
        sys::prepare(
            &mut command,
            signals.inherited(),
            cgroup_entrance.map(|fd| fd.as_raw_fd()),
        );

        let started = Instant::now();
        let child = command
            .spawn()
            .map_err(|error| match error.raw_os_error() {
                Some(sys::CGROUP_REFUSED) if cgroup_entrance.is_some() => StartError::CgroupRefused,
                _ => StartError::Exec(error),
            })?;
        let pid = Pid::from_raw(child.id().cast_signed());
        streams.let_go();
        // Only now, so that the command does not inherit it. If the kernel killed us for memory,
        // the command would die too, with no record of why. It takes privileges.
        let _ = std::fs::write("/proc/self/oom_score_adj", "-1000");
        Ok(Self {
            pid,
            started,
            relay: Relay::new(signals, pid),
            inherited_children,
        })
    }

    pub(crate) fn started(&self) -> Instant {
        self.started
    }

    /// Our children that are no part of the task.
    pub(crate) fn outsiders(&self) -> Vec<Pid> {
        self.inherited_children
            .iter()
            .copied()
            .chain(self.relay.witness())
            .collect()
    }

    /// Whether any process of the task is still with us. Ask once the command has been reaped.
    pub(crate) fn has_orphans(&self) -> bool {
        let outsiders = self.outsiders();
        measure::own_children()
            .unwrap_or_default()
            .iter()
            .any(|pid| !outsiders.contains(pid))
    }

    /// Waits up to `timeout` for signals and passes them on. True if a child has changed state.
    pub(crate) fn relay_signals(&mut self, timeout: Duration) -> io::Result<bool> {
        self.relay.wait(timeout)
    }

    /// Collects the children that have ended. Gives the command's status if it is one of them.
    pub(crate) fn reap(&mut self, mut count: impl FnMut(Reaped)) -> io::Result<Option<ExitStatus>> {
        while let Some((pid, status, usage)) = sys::next_child_event()? {
            if status.stopped_signal().is_some() || status.continued() {
                if pid == self.pid {
                    self.relay.command_is_stopped(!status.continued());
                }
            } else if self.outsiders().contains(&pid) {
                self.inherited_children.retain(|&child| child != pid);
                self.relay.forget(pid);
            } else {
                count(usage);
                if pid == self.pid {
                    return Ok(Some(status));
                }
            }
        }
        self.relay.stop_with_command();
        Ok(None)
    }
}

/// The status as a shell reports it.
pub(crate) fn shell_code(status: ExitStatus) -> i32 {
    status
        .code()
        .unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

/// Ends this process as the command ended: a shell tells death by SIGINT from an exit with 130.
pub(crate) fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // Our core dump would overwrite the command's.
        let _ = prctl::set_dumpable(false);
        signals::discard_pending();
        sys::restore_default(signal);
        sys::send(Pid::this(), signal);
        let _ = SigSet::empty().thread_set_mask();
    }
    // Also reached by PID 1, which no signal of its own can kill.
    process::exit(shell_code(status))
}
