//! The memory model. It forecasts the next task's peak, and adds a margin that suits the policy.
//! `docs/sizing.md` explains the model and how its constants were checked.

mod evidence;

mod forecast;
mod input;
mod margin;
mod observation;
mod retry_schedule;

use snugfit_proto::{Bytes, Profile};

use self::{evidence::Evidence, forecast::Forecast};
use super::{
    Estimate, Explanation, Goal, LowerBoundReason, MemoryExplanation, Model, Policy,
    ResourceSizing, SafeSize,
};
use crate::resource::{Measure, Quantity, Resources, whole_mib};

pub(crate) use self::observation::Observation;
pub use self::{input::input_predicts_peak, observation::LEAST_PLAUSIBLE_PEAK};

/// A run that was cut short at more than this multiple of the highest success was a kind of task
/// that has never finished.
const INCOMPLETE_RUN_TOLERANCE: f64 = 1.1;
/// Small peaks differ by this much through measurement alone.
const MEASUREMENT_NOISE: Bytes = Bytes::mib(2);
/// A forecast that rises by more than this factor is reported as growth.
const NOTABLE_GROWTH: f64 = 1.01;

/// The model of a workload's memory, by one measure.
#[derive(Default)]
pub(crate) struct MemoryModel {
    measure: Measure,
    /// What is added to the resident memory of a run that did not record the model's measure.
    unmeasured_extra: Bytes,
    evidence: Evidence,
}

impl MemoryModel {
    /// Makes a model that has observed nothing yet.
    ///
    /// A scheduler's accounting has no address space. Its runs are taken to reserve as much beyond
    /// their resident memory as the measured ones among `runs` do.
    pub(crate) fn new(measure: Measure, runs: &[Profile]) -> Self {
        let extra = |run| Some(measure.peak_of(run)? - Measure::SummedRss.peak_of(run)?);
        Self {
            measure,
            unmeasured_extra: runs.iter().filter_map(extra).max().unwrap_or_default(),
            evidence: Evidence::default(),
        }
    }

    /// Takes in a run that has already been reduced to an observation.
    pub(crate) fn add(&mut self, observation: &Observation) {
        self.evidence.add(observation);
    }

    /// Returns the reason why the runs that were cut short forbid lowering, if they do. `peak` is
    /// the highest of all runs.
    fn gap_in_successes(&self, peak: Bytes) -> Option<LowerBoundReason> {
        let Some(highest_success) = self.evidence.highest_complete_peak() else {
            return Some(LowerBoundReason::NoCompleteRun);
        };
        let tolerated =
            whole_mib(highest_success.scaled(INCOMPLETE_RUN_TOLERANCE)) + MEASUREMENT_NOISE;
        (peak > tolerated).then_some(LowerBoundReason::IncompleteRunUsedMore)
    }

    fn lower_bound_reason(
        &self,
        peak: Bytes,
        forecast: &Forecast,
        policy: Policy,
    ) -> Option<LowerBoundReason> {
        if self.evidence.has_unresolved_kill() {
            Some(LowerBoundReason::UnresolvedKill)
        } else if self.evidence.has_kill_at_unknown_size() {
            Some(LowerBoundReason::KillAtUnknownSize)
        } else if let Some(reason) = self.gap_in_successes(peak) {
            Some(reason)
        } else if forecast.is_input_out_of_range && policy == Policy::Safe {
            Some(LowerBoundReason::InputOutOfRange)
        } else {
            None
        }
    }

    /// Returns the size of the first attempt, and the sizes of the retries.
    fn attempts(
        &self,
        peak: Bytes,
        forecast: Forecast,
        safe_size: &SafeSize,
        goal: &Goal,
    ) -> (Bytes, Vec<Bytes>) {
        let safe = safe_size.for_tasks(goal.tasks);
        if goal.policy == Policy::Safe {
            return (safe, Vec::new());
        }
        // The cheapest schedule can be computed only if the successes show the whole range of
        // peaks.
        let newest_was_killed = self.evidence.ends_with_kill && self.evidence.killed_at().is_some();
        if newest_was_killed || self.gap_in_successes(peak).is_some() {
            return (safe, vec![safe * 2, safe * 4]);
        }
        let mut attempts = retry_schedule::cheapest(&self.evidence, forecast);
        attempts[0] = safe_size.capped(attempts[0]);
        attempts.dedup();
        (attempts.remove(0), attempts)
    }
}

impl Model for MemoryModel {
    fn observe(&mut self, run: &Profile) {
        self.add(&Observation::from_run(
            run,
            self.measure,
            self.unmeasured_extra,
        ));
    }

    fn estimate(&self, goal: &Goal, _: &Resources<ResourceSizing>) -> Option<ResourceSizing> {
        let evidence = &self.evidence;
        let killed_at = evidence.killed_at().map(whole_mib);
        let peak = whole_mib(evidence.highest_peak().or(killed_at)?);
        let forecast = Forecast::new(evidence, goal);
        let expected = match evidence.highest_peak() {
            Some(_) => whole_mib(forecast.expected_peak()),
            None => peak,
        };
        let safe_size = margin::safe_size(evidence, &forecast, peak, expected);
        let lower_bound_only = self.lower_bound_reason(peak, &forecast, goal.policy);
        let has_known_risk = goal.policy == Policy::Safe && lower_bound_only.is_none();
        let explanation = MemoryExplanation {
            measure: self.measure,
            peak,
            expected,
            is_growing: forecast.growth > NOTABLE_GROWTH,
            is_input_novel: forecast.is_input_novel(),
            has_changed: evidence.has_changed,
            complete_runs: evidence.complete_runs,
            peak_may_be_missed: evidence.peak_may_be_missed,
            killed_at,
            risk: has_known_risk.then(|| safe_size.risk(goal.tasks)),
            safe_size,
        };
        let (first_attempt, retries) = self.attempts(peak, forecast, &safe_size, goal);
        Some(ResourceSizing {
            estimate: Estimate::exactly(first_attempt, lower_bound_only),
            retries: retries.into_iter().map(Quantity::from).collect(),
            explanation: Explanation::Memory(explanation),
        })
    }
}
