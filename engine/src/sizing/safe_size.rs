//! The request of the `safe` policy: the expected peak, plus a margin that depends on the job's
//! size.

use serde::{Deserialize, Serialize};
use snugfit_proto::Bytes;

use super::{
    Estimate,
    memory::{Tail, log_size, size_from_log},
};
use crate::resource::whole_mib;

/// A request is raised if more than this share of tasks would need more, in a job of one task.
pub(super) const TOLERATED_RISK: f64 = 0.05;
/// Headroom is never bought beyond this multiple of the expected peak and [`MAX_EXTRA_HEADROOM`],
/// however cheap it is, because a large request needs a large machine and waits longer for one.
const MAX_SIZE_PER_PEAK: u32 = 4;
const MAX_EXTRA_HEADROOM: Bytes = Bytes::mib(512);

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
    /// The probability that the next job peaks higher than every job so far.
    pub(super) job_record_probability: f64,
    /// The same for one task of the next job.
    pub(super) task_record_probability: f64,
    /// The mean number of tasks in the jobs so far.
    pub(super) tasks_per_job: f64,
    /// How far such a record is likely to exceed the highest peak.
    pub(super) tail: Tail,
    pub(super) headroom: Headroom,
    /// A request that has always been enough. Uncertainty alone is no reason to go above it.
    pub(super) ceiling: Option<Bytes>,
    /// The least request after a kill that no later success has got past.
    pub(super) after_kill: Option<Bytes>,
    /// The room that is added to every request, because a small task's margin covers very little.
    pub(super) fixed_headroom: Bytes,
    /// The memory that the task may be counting on beyond its peak, for each kind of reason.
    pub(super) reserves: [Option<Reserve>; 3],
}

/// The rule that decides the margin beyond the base margin.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Headroom {
    /// There is no such margin.
    None,
    /// The margin makes the expected cost least. A failure costs this multiple of what a task's
    /// expected peak costs.
    ByCost(f64),
    /// The margin leaves this probability that a task needs more.
    ByRisk(f64),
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
        self.with_reserves(self.least_for_tasks(tasks), self.for_tasks(tasks), tasks)
    }

    /// Returns the estimate for a task that should get `size` and needs at least `least`, with room
    /// for its reserves.
    pub(super) fn with_reserves(&self, least: Bytes, size: Bytes, tasks: u32) -> Estimate {
        let (mut minimum, mut recommended) = (least, size);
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
            keeps_higher_request: false,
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
                self.add_margin(reserve.size, self.least_margin_percent(tasks))
            }
        };
        reserve
            .enough
            .map_or(request, |enough| request.min(whole_mib(enough)))
    }

    /// Returns the request for each task of a job that has `tasks` tasks.
    pub(crate) fn for_tasks(&self, tasks: u32) -> Bytes {
        self.bounded(self.with_full_margin(tasks))
    }

    /// Returns the request below which such a job has to be raised.
    pub(super) fn least_for_tasks(&self, tasks: u32) -> Bytes {
        self.bounded(self.add_margin(self.expected, self.least_margin_percent(tasks)))
    }

    fn bounded(&self, size: Bytes) -> Bytes {
        self.capped(size).max(self.after_kill.unwrap_or_default())
    }

    /// Returns the whole margin, in percent of the expected peak.
    pub(crate) fn margin_percent(&self, tasks: u32) -> u32 {
        match self.headroom {
            Headroom::None => self.base_margin_percent,
            Headroom::ByRisk(risk) => self.percent_for(self.size_at_risk(risk)),
            Headroom::ByCost(failure_cost) => {
                // One failed task holds up its whole job, so a failure costs more in a large job.
                let loss =
                    failure_cost * f64::from(tasks.max(1)).sqrt() * self.task_record_probability;
                let cheapest = self.size_at(self.tail.cheapest_excess(loss));
                self.percent_for(
                    cheapest.min(self.expected * MAX_SIZE_PER_PEAK + MAX_EXTRA_HEADROOM),
                )
            }
        }
    }

    /// Returns the margin that a request has to have. The rest of the whole margin is worth having,
    /// and is no reason to change a request.
    pub(crate) fn least_margin_percent(&self, tasks: u32) -> u32 {
        let whole = self.margin_percent(tasks);
        if !matches!(self.headroom, Headroom::ByCost(_)) {
            return whole;
        }
        let tolerated = TOLERATED_RISK / f64::from(tasks.max(1)).sqrt();
        whole.min(self.percent_for(self.size_at_risk(tolerated)))
    }

    fn size_at_risk(&self, risk: f64) -> Bytes {
        self.size_at(self.tail.quantile(risk / self.task_record_probability))
    }

    fn size_at(&self, excess: f64) -> Bytes {
        size_from_log(log_size(self.expected) + excess)
    }

    /// Returns the margin with which the request reaches `size`. It is at least the base margin.
    fn percent_for(&self, size: Bytes) -> u32 {
        let margin = size - self.fixed_headroom - self.expected;
        let percent = (margin.0 as f64 * 100.0 / self.expected.0.max(1) as f64).ceil() as u32;
        percent.max(self.base_margin_percent)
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

    /// Returns the share of the records that would need more than `size`.
    pub(super) fn share_of_records_above(&self, size: Bytes) -> f64 {
        self.tail
            .share_beyond(log_size(size) - log_size(self.expected))
    }

    fn add_margin(&self, size: Bytes, percent: u32) -> Bytes {
        let margin = Bytes((size * percent).0 / 100);
        whole_mib(size + margin + self.fixed_headroom)
    }
}
