//! Tells a signal that was sent to the agent alone from one that was sent to the whole job.
//!
//! Schedulers and systemd signal every process of a job. Relaying such a signal would deliver it
//! twice, and many programs take a second SIGTERM as an order to quit without saving. The kernel
//! does not say how a signal was addressed, so an idle process, the sentinel, runs beside the
//! command with all signals blocked. A signal that is pending for the sentinel went to every
//! process.
//!
//! The sentinel is `cat` and not a copy of the agent, so that `pkill snugfit-agent` does not look
//! like a broadcast. On a system without `cat`, every signal is relayed.

use std::process::{Child, Command, Stdio};

use nix::{libc::c_int, unistd::Pid};

use crate::kernel::Kernel;

pub(super) struct SignalSentinel {
    kernel: Kernel,
    process: Child,
    is_reaped: bool,
}

impl SignalSentinel {
    /// Starts a sentinel. It inherits the agent's blocked signals, and it exits with the agent
    /// because its input is then closed.
    pub(super) fn start(kernel: &Kernel) -> Option<Self> {
        let mut cat = Command::new("/bin/cat");
        cat.env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Some(Self {
            kernel: kernel.clone(),
            process: cat.spawn().ok()?,
            is_reaped: false,
        })
    }

    pub(super) fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }

    /// Returns the signals that have been sent to the sentinel since the previous call.
    pub(super) fn take_signals(&mut self) -> Vec<c_int> {
        let pending = self
            .kernel
            .process(self.pid())
            .pending_signals()
            .unwrap_or_default();
        if pending != 0 {
            // Pending signals can be cleared only by replacing the process. If no replacement can
            // be started, the agent does without, since a doubled signal is better than a lost one.
            match Self::start(&self.kernel) {
                Some(replacement) => *self = replacement,
                None => drop(self.process.kill()),
            }
        }
        (1..=64)
            .filter(|signal| pending & (1 << (signal - 1)) != 0)
            .collect()
    }

    /// Drops a sentinel that has already been reaped, without signalling its former id.
    pub(super) fn discard_as_reaped(mut self) {
        self.is_reaped = true;
    }
}

impl Drop for SignalSentinel {
    fn drop(&mut self) {
        if !self.is_reaped && self.process.kill().is_ok() {
            let _ = self.process.wait();
        }
    }
}
