//! Holds interrupts back until the cgroups of a trial have been removed.

use std::{io, os::fd::AsFd, process, time::Duration};

use nix::{
    libc,
    poll::{PollFd, PollFlags, ppoll},
    sys::{
        signal::{SigSet, Signal, raise},
        signalfd::{SfdFlags, SignalFd},
    },
};

use crate::signals::{INTERRUPTS, heeded_interrupts};

/// A signal that asks this program to end.
#[derive(Clone, Copy)]
pub(super) struct Interrupt {
    pub(super) signal: Signal,
    /// Whether a terminal sent the signal, in which case the command has received it too.
    pub(super) is_from_terminal: bool,
}

/// While this value lives, interrupts collect in a queue. Threads that start in that time block
/// them too. An interrupt that is still in the queue when the value is dropped ends the program.
pub(super) struct Interrupts {
    blocked: SigSet,
    queue: SignalFd,
}

impl Interrupts {
    pub(super) fn block() -> io::Result<Self> {
        let blocked = SigSet::from_iter(heeded_interrupts());
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let queue = SignalFd::with_flags(&blocked, flags)?;
        blocked.thread_block()?;
        Ok(Self { blocked, queue })
    }

    /// Waits up to `timeout` for an interrupt.
    pub(super) fn wait(&self, timeout: Duration) -> Option<Interrupt> {
        let mut readable = [PollFd::new(self.queue.as_fd(), PollFlags::POLLIN)];
        let _ = ppoll(&mut readable, Some(timeout.into()), None);
        let info = self.queue.read_signal().ok()??;
        Some(Interrupt {
            signal: Signal::try_from(info.ssi_signo.cast_signed()).ok()?,
            is_from_terminal: info.ssi_code == libc::SI_KERNEL,
        })
    }

    /// Ends the program as `interrupt` would have done if it had not been held back.
    pub(super) fn exit(&self, interrupt: Interrupt) -> ! {
        let _ = self.blocked.thread_unblock();
        let _ = raise(interrupt.signal);
        // The first process of a container gets here, because it cannot kill itself.
        process::exit(128 + interrupt.signal as i32)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        let _ = self.blocked.thread_unblock();
    }
}

/// Undoes the blocking that a worker inherits, so that its command can be interrupted.
pub(super) fn unblock_inherited() {
    let _ = SigSet::from_iter(INTERRUPTS).thread_unblock();
}
