//! Estimates the size of a task's files in `/dev/shm` or another tmpfs, which take memory but
//! belong to no process.
//!
//! Without a cgroup, such files show only in the machine's total of shared memory. Growth in that
//! total is charged to the task, up to the amount that the task has written to anything but a disk.

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use crate::{kernel::Kernel, measure::tree::ProcessTree};

pub(super) struct TmpfsSampler {
    /// The machine's shared memory before the task started.
    machine_total_before: Option<Bytes>,
    /// What the agent had written before the task started. The agent's count matters because the
    /// kernel adds to it the writes of each child that the agent reaps.
    agent_written_before: Bytes,
    /// The most by which the machine's total has grown beyond what was charged to the task.
    unexplained: Bytes,
    charged: Bytes,
}

impl TmpfsSampler {
    pub(super) fn new(kernel: &Kernel) -> Self {
        Self {
            machine_total_before: kernel.machine_shared_memory(),
            agent_written_before: written_by(kernel, Pid::this()),
            unexplained: Bytes(0),
            charged: Bytes(0),
        }
    }

    /// Returns the size of the task's tmpfs files that none of its processes maps.
    pub(super) fn sample(&mut self, tree: &ProcessTree) -> Bytes {
        if tree.is_idle() {
            return self.charged;
        }
        let growth = match (
            tree.kernel().machine_shared_memory(),
            self.machine_total_before,
        ) {
            (Some(current), Some(before)) => current - before,
            _ => Bytes(0),
        };
        let mapped: Bytes = tree
            .members()
            .iter()
            .map(|member| member.memory.shmem)
            .sum();
        let unmapped = growth - mapped;
        self.charged = if unmapped > Bytes::mib(1) {
            unmapped.min(self.written_by_task(tree))
        } else {
            Bytes(0)
        };
        self.unexplained = self.unexplained.max(unmapped - self.charged);
        self.charged
    }

    fn written_by_task(&self, tree: &ProcessTree) -> Bytes {
        let mut written = Bytes(0);
        for member in tree.members() {
            written = written + written_by(tree.kernel(), member.pid);
        }
        written + written_by(tree.kernel(), Pid::this()) - self.agent_written_before
    }

    pub(super) fn unexplained(&self) -> Bytes {
        self.unexplained
    }
}

fn written_by(kernel: &Kernel, pid: Pid) -> Bytes {
    kernel.process(pid).written_to_memory().unwrap_or_default()
}
