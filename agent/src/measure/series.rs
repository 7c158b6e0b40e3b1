//! Keeps a task's use over time in a bounded size, however long the task runs.

use std::{collections::BTreeMap, time::Duration};

use snugfit_proto::{Bytes, CpuLevel, MilliCpu, Timeline};

/// The timeline has at most this many steps. When it is full, the length of a step doubles.
const MAX_STEPS: usize = 96;
const FIRST_STEP: Duration = Duration::from_millis(250);
/// CPU use is sorted into levels, each of which reaches this many times as high as the one below.
const LEVEL_RATIO: f64 = 1.1;
/// The lowest level holds all CPU use up to this rate.
const IDLE: MilliCpu = MilliCpu(100);

/// What a task used during one stretch of time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub(super) length: Duration,
    pub(super) cpu_time: Duration,
    pub(super) peak_need: Bytes,
}

impl Span {
    fn join(self, other: Self) -> Self {
        Self {
            length: self.length + other.length,
            cpu_time: self.cpu_time + other.cpu_time,
            peak_need: self.peak_need.max(other.peak_need),
        }
    }

    fn cores(self) -> MilliCpu {
        MilliCpu::rate(self.cpu_time, self.length)
    }
}

/// Two summaries of a task's spans: a timeline of equal steps, and a histogram of CPU use.
pub(super) struct Series {
    elapsed: Duration,
    step_length: Duration,
    steps: Vec<Span>,
    /// The total of all spans at each level of CPU use.
    levels: BTreeMap<u32, Span>,
}

impl Series {
    pub(super) fn new() -> Self {
        Self {
            elapsed: Duration::ZERO,
            step_length: FIRST_STEP,
            steps: Vec::new(),
            levels: BTreeMap::new(),
        }
    }

    pub(super) fn push(&mut self, span: Span) {
        self.add_to_levels(span);
        self.add_to_timeline(span);
    }

    fn add_to_levels(&mut self, span: Span) {
        let times_idle = f64::from(span.cores()) / f64::from(IDLE);
        let level = times_idle.log(LEVEL_RATIO).ceil() as u32;
        let total = self.levels.entry(level).or_default();
        *total = total.join(span);
    }

    /// Divides a span among the steps that it overlaps.
    fn add_to_timeline(&mut self, span: Span) {
        let end = self.elapsed + span.length;
        while end > self.step_length * MAX_STEPS as u32 {
            self.double_step_length();
        }
        while self.elapsed < end {
            let index = (self.elapsed.as_nanos() / self.step_length.as_nanos()) as usize;
            let step_end = self.step_length * (index as u32 + 1);
            let length = end.min(step_end) - self.elapsed;
            let overlap = Span {
                length,
                cpu_time: span.cpu_time.mul_f64(length.div_duration_f64(span.length)),
                peak_need: span.peak_need,
            };
            self.steps.resize(index + 1, Span::default());
            self.steps[index] = self.steps[index].join(overlap);
            self.elapsed += length;
        }
    }

    fn double_step_length(&mut self) {
        let join_pair = |pair: &[Span]| pair.iter().copied().fold(Span::default(), Span::join);
        self.steps = self.steps.chunks(2).map(join_pair).collect();
        self.step_length *= 2;
    }

    /// Returns the time spent at each level of CPU use. A level is reported as the mean of the use
    /// that fell into it, so no CPU time is lost to rounding.
    pub(super) fn levels(&self) -> Vec<CpuLevel> {
        self.levels
            .values()
            .map(|total| CpuLevel {
                cores: total.cores(),
                duration: total.length.into(),
            })
            .filter(|level| level.duration.0 > 0)
            .collect()
    }

    /// Returns the timeline. The task's `peak` may come from a high-water mark, which does not say
    /// when it was reached, so the peak is shown on the highest step.
    pub(super) fn timeline(&self, peak: Bytes) -> Timeline {
        let mut memory: Vec<Bytes> = self.steps.iter().map(|step| step.peak_need).collect();
        if let Some(highest) = memory.iter_mut().max() {
            *highest = peak.max(*highest);
        }
        Timeline {
            step: self.step_length.into(),
            memory,
            cpu: self.steps.iter().map(|step| step.cores()).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use snugfit_proto::{Millis, Name, Profile, Workload};

    use super::*;

    fn span(millis: u64, cores: f64, need: u64) -> Span {
        let length = Duration::from_millis(millis);
        Span {
            length,
            cpu_time: length.mul_f64(cores),
            peak_need: Bytes(need),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_series_stays_short_and_loses_no_peak_or_time(
            spans in vec((1..100_000u64, 0.0..64.0, 0..1u64 << 40), 1..500),
        ) {
            let mut series = Series::new();
            spans.iter().for_each(|&(millis, cores, need)| series.push(span(millis, cores, need)));
            let timeline = series.timeline(Bytes(0));
            let total: u64 = spans.iter().map(|span| span.0).sum();
            prop_assert!(timeline.memory.len() <= MAX_STEPS);
            prop_assert_eq!(timeline.memory.len() as u64, total.div_ceil(timeline.step.0));
            let highest = spans.iter().map(|span| Bytes(span.2)).max();
            prop_assert_eq!(timeline.memory.into_iter().max(), highest);
            let at_all_levels: Millis = series.levels().iter().map(|level| level.duration).sum();
            prop_assert_eq!(at_all_levels, Millis(total));
        }
    }

    #[test]
    fn phases_keep_their_own_levels() {
        let mut series = Series::new();
        [1.0, 4.0, 1.0, 0.0]
            .into_iter()
            .for_each(|cores| series.push(span(250, cores, 0)));
        let levels: Vec<_> = series
            .levels()
            .iter()
            .map(|l| (l.cores.0, l.duration.0))
            .collect();
        assert_eq!(levels, [(0, 250), (1000, 500), (4000, 250)]);
    }

    #[test]
    fn a_long_task_on_a_huge_machine_with_long_names_is_still_a_valid_profile() {
        let mut series = Series::new();
        for level in 0..MAX_STEPS as i32 {
            series.push(span(
                FIRST_STEP.as_millis() as u64 * (1 << 16),
                0.1 * 1.1f64.powi(level),
                1 << 44,
            ));
        }
        let (long, id_part) = ("x".repeat(256), "x".repeat(500));
        let mut profile = Profile {
            id: Name::fit(&id_part),
            workload: Workload::named(Some(&long), &long),
            job_id: Some(Name::fit(&long)),
            timeline: Some(series.timeline(Bytes(0))),
            ..Profile::default()
        };
        profile.cpu.levels = series.levels();
        profile.validate().unwrap();
    }
}
