//! A task's use over time, from the samples of its probes.

use std::time::{Duration, Instant};

use snugfit_proto::{
    Bytes, CpuUse, MemoryUse, MilliCpu, Millis, Outcome, PeakBasis, Profile, Timeline,
};

use super::{
    Readings,
    series::{Series, Span},
};

/// Ticks start this short and grow with the task's age, so that a brief task is seen too.
const FIRST_TICK: Duration = Duration::from_millis(2);

pub(crate) fn next_tick(age: Duration, longest: Duration) -> Duration {
    (age / 2).clamp(FIRST_TICK, longest)
}

pub(crate) struct Recorder {
    started: Instant,
    usable_cpus: Option<MilliCpu>,
    series: Series,
    open_span: OpenSpan,
    highest_sample: Bytes,
}

struct OpenSpan {
    started: Instant,
    cpu_time_before: Duration,
    peak_need: Bytes,
}

pub(crate) struct Measurement {
    readings: Readings,
    duration: Millis,
    cpu: CpuUse,
    timeline: Timeline,
}

impl Recorder {
    pub(crate) fn new(started: Instant, usable_cpus: Option<MilliCpu>) -> Self {
        let open_span = OpenSpan {
            started,
            cpu_time_before: Duration::ZERO,
            peak_need: Bytes(0),
        };
        Self {
            started,
            usable_cpus,
            series: Series::new(),
            open_span,
            highest_sample: Bytes(0),
        }
    }

    pub(crate) fn age(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.started)
    }

    pub(crate) fn span_age(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.open_span.started)
    }

    /// Cheap, and near enough to the peak to tell when that has grown.
    pub(crate) fn highest_sample(&self) -> Bytes {
        self.highest_sample
    }

    pub(crate) fn note(&mut self, need: Bytes) {
        self.open_span.peak_need = self.open_span.peak_need.max(need);
        self.highest_sample = self.highest_sample.max(need);
    }

    /// `cpu_time` is the task's whole so far.
    pub(crate) fn close_span(&mut self, now: Instant, cpu_time: Duration) {
        let length = self.span_age(now);
        let next = OpenSpan {
            started: now,
            cpu_time_before: cpu_time,
            peak_need: Bytes(0),
        };
        let OpenSpan {
            cpu_time_before,
            peak_need,
            ..
        } = std::mem::replace(&mut self.open_span, next);
        // The time of a process that nobody saw arrives all at once, when it is reaped.
        let possible = self
            .usable_cpus
            .map_or(Duration::MAX, |cpus| length.mul_f64(cpus.into()));
        self.series.push(Span {
            length,
            cpu_time: cpu_time.saturating_sub(cpu_time_before).min(possible),
            peak_need,
        });
    }

    /// Parts that ran side by side may have needed more together than `readings` show of any.
    pub(crate) fn measurement(
        &self,
        mut readings: Readings,
        cpu_time: Duration,
        now: Instant,
    ) -> Measurement {
        let peak = readings
            .memory
            .peak
            .unwrap_or_default()
            .max(self.highest_sample);
        readings.memory.peak = Some(peak);
        let cpu = CpuUse {
            mean: Some(MilliCpu::rate(cpu_time, self.age(now))),
            levels: self.series.levels(),
            throttled: readings.limits.throttled.map(Millis::from),
            waited: readings.waited.map(Millis::from),
        };
        Measurement {
            readings,
            duration: self.age(now).into(),
            cpu,
            timeline: self.series.timeline(peak),
        }
    }
}

impl Measurement {
    pub(super) fn covers_one_process_only(&self) -> bool {
        self.readings.memory.peak_basis == PeakBasis::LargestProcess
    }

    /// `story` has the task's names, times and outcome.
    pub(crate) fn complete(self, story: Profile, was_killed: bool) -> Profile {
        let Readings {
            method,
            memory,
            limits,
            had_children,
            ..
        } = self.readings;
        // The count may be a shared cgroup's. A task that was one process, and was not killed,
        // cannot have been the victim.
        let oom_kills = limits
            .oom_kills
            .map(|kills| if had_children || was_killed { kills } else { 0 });
        // A scheduler that polls does the killing itself, and the kernel counts nothing.
        let was_over = story
            .allowance
            .requested_memory
            .is_some_and(|size| memory.rss_sum > Some(size));
        let oom_kills = oom_kills.max((was_killed && was_over).then_some(1));
        Profile {
            duration: self.duration,
            oom_kills,
            method,
            memory: MemoryUse {
                peak_is_lower_bound: story.memory.peak_is_lower_bound
                    || story.outcome != Outcome::Succeeded,
                ..memory
            },
            cpu: self.cpu,
            allowance: limits.allowance.join(story.allowance),
            timeline: Some(self.timeline),
            ..story
        }
    }
}
