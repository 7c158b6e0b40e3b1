//! Decides when a command that is the agent's own child is sampled, and records the samples.

use std::time::{Duration, Instant};

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use crate::{
    kernel::sys::ChildUsage,
    log,
    measure::{Measurement, Probe, Recorder, Roots, sample_interval},
    platform::StepFinder,
};

/// CPU use is averaged over spans of this length, because longer spans would hide bursts. It is
/// also the interval between samples of a cgroup whose peak counter catches every spike.
const SPAN: Duration = Duration::from_millis(250);

pub(super) struct CommandSampler {
    probe: Probe,
    recorder: Recorder,
    next_sample: Instant,
    steps: Option<StepFinder>,
}

impl CommandSampler {
    pub(super) fn new(started: Instant, probe: Probe, steps: Option<StepFinder>) -> Self {
        Self {
            recorder: Recorder::new(started, probe.usable_cpus()),
            probe,
            next_sample: started + sample_interval(Duration::ZERO, SPAN),
            steps,
        }
    }

    pub(super) fn until_next_sample(&self) -> Duration {
        self.next_sample.saturating_duration_since(Instant::now())
    }

    pub(super) fn age(&self) -> Duration {
        self.recorder.age(Instant::now())
    }

    pub(super) fn highest_sample(&self) -> Bytes {
        self.recorder.highest_sample()
    }

    /// Samples all the agent's children, apart from the `excluded` ones, and their descendants.
    pub(super) fn sample(&mut self, excluded: Vec<Pid>) {
        let now = Instant::now();
        let ends_span = self.recorder.span_age(now) >= SPAN;
        if ends_span && let Some(steps) = &mut self.steps {
            for pid in steps.take_new() {
                self.probe.adopt(pid);
            }
        }
        let sample = self
            .probe
            .sample(&Roots::AgentChildren { excluded }, ends_span);
        if let Some(need) = sample.need {
            self.recorder.record_need(need);
        }
        if ends_span {
            self.recorder.close_span(now, self.probe.cpu_time());
            self.probe.mirror_parent_limit();
        }
        let longest = sample.max_interval.unwrap_or(SPAN);
        self.next_sample = now + sample_interval(self.recorder.age(now), longest);
    }

    pub(super) fn add_reaped(&mut self, usage: ChildUsage) {
        self.probe.add_reaped(usage);
    }

    /// Returns the measurement from the command's start until `now`.
    pub(super) fn measurement(&mut self, now: Instant) -> Measurement {
        self.recorder
            .measurement(self.probe.readings(), self.probe.cpu_time(), now)
    }

    /// Takes a last sample and returns the final measurement. The command must have been reaped.
    pub(super) fn finish(mut self, excluded: Vec<Pid>) -> Measurement {
        self.sample(excluded);
        let ended = Instant::now();
        self.recorder.close_span(ended, self.probe.cpu_time());
        let measurement = self.measurement(ended);
        if measurement.covers_one_process_only() {
            log::warn("/proc lists no children here, so only the largest process was measured");
        }
        measurement
    }
}
