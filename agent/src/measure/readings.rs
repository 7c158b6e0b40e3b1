//! The summary of everything that a probe has read.

use std::{ops::Add, time::Duration};

use snugfit_proto::{Allowance, MemoryUse, Method};

use super::{disk::DiskReadings, heap::HeapReadings, kills::KillEvidence};

/// The limits on a set of processes, and the effects that those limits have had.
#[derive(Clone, Copy, Default)]
pub(super) struct LimitReadings {
    pub(super) allowance: Allowance,
    pub(super) throttled: Option<Duration>,
}

/// The peaks and totals of a set of processes from its start until the latest sample.
#[derive(Clone, Copy)]
pub(crate) struct Readings {
    pub(super) method: Method,
    pub(super) memory: MemoryUse,
    pub(super) heaps: HeapReadings,
    pub(super) disk: DiskReadings,
    pub(super) limits: LimitReadings,
    /// The time for which threads were ready to run while no CPU was free.
    pub(super) waited: Option<Duration>,
    pub(super) kills: KillEvidence,
}

impl Readings {
    /// Returns whether a kill may be missing because a container's cgroup was removed too soon.
    pub(crate) fn may_lack_a_kill(&self) -> bool {
        self.kills.is_incomplete
    }

    /// Combines the readings of two parts of one task. The part with the higher peak gives the
    /// peak, the method and the limits.
    pub(crate) fn join(self, other: Self) -> Self {
        let (larger, smaller) = if self.memory.peak >= other.memory.peak {
            (self, other)
        } else {
            (other, self)
        };
        Self {
            method: larger.method,
            memory: join_memory(larger.memory, smaller.memory),
            heaps: larger.heaps.join(smaller.heaps),
            disk: larger.disk.join(smaller.disk),
            limits: LimitReadings {
                allowance: larger.limits.allowance,
                throttled: add_known(larger.limits.throttled, smaller.limits.throttled),
            },
            waited: add_known(larger.waited, smaller.waited),
            kills: larger.kills.join(smaller.kills),
        }
    }
}

fn join_memory(larger: MemoryUse, smaller: MemoryUse) -> MemoryUse {
    MemoryUse {
        peak_is_lower_bound: larger.peak_is_lower_bound || smaller.peak_is_lower_bound,
        peak_may_be_missed: larger.peak_may_be_missed || smaller.peak_may_be_missed,
        rss: larger.rss.max(smaller.rss),
        rss_sum: larger.rss_sum.max(smaller.rss_sum),
        with_cache: larger.with_cache.max(smaller.with_cache),
        address_space: larger.address_space.max(smaller.address_space),
        address_space_sum: larger.address_space_sum.max(smaller.address_space_sum),
        // The parts may have run together, each with its own files, so their caches are added up.
        working_set: add_known(larger.working_set, smaller.working_set),
        hidden_cache: add_known(larger.hidden_cache, smaller.hidden_cache),
        refaults: add_known(larger.refaults, smaller.refaults),
        ..larger
    }
}

/// Returns the sum of the values that are known, or `None` if neither is known.
pub(super) fn add_known<T: Add<Output = T>>(first: Option<T>, second: Option<T>) -> Option<T> {
    match (first, second) {
        (Some(first), Some(second)) => Some(first + second),
        (only, None) | (None, only) => only,
    }
}
