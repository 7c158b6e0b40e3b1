//! Gathers the evidence on whether the kernel has killed any of a task's processes for lack of
//! memory.
//!
//! The kernel counts such kills for each cgroup and for the machine. A count that other work shares
//! says only that something was killed, so it is matched with the deaths of the task's processes.

use std::{
    collections::HashMap,
    os::fd::{AsFd, OwnedFd},
    time::{Duration, Instant},
};

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use super::{readings::add_known, tree::ProcessTree};
use crate::kernel::{
    exits::{KILLED, open_pidfd, shell_exit_code},
    sys::pidfd_exit_status,
};

/// The kernel kills the largest process, so a process below this size is not its victim.
const SMALLEST_VICTIM: Bytes = Bytes::mib(16);
/// A victim has died within this time after its kill is counted.
const TIME_TO_DIE: Duration = Duration::from_secs(5);
/// A shared count is read at this interval, which dates each of its rises.
const COUNT_INTERVAL: Duration = Duration::from_secs(1);
/// The agent shares the task's limit on open files, so it follows only this many processes.
const MAX_PIDFDS: usize = 16;

/// What is known of the kills in one set of processes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct KillEvidence {
    /// The kills that certainly hit the task, or `None` if the kernel counts none.
    pub(super) certain: Option<u32>,
    /// Whether a large process ended for an unknown reason just after a shared count had risen.
    pub(super) has_suspect: bool,
    /// Whether a shared count rose just before the latest reading.
    pub(super) is_shared_kill_recent: bool,
    /// Whether the task had come near to its memory limit, or to the size of its machine.
    pub(super) was_near_limit: bool,
    /// Whether the task's own count vanished before its last reading, and may have risen.
    pub(super) is_incomplete: bool,
}

impl KillEvidence {
    /// Combines the evidence from two parts of one task.
    pub(super) fn join(self, other: Self) -> Self {
        Self {
            certain: add_known(self.certain, other.certain),
            has_suspect: self.has_suspect || other.has_suspect,
            is_shared_kill_recent: self.is_shared_kill_recent || other.is_shared_kill_recent,
            was_near_limit: self.was_near_limit || other.was_near_limit,
            is_incomplete: self.is_incomplete || other.is_incomplete,
        }
    }
}

/// Follows a count of kills that other work shares, and the task's processes that it may refer to.
#[derive(Default)]
pub(super) struct SharedKills {
    count: Option<u32>,
    read_at: Option<Instant>,
    rose_at: Option<Instant>,
    /// The task's first process. Its exit code is judged with the task's ending, and not here.
    main: Option<Pid>,
    /// The processes that are large enough to be a victim. From Linux 6.15 on, a pidfd tells how
    /// its process ended.
    large_processes: HashMap<Pid, Option<OwnedFd>>,
    confirmed: u32,
    has_suspect: bool,
}

impl SharedKills {
    /// Takes in a sample of the processes. `read_count` gives the kills since the task started.
    pub(super) fn sample(&mut self, tree: &ProcessTree, read_count: impl Fn() -> Option<u32>) {
        let (killed, has_unexplained_end) = self.take_ended(tree);
        let is_due = self.read_at.is_none_or(|at| at.elapsed() >= COUNT_INTERVAL);
        if is_due || killed > 0 || has_unexplained_end {
            self.record_count(read_count());
        }
        if self.has_just_risen() {
            self.confirmed = (self.confirmed + killed).min(self.count.unwrap_or(0));
            self.has_suspect |= has_unexplained_end;
        }
        if tree.has_run() {
            self.add_large_processes(tree);
        }
    }

    /// Returns how many large processes SIGKILL has ended since the previous sample, and whether any
    /// may have ended for an unknown reason.
    fn take_ended(&mut self, tree: &ProcessTree) -> (u32, bool) {
        let mut exit_codes = Vec::new();
        for pid in tree.departed() {
            if let Some(pidfd) = self.large_processes.remove(pid) {
                let status = pidfd.and_then(|pidfd| pidfd_exit_status(pidfd.as_fd()));
                exit_codes.push(status.map(shell_exit_code));
            }
        }
        // A parent may leave its dead child unreaped for any length of time.
        for member in tree
            .members()
            .iter()
            .filter(|member| member.memory.rss == Bytes(0))
        {
            if self.large_processes.remove(&member.pid).is_some() {
                let status = tree.kernel().process(member.pid).exit_status();
                exit_codes.push(status.map(shell_exit_code));
            }
        }
        // A victim can also grow and die between two samples.
        let has_unseen_end = exit_codes.is_empty() && tree.unseen_allocations() >= SMALLEST_VICTIM;
        let killed = exit_codes.iter().filter(|&&code| code == Some(KILLED));
        (
            killed.count() as u32,
            has_unseen_end || exit_codes.contains(&None),
        )
    }

    fn add_large_processes(&mut self, tree: &ProcessTree) {
        for member in tree.members() {
            let is_main = *self.main.get_or_insert(member.pid) == member.pid;
            if !is_main && member.memory.rss >= SMALLEST_VICTIM {
                let has_room = self.large_processes.len() < MAX_PIDFDS;
                self.large_processes
                    .entry(member.pid)
                    .or_insert_with(|| has_room.then(|| open_pidfd(member.pid)).flatten());
            }
        }
    }

    pub(super) fn record_count(&mut self, count: Option<u32>) {
        let now = Instant::now();
        self.read_at = Some(now);
        if count.unwrap_or(0) > self.count.unwrap_or(0) {
            self.rose_at = Some(now);
        }
        self.count = self.count.max(count);
    }

    fn has_just_risen(&self) -> bool {
        self.rose_at.is_some_and(|at| at.elapsed() <= TIME_TO_DIE)
    }

    /// Returns what the shared count says about the task.
    pub(super) fn evidence(&self) -> KillEvidence {
        KillEvidence {
            certain: self.count.and(Some(self.confirmed)),
            has_suspect: self.has_suspect,
            is_shared_kill_recent: self.has_just_risen(),
            ..KillEvidence::default()
        }
    }
}
