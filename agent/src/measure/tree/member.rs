//! One process of the task, followed from sample to sample.

use std::{collections::HashMap, time::Duration};

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use super::process::{self, Activity, CpuClock, Memory};

pub(super) struct Member {
    pub(super) pid: Pid,
    pub(super) activity: Activity,
    pub(super) memory: Memory,
    /// At the previous sample; `None` if it has only just been found.
    pub(super) memory_before: Option<Memory>,
    pub(super) most_mapped_files: Bytes,
    /// Its part of the task's need, as [`Shares`](super::Shares) last worked it out.
    pub(super) share: Bytes,
    /// `activity.faulted` when that share was last read or estimated afresh.
    pub(super) faulted_at_share: Bytes,
    /// It has run, and so may have forked, since its threads were last looked at.
    unexplored: bool,
    clock: CpuClock,
    clock_reading: Option<Duration>,
    thread_waits: HashMap<Pid, Duration>,
}

/// What looking at a member's threads turned up.
#[derive(Default)]
pub(super) struct Explored {
    pub(super) children: Vec<Pid>,
    /// Since the last look.
    pub(super) waited: Option<Duration>,
}

impl Member {
    pub(super) fn find(pid: Pid) -> Option<Self> {
        let clock = CpuClock::of(pid);
        let (clock_reading, activity, memory) = (clock.read(), Activity::of(pid)?, Memory::of(pid));
        Some(Self {
            pid,
            activity,
            memory,
            memory_before: None,
            most_mapped_files: memory.mapped_files,
            share: Bytes(0),
            faulted_at_share: activity.faulted,
            unexplored: true,
            clock,
            clock_reading,
            thread_waits: HashMap::new(),
        })
    }

    /// Whether it has run since the last sample; `None` if it has gone. A process that has not run
    /// cannot have grown, so an idle one costs no file reads.
    pub(super) fn refresh(&mut self) -> Option<bool> {
        self.memory_before = Some(self.memory);
        let reading = self.clock.read();
        if reading.is_some() && reading == self.clock_reading {
            return Some(false);
        }
        self.activity = Activity::of(self.pid)?;
        self.memory = Memory::of(self.pid);
        self.most_mapped_files = self.most_mapped_files.max(self.memory.mapped_files);
        (self.clock_reading, self.unexplored) = (reading, true);
        Some(true)
    }

    pub(super) fn explore(&mut self) -> Explored {
        let mut explored = Explored::default();
        if !std::mem::take(&mut self.unexplored) {
            return explored;
        }
        let earlier_waits = std::mem::take(&mut self.thread_waits);
        for thread in process::threads(self.pid) {
            explored
                .children
                .extend(process::children(self.pid, thread).unwrap_or_default());
            if let Some(waited) = process::time_waited(self.pid, thread) {
                let earlier = earlier_waits.get(&thread).copied().unwrap_or_default();
                *explored.waited.get_or_insert_default() += waited.saturating_sub(earlier);
                self.thread_waits.insert(thread, waited);
            }
        }
        explored
    }

    pub(super) fn cpu_time(&self) -> Duration {
        self.clock_reading.unwrap_or(self.activity.cpu_time)
    }

    /// The kernel's high-water mark, less mapped files.
    pub(super) fn peak_need(&self) -> Bytes {
        self.memory.peak_rss - self.most_mapped_files
    }
}
