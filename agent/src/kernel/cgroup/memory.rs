//! Reads a cgroup's memory counters and its memory limit.

use std::path::Path;

use snugfit_proto::Bytes;

use super::{
    cache_stat::CacheStat,
    location::{Location, Version},
    memory_stat::MemoryStat,
};
use crate::kernel::{
    file::{CounterFile, read_field, read_number},
    machine::from_pages,
    root::Kernel,
};

/// Cgroup v1 shows "no limit" as a number near 2^63, so any limit from this size up means none.
const V1_UNLIMITED: u64 = 1 << 62;

/// Returns the smallest memory limit that is set on `cgroup` or on any cgroup above it.
pub(crate) fn memory_limit(cgroup: &Location) -> Option<Bytes> {
    let limit = match cgroup.version {
        Version::V1 => read_field(
            cgroup.folder.join("memory.stat"),
            "hierarchical_memory_limit",
        )?,
        Version::V2 => cgroup
            .ancestors()
            .filter_map(|folder| read_number(folder.join("memory.max")))
            .min()?,
    };
    (limit < V1_UNLIMITED).then_some(Bytes(limit))
}

/// A cgroup's memory counters at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MemoryReading {
    /// The memory that the kernel could not reclaim under pressure.
    pub(crate) need: Bytes,
    /// The memory that the kernel could reclaim under pressure.
    pub(crate) cache: Bytes,
    /// The highest usage, cache included, since the peak counter was last reset. Cgroup v2 has no
    /// such counter before Linux 5.19.
    pub(crate) peak: Option<Bytes>,
    /// The most memory that all page faults so far can have allocated.
    pub(crate) faulted: Bytes,
}

/// Who made a cgroup, which decides whether its peak may be reset and whether its past counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ownership {
    /// The agent created the cgroup for the task, so nobody else reads its counters.
    Created,
    /// The agent itself is in the cgroup, so what the cgroup counted earlier was not the task.
    SharedWithAgent,
    /// A container runtime created the cgroup for the task, so all that it counted was the task.
    Container,
}

/// The open files from which a cgroup's memory is sampled.
pub(crate) struct MemoryCounters {
    version: Version,
    stat: CounterFile,
    peak: Option<CounterFile>,
    /// The counter for what `memory.stat` leaves out: kernel memory on v1, and swap on v2.
    extra: Option<CounterFile>,
    resets_peak: bool,
    /// The value of a container's peak counter before the agent first reset it.
    earlier_peak: Option<u64>,
    faults: FaultBound,
    cache_stat: Option<CacheStat>,
}

impl MemoryCounters {
    pub(crate) fn open(
        kernel: &Kernel,
        version: Version,
        folder: &Path,
        ownership: Ownership,
    ) -> Option<Self> {
        let (peak_name, extra_name) = match version {
            Version::V1 => ("memory.max_usage_in_bytes", "memory.kmem.usage_in_bytes"),
            Version::V2 => ("memory.peak", "memory.swap.current"),
        };
        let peak_path = folder.join(peak_name);
        let earlier_peak = match ownership {
            Ownership::Container => read_number(&peak_path),
            Ownership::Created | Ownership::SharedWithAgent => None,
        };
        // On v1 a reset affects every reader, so the agent resets only a cgroup that it created. On
        // v2 a reset affects one descriptor but needs Linux 6.12, and only trying it shows that.
        let may_reset = version == Version::V2 || ownership == Ownership::Created;
        let (peak, resets_peak) = match CounterFile::open_writable(&peak_path) {
            Some(file) if may_reset && file.write("0") => (Some(file), true),
            _ => (CounterFile::open(&peak_path), false),
        };
        Some(Self {
            version,
            stat: CounterFile::open(folder.join("memory.stat"))?,
            peak,
            extra: CounterFile::open(folder.join(extra_name)),
            resets_peak,
            earlier_peak,
            faults: FaultBound::new(kernel),
            cache_stat: None,
        })
    }

    /// Returns whether each reading resets the peak counter.
    pub(crate) fn resets_peak(&self) -> bool {
        self.resets_peak
    }

    /// Reads the counters, or returns `None` if the cgroup has been removed.
    ///
    /// The caller gives the size of the task's `page_tables`, because v1 does not separate them
    /// from the kernel memory that can be reclaimed.
    pub(crate) fn read(&mut self, page_tables: Bytes) -> Option<MemoryReading> {
        let peak = self.read_and_reset_peak();
        let text = self.stat.read()?;
        let extra = self.extra.as_ref().and_then(CounterFile::read_number);
        let extra = Bytes(extra.unwrap_or_default());
        let stat = match self.version {
            Version::V1 => MemoryStat::from_v1(&text, extra, page_tables)?,
            Version::V2 => MemoryStat::from_v2(&text, extra)?,
        };
        self.cache_stat = Some(CacheStat::parse(self.version, &text));
        Some(MemoryReading {
            need: stat.need,
            cache: stat.cache,
            peak,
            faulted: self.faults.most_allocated(stat.faults, stat.huge_faults),
        })
    }

    /// Returns the use of the page cache at the latest reading.
    pub(crate) fn cache_stat(&self) -> Option<CacheStat> {
        self.cache_stat
    }

    /// Returns the peak counter alone, which costs a fraction of a whole reading.
    pub(crate) fn peek_peak(&self) -> Option<Bytes> {
        self.peak.as_ref()?.read_number().map(Bytes)
    }

    fn read_and_reset_peak(&mut self) -> Option<Bytes> {
        let file = self.peak.as_ref()?;
        let peak = file.read_number().max(self.earlier_peak.take());
        if self.resets_peak {
            file.write("0");
        }
        peak.map(Bytes)
    }
}

/// Turns counts of page faults into the most memory that those faults can have allocated.
struct FaultBound {
    kernel: Kernel,
    huge_page_size: Option<Bytes>,
    /// The cgroup's count of faults when `machine_huge_faults` was read.
    last_faults: Option<u64>,
    machine_huge_faults: u64,
}

impl FaultBound {
    fn new(kernel: &Kernel) -> Self {
        Self {
            kernel: kernel.clone(),
            huge_page_size: kernel.huge_page_size(),
            last_faults: None,
            machine_huge_faults: 0,
        }
    }

    fn most_allocated(&mut self, faults: u64, huge_faults: Option<u64>) -> Bytes {
        let huge_faults = match huge_faults {
            Some(count) => count,
            None => self.bound_huge_faults(faults),
        };
        let Bytes(huge_page_size) = self.huge_page_size.unwrap_or_default();
        from_pages(faults) + Bytes(huge_faults.saturating_mul(huge_page_size))
    }

    /// Returns the machine's count of huge-page faults as an upper bound on the cgroup's count.
    /// Cgroup v1 does not count them, and they matter because numpy asks for huge pages.
    fn bound_huge_faults(&mut self, faults: u64) -> u64 {
        if self.last_faults != Some(faults) {
            self.last_faults = Some(faults);
            self.machine_huge_faults = self.kernel.machine_huge_faults().unwrap_or(0);
        }
        self.machine_huge_faults
    }
}
