//! Tells a signal that was sent to us alone from one that was sent to the whole job.
//!
//! Schedulers and systemd signal every process of a job. Passing such a signal on would deliver it
//! twice, and many programs take a second SIGTERM as an order to quit without saving. The kernel
//! does not say how a signal was addressed, so an idle process stands beside the command with all
//! signals blocked: what is pending there went to everyone.
//!
//! It is `cat`, not a copy of us, so that `pkill snugfit-agent` does not look like a broadcast.
//! Where there is no `cat`, every signal is passed on.

use std::{
    fs,
    process::{Child, Command, Stdio},
};

use nix::{libc::c_int, unistd::Pid};

pub(super) struct Witness {
    process: Child,
    is_reaped: bool,
}

impl Witness {
    /// It inherits our blocked signals, and ends with us because its input does.
    pub(super) fn start() -> Option<Self> {
        let mut cat = Command::new("/bin/cat");
        cat.env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Some(Self {
            process: cat.spawn().ok()?,
            is_reaped: false,
        })
    }

    pub(super) fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }

    /// The signals that it has been sent since the last call.
    pub(super) fn take_signals(&mut self) -> Vec<c_int> {
        let pending = self.pending().unwrap_or_default();
        if pending != 0 {
            // Only a new process has none pending. Without one, a signal is better doubled than lost.
            match Self::start() {
                Some(fresh) => *self = fresh,
                None => drop(self.process.kill()),
            }
        }
        (1..=64)
            .filter(|signal| pending & (1 << (signal - 1)) != 0)
            .collect()
    }

    pub(super) fn reaped(mut self) {
        self.is_reaped = true;
    }

    fn pending(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).ok()?;
        let mask = status
            .lines()
            .find_map(|line| line.strip_prefix("ShdPnd:"))?;
        u64::from_str_radix(mask.trim(), 16).ok()
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if !self.is_reaped && self.process.kill().is_ok() {
            let _ = self.process.wait();
        }
    }
}
