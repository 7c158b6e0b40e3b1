//! Signals that reach us are meant for the command, which should get each of them once.

use std::{
    io, iter,
    os::fd::AsFd,
    thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    libc::{self, c_int},
    poll::{PollFd, PollFlags, ppoll},
    sys::{
        signal::{self, SigSet, SigmaskHow, Signal},
        signalfd::{SfdFlags, SignalFd, siginfo},
    },
    unistd::{self, Pid},
};

use super::{
    sys::{self, InheritedSignals},
    witness::Witness,
};

/// Time for a sender that signals a job's processes one by one to reach the witness.
const SENDER_GRACE: Duration = Duration::from_millis(10);
/// How long a command may take to tidy its terminal between Ctrl-Z and stopping.
const STOP_GRACE: Duration = Duration::from_secs(5);
const WITNESS_CHECK: Duration = Duration::from_secs(1);

/// While this lives, signals queue up and do not act on this thread.
pub(crate) struct HeldSignals {
    queue: SignalFd,
    inherited: InheritedSignals,
}

impl HeldSignals {
    pub(crate) fn hold() -> io::Result<Self> {
        let queue = open_queue()?;
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // While SIGCHLD is ignored, the kernel throws exit statuses away.
        let sigchld_ignored = sys::restore_default(libc::SIGCHLD);
        Ok(Self {
            queue,
            inherited: InheritedSignals {
                mask,
                sigchld_ignored,
            },
        })
    }

    pub(super) fn inherited(&self) -> InheritedSignals {
        self.inherited
    }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        let _ = self.inherited.mask.thread_set_mask();
    }
}

fn open_queue() -> nix::Result<SignalFd> {
    SignalFd::with_flags(
        &SigSet::all(),
        SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC,
    )
}

fn drain(queue: &SignalFd) -> impl Iterator<Item = siginfo> {
    iter::from_fn(|| queue.read_signal().ok().flatten())
}

/// Drops the signals that came after the command ended, which must not change how we exit.
pub(super) fn discard_pending() {
    if let Ok(queue) = open_queue() {
        drain(&queue).for_each(drop);
    }
}

pub(super) struct Relay<'s> {
    signals: &'s HeldSignals,
    command: Pid,
    witness: Option<Witness>,
    witness_checked: Instant,
    stop_request: Option<(Signal, Instant)>,
    command_is_stopped: bool,
}

impl<'s> Relay<'s> {
    pub(super) fn new(signals: &'s HeldSignals, command: Pid) -> Self {
        Self {
            signals,
            command,
            witness: Witness::start(),
            witness_checked: Instant::now(),
            stop_request: None,
            command_is_stopped: false,
        }
    }

    pub(super) fn witness(&self) -> Option<Pid> {
        self.witness.as_ref().map(Witness::pid)
    }

    /// Call this for a child that has been reaped, whose id may now be anyone's.
    pub(super) fn forget(&mut self, pid: Pid) {
        if let Some(witness) = self.witness.take_if(|witness| witness.pid() == pid) {
            witness.reaped();
        }
    }

    /// True if SIGCHLD came.
    pub(super) fn wait(&mut self, timeout: Duration) -> io::Result<bool> {
        let queue = &self.signals.queue;
        let mut readable = [PollFd::new(queue.as_fd(), PollFlags::POLLIN)];
        let mut received: Vec<_> = match ppoll(&mut readable, Some(timeout.into()), None) {
            Ok(0) | Err(Errno::EINTR) => Vec::new(),
            Ok(_) => drain(queue).collect(),
            Err(error) => return Err(error.into()),
        };
        let any_to_relay = received.iter().any(is_for_command);
        if any_to_relay && self.witness.is_some() {
            thread::sleep(SENDER_GRACE);
            received.extend(drain(queue));
        }
        // Checked now and then regardless, so that an old signal of its own cannot hide a new one.
        if any_to_relay || self.witness_checked.elapsed() > WITNESS_CHECK {
            let broadcast = self
                .witness
                .as_mut()
                .map(Witness::take_signals)
                .unwrap_or_default();
            self.witness_checked = Instant::now();
            for info in received.iter().filter(|info| is_for_command(info)) {
                self.relay(info, broadcast.contains(&number(info)));
            }
        }
        Ok(received.iter().any(|info| number(info) == libc::SIGCHLD))
    }

    fn relay(&mut self, info: &siginfo, was_broadcast: bool) {
        match Signal::try_from(number(info)) {
            Ok(stop @ (Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU)) => {
                self.stop_request = Some((stop, Instant::now()));
            }
            Ok(Signal::SIGCONT) => self.stop_request = None,
            _ => {}
        }
        let shares_our_group = unistd::getpgid(Some(self.command)) == Ok(unistd::getpgrp());
        let has_it_already = shares_our_group && (was_broadcast || is_from_terminal(info));
        let is_from_command = info.ssi_pid.cast_signed() == self.command.as_raw();
        match unistd::getppid() {
            _ if has_it_already => {}
            _ if !is_from_command => sys::send(self.command, number(info)),
            // The command meant it for its parent, as servers do to say that they are ready.
            parent if parent.as_raw() > 1 => sys::send(parent, number(info)),
            _ => {}
        }
    }

    pub(super) fn command_is_stopped(&mut self, stopped: bool) {
        self.command_is_stopped = stopped;
    }

    /// Stops too, so that a shell sees its job stop. Only when we were asked as well: whoever
    /// stops the command alone will wake it alone, and would leave us stopped for good.
    pub(super) fn stop_with_command(&mut self) {
        let request = self.stop_request.take_if(|_| self.command_is_stopped);
        if let Some((stop, _)) = request.filter(|(_, asked)| asked.elapsed() < STOP_GRACE) {
            let stop_only = SigSet::from(stop);
            let _ = signal::raise(stop)
                .and(stop_only.thread_unblock())
                .and(stop_only.thread_block());
        }
    }
}

fn number(info: &siginfo) -> c_int {
    info.ssi_signo.cast_signed()
}

/// Not if it is about our own children, writes or CPU time.
fn is_for_command(info: &siginfo) -> bool {
    let our_cpu_limit = number(info) == libc::SIGXCPU && info.ssi_code == libc::SI_KERNEL;
    number(info) != libc::SIGCHLD && info.ssi_pid != std::process::id() && !our_cpu_limit
}

/// The terminal sends these to the whole foreground group.
fn is_from_terminal(info: &siginfo) -> bool {
    use libc::{SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
    info.ssi_code == libc::SI_KERNEL
        && matches!(
            number(info),
            SIGINT | SIGQUIT | SIGTSTP | SIGTTIN | SIGTTOU | SIGWINCH
        )
}
