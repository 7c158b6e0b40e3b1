//! A cgroup's memory counters, in the same terms for v1 and v2.

use std::path::Path;

use snugfit_proto::Bytes;

use super::Version;
use crate::measure::kernel_file::{KernelFile, fields, read_field, read_number};

/// One look at a cgroup.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    /// What the kernel could not give back under pressure.
    pub(super) need: Bytes,
    /// What it could.
    pub(super) cache: Bytes,
    /// The highest usage, cache included, since the counter was reset. Absent before Linux 5.19 on v2.
    pub(super) peak: Option<Bytes>,
    /// The most that all page faults so far can have allocated.
    pub(super) faulted: Bytes,
}

/// Whether the cgroup is ours alone. On v1 a reset of the peak reaches every reader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ownership {
    Created,
    /// We are in it, so what it has counted so far was not the task.
    Borrowed,
    /// All that it has counted was the task.
    Watched,
}

pub(super) struct Counters {
    version: Version,
    stat: KernelFile,
    peak: Option<KernelFile>,
    /// What `memory.stat` leaves out: kernel memory on v1, swap on v2.
    extra: Option<KernelFile>,
    resets_peak: bool,
    /// What the counter held before we first reset it.
    earlier_peak: Option<u64>,
    faults: Faults,
}

impl Counters {
    pub(super) fn open(version: Version, folder: &Path, ownership: Ownership) -> Option<Self> {
        let (peak, extra) = match version {
            Version::V1 => ("memory.max_usage_in_bytes", "memory.kmem.usage_in_bytes"),
            Version::V2 => ("memory.peak", "memory.swap.current"),
        };
        // From Linux 6.12, v2 resets the peak for one descriptor. Only trying tells.
        let may_reset = version == Version::V2 || ownership == Ownership::Created;
        let earlier_peak =
            read_number(folder.join(peak)).filter(|_| ownership == Ownership::Watched);
        let resettable = KernelFile::open_writable(folder.join(peak))
            .filter(|file| may_reset && file.write("0"));
        Some(Self {
            version,
            stat: KernelFile::open(folder.join("memory.stat"))?,
            resets_peak: resettable.is_some(),
            earlier_peak,
            peak: resettable.or_else(|| KernelFile::open(folder.join(peak))),
            extra: KernelFile::open(folder.join(extra)),
            faults: Faults::new(),
        })
    }

    pub(super) fn resets_peak(&self) -> bool {
        self.resets_peak
    }

    /// v1 does not tell `page_tables` from the kernel memory that can be reclaimed.
    pub(super) fn read(&mut self, page_tables: Bytes) -> Option<Reading> {
        let peak = self.peak.as_ref().and_then(|file| {
            let peak = file.number().max(self.earlier_peak.take());
            if self.resets_peak {
                file.write("0");
            }
            peak.map(Bytes)
        });
        let stat = self.stat.text()?;
        let extra = Bytes(
            self.extra
                .as_ref()
                .and_then(KernelFile::number)
                .unwrap_or_default(),
        );
        let stat = match self.version {
            Version::V1 => Stat::v1(&stat, extra, page_tables),
            Version::V2 => Stat::v2(&stat, extra),
        }?;
        let faulted = self.faults.bound(stat.faults, stat.huge_faults);
        Some(Reading {
            need: stat.need,
            cache: stat.cache,
            peak,
            faulted,
        })
    }
}

/// Cache comes from the file lists. The `cache` and `file` keys include shared memory, and usage
/// less need is wrong while memory is being freed.
#[derive(Debug, PartialEq, Eq)]
struct Stat {
    need: Bytes,
    cache: Bytes,
    faults: u64,
    huge_faults: Option<u64>,
}

