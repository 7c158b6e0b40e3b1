//! Relays signals to the command. A signal that reaches the agent is meant for the command, which
//! should receive it exactly once.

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

use super::sentinel::SignalSentinel;
use crate::kernel::{
    Kernel,
    sys::{self, InheritedSignals},
};

/// A sender that signals a job's processes one by one is given this long to reach the sentinel.
const SENDER_GRACE: Duration = Duration::from_millis(10);
/// A command may take this long to restore its terminal between Ctrl-Z and stopping.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// The sentinel is cleared this often, so that an old signal which was sent to it alone cannot make
/// a later signal look like a broadcast.
const SENTINEL_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// While this value lives, all signals are blocked on the current thread and collect in a queue.
pub(in crate::run) struct BlockedSignals {
    queue: SignalFd,
    inherited: InheritedSignals,
}

impl BlockedSignals {
    pub(in crate::run) fn new() -> io::Result<Self> {
        let queue = open_queue()?;
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // While SIGCHLD is ignored, the kernel discards the exit statuses of children.
        let sigchld_ignored = sys::restore_default_action(libc::SIGCHLD);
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

impl Drop for BlockedSignals {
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

/// Discards the signals that came after the command ended, which must not change how the agent
/// exits.
pub(super) fn discard_pending() {
    if let Ok(queue) = open_queue() {
        while let Ok(Some(_)) = queue.read_signal() {}
    }
}

pub(super) struct SignalRelay<'s> {
    signals: &'s BlockedSignals,
    command: Pid,
    sentinel: Option<SignalSentinel>,
    sentinel_checked: Instant,
    stop_request: Option<StopRequest>,
    is_command_stopped: bool,
}

/// A job-control signal, such as that of Ctrl-Z, which has asked the agent to stop.
struct StopRequest {
    signal: Signal,
    received: Instant,
}

impl<'s> SignalRelay<'s> {
    pub(super) fn new(kernel: &Kernel, signals: &'s BlockedSignals, command: Pid) -> Self {
        Self {
            signals,
            command,
            sentinel: SignalSentinel::start(kernel),
            sentinel_checked: Instant::now(),
            stop_request: None,
            is_command_stopped: false,
        }
    }

    pub(super) fn sentinel_pid(&self) -> Option<Pid> {
        self.sentinel.as_ref().map(SignalSentinel::pid)
    }

    /// Notes that a child has been reaped. If it was the sentinel, its id must not be used again,
    /// because the kernel may give that id to another process.
    pub(super) fn note_reaped(&mut self, pid: Pid) {
        if let Some(sentinel) = self.sentinel.take_if(|sentinel| sentinel.pid() == pid) {
            sentinel.discard_as_reaped();
        }
    }

    /// Waits up to `timeout` for signals and relays them. Returns whether SIGCHLD was among them.
    pub(super) fn wait(&mut self, timeout: Duration) -> io::Result<bool> {
        let queue = &self.signals.queue;
        let mut readable = [PollFd::new(queue.as_fd(), PollFlags::POLLIN)];
        let mut received: Vec<_> = match ppoll(&mut readable, Some(timeout.into()), None) {
            Ok(0) | Err(Errno::EINTR) => Vec::new(),
            Ok(_) => drain(queue).collect(),
            Err(error) => return Err(error.into()),
        };
        let has_any_to_relay = received.iter().any(is_for_command);
        if has_any_to_relay && self.sentinel.is_some() {
            thread::sleep(SENDER_GRACE);
            received.extend(drain(queue));
        }
        if has_any_to_relay || self.sentinel_checked.elapsed() > SENTINEL_CHECK_INTERVAL {
            let broadcast = match &mut self.sentinel {
                Some(sentinel) => sentinel.take_signals(),
                None => Vec::new(),
            };
            self.sentinel_checked = Instant::now();
            for info in received.iter().filter(|info| is_for_command(info)) {
                self.relay(info, broadcast.contains(&signal_number(info)));
            }
        }
        Ok(received
            .iter()
            .any(|info| signal_number(info) == libc::SIGCHLD))
    }

    fn relay(&mut self, info: &siginfo, was_broadcast: bool) {
        let number = signal_number(info);
        match Signal::try_from(number) {
            Ok(signal @ (Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU)) => {
                self.stop_request = Some(StopRequest {
                    signal,
                    received: Instant::now(),
                });
            }
            Ok(Signal::SIGCONT) => self.stop_request = None,
            _ => {}
        }
        let is_in_agents_group = unistd::getpgid(Some(self.command)) == Ok(unistd::getpgrp());
        let has_command_received_it =
            is_in_agents_group && (was_broadcast || is_from_terminal(info));
        if has_command_received_it {
            return;
        }
        let is_from_command = info.ssi_pid.cast_signed() == self.command.as_raw();
        if !is_from_command {
            sys::send_signal(self.command, number);
            return;
        }
        // The command meant the signal for its parent, as a server does to say that it is ready.
        let parent = unistd::getppid();
        if parent.as_raw() > 1 {
            sys::send_signal(parent, number);
        }
    }

    pub(super) fn set_command_stopped(&mut self, is_stopped: bool) {
        self.is_command_stopped = is_stopped;
    }

    /// Stops the agent if the command has stopped, so that a shell sees its job stop.
    ///
    /// The agent stops only if it was asked to stop as well. Whoever stops the command alone will
    /// also continue it alone, and would leave the agent stopped for ever.
    pub(super) fn stop_with_command(&mut self) {
        if self.is_command_stopped
            && let Some(request) = self.stop_request.take()
            && request.received.elapsed() < STOP_GRACE
        {
            // The agent stops when the raised signal is unblocked, and later resumes from there.
            let only_stop = SigSet::from(request.signal);
            let _ = signal::raise(request.signal);
            let _ = only_stop.thread_unblock();
            let _ = only_stop.thread_block();
        }
    }
}

fn signal_number(info: &siginfo) -> c_int {
    info.ssi_signo.cast_signed()
}

/// Returns false for signals that concern the agent's own children, writes or CPU time.
fn is_for_command(info: &siginfo) -> bool {
    let is_about_child = signal_number(info) == libc::SIGCHLD;
    let is_caused_by_agent = info.ssi_pid == std::process::id();
    let is_agents_cpu_limit =
        signal_number(info) == libc::SIGXCPU && info.ssi_code == libc::SI_KERNEL;
    !(is_about_child || is_caused_by_agent || is_agents_cpu_limit)
}

/// Returns whether a terminal sent the signal, in which case the whole foreground group has it.
fn is_from_terminal(info: &siginfo) -> bool {
    use libc::{SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
    info.ssi_code == libc::SI_KERNEL
        && matches!(
            signal_number(info),
            SIGINT | SIGQUIT | SIGTSTP | SIGTTIN | SIGTTOU | SIGWINCH
        )
}
