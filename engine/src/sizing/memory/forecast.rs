//! The distribution of the next task's peak. It consists of the past peaks, and of a tail above the
//! highest of them for the records that are still to come.

use snugfit_proto::Bytes;

use super::{
    evidence::{Evidence, Sample},
    input::InputEffect,
};
use crate::sizing::{Goal, safe_size::Tail};

/// The tail's scale after a single run, which is also the largest scale that it ever has.
const MAX_TAIL_SCALE: f64 = 0.23;
/// The tail's scale grows by this share of the spread of the peaks.
const TAIL_SCALE_PER_SPREAD: f64 = 0.15;
/// Small tasks end first, so each task that is still running counts as this much of an unseen
/// record.
const RUNNING_TASK_WEIGHT: f64 = 0.25;
/// A peak that is this many times below the highest is a failed measurement or a task with no work.
const NEGLIGIBLE_PEAK_RATIO: f64 = 50.0;
/// An input that is more than this multiple of the largest so far is called novel.
const NOVEL_INPUT_RATIO: f64 = 2.0;
/// Growth is judged on this many of the newest runs.
const GROWTH_WINDOW: usize = 10;
/// A workload counts as growing only if at least this many runs in the window set a record.
const GROWTH_MIN_RECORDS: usize = 4;
/// Growth is extrapolated for this many further runs.
const GROWTH_RUNS_AHEAD: f64 = 3.0;
const MAX_GROWTH: f64 = 2.0;

/// A past peak, as it would have been with the next task's input.
#[derive(Clone, Copy)]
pub(super) struct WeightedPeak {
    pub(super) log_peak: f64,
    pub(super) weight: f64,
}

pub(super) struct Forecast {
    /// The peak of each recent success, in no particular order.
    pub(super) peaks: Vec<WeightedPeak>,
    /// The highest peak of any run, in bytes, as it would have been with the next task's input.
    pub(super) highest: f64,
    /// The factor by which an upward trend is expected to raise the next peaks.
    pub(super) growth: f64,
    /// The next input as a multiple of the largest so far. It is at least one.
    pub(super) input_excess: f64,
    pub(super) is_input_out_of_range: bool,
    pub(super) tail: Tail,
    /// The number of tasks whose peaks are not known yet: the next task, and a share of each task
    /// that is still running.
    unseen_tasks: f64,
}

impl Forecast {
    pub(super) fn new(evidence: &Evidence, goal: &Goal) -> Self {
        let successes = &evidence.recent_successes;
        let log_negligible =
            highest(successes.iter().map(|sample| sample.log_peak)) - NEGLIGIBLE_PEAK_RATIO.ln();
        let is_significant = |sample: &&Sample| sample.log_peak > log_negligible;
        let next_input = goal.input.filter(|&size| size > Bytes(0));
        let input = InputEffect::fit(successes.iter().filter(is_significant), next_input);

        let mut peaks: Vec<_> = successes
            .iter()
            .map(|sample| WeightedPeak {
                log_peak: if is_significant(&sample) {
                    input.log_peak_at_next_input(sample)
                } else {
                    log_negligible
                },
                weight: sample.weight * input.similarity(sample),
            })
            .collect();
        // The trend needs the peaks in their order, which finding the quartile destroys.
        let growth = growth(&peaks);
        let log_highest_recent = highest(peaks.iter().map(|peak| peak.log_peak));
        let spread =
            lower_quartile(&mut peaks).map_or(0.0, |quartile| log_highest_recent - quartile);

        let mut log_highest = log_highest_recent;
        if let Some(older) = evidence.highest_older_success() {
            log_highest = log_highest.max(input.log_peak_at_next_input(older));
        }
        if let Some(incomplete) = evidence.highest_incomplete_run() {
            // A run that was cut short does not show that it would shrink with a smaller input.
            let at_next_input = input.log_peak_at_next_input(incomplete);
            log_highest = log_highest.max(at_next_input.max(incomplete.log_peak));
        }
        if input.excess > NOVEL_INPUT_RATIO && !input.is_out_of_range {
            for peak in &mut peaks {
                peak.log_peak = input.at_least_linear(peak.log_peak.exp()).ln();
            }
        }

        let scale_from_few_runs = MAX_TAIL_SCALE / evidence.complete_runs.max(1) as f64;
        Self {
            peaks,
            highest: input.at_least_linear(log_highest.exp()),
            growth,
            input_excess: input.excess,
            is_input_out_of_range: input.is_out_of_range,
            tail: Tail {
                scale: (scale_from_few_runs + TAIL_SCALE_PER_SPREAD * spread).min(MAX_TAIL_SCALE),
            },
            unseen_tasks: 1.0 + RUNNING_TASK_WEIGHT * goal.running_tasks as f64,
        }
    }

    /// Returns the highest peak at the next input, with any upward trend.
    pub(super) fn expected_peak(&self) -> Bytes {
        /// Taking a logarithm and undoing it can add a few bytes, which must not round up to a MiB.
        const ROUNDING_ERROR: f64 = 1e-12;
        Bytes((self.highest * self.growth * (1.0 - ROUNDING_ERROR)) as u64)
    }

    pub(super) fn is_input_novel(&self) -> bool {
        self.input_excess > NOVEL_INPUT_RATIO
    }

    /// Returns the probability that the next task peaks higher than all of `runs` earlier ones.
    pub(super) fn record_probability(&self, runs: f64) -> f64 {
        self.unseen_tasks / (runs + self.unseen_tasks)
    }
}

/// Returns the largest logarithm. With none, it returns zero, which is the logarithm of one byte.
fn highest(logarithms: impl Iterator<Item = f64>) -> f64 {
    logarithms.fold(0.0, f64::max)
}

/// Returns the logarithm of the peak at the lower quartile. It reorders `peaks`.
fn lower_quartile(peaks: &mut [WeightedPeak]) -> Option<f64> {
    let rank = peaks.len().checked_sub(1)? / 4;
    let (_, quartile, _) =
        peaks.select_nth_unstable_by(rank, |a, b| a.log_peak.total_cmp(&b.log_peak));
    Some(quartile.log_peak)
}

/// Returns the factor by which the next peaks are expected to be higher. A workload is growing if
/// most of its newest runs each set a record. `peaks` are ordered oldest first.
fn growth(peaks: &[WeightedPeak]) -> f64 {
    let window_start = peaks.len().saturating_sub(GROWTH_WINDOW).max(1);
    let Some((earlier, window)) = peaks.split_at_checked(window_start) else {
        return 1.0;
    };
    let record_before = highest(earlier.iter().map(|peak| peak.log_peak));
    let (mut record, mut records_set) = (record_before, 0);
    for peak in window {
        if peak.log_peak > record {
            record = peak.log_peak;
            records_set += 1;
        }
    }
    if records_set < GROWTH_MIN_RECORDS || records_set * 2 <= window.len() {
        return 1.0;
    }
    let rise_per_run = (record - record_before) / window.len() as f64;
    (rise_per_run * GROWTH_RUNS_AHEAD).exp().min(MAX_GROWTH)
}
