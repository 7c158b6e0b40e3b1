//! The main process of one container or script, and what the ends of all of them say of a task.

use std::{
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::{Duration, Instant},
};

use nix::unistd::Pid;
use rustix::process::{PidfdFlags, pidfd_open};

use crate::{
    discover::{Docker, Process},
    launch::{exit_status, shell_code},
};

pub(super) const KILLED: i32 = 128 + 9;
const TERMINATED: i32 = 128 + 15;
/// A stop that comes later than this after the last runnable may have had another cause.
const PROMPTLY: Duration = Duration::from_secs(2);

pub(super) struct Step {
    pub(super) pid: Pid,
    started: Instant,
    pub(super) ended: Option<Instant>,
    pub(super) exit_code: Option<i32>,
    /// Wakes us at its end, while its cgroup can still be read. Linux has it from 5.3.
    handle: Option<OwnedFd>,
    docker: Option<Docker>,
}

impl Step {
    pub(super) fn new(main: &Process, docker: Option<Docker>) -> Self {
        let handle = rustix::process::Pid::from_raw(main.pid.as_raw())
            .and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        Self {
            pid: main.pid,
            started: main.started(),
            ended: None,
            exit_code: None,
            handle,
            docker,
        }
    }

    pub(super) fn alarm(&self) -> Option<BorrowedFd<'_>> {
        self.handle
            .as_ref()
            .filter(|_| self.ended.is_none())
            .map(AsFd::as_fd)
    }

    pub(super) fn end(&mut self, now: Instant) {
        self.ended.get_or_insert(now);
    }

    /// Its handle, or Docker's record, stands in where the kernel's events cannot be had.
    pub(super) fn has_exit_code(&mut self) -> bool {
        let from_handle = || exit_status(self.handle.as_ref()?.as_fd()).map(shell_code);
        self.exit_code = self
            .exit_code
            .or_else(from_handle)
            .or_else(|| self.docker.as_ref()?.exit_code());
        self.exit_code.is_some()
    }

    pub(super) fn is_held_past_its_end(&self) -> bool {
        self.ended.is_some() && self.handle.is_some()
    }

    pub(super) fn release(&mut self) {
        self.handle = None;
    }

    /// Batch stops a background runnable once the others are done, and that is no failure. Any
    /// other kill looks much the same, so one that only may be Batch's gives `None`.
    fn verdict(&self, all: &[Self], are_all_runnables: bool) -> Option<i32> {
        let outlived = |other: &&Self| {
            other.exit_code == Some(0) && other.started >= self.started && other.ended <= self.ended
        };
        let last_end = all
            .iter()
            .filter(outlived)
            .filter_map(|other| other.ended)
            .max();
        match (self.exit_code, last_end) {
            (Some(KILLED | TERMINATED), Some(last_end)) => {
                (are_all_runnables && self.ended <= Some(last_end + PROMPTLY)).then_some(0)
            }
            (code, _) => code,
        }
    }
}

/// The first failure's, else zero. `None` if that is not known.
pub(super) fn exit_code(steps: &[Step], are_all_runnables: bool) -> Option<i32> {
    let codes = || {
        steps
            .iter()
            .map(|step| step.verdict(steps, are_all_runnables))
    };
    codes()
        .flatten()
        .find(|&code| code != 0)
        .or_else(|| codes().all(|code| code.is_some()).then_some(0))
}
