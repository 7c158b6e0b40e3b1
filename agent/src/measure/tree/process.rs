//! What /proc says about one process.

use std::{fs, time::Duration};

use nix::{
    time::{ClockId, clock_getcpuclockid},
    unistd::{Pid, SysconfVar, sysconf},
};
use snugfit_proto::Bytes;

use crate::measure::{
    kernel_file::{fields, read},
    pages,
};

/// From `status`. All zero for a zombie.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Memory {
    /// Resident or swapped out.
    pub(super) anon: Bytes,
    pub(super) shmem: Bytes,
    pub(super) mapped_files: Bytes,
    pub(super) page_tables: Bytes,
    pub(super) rss: Bytes,
    pub(super) peak_rss: Bytes,
    pub(super) address_space: Bytes,
    pub(super) peak_address_space: Bytes,
}

impl Memory {
    pub(super) fn of(pid: Pid) -> Self {
        // A process whose first thread has ended shows its memory only through the others.
        let through_thread =
            |thread| Self::parse(&read(format!("/proc/{pid}/task/{thread}/status"))?);
        through_thread(pid)
            .or_else(|| threads(pid).find_map(through_thread))
            .unwrap_or_default()
    }

    fn parse(status: &str) -> Option<Self> {
        let keys = [
            "VmRSS", "RssAnon", "VmSwap", "RssShmem", "RssFile", "VmHWM", "VmSize", "VmPeak",
            "VmPTE",
        ];
        let [rss, anon, rest @ ..] = fields(status, keys);
        let [
            swap,
            shmem,
            mapped_files,
            peak_rss,
            address_space,
            peak_address_space,
            page_tables,
        ] = rest.map(kib);
        // A sandbox that gives no breakdown has all of it counted.
        let anon = kib(anon.or(rss)) + swap;
        let rss = kib(Some(rss?));
        Some(Self {
            anon,
            shmem,
            mapped_files,
            page_tables,
            rss,
            peak_rss,
            address_space,
            peak_address_space,
        })
    }

    /// What it would need if it shared nothing.
    pub(super) fn need(self) -> Bytes {
        self.anon + self.shmem
    }
}

fn kib(count: Option<u64>) -> Bytes {
    Bytes(count.unwrap_or_default()) * 1024
}

/// From `stat`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Activity {
    /// The most that its page faults can have allocated, huge pages aside.
    pub(super) faulted: Bytes,
    /// The same for the children that it has reaped.
    pub(super) reaped_faulted: Bytes,
    pub(super) reaped_cpu_time: Duration,
    pub(super) cpu_time: Duration,
}

impl Activity {
    /// `None` once the process has been reaped.
    pub(super) fn of(pid: Pid) -> Option<Self> {
        let stat = read(format!("/proc/{pid}/stat"))?;
        // The name, in brackets, may itself hold brackets and spaces.
        let words = stat
            .rsplit_once(')')?
            .1
            .split_ascii_whitespace()
            .skip(7)
            .take(8);
        let numbers: Vec<u64> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let [
            faults,
            reaped_faults,
            _,
            _,
            user,
            system,
            reaped_user,
            reaped_system,
        ] = numbers.try_into().ok()?;
        let ticks_per_second = sysconf(SysconfVar::CLK_TCK).ok()??.try_into().ok()?;
        let time = |ticks| Duration::from_secs(ticks).checked_div(ticks_per_second);
        Some(Self {
            faulted: pages(faults),
            reaped_faulted: pages(reaped_faults),
            reaped_cpu_time: time(reaped_user + reaped_system)?,
            cpu_time: time(user + system)?,
        })
    }
}

/// A process's CPU time, to the nanosecond, and far cheaper to read than any file.
#[derive(Clone, Copy)]
pub(super) struct CpuClock(Option<ClockId>);

impl CpuClock {
    pub(super) fn of(pid: Pid) -> Self {
        Self(clock_getcpuclockid(pid).ok())
    }

    pub(super) fn read(self) -> Option<Duration> {
        self.0?.now().ok().map(Duration::from)
    }
}

/// Its need, with each shared page divided among the processes that map it. Costs about 20 ms per GiB.
pub(super) fn proportional_need(pid: Pid) -> Option<Bytes> {
    let rollup = read(format!("/proc/{pid}/smaps_rollup"))?;
    let [anon, shmem, swap] = fields(&rollup, ["Pss_Anon", "Pss_Shmem", "SwapPss"]);
    Some(kib(Some(anon?)) + kib(shmem) + kib(swap))
}

/// All that it and its reaped children have written, less what was bound for a disk.
pub(super) fn written_to_memory(pid: Pid) -> Bytes {
    let io = read(format!("/proc/{pid}/io")).unwrap_or_default();
    let [all, to_disk] = fields(&io, ["wchar", "write_bytes"]).map(Option::unwrap_or_default);
    Bytes(all) - Bytes(to_disk)
}

pub(super) fn threads(pid: Pid) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten();
    entries.filter_map(|entry| {
        entry
            .ok()?
            .file_name()
            .to_str()?
            .parse()
            .ok()
            .map(Pid::from_raw)
    })
}

pub(super) fn children(pid: Pid, thread: Pid) -> Option<Vec<Pid>> {
    let list = read(format!("/proc/{pid}/task/{thread}/children"))?;
    list.split_ascii_whitespace()
        .map(|word| word.parse().ok().map(Pid::from_raw))
        .collect()
}

/// How long the thread has been ready to run with no CPU to run on.
pub(super) fn time_waited(pid: Pid, thread: Pid) -> Option<Duration> {
    let schedstat = read(format!("/proc/{pid}/task/{thread}/schedstat"))?;
    Some(Duration::from_nanos(
        schedstat.split(' ').nth(1)?.parse().ok()?,
    ))
}
