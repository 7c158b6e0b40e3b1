//! What the recent successes say, whatever the next task is. This is the slow part of an estimate.

use std::collections::BTreeMap;

use super::{
    evidence::{Evidence, Sample},
    input::PowerLaw,
};

/// A peak that is this many times below the highest is a failed measurement or a task with no work.
const NEGLIGIBLE_PEAK_RATIO: f64 = 50.0;
/// A larger spread comes from several kinds of task, and says no more about the next record.
const MAX_SPREAD: f64 = 1.0;
/// Growth is judged on this many of the newest jobs.
const GROWTH_WINDOW: usize = 10;
/// A workload counts as growing only if at least this many jobs in the window set a record.
const GROWTH_MIN_RECORDS: usize = 4;
/// Growth is extrapolated for this many further jobs.
const GROWTH_JOBS_AHEAD: f64 = 3.0;
const MAX_GROWTH: f64 = 2.0;

/// A recent success, with its peak as it would have been with the largest input so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct PastPeak {
    pub(super) log_peak: f64,
    pub(super) log_input: Option<f64>,
    /// A long task weighs more, because it costs more whether it fits or fails.
    pub(super) weight: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fit {
    /// How peaks follow the input, if the next input is given and the runs have inputs.
    pub(super) law: Option<PowerLaw>,
    /// The recent successes, highest first.
    pub(super) peaks: Vec<PastPeak>,
    /// The mean number of successes in a job. A run without a job id counts as a job of its own.
    pub(super) tasks_per_job: f64,
    /// The spread between the highest peaks of the jobs.
    pub(super) spread: f64,
    /// The logarithm of the factor by which an upward trend is expected to raise the next peaks.
    pub(super) log_growth: f64,
    pub(super) mean_cpus: f64,
    pub(super) mean_seconds: f64,
    pub(super) longest_seconds: f64,
}

impl Fit {
    pub(super) fn new(evidence: &Evidence, uses_input: bool) -> Self {
        let successes = &evidence.recent_successes;
        let log_highest = highest(successes.iter().map(|sample| sample.log_peak));
        let log_negligible = log_highest - NEGLIGIBLE_PEAK_RATIO.ln();
        let is_significant = |sample: &&Sample| sample.log_peak > log_negligible;
        let mut law = None;
        if uses_input {
            law = PowerLaw::fit(successes.iter().filter(is_significant));
        }

        let mut peaks = Vec::with_capacity(successes.len());
        // Each job's highest peak, in the order in which the jobs began to end.
        let mut job_tops = Vec::<f64>::new();
        let mut job_indexes = BTreeMap::new();
        for sample in successes {
            let log_peak = match law {
                Some(law) if is_significant(&sample) => law.at_largest_input(sample),
                _ => sample.log_peak,
            };
            peaks.push(PastPeak {
                log_peak,
                log_input: sample.log_input,
                weight: (sample.seconds + 1.0).sqrt(),
            });
            let index = match sample.job_id {
                Some(job) => *job_indexes.entry(job).or_insert(job_tops.len()),
                None => job_tops.len(),
            };
            match job_tops.get_mut(index) {
                Some(top) => *top = top.max(log_peak),
                None => job_tops.push(log_peak),
            }
        }
        peaks.sort_unstable_by(|a, b| {
            b.log_peak
                .total_cmp(&a.log_peak)
                .then(a.weight.total_cmp(&b.weight))
        });

        let count = successes.len().max(1) as f64;
        let seconds = || successes.iter().map(|sample| sample.seconds);
        Self {
            law,
            peaks,
            tasks_per_job: count / job_tops.len().max(1) as f64,
            log_growth: log_growth(&job_tops),
            spread: spread(&mut job_tops),
            mean_cpus: successes.iter().map(|sample| sample.cpus).sum::<f64>() / count,
            mean_seconds: seconds().sum::<f64>() / count,
            longest_seconds: highest(seconds()),
        }
    }
}

/// Returns the largest of some values that are not negative, or zero if there are none.
fn highest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, f64::max)
}

/// Returns the distance from the lower quartile of some logarithms to the highest. It reorders
/// them.
pub(crate) fn spread(log_peaks: &mut [f64]) -> f64 {
    let Some(last) = log_peaks.len().checked_sub(1) else {
        return 0.0;
    };
    let top = highest(log_peaks.iter().copied());
    let (_, quartile, _) = log_peaks.select_nth_unstable_by(last / 4, f64::total_cmp);
    (top - *quartile).min(MAX_SPREAD)
}

/// A workload is growing if most of its newest jobs each set a record. `tops` are oldest first.
fn log_growth(tops: &[f64]) -> f64 {
    let window_start = tops.len().saturating_sub(GROWTH_WINDOW).max(1);
    let Some((earlier, window)) = tops.split_at_checked(window_start) else {
        return 0.0;
    };
    let record_before = highest(earlier.iter().copied());
    let (mut record, mut records_set) = (record_before, 0);
    for &top in window {
        if top > record {
            record = top;
            records_set += 1;
        }
    }
    if records_set < GROWTH_MIN_RECORDS || records_set * 2 <= window.len() {
        return 0.0;
    }
    let rise_per_job = (record - record_before) / window.len() as f64;
    (rise_per_job * GROWTH_JOBS_AHEAD).min(MAX_GROWTH.ln())
}
