//! Use over time, kept in a bounded size however long the task runs.

use std::{collections::BTreeMap, time::Duration};

use snugfit_proto::{Bytes, CpuLevel, MilliCpu, Timeline};

const MAX_STEPS: usize = 96;
const FIRST_STEP: Duration = Duration::from_millis(250);
/// Levels of CPU use are told apart when they differ by this factor, from `IDLE` up.
const LEVEL_RATIO: f64 = 1.1;
const IDLE: MilliCpu = MilliCpu(100);

/// A stretch of the task's life.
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

pub(super) struct Series {
    elapsed: Duration,
    step: Duration,
    steps: Vec<Span>,
    levels: BTreeMap<u32, Span>,
}

impl Series {
    pub(super) fn new() -> Self {
        Self {
            elapsed: Duration::ZERO,
            step: FIRST_STEP,
            steps: Vec::new(),
            levels: BTreeMap::new(),
        }
    }

    pub(super) fn push(&mut self, span: Span) {
        let level = (f64::from(span.cores()) / f64::from(IDLE))
            .log(LEVEL_RATIO)
            .ceil() as u32;
        let time_at_level = self.levels.entry(level).or_default();
        *time_at_level = time_at_level.join(span);

        let end = self.elapsed + span.length;
        while end > self.step * MAX_STEPS as u32 {
            let join = |pair: &[Span]| pair.iter().copied().fold(Span::default(), Span::join);
            self.steps = self.steps.chunks(2).map(join).collect();
            self.step *= 2;
        }
        while self.elapsed < end {
            let index = (self.elapsed.as_nanos() / self.step.as_nanos()) as usize;
            let length = end.min(self.step * (index as u32 + 1)) - self.elapsed;
            let cpu_time = span.cpu_time.mul_f64(length.div_duration_f64(span.length));
            self.steps.resize(index + 1, Span::default());
            self.steps[index] = self.steps[index].join(Span {
                length,
                cpu_time,
                ..span
            });
            self.elapsed += length;
        }
    }

    /// Each level is the mean of the use that fell into it, so no CPU time is rounded away.
    pub(super) fn levels(&self) -> Vec<CpuLevel> {
        let level = |span: &Span| CpuLevel {
            cores: span.cores(),
            duration: span.length.into(),
        };
        self.levels
            .values()
            .map(level)
            .filter(|level| level.duration.0 > 0)
            .collect()
    }

    /// `peak` may come from a high-water mark with no time to it; it goes on the highest step.
    pub(super) fn timeline(&self, peak: Bytes) -> Timeline {
        let mut memory: Vec<Bytes> = self.steps.iter().map(|step| step.peak_need).collect();
        if let Some(highest) = memory.iter_mut().max() {
            *highest = peak.max(*highest);
        }
        let cpu = self.steps.iter().map(|step| step.cores()).collect();
        Timeline {
            step: self.step.into(),
            memory,
            cpu,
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
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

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
            prop_assert_eq!(series.levels().iter().map(|l| l.duration).sum::<Millis>(), Millis(total));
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
