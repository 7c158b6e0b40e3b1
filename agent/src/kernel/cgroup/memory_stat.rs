//! Divides a cgroup's `memory.stat` into the memory that the task needs and the cache.
//!
//! The cache is taken from the lists of active and inactive file pages. The keys `cache` and `file`
//! would include shared memory, and usage minus need is wrong while memory is being freed.

use snugfit_proto::Bytes;

use crate::kernel::file::parse_fields;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct MemoryStat {
    pub(super) need: Bytes,
    pub(super) cache: Bytes,
    pub(super) faults: u64,
    pub(super) huge_faults: Option<u64>,
}

impl MemoryStat {
    pub(super) fn from_v1(text: &str, kernel_memory: Bytes, page_tables: Bytes) -> Option<Self> {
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
        let [anon, faults, rest @ ..] = parse_fields(text, keys);
        let [shmem, swap, file, active, inactive, unevictable] = rest.map(optional_size);
        let locked_files = unevictable.min(file - shmem - active - inactive);
        Some(Self {
            need: Bytes(anon?) + shmem + swap + locked_files + page_tables,
            cache: active + inactive + (kernel_memory - page_tables),
            faults: faults?,
            huge_faults: None,
        })
    }

    pub(super) fn from_v2(text: &str, swap: Bytes) -> Option<Self> {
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
        let [anon, faults, huge_faults, kernel, rest @ ..] = parse_fields(text, keys);
        let [
            shmem,
            sock,
            file,
            active,
            inactive,
            unevictable,
            slab,
            slab_cache,
            stacks,
            tables,
        ] = rest.map(optional_size);
        // Before Linux 5.18 there is no total for kernel memory, so its parts are added up.
        let kernel = kernel.map_or(slab + stacks + tables, Bytes);
        let locked_files = unevictable.min(file - shmem - active - inactive);
        Some(Self {
            need: Bytes(anon?) + shmem + sock + swap + locked_files + (kernel - slab_cache),
            cache: active + inactive + slab_cache,
            faults: faults?,
            huge_faults,
        })
    }
}

/// Returns the value of a key that some kernels leave out, in which case it adds nothing to a sum.
fn optional_size(value: Option<u64>) -> Bytes {
    Bytes(value.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v1_need_has_shared_swapped_and_locked_pages_but_no_cache() {
        let text = "rss 1\ntotal_cache 5230\ntotal_rss 1000\ntotal_shmem 200\ntotal_swap 4\n\
            total_pgfault 7\ntotal_inactive_file 3000\ntotal_active_file 2000\n\
            total_unevictable 90\n";
        let expected = MemoryStat {
            need: Bytes(1236),
            cache: Bytes(5003),
            faults: 7,
            huge_faults: None,
        };
        assert_eq!(
            MemoryStat::from_v1(text, Bytes(5), Bytes(2)),
            Some(expected)
        );
    }

    #[test]
    fn v2_need_has_the_kernel_memory_that_cannot_be_reclaimed() {
        let old = "anon 1000\nfile 5200\nkernel_stack 10\npagetables 20\nshmem 200\n\
            inactive_file 5000\nslab_reclaimable 60\nslab 64\npgfault 7\nthp_fault_alloc 2\n";
        let expected = MemoryStat {
            need: Bytes(1234),
            cache: Bytes(5060),
            faults: 7,
            huge_faults: Some(2),
        };
        assert_eq!(MemoryStat::from_v2(old, Bytes(0)), Some(expected));
        let new = format!("{old}kernel 100\n");
        assert_eq!(
            MemoryStat::from_v2(&new, Bytes(0)).unwrap().need,
            Bytes(1240)
        );
    }
}
