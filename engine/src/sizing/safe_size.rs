//! The request of the `safe` policy: the expected peak, plus a margin that depends on the job's
//! size.

use serde::{Deserialize, Serialize};
use snugfit_proto::Bytes;

use super::Estimate;
use crate::resource::whole_mib;

/// The share of tasks that may need more than the request, in a job of one task.
pub(super) const ACCEPTED_RISK: f64 = 0.01;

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
    /// The room that is added to every request, because a small task's margin covers very little.
    pub(super) fixed_headroom: Bytes,
    /// The memory that the task may be counting on beyond its peak, for each kind of reason.
    pub(super) reserves: [Option<Reserve>; 3],
}

/// Memory that a task may be counting on, although its peak does not show that. A reserve keeps a
/// request from being lowered, and is no reason to raise one that has worked.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reserve {
    pub kind: ReserveKind,
    /// The request that the reserve calls for, before any margin.
    pub(super) size: Bytes,
    /// The limit of the run that showed the reserve. The run went well, so that limit is enough.
    pub(super) enough: Option<Bytes>,
    /// The lowest limit under which any run with such a reserve went well.
    pub(super) lowest_limit: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReserveKind {
    /// The runtime takes a share of the limit as its heap, so a lower limit shrinks the heap.
    DefaultHeap,
    /// A setting allows the heap to grow to some size.
    FixedHeap,
    /// The task read files that were already cached, and may depend on that cache.
    HiddenCache,
}

impl SafeSize {
    /// Returns the estimate for each task of a job that has `tasks` tasks.
    pub fn estimate(&self, tasks: u32) -> Estimate {
        self.with_reserves(self.for_tasks(tasks), tasks)
    }

    /// Returns the estimate for a task that needs `size`, with room for its reserves.
    pub(super) fn with_reserves(&self, size: Bytes, tasks: u32) -> Estimate {
        let (mut minimum, mut recommended) = (size, size);
        for reserve in self.reserves.iter().flatten() {
            let request = self.request_for(reserve, tasks);
            recommended = recommended.max(request);
            // A limit that no run has tried may leave a default heap too small for its live data.
            if reserve.kind == ReserveKind::DefaultHeap {
                let untried_below = reserve.lowest_limit.map_or(request, whole_mib);
                minimum = minimum.max(untried_below.min(request).min(whole_mib(reserve.size)));
            }
        }
        Estimate {
            minimum: minimum.into(),
            recommended: recommended.into(),
            lower_bound_only: None,
        }
    }

    /// Returns the reserve that calls for the largest request, and that request.
    pub(crate) fn largest_reserve(&self, tasks: u32) -> Option<(Reserve, Bytes)> {
        let reserves = self.reserves.iter().flatten();
        reserves
            .map(|reserve| (*reserve, self.request_for(reserve, tasks)))
            .max_by_key(|&(_, request)| request)
    }

    fn request_for(&self, reserve: &Reserve, tasks: u32) -> Bytes {
        let request = match reserve.kind {
            ReserveKind::FixedHeap => reserve.size,
            ReserveKind::DefaultHeap | ReserveKind::HiddenCache => {
                self.add_margin(reserve.size, self.margin_percent(tasks))
            }
        };
        reserve
            .enough
            .map_or(request, |enough| request.min(whole_mib(enough)))
    }

    /// Returns the least request for each task of a job that has `tasks` tasks.
    pub(crate) fn for_tasks(&self, tasks: u32) -> Bytes {
        let size = self.capped(self.with_full_margin(tasks));
        self.after_kill
            .map_or(size, |after_kill| size.max(after_kill))
    }

    /// Returns the whole margin, in percent of the expected peak.
    pub(crate) fn margin_percent(&self, tasks: u32) -> u32 {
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
        self.add_margin(self.expected, self.margin_percent(tasks))
    }

    /// Returns the expected peak with only the margin that no amount of evidence takes away.
    pub(super) fn with_base_margin(&self) -> Bytes {
        self.add_margin(self.expected, self.base_margin_percent)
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

    fn add_margin(&self, size: Bytes, percent: u32) -> Bytes {
        let margin = Bytes((size * percent).0 / 100);
        whole_mib(size + margin + self.fixed_headroom)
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
