//! Follows one process of a task from sample to sample.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    time::Duration,
};

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use crate::kernel::{
    Kernel,
    process_usage::{CpuClock, ProcessActivity, ProcessMemory},
};

pub(in crate::measure) struct Member {
    pub(in crate::measure) pid: Pid,
    pub(in crate::measure) activity: ProcessActivity,
    pub(in crate::measure) memory: ProcessMemory,
    /// The memory at the previous sample, or `None` if the process was found in the latest sample.
    pub(in crate::measure) previous_memory: Option<ProcessMemory>,
    /// The process's part of the task's need, which samplers without a cgroup keep up to date.
    pub(in crate::measure) share: Bytes,
    /// The value of `activity.faulted` when the share was last read or first estimated.
    pub(in crate::measure) faulted_at_share: Bytes,
    pub(super) peak_mapped_files: Bytes,
    /// Whether the process has run, and so may have forked, since its threads were last scanned.
    needs_thread_scan: bool,
    clock: CpuClock,
    clock_reading: Option<Duration>,
    /// The time that each thread had spent waiting for a CPU at the last scan.
    thread_waits: HashMap<Pid, Duration>,
}

/// What happened to a process between two samples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    Idle,
    Ran,
    Gone,
}

impl Member {
    /// Reads a process for the first time, or returns `None` if it has already been reaped.
    pub(super) fn read(kernel: &Kernel, pid: Pid) -> Option<Self> {
        let process = kernel.process(pid);
        let clock = process.cpu_clock();
        let clock_reading = clock.read();
        let activity = process.activity()?;
        let memory = process.memory().unwrap_or_default();
        Some(Self {
            pid,
            activity,
            memory,
            previous_memory: None,
            share: Bytes(0),
            faulted_at_share: activity.faulted,
            peak_mapped_files: memory.mapped_files,
            needs_thread_scan: true,
            clock,
            clock_reading,
            thread_waits: HashMap::new(),
        })
    }

    /// Reads the process again. A process that has used no CPU time cannot have grown, so no file
    /// is read for an idle process.
    pub(super) fn refresh(&mut self, kernel: &Kernel) -> Change {
        self.previous_memory = Some(self.memory);
        let clock_reading = self.clock.read();
        if clock_reading.is_some() && clock_reading == self.clock_reading {
            return Change::Idle;
        }
        let process = kernel.process(self.pid);
        let Some(activity) = process.activity() else {
            return Change::Gone;
        };
        self.activity = activity;
        self.memory = process.memory().unwrap_or_default();
        self.peak_mapped_files = self.peak_mapped_files.max(self.memory.mapped_files);
        self.clock_reading = clock_reading;
        self.needs_thread_scan = true;
        Change::Ran
    }

    /// Appends the children of every thread to `children`, and adds to `total_waited` the time that
    /// the threads have waited for a CPU since the previous scan. An idle process is skipped.
    pub(super) fn scan_threads(
        &mut self,
        kernel: &Kernel,
        children: &mut VecDeque<Pid>,
        total_waited: &mut Option<Duration>,
    ) {
        if !mem::take(&mut self.needs_thread_scan) {
            return;
        }
        let process = kernel.process(self.pid);
        let earlier_waits = mem::take(&mut self.thread_waits);
        for thread in process.threads() {
            children.extend(process.children(thread).unwrap_or_default());
            if let Some(waited) = process.time_waited(thread) {
                let earlier = earlier_waits.get(&thread).copied().unwrap_or_default();
                *total_waited.get_or_insert_default() += waited.saturating_sub(earlier);
                self.thread_waits.insert(thread, waited);
            }
        }
    }

    pub(in crate::measure) fn cpu_time(&self) -> Duration {
        self.clock_reading.unwrap_or(self.activity.cpu_time)
    }

    /// Returns how far above its present need the process went since the previous sample.
    pub(in crate::measure) fn spike(&self) -> Bytes {
        match self.previous_memory {
            Some(previous) if self.memory.peak_rss <= previous.peak_rss => Bytes(0),
            _ => self.peak_need() - self.memory.need(),
        }
    }

    /// Returns the kernel's high-water mark for the resident size, less the mapped files.
    pub(in crate::measure) fn peak_need(&self) -> Bytes {
        self.memory.peak_rss - self.peak_mapped_files
    }
}
