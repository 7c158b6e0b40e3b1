//! The request of the `safe` policy: the expected peak, plus a margin that depends on the job's
//! size.

use serde::{Deserialize, Serialize};
use snugfit_proto::Bytes;

use crate::resource::whole_mib;

/// The share of tasks that may need more than the request, in a job of one task.
pub(super) const ACCEPTED_RISK: f64 = 0.01;
/// Every request gets this much room for the pages of the program itself, which the margin of a
/// small task would not cover.
pub(super) const FIXED_HEADROOM: Bytes = Bytes::mib(64);
/// The safe request for a workload, as a function of the number of tasks in the job.
///
/// The value is small and can be stored, so that a job can be sized later without the runs. The
/// submission verifier's snapshot holds it, which makes the names of its fields a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SafeSize {
    /// The peak predicted for the next task.
    pub(super) expected: Bytes,
    /// The part of the margin that no amount of evidence takes away.
    pub(super) base_margin_percent: u32,
    /// The probability that the next task peaks higher than every run so far.
    pub(super) record_probability: f64,
    /// How far such a record is likely to exceed the highest peak.
    pub(super) tail: Tail,
    pub(super) max_tail_margin: f64,
    /// A request that has always been enough. Uncertainty alone is no reason to go above it.
    pub(super) ceiling: Option<Bytes>,
    /// The least request after a kill that no later success has got past.
    pub(super) after_kill: Option<Bytes>,
}

impl SafeSize {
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
    pub(super) fn with_base_margin(&self) -> Bytes {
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

/// The share by which a new record exceeds the old one. It follows a Pareto distribution of shape
/// 2.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tail {
    pub(super) scale: f64,
}

impl Tail {
    /// Returns the excess that only the given share of records goes beyond.
    pub(super) fn quantile(self, exceedance_probability: f64) -> f64 {
        self.scale * (exceedance_probability.sqrt().recip() - 1.0).max(0.0)
    }

    /// Returns the share of records that go beyond `excess`. This is the inverse of the quantile.
    pub(super) fn exceedance_probability(self, excess: f64) -> f64 {
        (1.0 + excess.max(0.0) / self.scale).powi(-2)
    }
}
