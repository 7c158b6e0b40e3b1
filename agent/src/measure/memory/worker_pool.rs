//! Samples the memory of a pool of long-lived workers, such as those of a Ray node.
//!
//! The workers share little apart from one object store. The need is therefore the private memory
//! of every process plus the store, which is counted once.

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use super::peak::MemoryPeak;
use crate::measure::tree::ProcessTree;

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
}

impl WorkerPoolSampler {
    pub(super) fn new(store: Option<SharedStore>) -> Self {
        Self {
            store,
            peak: Bytes(0),
        }
    }

    /// Returns the pool's need at this moment.
    pub(super) fn sample(&mut self, tree: &ProcessTree) -> Bytes {
        let mut private = Bytes(0);
        let mut shared = Bytes(0);
        for member in tree.members() {
            private = private + member.memory.anon + member.memory.page_tables;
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

    /// Returns the highest sample. The high-water mark of the `largest_process` may date from an
    /// earlier task, so it can cast doubt on the peak but does not raise it.
    pub(super) fn peak(&self, largest_process: Bytes) -> MemoryPeak {
        MemoryPeak::new(self.peak, largest_process)
    }
}
