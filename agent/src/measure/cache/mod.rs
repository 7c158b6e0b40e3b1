//! Measures the page cache that a task needs in order to run well, which is its *working set*.
//!
//! The working set is the file data that the task keeps mapped or reads again. A *refault* is a
//! read from disk of data that had been evicted from the cache, and shows that the cache was short.

mod mappings;
mod reads;
#[cfg(test)]
mod tests;

use std::mem;

use snugfit_proto::Bytes;

use self::{
    mappings::MappingTracker,
    reads::{ReadTotals, ReadTracker},
};
use super::{limits::InheritedLimits, tree::ProcessTree};
use crate::kernel::cgroup::CacheStat;

/// Reads of less than this are what any program spends on its libraries and settings.
const NEGLIGIBLE_READS: Bytes = Bytes::mib(32);
/// Two amounts of file data that differ by less than this share are taken to be the same data.
const SAME_DATA_TOLERANCE: f64 = 0.1;

/// The measures of a task's cache that a profile holds.
#[derive(Default)]
pub(super) struct CacheUse {
    pub(super) working_set: Option<Bytes>,
    pub(super) hidden: Option<Bytes>,
    pub(super) refaults: Option<Bytes>,
}

/// The peaks of the cache that is charged to the task's own cgroup.
#[derive(Clone, Copy, Default)]
struct CgroupPeaks {
    files: Bytes,
    active: Bytes,
    mapped: Bytes,
}

pub(super) struct CacheSampler {
    reads: ReadTracker,
    mappings: MappingTracker,
    /// Whether the agent has reaped a child that may still be listed among the processes.
    has_reaped: bool,
    /// The peaks of the task's own cgroup, or `None` if it has none.
    cgroup: Option<CgroupPeaks>,
    /// The refaults that the task's cgroup, or else the enclosing one, had counted before the task.
    refaults_before: Option<Bytes>,
    latest_refaults: Option<Bytes>,
}

impl CacheSampler {
    /// Returns a sampler for a task with its own cgroup, which had counted `refaults_before`.
    pub(super) fn with_cgroup(limits: &InheritedLimits, refaults_before: Option<Bytes>) -> Self {
        Self {
            reads: ReadTracker::new(limits.kernel(), limits.is_for_child()),
            mappings: MappingTracker::default(),
            has_reaped: false,
            cgroup: Some(CgroupPeaks::default()),
            refaults_before,
            latest_refaults: None,
        }
    }

    pub(super) fn without_cgroup(limits: &InheritedLimits) -> Self {
        Self {
            cgroup: None,
            ..Self::with_cgroup(limits, enclosing_refaults(limits))
        }
    }

    /// Takes in a sample of the processes, and the latest counters of the task's own cgroup.
    pub(super) fn sample(&mut self, tree: &ProcessTree, stat: Option<CacheStat>) {
        self.mappings.sample(tree);
        if mem::take(&mut self.has_reaped) {
            self.reads.note_reaped();
        }
        if let (Some(peaks), Some(stat)) = (&mut self.cgroup, stat) {
            let members = tree.members().iter();
            let mapped_shmem: Bytes = members.map(|member| member.memory.shmem).sum();
            let mapped = stat.mapped - stat.shmem.min(mapped_shmem);
            peaks.files = peaks.files.max(stat.files);
            peaks.active = peaks.active.max(stat.active);
            peaks.mapped = peaks.mapped.max(mapped.min(stat.files));
            self.latest_refaults = stat.refaults;
        }
    }

    /// Reads the processes' counts of bytes, which costs more than [`Self::sample`].
    pub(super) fn sample_reads(&mut self, tree: &ProcessTree) {
        self.reads.sample(tree);
    }

    /// Notes that the agent has reaped a child, and so has taken over that child's counts of bytes.
    pub(super) fn note_reaped(&mut self) {
        self.has_reaped = true;
    }

    pub(super) fn cache_use(&mut self, limits: &InheritedLimits) -> CacheUse {
        if self.cgroup.is_none() {
            self.latest_refaults = enclosing_refaults(limits).or(self.latest_refaults);
        }
        let totals = self.reads.totals();
        let refaults = self.refaults(totals);
        let Some(totals) = totals else {
            return CacheUse {
                refaults,
                ..CacheUse::default()
            };
        };
        let from_disk = totals.io.read_from_disk;
        let mut mapped = self.mappings.kept();
        // The *own* cache is what the task itself brought into memory.
        let (own_cache, own_mapped) = match self.cgroup {
            Some(peaks) => {
                mapped = mapped.max(peaks.mapped - self.mappings.streamed());
                (peaks.files, peaks.mapped)
            }
            None => (
                from_disk - refaults.unwrap_or_default() + totals.io.written_to_disk,
                from_disk.min(mapped + self.mappings.streamed()),
            ),
        };
        let first_reads = from_disk - own_mapped - refaults.unwrap_or_default();
        let mut read_again = totals.file_reads() - first_reads;
        if let Some(peaks) = self.cgroup {
            // Reads of files can be mistaken for pipe traffic, but the kernel has seen through that
            // if it has moved their pages to the active list.
            read_again = read_again.max(peaks.active.min(totals.io.read - first_reads));
        }
        let in_own_cache = read_again.min(own_cache - own_mapped.min(mapped));
        CacheUse {
            working_set: Some(mapped + in_own_cache),
            hidden: hidden_cache(limits, &totals, own_cache, read_again - in_own_cache),
            refaults,
        }
    }

    fn refaults(&self, totals: Option<ReadTotals>) -> Option<Bytes> {
        let counted = self.latest_refaults? - self.refaults_before?;
        if self.cgroup.is_some() {
            // The kernel also counts data that was evicted from an earlier task. A task that read
            // its files exactly once has read nothing twice, whatever the count says.
            return Some(match totals {
                Some(totals) if has_read_files_once(&totals) => counted - totals.seen_files,
                _ => counted,
            });
        }
        // Other work shares the enclosing cgroup, so its refaults count only as far as the task has
        // fetched more from disk than all its files hold.
        let totals = totals?;
        let files = totals.seen_files + totals.from_unseen_files;
        let mapped = self.mappings.largest_mapping() + self.mappings.streamed();
        Some(counted.min(totals.io.read_from_disk - files - mapped))
    }
}

fn enclosing_refaults(limits: &InheritedLimits) -> Option<Bytes> {
    let cgroup = limits.memory_cgroup()?;
    CacheStat::read(cgroup.version, &cgroup.folder)?.refaults
}

fn has_read_files_once(totals: &ReadTotals) -> bool {
    let difference = Bytes(totals.file_reads().0.abs_diff(totals.seen_files.0));
    difference <= totals.seen_files.scaled(SAME_DATA_TOLERANCE)
}

/// Returns the most file data that the task may be reading again from a cache that other work has
/// filled. `unexplained` is what it read from any cache, beyond the part in its working set.
fn hidden_cache(
    limits: &InheritedLimits,
    totals: &ReadTotals,
    own_cache: Bytes,
    unexplained: Bytes,
) -> Option<Bytes> {
    // A task that has fetched much from disk is taken to have fetched the files that were not seen.
    let mut files = totals.seen_files;
    if totals.io.read_from_disk < NEGLIGIBLE_READS {
        files = files + totals.from_unseen_files;
    }
    let mut hidden = unexplained.min(files - own_cache);
    if hidden < NEGLIGIBLE_READS {
        return None;
    }
    if let Some(machine_cache) = limits.kernel().machine_page_cache() {
        hidden = hidden.min(machine_cache);
    }
    Some(hidden)
}
