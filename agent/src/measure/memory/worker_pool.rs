//! Samples the memory of a pool of long-lived workers, such as those of a Ray node.
//!
//! The need is the anonymous memory of every process plus one object store, which is counted once.
//! Pages that a fork shares with its parent count once too.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use super::peak::MemoryPeak;
use crate::measure::{
    rate_limit::{Priority, RateLimit},
    tree::{Member, ProcessTree},
};

/// Sharing changes slowly, so it is read this often unless a process has come or gone.
const SHARING_INTERVAL: Duration = Duration::from_secs(5);

/// An object store that is a file in tmpfs. The file is measured directly, because its contents
/// outlive the workers that wrote them and then appear in no process's memory.
#[derive(Clone, Copy)]
pub(crate) struct SharedStore {
    /// The process that keeps the file open. The file has been deleted, so it has no other path.
    pub(crate) holder: Pid,
    /// The beginning of the path that the file had.
    pub(crate) path_prefix: &'static str,
}

pub(in crate::measure) struct WorkerPoolSampler {
    store: Option<SharedStore>,
    peak: Bytes,
    /// The part of each process's anonymous memory that counts towards other processes.
    counted_elsewhere: HashMap<Pid, Bytes>,
    sharing_read_at: Option<Instant>,
    read_limit: RateLimit,
}

impl WorkerPoolSampler {
    pub(super) fn new(store: Option<SharedStore>) -> Self {
        Self {
            store,
            peak: Bytes(0),
            counted_elsewhere: HashMap::new(),
            sharing_read_at: None,
            read_limit: RateLimit::default(),
        }
    }

    /// Returns the pool's need at this moment, and sets each member's share of it.
    pub(super) fn sample(&mut self, tree: &mut ProcessTree) -> Bytes {
        if self.should_read_sharing(tree) {
            self.read_sharing(tree);
        }
        let mut private = Bytes(0);
        let mut shared = Bytes(0);
        for member in tree.members_mut() {
            member.share = self.own_anon(member) + member.memory.page_tables;
            private = private + member.share;
            shared = shared.max(member.memory.shmem);
        }
        if let Some(store) = self.store
            && let Some(size) = tree
                .kernel()
                .process(store.holder)
                .largest_open_file(store.path_prefix)
        {
            shared = shared.max(size);
        }
        let need = private + shared;
        self.peak = self.peak.max(need);
        need
    }

    fn should_read_sharing(&self, tree: &ProcessTree) -> bool {
        let members = tree.members();
        let is_known = |member: &Member| self.counted_elsewhere.contains_key(&member.pid);
        if members.len() != self.counted_elsewhere.len() || !members.iter().all(is_known) {
            return self.read_limit.allows(Priority::Urgent);
        }
        self.sharing_read_at
            .is_none_or(|at| at.elapsed() >= SHARING_INTERVAL)
            && self.read_limit.allows(Priority::Normal)
    }

    fn read_sharing(&mut self, tree: &ProcessTree) {
        let earlier = std::mem::take(&mut self.counted_elsewhere);
        self.read_limit = RateLimit::after_running(tree.kernel(), || {
            for member in tree.members() {
                // A process that shared nothing starts to share only by forking.
                let is_new_parent = |other: &Member| {
                    other.activity.parent == member.pid && !earlier.contains_key(&other.pid)
                };
                let shares_nothing = earlier.get(&member.pid) == Some(&Bytes(0))
                    && !tree.members().iter().any(is_new_parent);
                let size = if shares_nothing {
                    None
                } else {
                    tree.kernel().process(member.pid).anon_counted_elsewhere()
                };
                self.counted_elsewhere
                    .insert(member.pid, size.unwrap_or_default());
            }
        });
        self.sharing_read_at = Some(Instant::now());
    }

    fn own_anon(&self, member: &Member) -> Bytes {
        match self.counted_elsewhere.get(&member.pid) {
            Some(&elsewhere) => member.memory.anon - elsewhere,
            // A fork starts with its parent's pages, and owns only the pages that it has faulted in.
            None => member.memory.anon.min(member.activity.faulted),
        }
    }

    /// Returns the highest sample. The high-water mark of the `largest_process` may date from an
    /// earlier task, so it can cast doubt on the peak but does not raise it.
    pub(super) fn peak(&self, largest_process: Bytes) -> MemoryPeak {
        MemoryPeak::new(self.peak, largest_process)
    }
}
