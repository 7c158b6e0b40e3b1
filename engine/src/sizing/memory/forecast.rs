//! The distribution of the next task's peak. It consists of the past peaks, and of a tail above the
//! highest of them for the records that are still to come.

use std::sync::Arc;

use snugfit_proto::Bytes;

use super::{
    evidence::{Evidence, Sample},
    fit::Fit,
    input::InputEffect,
    tail::{SURPRISE_SCALE, Tail, size_from_log},
};
use crate::sizing::Goal;

/// An input that is more than this multiple of the largest so far is called novel.
const NOVEL_INPUT_RATIO: f64 = 2.0;
/// An input up to this multiple of the largest so far counts as one that was seen.
const FAMILIAR_INPUT_RATIO: f64 = 1.05;
/// The tail's scale grows by this much with the logarithm of how far an input is beyond the others.
const SCALE_PER_NOVELTY: f64 = 0.11;
/// Small tasks end first, so a task that has run for longer than any success is probably larger.
/// The tail's scale grows by this much with the logarithm of the factor by which it has.
const SCALE_PER_OVERRUN: f64 = 1.6;
/// Run times are compared with this many seconds added, so that the noise in short ones counts
/// little.
const TIME_NOISE_SECONDS: f64 = 10.0;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Forecast {
    pub(super) fit: Arc<Fit>,
    pub(super) input: InputEffect,
    /// The logarithm of the highest peak of any run, as it would be in the next job.
    pub(super) log_expected: f64,
    /// The number of jobs that the successes belong to.
    pub(super) jobs: f64,
    pub(super) tail: Tail,
}

impl Forecast {
    pub(super) fn new(evidence: &Evidence, fit: Arc<Fit>, goal: &Goal) -> Self {
        let input = match (fit.law, goal.input) {
            (Some(law), Some(next)) => law.effect_of(next),
            _ => InputEffect::default(),
        };
        let at_next_input = |sample: &Sample| match fit.law {
            Some(law) if sample.input.is_some() => law.at_largest_input(sample) + input.inner_shift,
            _ => sample.log_peak,
        };
        let recent = fit
            .peaks
            .first()
            .map(|peak| peak.log_peak + input.inner_shift);
        let older = evidence.highest_older_success().map(at_next_input);
        // A run that was cut short does not show that it would shrink with a smaller input.
        let incomplete = evidence.highest_incomplete_run();
        let incomplete = incomplete.map(|run| at_next_input(run).max(run.log_peak));
        let log_highest = [recent, older, incomplete]
            .into_iter()
            .flatten()
            .fold(0.0, f64::max);

        let jobs = evidence.jobs().max(1) as f64;
        Self {
            log_expected: log_highest + input.outer_shift + fit.log_growth,
            tail: tail(&fit, input, jobs, goal),
            fit,
            input,
            jobs,
        }
    }

    /// Returns the highest peak at the next input, with any upward trend.
    pub(super) fn expected_peak(&self) -> Bytes {
        size_from_log(self.log_expected)
    }

    /// Returns the same if the peak grew in proportion to the input, beyond the largest one.
    pub(super) fn proportional_peak(&self) -> Bytes {
        size_from_log(self.log_expected - self.input.outer_shift + self.input.log_excess)
    }

    /// Returns what has to be added to the logarithm of a fitted peak to carry it over to the next
    /// job.
    pub(super) fn shift(&self) -> f64 {
        self.input.inner_shift + self.input.outer_shift + self.fit.log_growth
    }

    pub(super) fn is_input_novel(&self) -> bool {
        self.input.log_excess > NOVEL_INPUT_RATIO.ln()
    }

    /// Returns the share of the recent successes that would need more than `size` in the next job.
    pub(crate) fn share_above(&self, size: Bytes) -> f64 {
        let peaks = &self.fit.peaks;
        let above =
            peaks.partition_point(|peak| size_from_log(peak.log_peak + self.shift()) > size);
        above as f64 / peaks.len().max(1) as f64
    }
}

fn tail(fit: &Fit, input: InputEffect, jobs: f64, goal: &Goal) -> Tail {
    let calibration = goal.calibration;
    let mut prior = goal.peers.expected_spread(calibration.default_spread);
    if input.log_nearest_input.is_some() && input.log_excess < FAMILIAR_INPUT_RATIO.ln() {
        prior *= calibration.prior_share_with_input;
    }
    let spread = (calibration.prior_jobs * prior + (jobs - 1.0) * fit.spread)
        / (calibration.prior_jobs + jobs - 1.0);
    let mut overrun = 1.0;
    if !fit.peaks.is_empty() {
        let running = f64::from(goal.longest_running) + TIME_NOISE_SECONDS;
        overrun = (running / (fit.longest_seconds + TIME_NOISE_SECONDS)).max(1.0);
    }
    let scale = calibration.least_scale
        + calibration.scale_per_spread * spread * jobs.powf(-calibration.scale_decay)
        + SCALE_PER_NOVELTY * input.log_excess.ln_1p()
        + SCALE_PER_OVERRUN * overrun.ln();
    Tail {
        scale: scale.min(SURPRISE_SCALE),
    }
}
