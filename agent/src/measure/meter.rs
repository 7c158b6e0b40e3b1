//! Measures a command that is our own child.

use std::time::{Duration, Instant};

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use super::{Cgroup, Measurement, Probe, Reaped, Recorder, Roots, Surroundings, next_tick};
use crate::{discover::Steps, warn};

/// CPU use is averaged over this long. A longer span would hide bursts; with a cgroup whose
/// counter can see, it is also the time between samples.
const SPAN: Duration = Duration::from_millis(250);

pub(crate) struct Meter {
    probe: Probe,
    recorder: Recorder,
    next_sample: Instant,
    steps: Option<Steps>,
}

impl Meter {
    pub(crate) fn start(
        started: Instant,
        surroundings: Surroundings,
        cgroup: Option<Cgroup>,
        steps: Option<Steps>,
    ) -> Self {
        let probe = Probe::new(surroundings, cgroup);
        let recorder = Recorder::new(started, probe.usable_cpus());
        Self {
            probe,
            recorder,
            steps,
            next_sample: started + next_tick(Duration::ZERO, SPAN),
        }
    }

    pub(crate) fn until_next_sample(&self) -> Duration {
        self.next_sample.saturating_duration_since(Instant::now())
    }

    pub(crate) fn age(&self) -> Duration {
        self.recorder.age(Instant::now())
    }

    pub(crate) fn highest_sample(&self) -> Bytes {
        self.recorder.highest_sample()
    }

    pub(crate) fn sample(&mut self, outsiders: Vec<Pid>) {
        let now = Instant::now();
        let ends_span = self.recorder.span_age(now) >= SPAN;
        for pid in self
            .steps
            .iter_mut()
            .filter(|_| ends_span)
            .flat_map(Steps::take_new)
        {
            self.probe.adopt(pid);
        }
        let sample = self
            .probe
            .sample(&Roots::OurChildren { outsiders }, ends_span);
        self.recorder.note(sample.need.unwrap_or_default());
        if ends_span {
            self.recorder.close_span(now, self.probe.cpu_time());
            self.probe.follow_limit();
        }
        self.next_sample = now + next_tick(self.recorder.age(now), sample.tick.unwrap_or(SPAN));
    }

    pub(crate) fn add_reaped(&mut self, reaped: Reaped) {
        self.probe.add_reaped(reaped);
    }

    pub(crate) fn so_far(&mut self) -> Measurement {
        self.until(Instant::now())
    }

    /// Call it once the command has been reaped.
    pub(crate) fn finish(mut self, outsiders: Vec<Pid>) -> Measurement {
        self.sample(outsiders);
        let ended = Instant::now();
        self.recorder.close_span(ended, self.probe.cpu_time());
        let measured = self.until(ended);
        if measured.covers_one_process_only() {
            warn("/proc lists no children here, so only the largest process was measured");
        }
        measured
    }

    fn until(&mut self, now: Instant) -> Measurement {
        self.recorder
            .measurement(self.probe.readings(), self.probe.cpu_time(), now)
    }
}
