//! The request of the `safe` policy: the expected peak, plus a margin that depends on the job's size.

use serde::{Deserialize, Serialize};
use snugfit_proto::Bytes;

use super::{
    evidence::Evidence,
    forecast::{Forecast, Tail},
    whole_mib,
};

/// The share of tasks that may need more than the request, in a job of one task.
pub(super) const ACCEPTED_RISK: f64 = 0.01;
/// Every request gets this much room for the pages of the program itself, which the margin of a small
/// task would not cover.
pub(super) const FIXED_HEADROOM: Bytes = Bytes::mib(64);
/// This margin stays however many runs there are, because inputs and libraries drift.
const BASE_MARGIN_PERCENT: u32 = 5;
/// This margin is added when sampling may have missed a peak.
const MISSED_PEAK_MARGIN_PERCENT: u32 = 10;
/// The margin for peaks that have not been seen yet at most doubles the expected peak.
const MAX_TAIL_MARGIN: f64 = 1.0;
/// A kill does not say how much memory was missing. Doubling finds out in few attempts.
const GROWTH_AFTER_KILL: u32 = 2;

/// The safe request for a workload, as a function of the number of tasks in the job.
///
/// The value is small and can be stored, so that a job can be sized later without the runs. The
/// submission verifier's snapshot holds it, which makes the names of its fields a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SafeSize {
    /// The peak predicted for the next task.
    expected: Bytes,
    /// The part of the margin that no amount of evidence takes away.
    base_margin_percent: u32,
    /// The probability that the next task peaks higher than every run so far.
    record_probability: f64,
    /// How far such a record is likely to exceed the highest peak.
    tail: Tail,
    max_tail_margin: f64,
    /// A request that has always been enough. Uncertainty alone is no reason to go above it.
    ceiling: Option<Bytes>,
    /// The least request after a kill that no later success has got past.
    after_kill: Option<Bytes>,
}

impl SafeSize {
    /// `peak` is the highest of all runs, and `expected` is the forecast for the next task.
    pub(super) fn new(
        evidence: &Evidence,
        forecast: &Forecast,
        peak: Bytes,
        expected: Bytes,
    ) -> Self {
        let mut base_margin_percent = BASE_MARGIN_PERCENT;
        if evidence.peak_may_be_missed {
            base_margin_percent += MISSED_PEAK_MARGIN_PERCENT;
        }
        let after_kill = evidence
            .killed_at()
            .map(|size| whole_mib(size) * GROWTH_AFTER_KILL);
        // When a kill is the only evidence, the doubling is the whole margin.
        let has_only_kills = evidence.highest_complete_peak().is_none() && after_kill.is_some();
        let mut size = Self {
            expected,
            base_margin_percent,
            record_probability: forecast.record_probability(evidence.complete_runs as f64),
            tail: forecast.tail,
            max_tail_margin: if has_only_kills { 0.0 } else { MAX_TAIL_MARGIN },
            ceiling: None,
            after_kill,
        };
        if let Some(request) = evidence.newest_successful_request
            && peak <= request
        {
            let for_next_input = whole_mib(request.scaled(forecast.input_excess));
            size.ceiling = Some(for_next_input.max(size.with_base_margin()));
        }
        size
    }

    /// Returns the request for each task of a job that has `tasks` tasks.
    pub fn for_tasks(&self, tasks: u32) -> Bytes {
        let size = self.capped(self.with_full_margin(tasks));
        self.after_kill
            .map_or(size, |after_kill| size.max(after_kill))
    }

    /// Returns the whole margin, in percent of the expected peak.
    pub(super) fn margin_percent(&self, tasks: u32) -> u32 {
        let accepted_risk = ACCEPTED_RISK / f64::from(tasks.max(1)).sqrt();
        let share_of_records = accepted_risk / self.record_probability;
        let tail_margin = self
            .tail
            .quantile(share_of_records)
            .min(self.max_tail_margin);
        self.base_margin_percent + (tail_margin * 100.0).round() as u32
    }

    /// Returns the expected peak with its whole margin, before any ceiling or kill is considered.
    pub(crate) fn with_full_margin(&self, tasks: u32) -> Bytes {
        self.with_margin(self.margin_percent(tasks))
    }

    /// Returns the expected peak with only the margin that no amount of evidence takes away.
    fn with_base_margin(&self) -> Bytes {
        self.with_margin(self.base_margin_percent)
    }

    /// Lowers `size` to the request that has always been enough, if there is one.
    pub(super) fn capped(&self, size: Bytes) -> Bytes {
        self.ceiling.map_or(size, |ceiling| size.min(ceiling))
    }

    /// Returns the probability that a task needs more than [the request](Self::for_tasks).
    pub(super) fn risk(&self, tasks: u32) -> f64 {
        let margin = self.for_tasks(tasks).0 as f64 / self.expected.0.max(1) as f64 - 1.0;
        self.record_probability * self.tail.exceedance_probability(margin)
    }

    fn with_margin(&self, percent: u32) -> Bytes {
        let margin = Bytes((self.expected * percent).0 / 100);
        whole_mib(self.expected + margin + FIXED_HEADROOM)
    }
}
