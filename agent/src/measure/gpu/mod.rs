//! Records a task's share of what `nvidia-smi` reports.

mod monitor;
mod report;

use std::{
    collections::{BTreeSet, HashSet},
    time::{Duration, Instant},
};

use nix::unistd::Pid;
use snugfit_proto::{Bytes, GpuUse};

pub(crate) use self::monitor::GpuMonitor;
use self::report::Device;
use crate::kernel::Kernel;

/// The course of the utilisation has at most this many steps. When it is full, each step doubles.
const MAX_STEPS: usize = 48;
/// A GPU on which nothing runs reports less used memory than this.
const IDLE_MEMORY: Bytes = Bytes::mib(64);
/// With a longer silence of the tool, the task's peak may have passed unseen.
const MAX_SILENCE: Duration = Duration::from_secs(5);
/// The driver may take this long to start, during which the task cannot use a GPU either.
const MAX_START: Duration = Duration::from_secs(30);

/// What a set of reports says about one way of attributing their figures to the task.
#[derive(Default)]
struct Tally {
    /// The highest memory on one GPU, and the size of that GPU.
    peak: (Bytes, Option<Bytes>),
    used: BTreeSet<usize>,
    /// The sum and the number of the readings of utilisation in each step.
    steps: Vec<(u64, u64)>,
    doublings: u32,
    /// Whether the driver withheld the memory of one of the task's processes.
    is_incomplete: bool,
}

impl Tally {
    /// Adds a report. `memory` returns what the task holds on a device, if it is there at all.
    fn add(&mut self, devices: &[Device], memory: impl Fn(&Device) -> Option<Option<Bytes>>) {
        let mut busiest = Some(0);
        for (index, device) in devices.iter().enumerate() {
            let Some(held) = memory(device) else { continue };
            self.used.insert(index);
            self.is_incomplete |= held.is_none();
            self.peak = self.peak.max((held.unwrap_or_default(), device.total));
            busiest = busiest.zip(device.busy_percent).map(|(a, b)| a.max(b));
        }
        let Some(percent) = busiest else { return };
        if self
            .steps
            .last()
            .is_none_or(|&(_, count)| count >= 1 << self.doublings)
        {
            if self.steps.len() == MAX_STEPS {
                self.steps = self
                    .steps
                    .chunks(2)
                    .map(|it| (it[0].0 + it[1].0, it[0].1 + it[1].1))
                    .collect();
                self.doublings += 1;
            }
            self.steps.push((0, 0));
        }
        if let Some((sum, count)) = self.steps.last_mut() {
            (*sum, *count) = (*sum + u64::from(percent), *count + 1);
        }
    }
}

pub(crate) struct GpuRecorder {
    monitor: GpuMonitor,
    /// Whether the driver's process ids mean the same to the agent. Older drivers give the host's.
    can_trust_ids: bool,
    last_report: (u64, Instant),
    has_gap: bool,
    reports: u64,
    started: Instant,
    /// The task's processes that have been seen on a GPU. A report may come after one has ended.
    own: HashSet<Pid>,
    /// The processes that the previous report listed.
    listed: Vec<Pid>,
    of_processes: Tally,
    of_devices: Tally,
}

impl GpuRecorder {
    pub(crate) fn new(kernel: &Kernel, monitor: GpuMonitor) -> Self {
        let now = Instant::now();
        Self {
            can_trust_ids: kernel.is_in_first_pid_namespace(),
            last_report: (monitor.latest().unwrap_or_default().number, now),
            monitor,
            has_gap: false,
            reports: 0,
            started: now,
            own: HashSet::new(),
            listed: Vec::new(),
            of_processes: Tally::default(),
            of_devices: Tally::default(),
        }
    }

    /// Returns whether a process has appeared on a GPU, so that the task's list should be fresh.
    pub(crate) fn has_new_process(&self) -> bool {
        let report = self.monitor.latest().unwrap_or_default();
        processes_in(&report.devices).any(|pid| !self.listed.contains(&pid))
    }

    /// Takes in the newest report, if there is a new one. `processes` are those of the task.
    pub(crate) fn sample(&mut self, processes: impl Iterator<Item = Pid>) {
        let report = self.monitor.latest().unwrap_or_default();
        self.has_gap |= self.last_report.1.elapsed()
            > if self.reports == 0 {
                MAX_START
            } else {
                MAX_SILENCE
            };
        if report.number <= self.last_report.0 {
            return;
        }
        self.last_report = (report.number, Instant::now());
        self.reports += 1;
        self.listed = processes_in(&report.devices).collect();
        self.own.retain(|pid| self.listed.contains(pid));
        self.own
            .extend(processes.filter(|pid| self.listed.contains(pid)));
        self.of_processes.add(&report.devices, |device| {
            let mut own = device
                .processes
                .iter()
                .filter(|(pid, _)| self.own.contains(pid))
                .peekable();
            own.peek()?;
            Some(own.map(|&(_, memory)| memory).sum())
        });
        self.of_devices.add(&report.devices, |device| {
            let is_idle =
                device.processes.is_empty() && device.used.is_some_and(|used| used < IDLE_MEMORY);
            (!is_idle).then_some(device.used)
        });
    }

    /// Returns nothing unless the tool has reported throughout, because a peak that is too low could
    /// move the task to a GPU that does not hold it.
    pub(crate) fn usage(&self) -> GpuUse {
        let is_own_known = self.can_trust_ids || !self.of_processes.used.is_empty();
        let includes_others = !is_own_known || self.of_processes.is_incomplete;
        let tally = if includes_others {
            &self.of_devices
        } else {
            &self.of_processes
        };
        if self.reports == 0
            || self.has_gap
            || tally.is_incomplete
            || self.monitor.latest().is_none()
        {
            return GpuUse::default();
        }
        let is_used = !tally.used.is_empty();
        // The work on a GPU may be the task's although its process is not, as with `docker run`.
        if !is_used && !self.of_devices.used.is_empty() {
            return GpuUse::default();
        }
        GpuUse {
            peak_memory: Some(tally.peak.0),
            watched: Some(self.last_report.1.duration_since(self.started).into()),
            memory_total: tally.peak.1,
            used: Some(tally.used.len() as u32),
            busy_percent: tally
                .steps
                .iter()
                .filter(|_| is_used)
                .map(|(sum, count)| (sum / count) as u8)
                .collect(),
            includes_others: includes_others && is_used,
        }
    }
}

fn processes_in(devices: &[Device]) -> impl Iterator<Item = Pid> {
    devices
        .iter()
        .flat_map(|device| &device.processes)
        .map(|&(pid, _)| pid)
}
