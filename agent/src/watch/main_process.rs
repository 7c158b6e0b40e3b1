//! The main process of a container or script, and the exit code of a task that has several.

use std::{
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::{Duration, Instant},
};

use nix::unistd::Pid;

use super::docker::DockerRecord;
use crate::kernel::{
    exits::{KILLED, TERMINATED, open_pidfd, shell_exit_code},
    process::Process,
    sys::pidfd_exit_status,
};

/// A batch service stops a background runnable within this time after the last other runnable ends.
/// A later stop may have had another cause.
const BACKGROUND_STOP_WINDOW: Duration = Duration::from_secs(2);

pub(super) struct MainProcess {
    pub(super) pid: Pid,
    started: Instant,
    pub(super) ended: Option<Instant>,
    pub(super) exit_code: Option<i32>,
    /// A descriptor that wakes the agent when the process ends, while its cgroup can still be read.
    pidfd: Option<OwnedFd>,
    docker: Option<DockerRecord>,
    /// Whether Docker has recorded a kill for lack of memory in this process's container.
    pub(super) was_killed_for_memory: bool,
}

impl MainProcess {
    pub(super) fn new(process: &Process, docker: Option<DockerRecord>) -> Self {
        Self {
            pid: process.pid,
            started: process.started(),
            ended: None,
            exit_code: None,
            pidfd: open_pidfd(process.pid),
            docker,
            was_killed_for_memory: false,
        }
    }

    /// Returns the pidfd while the process runs. Afterwards it would be readable for ever.
    pub(super) fn running_pidfd(&self) -> Option<BorrowedFd<'_>> {
        if self.ended.is_some() {
            return None;
        }
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    pub(super) fn mark_ended(&mut self, now: Instant) {
        self.ended.get_or_insert(now);
    }

    /// Returns whether the exit code is known. If the kernel's process events have not given it,
    /// the pidfd and then Docker's record are asked.
    pub(super) fn fetch_exit_code(&mut self) -> bool {
        if self.exit_code.is_none()
            && let Some(pidfd) = &self.pidfd
        {
            self.exit_code = pidfd_exit_status(pidfd.as_fd()).map(shell_exit_code);
        }
        if self.exit_code.is_none() {
            self.read_docker_record();
        }
        self.exit_code.is_some()
    }

    /// Takes in what Docker has recorded of the container's end. Returns false if Docker has yet to
    /// record that.
    pub(super) fn read_docker_record(&mut self) -> bool {
        let Some(state) = self.docker.as_ref().and_then(DockerRecord::state) else {
            return true;
        };
        self.was_killed_for_memory |= state.oom_killed;
        self.exit_code = self.exit_code.or(state.exit_code());
        state.exit_code().is_some()
    }

    /// Closes the pidfd if the process has ended and its exit code is known.
    pub(super) fn close_pidfd_if_done(&mut self) {
        if self.ended.is_some() && self.pidfd.is_some() && self.fetch_exit_code() {
            self.close_pidfd();
        }
    }

    pub(super) fn close_pidfd(&mut self) {
        self.pidfd = None;
    }

    /// Returns the exit code that this process contributes to its task.
    ///
    /// A batch service stops a background runnable once the others are done, and that is not a
    /// failure. Any other kill looks much the same, so a doubtful case gives `None`.
    fn effective_exit_code(&self, all: &[Self], are_all_runnables: bool) -> Option<i32> {
        let (Some(KILLED | TERMINATED), Some(ended)) = (self.exit_code, self.ended) else {
            return self.exit_code;
        };
        let mut last_success = None;
        for other in all {
            if let Some(other_ended) = other.ended
                && other.exit_code == Some(0)
                && other.started >= self.started
                && other_ended <= ended
            {
                last_success = last_success.max(Some(other_ended));
            }
        }
        let Some(last_success) = last_success else {
            return self.exit_code;
        };
        let was_stopped_promptly = ended <= last_success + BACKGROUND_STOP_WINDOW;
        (are_all_runnables && was_stopped_promptly).then_some(0)
    }
}

/// Returns the exit code of the first process that failed, zero if all succeeded, and `None` if
/// that is unknown. `are_all_runnables` says whether a batch service started each process.
pub(super) fn task_exit_code(processes: &[MainProcess], are_all_runnables: bool) -> Option<i32> {
    let mut code_without_failure = Some(0);
    for process in processes {
        match process.effective_exit_code(processes, are_all_runnables) {
            Some(0) => {}
            Some(failure) => return Some(failure),
            None => code_without_failure = None,
        }
    }
    code_without_failure
}
