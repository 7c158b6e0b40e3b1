//! Files in `/dev/shm` or another tmpfs, which take memory but belong to no process.
//!
//! Without a cgroup only the whole machine's total shows them. Its growth is charged to the task
//! as far as the task has written that much to something other than a disk.

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use super::{Tree, process};
use crate::measure::kernel_file::read_field;

pub(super) struct Tmpfs {
    machine_before: Option<Bytes>,
    /// Our own count takes in the children that we reap.
    written_before: Bytes,
    /// The most that the total has grown beyond what was charged.
    unexplained: Bytes,
    charged: Bytes,
}

impl Tmpfs {
    pub(super) fn new() -> Self {
        Self {
            machine_before: machine_total(),
            written_before: process::written_to_memory(Pid::this()),
            unexplained: Bytes(0),
            charged: Bytes(0),
        }
    }

    /// The size of the task's files that none of its processes maps.
    pub(super) fn sample(&mut self, tree: &Tree) -> Bytes {
        if tree.is_idle() {
            return self.charged;
        }
        let growth = machine_total()
            .zip(self.machine_before)
            .map(|(now, before)| now - before);
        let mapped: Bytes = tree.members.iter().map(|member| member.memory.shmem).sum();
        let unmapped = growth.unwrap_or_default() - mapped;
        self.charged = Bytes(0);
        if unmapped > Bytes::mib(1) {
            let writers = tree
                .members
                .iter()
                .map(|member| member.pid)
                .chain([Pid::this()]);
            let written =
                writers.map(process::written_to_memory).sum::<Bytes>() - self.written_before;
            self.charged = unmapped.min(written);
        }
        self.unexplained = self.unexplained.max(unmapped - self.charged);
        self.charged
    }

    pub(super) fn unexplained(&self) -> Bytes {
        self.unexplained
    }
}

fn machine_total() -> Option<Bytes> {
    Some(Bytes(read_field("/proc/meminfo", "Shmem")?) * 1024)
}
