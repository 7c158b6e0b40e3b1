//! Follows a node's processes whether or not it is busy, and tells whether any has work.

use std::{collections::HashMap, mem, time::Duration};

use nix::unistd::Pid;
use snugfit_proto::MilliCpu;

use crate::{
    kernel::Kernel,
    measure::Probe,
    platform::{Occupation, WorkerNode},
};

/// An actor that uses this much CPU is at work, because the calls of some never show in a title.
const WORKING_ACTOR_CPU: MilliCpu = MilliCpu(100);

pub(super) struct ActivitySampler {
    probe: Probe,
    previous: HashMap<Pid, WorkerState>,
}

struct WorkerState {
    cpu_time: Duration,
    is_in_call: bool,
}

/// What a node did between two samples.
pub(super) struct Activity {
    pub(super) occupations: Vec<(Pid, Occupation)>,
    /// Whether any worker is running the user's code.
    pub(super) is_working: bool,
    pub(super) cpu_rate: MilliCpu,
}

impl ActivitySampler {
    pub(super) fn new(kernel: &Kernel, member: Pid) -> Self {
        let mut probe = Probe::for_worker_pool(kernel, member, None);
        probe.adopt(member);
        probe.sample_activity();
        Self {
            probe,
            previous: HashMap::new(),
        }
    }

    pub(super) fn adopt(&mut self, pid: Pid) {
        self.probe.adopt(pid);
    }

    pub(super) fn processes(&self) -> impl Iterator<Item = Pid> {
        self.probe.processes()
    }

    /// Takes a sample. `elapsed` is the time since the previous one.
    pub(super) fn sample(&mut self, node: &mut dyn WorkerNode, elapsed: Duration) -> Activity {
        let cpu_before = self.probe.cpu_time();
        self.probe.sample_activity();
        let occupations = node.occupations(&Vec::from_iter(self.processes()));
        let cpu_times: HashMap<Pid, Duration> = self
            .probe
            .process_uses()
            .map(|process| (process.pid, process.cpu_time))
            .collect();
        let previous = mem::take(&mut self.previous);
        let mut is_working = false;
        for (pid, occupation) in &occupations {
            let &Occupation::Actor { is_in_call, .. } = occupation else {
                is_working = true;
                continue;
            };
            let state = WorkerState {
                cpu_time: cpu_times.get(pid).copied().unwrap_or_default(),
                is_in_call,
            };
            if let Some(before) = previous.get(pid) {
                // A call that only one sample catches may be a mere check of the actor's health.
                let is_in_long_call = before.is_in_call && is_in_call;
                let used = state.cpu_time.saturating_sub(before.cpu_time);
                is_working |= is_in_long_call || MilliCpu::rate(used, elapsed) >= WORKING_ACTOR_CPU;
            }
            self.previous.insert(*pid, state);
        }
        Activity {
            occupations,
            is_working,
            cpu_rate: MilliCpu::rate(self.probe.cpu_time() - cpu_before, elapsed),
        }
    }
}
