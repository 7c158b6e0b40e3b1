//! Samples memory from a cgroup that holds the task and, at most, the agent.

use std::{
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};

use snugfit_proto::{Bytes, Method};

use super::{peak::MemoryPeak, peak_tracker::PeakTracker};
use crate::{
    kernel::{
        Kernel,
        cgroup::{
            CacheStat, CgroupError, Location, MemoryCounters, MemoryReading, OomCounter,
            OwnedCgroup, Ownership, Version, holds_only_agent,
        },
    },
    measure::limits::InheritedLimits,
};

/// A container whose peak counter stands still has its other counters read at most this rarely, and
/// more often while it is young.
const LONGEST_SETTLED_PAUSE: Duration = Duration::from_secs(10);
const SETTLED_PAUSE_PER_AGE: f64 = 0.5;

pub(crate) struct CgroupSampler {
    version: Version,
    counters: MemoryCounters,
    peaks: PeakTracker,
    oom: Option<OomCounter>,
    /// The agent's heap if the agent shares the cgroup with the task, and zero otherwise.
    agent_memory: Bytes,
    /// The cgroup, if the agent created it.
    owned: Option<OwnedCgroup>,
    /// When the sampling of a container began. Other cgroups are read in full at every sample.
    watched_since: Option<Instant>,
    /// Until this time, a reading is left out if the peak counter shows nothing new.
    pause_until: Instant,
}

impl CgroupSampler {
    /// Returns a sampler for a child that the agent is about to start.
    ///
    /// It creates a cgroup below the agent's own. If that fails and the agent is alone in its own
    /// cgroup, as the entry point of a container is, it samples that cgroup.
    pub(crate) fn for_child(limits: &InheritedLimits) -> Result<Self, CgroupError> {
        let kernel = limits.kernel();
        let parent = limits.memory_cgroup().ok_or(CgroupError::NotMounted)?;
        let owned = match OwnedCgroup::create(kernel, parent) {
            Ok(cgroup) => Some(cgroup),
            Err(_) if holds_only_agent(&parent.folder) => None,
            Err(error) => return Err(error),
        };
        let (folder, ownership) = match &owned {
            Some(cgroup) => (cgroup.folder(), Ownership::Created),
            None => (parent.folder.as_path(), Ownership::SharedWithAgent),
        };
        let agent_heap = match owned {
            Some(_) => Bytes(0),
            None => kernel.own_anonymous_memory().unwrap_or_default(),
        };
        let unreadable = || CgroupError::NoMemoryCounters(folder.into());
        let mut counters = MemoryCounters::open(kernel, parent.version, folder, ownership)
            .ok_or_else(unreadable)?;
        let first = counters.read(Bytes(0)).ok_or_else(unreadable)?;
        Ok(Self {
            version: parent.version,
            peaks: PeakTracker::new(first, counters.resets_peak()),
            counters,
            oom: OomCounter::for_cgroup(folder),
            // Pages that the agent touched before it was moved into this cgroup are charged to
            // another, so the agent's part cannot exceed what this cgroup holds.
            agent_memory: agent_heap.min(first.need),
            owned,
            watched_since: None,
            pause_until: Instant::now(),
        })
    }

    /// Returns a sampler for a cgroup that a container runtime created. The task may have started
    /// long ago, so everything that the cgroup has already counted is included.
    pub(in crate::measure) fn for_container(kernel: &Kernel, cgroup: &Location) -> Option<Self> {
        let counters =
            MemoryCounters::open(kernel, cgroup.version, &cgroup.folder, Ownership::Container)?;
        Some(Self {
            version: cgroup.version,
            peaks: PeakTracker::new(MemoryReading::default(), counters.resets_peak()),
            counters,
            oom: OomCounter::for_cgroup(&cgroup.folder).map(OomCounter::since_creation),
            agent_memory: Bytes(0),
            owned: None,
            watched_since: Some(Instant::now()),
            pause_until: Instant::now(),
        })
    }

    /// Returns the file through which a child joins the cgroup, or `None` if the agent is in the
    /// cgroup and its children therefore start there.
    pub(crate) fn join_file(&self) -> Option<BorrowedFd<'_>> {
        self.owned.as_ref().map(OwnedCgroup::join_file)
    }

    pub(super) fn method(&self) -> Method {
        match self.version {
            Version::V1 => Method::CgroupV1,
            Version::V2 => Method::CgroupV2,
        }
    }

    /// Returns the peak need since the previous sample. The result is `None` if the cgroup has gone,
    /// or if the need is known not to have passed its peak.
    pub(super) fn sample(&mut self, page_tables: Bytes) -> Option<Bytes> {
        if let Some(since) = self.watched_since {
            let now = Instant::now();
            let is_settled = |peak| self.peaks.is_settled_at(peak);
            if now < self.pause_until && self.counters.peek_peak().is_some_and(is_settled) {
                return None;
            }
            let pause = (now - since).mul_f64(SETTLED_PAUSE_PER_AGE);
            self.pause_until = now + pause.min(LONGEST_SETTLED_PAUSE);
        }
        let reading = self.counters.read(page_tables)?;
        Some(self.peaks.add(reading) - self.agent_memory)
    }

    pub(in crate::measure) fn end_pause(&mut self) {
        self.pause_until = Instant::now();
    }

    pub(in crate::measure) fn mirror_parent_limit(&mut self) {
        if let Some(cgroup) = &mut self.owned {
            cgroup.mirror_parent_limit();
        }
    }

    /// Returns the most that the cgroup's peak need can have been.
    pub(in crate::measure) fn upper_bound(&self) -> Bytes {
        self.peaks.upper_bound()
    }

    /// Returns whether a spike could come and go without moving the cgroup's peak counter.
    pub(in crate::measure) fn can_miss_spikes(&self) -> bool {
        self.peaks.can_miss_spikes()
    }

    pub(in crate::measure) fn oom_kills(&self) -> Option<u32> {
        self.oom.as_ref()?.kills()
    }

    /// Returns the use of the page cache at the latest reading.
    pub(in crate::measure) fn cache_stat(&self) -> Option<CacheStat> {
        self.counters.cache_stat()
    }

    pub(super) fn peak_with_cache(&self) -> Option<Bytes> {
        self.peaks.peak_with_cache()
    }

    /// Returns the task's peak.
    ///
    /// The high-water mark of the `largest_process` reveals a spike that the cache hid from the
    /// counters. That mark can include a file that was mapped only briefly, so it is capped at the
    /// upper bound that the counters give.
    pub(super) fn peak(&self, largest_process: Bytes) -> MemoryPeak {
        let lower_bound = self.peaks.lower_bound() - self.agent_memory;
        let upper_bound = self.peaks.upper_bound() - self.agent_memory;
        let need = lower_bound.max(largest_process.min(upper_bound));
        let possible = upper_bound.max(self.peaks.peak_without_cache() - self.agent_memory);
        MemoryPeak::new(need, possible)
    }
}