impl Stat {
    fn v1(text: &str, kernel: Bytes, page_tables: Bytes) -> Option<Self> {
        let keys = [
            "total_rss",
            "total_pgfault",
            "total_shmem",
            "total_swap",
            "total_cache",
            "total_active_file",
            "total_inactive_file",
            "total_unevictable",
        ];
        let [anon, faults, rest @ ..] = fields(text, keys);
        let [shmem, swap, file, active, inactive, pinned] = rest.map(size);
        let locked_files = pinned.min(file - shmem - active - inactive);
        Some(Self {
            need: Bytes(anon?) + shmem + swap + locked_files + page_tables,
            cache: active + inactive + (kernel - page_tables),
            faults: faults?,
            huge_faults: None,
        })
    }

    fn v2(text: &str, swap: Bytes) -> Option<Self> {
        let keys = [
            "anon",
            "pgfault",
            "thp_fault_alloc",
            "kernel",
            "shmem",
            "sock",
            "file",
            "active_file",
            "inactive_file",
            "unevictable",
            "slab",
            "slab_reclaimable",
            "kernel_stack",
            "pagetables",
        ];
        let [anon, faults, huge_faults, kernel, rest @ ..] = fields(text, keys);
        let [
            shmem,
            sock,
            file,
            active,
            inactive,
            pinned,
            slab,
            slab_cache,
            stacks,
            tables,
        ] = rest.map(size);
        // The total came with Linux 5.18.
        let kernel = kernel.map_or(slab + stacks + tables, Bytes);
        let locked_files = pinned.min(file - shmem - active - inactive);
        Some(Self {
            need: Bytes(anon?) + shmem + sock + swap + locked_files + (kernel - slab_cache),
            cache: active + inactive + slab_cache,
            faults: faults?,
            huge_faults,
        })
    }
}

fn size(value: Option<u64>) -> Bytes {
    Bytes(value.unwrap_or_default())
}

/// Turns counts of page faults into the most that they can have allocated.
struct Faults {
    huge_page: u64,
    last_count: Option<u64>,
    machine_huge_faults: u64,
}

impl Faults {
    fn new() -> Self {
        let huge_page = read_number("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size");
        Self {
            huge_page: huge_page.unwrap_or_default(),
            last_count: None,
            machine_huge_faults: 0,
        }
    }

    /// v1 does not count huge faults, and numpy asks for huge pages. The machine's count bounds ours.
    fn bound(&mut self, faults: u64, huge_faults: Option<u64>) -> Bytes {
        if huge_faults.is_none() && self.last_count.replace(faults) != Some(faults) {
            self.machine_huge_faults = read_field("/proc/vmstat", "thp_fault_alloc").unwrap_or(0);
        }
        let huge_faults = huge_faults.unwrap_or(self.machine_huge_faults);
        crate::measure::pages(faults) + Bytes(huge_faults.saturating_mul(self.huge_page))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v1_need_has_shared_swapped_and_locked_pages_but_no_cache() {
        let text = "rss 1\ntotal_cache 5230\ntotal_rss 1000\ntotal_shmem 200\ntotal_swap 4\n\
            total_pgfault 7\ntotal_inactive_file 3000\ntotal_active_file 2000\ntotal_unevictable 90\n";
        let expected = Stat {
            need: Bytes(1236),
            cache: Bytes(5003),
            faults: 7,
            huge_faults: None,
        };
        assert_eq!(Stat::v1(text, Bytes(5), Bytes(2)), Some(expected));
    }

    #[test]
    fn v2_need_has_the_kernel_memory_that_cannot_be_reclaimed() {
        let old = "anon 1000\nfile 5200\nkernel_stack 10\npagetables 20\nshmem 200\n\
            inactive_file 5000\nslab_reclaimable 60\nslab 64\npgfault 7\nthp_fault_alloc 2\n";
        let expected = Stat {
            need: Bytes(1234),
            cache: Bytes(5060),
            faults: 7,
            huge_faults: Some(2),
        };
        assert_eq!(Stat::v2(old, Bytes(0)), Some(expected));
        let new = format!("{old}kernel 100\n");
        assert_eq!(Stat::v2(&new, Bytes(0)).unwrap().need, Bytes(1240));
    }
}
