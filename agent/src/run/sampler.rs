//! Decides when a command that is the agent's own child is sampled, and records the samples.

use std::time::{Duration, Instant};

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use super::cpu_limit::{CpuLimit, Pace};
use crate::{
    kernel::sys::ChildUsage,
    log,
    measure::{GpuRecorder, Measurement, Probe, Recorder, Roots, sample_interval},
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
    cpu_limit: Option<CpuLimit>,
    has_gaps: bool,
    last_sample: Instant,
}

impl CommandSampler {
    pub(super) fn new(
        started: Instant,
        mut probe: Probe,
        steps: Option<StepFinder>,
        cpu_limit: Option<CpuLimit>,
        gpu: Option<GpuRecorder>,
    ) -> Self {
        if let Some(limit) = &cpu_limit {
            probe.limit_processes(limit.max_processes());
        }
        let mut recorder = Recorder::new(started, probe.usable_cpus());
        recorder.gpu = gpu;
        Self {
            recorder,
            probe,
            next_sample: started + sample_interval(Duration::ZERO, SPAN),
            steps,
            cpu_limit,
            has_gaps: false,
            last_sample: started,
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

    /// Takes a sample, unless the agent has to save CPU time.
    pub(super) fn sample_if_affordable(&mut self, excluded: Vec<Pid>) {
        let pace = self.cpu_limit.as_ref().map(|limit| limit.pace(self.age()));
        let is_affordable = match pace {
            None | Some(Pace::Normal) => true,
            Some(Pace::Slow(pause)) => self.last_sample.elapsed() >= pause,
            Some(Pace::Stopped) => false,
        };
        if is_affordable {
            self.sample(excluded);
        } else {
            self.has_gaps = true;
            self.next_sample = Instant::now() + SPAN.max(self.age() / 10);
        }
    }

    /// Returns whether samples have been left out to stay within the limit on CPU time.
    pub(super) fn has_gaps(&self) -> bool {
        self.has_gaps
    }

    /// Returns whether samples or processes have been left out because of that limit.
    pub(super) fn is_short_of_cpu_time(&self) -> bool {
        self.has_gaps || self.probe.has_left_out_processes()
    }

    /// Samples all the agent's children, apart from the `excluded` ones, and their descendants.
    fn sample(&mut self, excluded: Vec<Pid>) {
        let now = Instant::now();
        self.last_sample = now;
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
            if let Some(gpu) = &mut self.recorder.gpu {
                gpu.sample(self.probe.processes());
            }
        }
        let longest = sample.max_interval.unwrap_or(SPAN);
        self.next_sample = now + sample_interval(self.recorder.age(now), longest);
    }

    pub(super) fn add_reaped(&mut self, usage: ChildUsage) {
        self.probe.add_reaped(usage);
    }

    /// Returns the measurement from the command's start until `now`.
    pub(super) fn measurement(&mut self, now: Instant) -> Measurement {
        let readings = self.probe.readings();
        let mut measurement = self
            .recorder
            .measurement(readings, self.probe.cpu_time(), now);
        if self.has_gaps {
            measurement.note_gaps();
        }
        measurement
    }

    /// Takes a last sample and returns the final measurement. The command must have been reaped.
    pub(super) fn finish(mut self, excluded: Vec<Pid>) -> Measurement {
        self.sample(excluded);
        self.probe.finish();
        let ended = Instant::now();
        self.recorder.close_span(ended, self.probe.cpu_time());
        let measurement = self.measurement(ended);
        if measurement.covers_one_process_only() {
            log::warn("/proc lists no children here, so only the largest process was measured");
        }
        measurement
    }
}
