//! Watches a node of long-lived workers, such as a Ray node. Each period in which the node is busy
//! counts as one task.

use std::{
    mem,
    time::{Duration, Instant},
};

use snugfit_proto::{Bytes, MilliCpu, Outcome};

use super::{grid::SampleGrid, reporter::Reporter, task::WatchedTask};
use crate::{
    kernel::Kernel,
    measure::{Probe, Roots, SharedStore},
    platform::{Platforms, WorkerNode},
};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// A node that uses this much CPU stays busy, because its tasks may be too brief for any sample to
/// catch a worker at work.
const BUSY_CPU: MilliCpu = MilliCpu(500);

pub(super) struct NodeWatcher {
    kernel: Kernel,
    node: Box<dyn WorkerNode>,
    /// A probe that follows the node's processes whether or not the node is busy.
    activity_probe: Probe,
    last_sample: Instant,
    next_sample: Instant,
    period: Option<BusyPeriod>,
}

struct BusyPeriod {
    task: WatchedTask,
    last_busy: Instant,
    /// Whether a worker was running the user's work at the previous sample.
    was_working: bool,
    memory_limit: Option<Bytes>,
    has_reached_kill_threshold: bool,
}

impl NodeWatcher {
    pub(super) fn new(kernel: &Kernel, node: Box<dyn WorkerNode>) -> Self {
        let mut activity_probe = Probe::for_worker_pool(kernel, node.pid(), None);
        let now = Instant::now();
        activity_probe.adopt(node.pid());
        activity_probe.sample(&Roots::Adopted, true);
        Self {
            kernel: kernel.clone(),
            node,
            activity_probe,
            last_sample: now,
            next_sample: now + SAMPLE_INTERVAL,
            period: None,
        }
    }

    pub(super) fn next_sample(&self) -> Instant {
        self.next_sample
    }

    pub(super) fn has_processes(&self) -> bool {
        self.activity_probe.processes().next().is_some()
    }

    /// Adds the process by which `found` was recognised. The main daemon describes the node best,
    /// so it replaces whichever process described the node before.
    pub(super) fn add_process(&mut self, found: Box<dyn WorkerNode>, reporter: &mut Reporter) {
        let pid = found.pid();
        if found.daemon().is_some() && found.daemon() != self.node.daemon() {
            // A second daemon means that the node was restarted, perhaps under another name.
            if self.node.daemon().is_some() {
                self.end_period(reporter, true);
            }
            self.node = found;
        }
        self.activity_probe.adopt(pid);
        if let Some(period) = &mut self.period {
            period.task.adopt(pid);
        }
    }

    /// Samples the node, and starts, reports or ends its busy period as needed.
    pub(super) fn sample(
        &mut self,
        now: Instant,
        grid: SampleGrid,
        platforms: &Platforms,
        reporter: &mut Reporter,
    ) {
        let cpu_before = self.activity_probe.cpu_time();
        self.activity_probe.sample(&Roots::Adopted, true);
        let cpu_used = self.activity_probe.cpu_time() - cpu_before;
        let cpu_rate = MilliCpu::rate(cpu_used, now - self.last_sample);
        self.last_sample = now;
        self.next_sample = grid.next(now, SAMPLE_INTERVAL);

        let is_working = self.is_working();
        let has_processes = self.has_processes();
        // CPU use alone starts no period. The node's own start takes CPU too, and a period with
        // nothing else in it would look like a tiny successful task.
        if is_working && self.period.is_none() {
            self.period = Some(self.start_period(platforms, now));
        }
        let Some(period) = &mut self.period else {
            return;
        };
        if is_working || cpu_rate >= BUSY_CPU {
            period.last_busy = now;
        }
        period.task.sample(now, grid);
        let has_just_reached_threshold = !period.has_reached_kill_threshold
            && self
                .node
                .is_at_kill_threshold(period.task.need(), period.memory_limit);
        period.has_reached_kill_threshold |= has_just_reached_threshold;
        let was_working = mem::replace(&mut period.was_working, is_working);

        if !has_processes {
            self.end_period(reporter, was_working);
        } else if now - period.last_busy >= self.node.idle_timeout() {
            self.end_period(reporter, false);
        } else if period.task.take_due_checkpoint(now) || has_just_reached_threshold {
            self.report_so_far(reporter);
        }
    }

    fn is_working(&self) -> bool {
        self.activity_probe
            .processes()
            .any(|pid| self.node.is_working(pid))
    }

    fn start_period(&self, platforms: &Platforms, now: Instant) -> BusyPeriod {
        let store = self.node.daemon().map(|holder| SharedStore {
            holder,
            path_prefix: self.node.store_path_prefix(),
        });
        let mut probe = Probe::for_worker_pool(&self.kernel, self.node.pid(), store);
        for pid in self.activity_probe.processes() {
            probe.adopt(pid);
        }
        probe.count_from_now();
        let memory_limit = probe.memory_limit();
        let identity = platforms.busy_period_task(self.node.as_ref());
        let mut task = WatchedTask::new(&self.kernel, identity, now, &probe);
        task.add_part(probe, Roots::Adopted, None);
        BusyPeriod {
            task,
            last_busy: now,
            was_working: true,
            memory_limit,
            has_reached_kill_threshold: false,
        }
    }

    /// Ends the busy period because the agent is stopping.
    pub(super) fn stop(&mut self, reporter: &mut Reporter) {
        self.end_period(reporter, self.is_working());
    }

    /// Makes a checkpoint of the busy period, if there is one.
    pub(super) fn report_so_far(&mut self, reporter: &mut Reporter) {
        self.report(reporter, false);
    }

    /// Ends and reports the busy period. A period that `is_interrupted` in the middle of its work
    /// has not shown all that it needs, so its peak is only a lower bound.
    fn end_period(&mut self, reporter: &mut Reporter, is_interrupted: bool) {
        if let Some(period) = &mut self.period {
            period.task.close(Instant::now());
        }
        self.report(reporter, is_interrupted);
        self.period = None;
    }

    fn report(&mut self, reporter: &mut Reporter, is_interrupted: bool) {
        let Some(period) = &mut self.period else {
            return;
        };
        let is_preempted = is_interrupted && reporter.is_preempted();
        reporter.report_amended(&mut period.task, |profile| {
            if is_preempted {
                profile.outcome = Outcome::Preempted;
            }
            profile.memory.peak_is_lower_bound |=
                period.has_reached_kill_threshold || is_interrupted;
            profile.allowance.requested_cpus = self.node.declared_cpus();
        });
    }
}
