//! Watches a node of long-lived workers, such as a Ray node. Each period in which the node is busy
//! counts as one task.

mod activity;
mod functions;
mod period;

use std::{
    thread,
    time::{Duration, Instant},
};

use nix::unistd::Pid;
use snugfit_proto::ProfileId;

use self::{activity::ActivitySampler, period::BusyPeriod};
use super::{grid::SampleGrid, reporter::Reporter, selection::Selection};
use crate::{
    kernel::Kernel,
    measure::{Probe, SharedStore},
    platform::{Platforms, Task, WorkerNode},
};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// An agent that is stopping waits this long for the evidence on its last period.
const STOP_TIMEOUT: Duration = Duration::from_millis(500);
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct NodeWatcher {
    kernel: Kernel,
    node: Box<dyn WorkerNode>,
    activity: ActivitySampler,
    last_sample: Instant,
    next_sample: Instant,
    period: Option<BusyPeriod>,
    /// The periods that have ended, and that wait for the evidence on their outcome.
    ended: Vec<BusyPeriod>,
    /// The id under which the node's container has been reported. The next period takes it over, so
    /// that the two do not count as separate runs.
    pub(super) inherited_id: Option<ProfileId>,
}

impl NodeWatcher {
    pub(super) fn new(kernel: &Kernel, node: Box<dyn WorkerNode>) -> Self {
        let now = Instant::now();
        Self {
            kernel: kernel.clone(),
            activity: ActivitySampler::new(kernel, node.pid()),
            node,
            last_sample: now,
            next_sample: now + SAMPLE_INTERVAL,
            period: None,
            ended: Vec::new(),
            inherited_id: None,
        }
    }

    pub(super) fn next_sample(&self) -> Instant {
        self.next_sample
    }

    fn has_processes(&self) -> bool {
        self.activity.processes().next().is_some()
    }

    /// Returns whether the node has gone, and all its periods have been reported.
    pub(super) fn is_finished(&self) -> bool {
        !self.has_processes() && self.ended.is_empty()
    }

    /// Adds the process by which `found` was recognised. The main daemon describes the node best,
    /// so it replaces whichever process described the node before.
    pub(super) fn add_process(&mut self, found: Box<dyn WorkerNode>) {
        let pid = found.pid();
        if found.daemon().is_some() && found.daemon() != self.node.daemon() {
            // A second daemon means that the node was restarted, perhaps under another name.
            if self.node.daemon().is_some() {
                self.end_period(self.has_unattended_work(), Instant::now());
            }
            self.node = found;
        }
        self.activity.adopt(pid);
        if let Some(period) = &mut self.period {
            period.task.adopt(pid);
        }
    }

    /// Records an exit code from the kernel's process events, in case it is a driver's.
    pub(super) fn note_exit_code(&mut self, pid: Pid, exit_code: i32) {
        for period in self.period.iter_mut().chain(&mut self.ended) {
            for driver in period.drivers.iter_mut().filter(|driver| driver.pid == pid) {
                driver.exit_code = Some(exit_code);
            }
        }
    }

    /// Samples the node, and starts, reports or ends its busy period as needed.
    pub(super) fn sample(
        &mut self,
        now: Instant,
        grid: SampleGrid,
        platforms: &Platforms,
        selection: &Selection,
        reporter: &mut Reporter,
    ) {
        let elapsed = now - self.last_sample;
        self.last_sample = now;
        self.next_sample = grid.next(now, SAMPLE_INTERVAL);
        let drivers = self.node.take_new_drivers();
        for driver in &drivers {
            self.activity.adopt(driver.pid);
        }
        let was_working = self.has_unattended_work();
        let activity = self.activity.sample(self.node.as_mut(), elapsed);
        let has_killed = self.node.has_killed_for_memory();
        // CPU use alone starts no period. The node's own start takes CPU too, and a period with
        // nothing else in it would look like a tiny successful task.
        if self.period.is_none() && (activity.is_working || !drivers.is_empty()) {
            let identity = platforms.busy_period_task(self.node.as_ref());
            if selection.includes(
                identity.names(),
                self.kernel.process(self.node.pid()).user(),
            ) {
                self.period = Some(self.start_period(identity, now));
            }
        }
        let has_processes = self.has_processes();
        if let Some(period) = &mut self.period {
            for driver in &drivers {
                period.add_driver(driver);
            }
            if has_killed {
                period.note_memory_kill();
            }
            let is_checkpoint_due =
                period.sample(self.node.as_ref(), &activity, elapsed, now, grid);
            if !has_processes {
                self.end_period(was_working, now);
            } else if now - period.last_busy >= self.node.idle_timeout() {
                self.end_period(false, now);
            } else if is_checkpoint_due || has_killed {
                period.report(reporter);
            }
        }
        self.report_settled(now, reporter);
    }

    fn has_unattended_work(&self) -> bool {
        self.period
            .as_ref()
            .is_some_and(|period| period.has_unattended_work)
    }

    fn start_period(&mut self, mut identity: Task, now: Instant) -> BusyPeriod {
        let store = self.node.daemon().map(|holder| SharedStore {
            holder,
            path_prefix: self.node.store_path_prefix(),
        });
        let mut probe = Probe::for_worker_pool(&self.kernel, self.node.pid(), store);
        for pid in self.activity.processes() {
            probe.adopt(pid);
        }
        if let Some(id) = self.inherited_id.take() {
            identity = identity.with_id(id);
        }
        BusyPeriod::new(&self.kernel, identity, probe, self.node.as_ref(), now)
    }

    /// Ends the busy period, if there is one. It `is_interrupted` if a worker was still at work.
    fn end_period(&mut self, is_interrupted: bool, now: Instant) {
        if let Some(mut period) = self.period.take() {
            period.end(self.node.as_ref(), is_interrupted, now);
            self.ended.push(period);
        }
    }

    fn report_settled(&mut self, now: Instant, reporter: &mut Reporter) {
        for mut period in self.ended.extract_if(.., |period| period.is_settled(now)) {
            period.report(reporter);
        }
    }

    /// Makes a checkpoint of the busy period, if there is one.
    pub(super) fn report_so_far(&mut self, reporter: &mut Reporter) {
        if let Some(period) = &mut self.period {
            period.report(reporter);
        }
    }

    /// Ends and reports the busy period because the agent is stopping.
    pub(super) fn stop(&mut self, reporter: &mut Reporter) {
        let started = Instant::now();
        self.end_period(self.has_unattended_work(), started);
        while !self.ended.is_empty() && started.elapsed() < STOP_TIMEOUT {
            thread::sleep(STOP_POLL_INTERVAL);
            self.report_settled(Instant::now(), reporter);
        }
        for mut period in self.ended.drain(..) {
            period.report(reporter);
        }
    }
}
