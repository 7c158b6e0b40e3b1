//! Samples the memory that a set of processes needs, by one of three methods.

mod cgroup;
mod peak;
mod peak_tracker;
mod proc;
mod tmpfs;
mod worker_pool;

use std::time::Duration;

use snugfit_proto::{Bytes, MemoryUse, Method, PeakBasis};

pub(crate) use self::{cgroup::CgroupSampler, worker_pool::SharedStore};
use self::{peak::MemoryPeak, proc::ProcSampler, worker_pool::WorkerPoolSampler};
use super::tree::ProcessTree;
use crate::kernel::Kernel;

/// A cgroup is sampled at this interval while its peak counter could miss a spike.
const CGROUP_FAST_INTERVAL: Duration = Duration::from_millis(50);
/// A process tree is sampled at this interval while its memory is changing.
const PROC_CHANGING_INTERVAL: Duration = Duration::from_millis(20);
/// A process tree is sampled at this interval while its memory is steady.
const PROC_STEADY_INTERVAL: Duration = Duration::from_millis(100);
/// A pool of workers is sampled as often as Ray's own memory monitor samples it.
const WORKER_POOL_INTERVAL: Duration = Duration::from_millis(250);

pub(super) enum MemorySampler {
    Cgroup(Box<CgroupSampler>),
    Proc(ProcSampler),
    WorkerPool(WorkerPoolSampler),
}

/// The result of one sample.
pub(crate) struct MemorySample {
    /// The peak need since the previous sample. It is `None` if nothing was read, because the need
    /// cannot have changed or the cgroup has gone.
    pub(crate) need: Option<Bytes>,
    /// The longest time that may pass until the next sample, or `None` if any interval will do.
    pub(crate) max_interval: Option<Duration>,
}

impl MemorySampler {
    pub(super) fn from_cgroup(cgroup: CgroupSampler) -> Self {
        Self::Cgroup(Box::new(cgroup))
    }

    pub(super) fn from_proc(kernel: &Kernel) -> Self {
        Self::Proc(ProcSampler::new(kernel))
    }

    pub(super) fn from_worker_pool(store: Option<SharedStore>) -> Self {
        Self::WorkerPool(WorkerPoolSampler::new(store))
    }

    pub(super) fn cgroup(&self) -> Option<&CgroupSampler> {
        match self {
            Self::Cgroup(cgroup) => Some(cgroup),
            Self::Proc(_) | Self::WorkerPool(_) => None,
        }
    }

    pub(super) fn method(&self) -> Method {
        self.cgroup().map_or(Method::Proc, CgroupSampler::method)
    }

    /// Takes one sample. A cgroup's counters are read only if `may_have_changed` is true.
    pub(super) fn sample(
        &mut self,
        tree: &mut ProcessTree,
        may_have_changed: bool,
    ) -> MemorySample {
        match self {
            Self::Cgroup(cgroup) => {
                let need = if may_have_changed {
                    cgroup.sample(tree.page_tables())
                } else {
                    None
                };
                let max_interval = cgroup.can_miss_spikes().then_some(CGROUP_FAST_INTERVAL);
                MemorySample { need, max_interval }
            }
            Self::Proc(sampler) => {
                let need = sampler.sample(tree);
                let interval = if sampler.is_changing() {
                    PROC_CHANGING_INTERVAL
                } else {
                    PROC_STEADY_INTERVAL
                };
                MemorySample {
                    need: Some(need),
                    max_interval: Some(interval),
                }
            }
            Self::WorkerPool(sampler) => MemorySample {
                need: Some(sampler.sample(tree)),
                max_interval: Some(WORKER_POOL_INTERVAL),
            },
        }
    }

    pub(super) fn peak(&self, tree: &ProcessTree) -> MemoryPeak {
        let largest_process = tree.largest_process_need();
        match self {
            Self::Cgroup(cgroup) => cgroup.peak(largest_process),
            Self::Proc(sampler) => sampler.peak(largest_process),
            Self::WorkerPool(sampler) => sampler.peak(largest_process),
        }
    }

    /// Returns every measure of memory that a profile holds.
    pub(super) fn memory_use(&self, tree: &ProcessTree) -> MemoryUse {
        let peak = self.peak(tree);
        let peak_basis = match self {
            // Without lists of children the tree stays empty, and only `wait4` gives a size.
            Self::Proc(_) if tree.kernel().own_children().is_none() => PeakBasis::LargestProcess,
            _ => PeakBasis::Need,
        };
        MemoryUse {
            peak: Some(peak.need),
            peak_basis,
            peak_is_lower_bound: tree.is_truncated() && self.cgroup().is_none(),
            peak_may_be_missed: peak.may_be_missed,
            with_cache: self.cgroup().and_then(CgroupSampler::peak_with_cache),
            ..tree.peaks()
        }
    }
}
