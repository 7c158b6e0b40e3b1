//! What /proc and the CPU clocks say about the resources that one process uses.

use std::{fs, os::unix::fs::MetadataExt, time::Duration};

use nix::{
    sched::{CpuSet, sched_getaffinity},
    time::{ClockId, clock_getcpuclockid},
    unistd::Pid,
};
use snugfit_proto::{Bytes, MilliCpu};

use super::{
    file::{entries, from_kib, name_as_text, parse_fields, read, read_record},
    machine::{from_clock_ticks, from_pages},
    process::ProcessReader,
};

/// The memory of a process, from its `status` file. Every size is zero for a zombie, which is a
/// process that has exited and waits to be reaped.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ProcessMemory {
    /// The anonymous memory, whether it is resident or swapped out.
    pub(crate) anon: Bytes,
    pub(crate) shmem: Bytes,
    pub(crate) mapped_files: Bytes,
    pub(crate) page_tables: Bytes,
    pub(crate) rss: Bytes,
    pub(crate) peak_rss: Bytes,
    pub(crate) address_space: Bytes,
    pub(crate) peak_address_space: Bytes,
}

impl ProcessMemory {
    fn parse(status: &str) -> Option<Self> {
        let keys = [
            "VmRSS", "RssAnon", "VmSwap", "RssShmem", "RssFile", "VmHWM", "VmSize", "VmPeak",
            "VmPTE",
        ];
        let [rss, anon, rest @ ..] = parse_fields(status, keys);
        let [
            swap,
            shmem,
            mapped_files,
            peak_rss,
            address_space,
            peak_address_space,
            page_tables,
        ] = rest.map(|kib| from_kib(kib.unwrap_or_default()));
        let rss = from_kib(rss?);
        // Some sandboxes do not break the resident size down, so all of it counts as anonymous.
        let resident_anon = anon.map_or(rss, from_kib);
        Some(Self {
            anon: resident_anon + swap,
            shmem,
            mapped_files,
            page_tables,
            rss,
            peak_rss,
            address_space,
            peak_address_space,
        })
    }

    /// Returns the memory that the process would need if it shared no pages with others.
    pub(crate) fn need(self) -> Bytes {
        self.anon + self.shmem
    }
}

/// The parent, page faults and CPU time of a process, from its `stat` file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProcessActivity {
    pub(crate) parent: Pid,
    /// The number of page faults that had to wait for a disk.
    pub(crate) major_faults: u64,
    /// The most memory that the process's page faults can have allocated, ignoring huge pages.
    pub(crate) faulted: Bytes,
    /// The most memory that the page faults of its reaped children can have allocated.
    pub(crate) reaped_faulted: Bytes,
    pub(crate) cpu_time: Duration,
    pub(crate) reaped_cpu_time: Duration,
}

/// The clock that counts a process's CPU time. It is exact to the nanosecond, and far cheaper to
/// read than any file.
#[derive(Clone, Copy)]
pub(crate) struct CpuClock(Option<ClockId>);

impl CpuClock {
    pub(crate) fn read(self) -> Option<Duration> {
        Some(self.0?.now().ok()?.into())
    }
}

impl ProcessReader<'_> {
    /// Returns the process's memory, or `None` if it has none because it has exited.
    pub(crate) fn memory(self) -> Option<ProcessMemory> {
        let through_thread = |thread: Pid| {
            ProcessMemory::parse(&read_record(
                self.path(format_args!("task/{thread}/status")),
            )?)
        };
        // A process whose first thread has exited shows its memory only through its other threads.
        through_thread(self.pid).or_else(|| self.threads().find_map(through_thread))
    }

    /// Returns the process's page faults and CPU time, or `None` once it has been reaped.
    pub(crate) fn activity(self) -> Option<ProcessActivity> {
        let stat = read_record(self.path("stat"))?;
        // The name stands in brackets, and may itself hold brackets and spaces.
        let (_, after_name) = stat.rsplit_once(')')?;
        // The words that are read are the fields 4 and 10 to 17 in proc_pid_stat(5).
        let mut words = after_name.split_ascii_whitespace();
        let parent = Pid::from_raw(words.nth(1)?.parse().ok()?);
        let mut words = words.skip(5);
        let mut numbers = [0u64; 8];
        for number in &mut numbers {
            *number = words.next()?.parse().ok()?;
        }
        let [
            faults,
            reaped_faults,
            major_faults,
            _,
            user,
            system,
            reaped_user,
            reaped_system,
        ] = numbers;
        Some(ProcessActivity {
            parent,
            major_faults,
            faulted: from_pages(faults),
            reaped_faulted: from_pages(reaped_faults),
            cpu_time: from_clock_ticks(user + system),
            reaped_cpu_time: from_clock_ticks(reaped_user + reaped_system),
        })
    }

    pub(crate) fn cpu_clock(self) -> CpuClock {
        CpuClock(clock_getcpuclockid(self.pid).ok())
    }

    /// Returns the process's need, with each shared page divided among the processes that map it.
    /// The kernel walks the page tables for this, which costs about 20 ms for each GiB.
    pub(crate) fn proportional_need(self) -> Option<Bytes> {
        let rollup = read(self.path("smaps_rollup"))?;
        let [anon, shmem, swap] = parse_fields(&rollup, ["Pss_Anon", "Pss_Shmem", "SwapPss"]);
        Some(from_kib(anon?) + from_kib(shmem.unwrap_or(0)) + from_kib(swap.unwrap_or(0)))
    }

    /// Returns the part of the process's anonymous memory that counts towards the processes with
    /// which it shares pages. This costs as much as [`Self::proportional_need`].
    pub(crate) fn anon_counted_elsewhere(self) -> Option<Bytes> {
        let [all, own] = parse_fields(&read(self.path("smaps_rollup"))?, ["Anonymous", "Pss_Anon"]);
        Some(from_kib(all?) - from_kib(own?))
    }

    /// Returns how much the process and its reaped children have written to anything but a disk.
    pub(crate) fn written_to_memory(self) -> Option<Bytes> {
        let [all, to_disk] = parse_fields(&read(self.path("io"))?, ["wchar", "write_bytes"]);
        Some(Bytes(all?) - Bytes(to_disk.unwrap_or(0)))
    }

    /// Returns how long one thread has been ready to run while no CPU was free for it.
    pub(crate) fn time_waited(self, thread: Pid) -> Option<Duration> {
        let schedstat = read_record(self.path(format_args!("task/{thread}/schedstat")))?;
        let nanoseconds = schedstat.split(' ').nth(1)?.parse().ok()?;
        Some(Duration::from_nanos(nanoseconds))
    }

    /// Returns the number of CPUs that the process may be scheduled on.
    pub(crate) fn usable_cpus(self) -> Option<MilliCpu> {
        let set = sched_getaffinity(self.pid).ok()?;
        let usable = (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true));
        Some(MilliCpu::cpus(usable.count() as u32))
    }

    /// Returns the space allocated to the largest file that the process has open and whose path
    /// starts with `prefix`. Files that have been deleted count too.
    pub(crate) fn largest_open_file(self, prefix: &str) -> Option<Bytes> {
        let mut largest = None;
        for descriptor in entries(&self.path("fd")) {
            let link = descriptor.path();
            if let Ok(target) = fs::read_link(&link)
                && name_as_text(target.as_os_str()).starts_with(prefix)
                && let Ok(metadata) = fs::metadata(&link)
            {
                largest = largest.max(Some(Bytes(metadata.blocks()) * 512));
            }
        }
        largest
    }
}
