//! Records a task's use over time from the samples of its probes, and turns it into a profile.
//!
//! Time is divided into *spans*. Each span keeps its highest sample of memory and its mean CPU use.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, CpuUse, GpuUse, MemoryUse, Method, MilliCpu, Millis, Outcome, PeakBasis, Profile,
    Timeline,
};

use super::{
    gpu::GpuRecorder,
    outcome::{Ending, judge},
    readings::Readings,
    series::{Series, Span},
};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(2);

/// Returns the time until a task's next sample. The interval starts short and grows with the task's
/// `age` up to `longest`, so that even a brief task is sampled several times.
pub(crate) fn sample_interval(age: Duration, longest: Duration) -> Duration {
    (age / 2).clamp(SHORTEST_INTERVAL, longest)
}

/// Returns the present time in whole milliseconds, which is the precision that stores keep.
pub(crate) fn timestamp_now() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default()
}

/// The history of one task's memory and CPU use.
pub(crate) struct Recorder {
    started: Instant,
    usable_cpus: Option<MilliCpu>,
    series: Series,
    open_span: OpenSpan,
    highest_sample: Bytes,
    /// The record of the task's GPUs, if the machine has any.
    pub(crate) gpu: Option<GpuRecorder>,
}

/// The span that is still collecting samples.
struct OpenSpan {
    started: Instant,
    cpu_time_before: Duration,
    peak_need: Bytes,
}

impl OpenSpan {
    fn new(started: Instant, cpu_time_before: Duration) -> Self {
        Self {
            started,
            cpu_time_before,
            peak_need: Bytes(0),
        }
    }
}

impl Recorder {
    pub(crate) fn new(started: Instant, usable_cpus: Option<MilliCpu>) -> Self {
        Self {
            started,
            usable_cpus,
            series: Series::new(),
            open_span: OpenSpan::new(started, Duration::ZERO),
            highest_sample: Bytes(0),
            gpu: None,
        }
    }

    /// Returns the time since the task started.
    pub(crate) fn age(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.started)
    }

    /// Returns the time since the open span started.
    pub(crate) fn span_age(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.open_span.started)
    }

    /// Returns the highest need that was recorded. Unlike the true peak it costs nothing to read,
    /// and it is close enough to show when the peak has grown.
    pub(crate) fn highest_sample(&self) -> Bytes {
        self.highest_sample
    }

    pub(crate) fn record_need(&mut self, need: Bytes) {
        self.open_span.peak_need = self.open_span.peak_need.max(need);
        self.highest_sample = self.highest_sample.max(need);
    }

    /// Ends the open span and starts the next. `cpu_time` is the task's total since it started.
    pub(crate) fn close_span(&mut self, now: Instant, cpu_time: Duration) {
        let length = self.span_age(now);
        let mut used = cpu_time.saturating_sub(self.open_span.cpu_time_before);
        // The CPU time of a process that no sample saw arrives all at once when it is reaped, so a
        // span is capped at what its CPUs could have supplied.
        if let Some(cpus) = self.usable_cpus {
            used = used.min(length.mul_f64(cpus.into()));
        }
        self.series.push(Span {
            length,
            cpu_time: used,
            peak_need: self.open_span.peak_need,
        });
        self.open_span = OpenSpan::new(now, cpu_time);
    }

    /// Returns the task's measurement from its start until `now`.
    pub(crate) fn measurement(
        &self,
        mut readings: Readings,
        cpu_time: Duration,
        now: Instant,
    ) -> Measurement {
        // The readings hold the peak of the largest part, but parts that ran at the same time may
        // have needed more together.
        let peak = self
            .highest_sample
            .max(readings.memory.peak.unwrap_or_default());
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
            gpu: self
                .gpu
                .as_ref()
                .map(GpuRecorder::usage)
                .unwrap_or_default(),
            timeline: self.series.timeline(peak),
        }
    }
}

/// The measured half of a profile, without the task's names and outcome.
pub(crate) struct Measurement {
    readings: Readings,
    duration: Millis,
    cpu: CpuUse,
    gpu: GpuUse,
    timeline: Timeline,
}

impl Measurement {
    /// Returns whether the peak is only that of the largest process, because the kernel does not
    /// list a process's children.
    pub(crate) fn covers_one_process_only(&self) -> bool {
        self.readings.memory.peak_basis == PeakBasis::LargestProcess
    }

    /// Records that samples were left out, so that the peak may lie between two of them.
    pub(crate) fn note_gaps(&mut self) {
        self.readings.memory.peak_may_be_missed = true;
        // A cgroup's peak counter goes on without the agent, but a process tree has none.
        self.readings.memory.peak_is_lower_bound |= self.readings.method == Method::Proc;
    }

    /// Adds the measurement and the outcome to `base`, which holds the task's names, times and
    /// request.
    pub(crate) fn into_profile(self, base: Profile, ending: Ending) -> Profile {
        let Readings { memory, kills, .. } = self.readings;
        let verdict = judge(ending, kills, memory.rss_sum);
        let peak_is_lower_bound = base.memory.peak_is_lower_bound
            || memory.peak_is_lower_bound
            || verdict.outcome != Outcome::Succeeded;
        let peak = memory.peak.unwrap_or_default();
        // Reports merge, so a checkpoint's figures would outlast a later gap in the GPU's readings.
        let gpu = if verdict.outcome == Outcome::Running {
            GpuUse::default()
        } else {
            self.gpu
        };
        Profile {
            duration: self.duration,
            outcome: verdict.outcome,
            exit_code: ending.exit_code,
            oom_kills: verdict.oom_kills,
            method: self.readings.method,
            memory: MemoryUse {
                peak_is_lower_bound,
                heap: self.readings.heaps.heap(ending.exit_code, peak),
                ..memory
            },
            cpu: self.cpu,
            disk: self
                .readings
                .disk
                .into_use(verdict.outcome == Outcome::Failed),
            gpu,
            allowance: self.readings.limits.allowance.join(base.allowance),
            timeline: Some(self.timeline),
            ..base
        }
    }
}
