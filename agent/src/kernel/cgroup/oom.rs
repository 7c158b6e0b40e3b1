//! Counts the processes that the kernel has killed for lack of memory.

use std::path::{Path, PathBuf};

use crate::kernel::{file::read_field, root::Kernel};

/// A count of out-of-memory kills that starts at zero when the counter is made.
pub(crate) struct OomCounter {
    file: PathBuf,
    kills_before: u64,
}

impl OomCounter {
    /// Returns a counter for the memory cgroup at `folder`, of either version.
    pub(crate) fn for_cgroup(folder: &Path) -> Option<Self> {
        Self::from_file(folder.join("memory.events"))
            .or_else(|| Self::from_file(folder.join("memory.oom_control")))
    }

    /// Returns a counter for the whole machine.
    pub(crate) fn for_machine(kernel: &Kernel) -> Option<Self> {
        Self::from_file(kernel.path("/proc/vmstat"))
    }

    fn from_file(file: PathBuf) -> Option<Self> {
        Some(Self {
            kills_before: read_field(&file, "oom_kill")?,
            file,
        })
    }

    /// Returns a counter that includes every kill since the cgroup was created.
    pub(crate) fn since_creation(self) -> Self {
        Self {
            kills_before: 0,
            ..self
        }
    }

    pub(crate) fn kills(&self) -> Option<u32> {
        let total = read_field(&self.file, "oom_kill")?;
        total.saturating_sub(self.kills_before).try_into().ok()
    }
}
