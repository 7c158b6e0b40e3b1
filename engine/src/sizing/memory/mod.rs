//! The memory model. It forecasts the next task's peak, and adds a margin that suits the policy.
//! `docs/sizing.md` explains the model and how its constants were checked.

mod evidence;

mod forecast;
mod input;
mod margin;
mod observation;
mod reserves;
mod retry_schedule;

use snugfit_proto::{Bytes, Profile, Source};

use self::{evidence::Evidence, forecast::Forecast};
use super::{
    Estimate, Explanation, Goal, Harm, LowerBoundReason, MemoryExplanation, Model, Policy,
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
/// After a recovery, an estimate of at least this multiple of a harmful limit accounts for the
/// harm, and so is trusted again.
const CLEAR_OF_HARM: f64 = 1.25;
/// A squeeze does not say how much memory was missing. Doubling finds out in few attempts.
const GROWTH_AFTER_SQUEEZE: u32 = 2;
/// A forecast that rises by more than this factor is reported as growth.
const NOTABLE_GROWTH: f64 = 1.01;

/// The model of a workload's memory, by one measure.
#[derive(Default)]
pub(crate) struct MemoryModel {
    measure: Measure,
    /// What is added to the resident memory of a run that did not record the model's measure.
    unmeasured_extra: Bytes,
    accounting_includes_cache: bool,
    evidence: Evidence,
}

impl MemoryModel {
    /// Makes a model that has observed nothing yet.
    ///
    /// A scheduler's accounting has no address space. Its runs are taken to reserve as much beyond
    /// their resident memory as the measured ones among `runs` do.
    pub(crate) fn new(measure: Measure, runs: &[Profile], goal: &Goal) -> Self {
        let extra = |run| Some(measure.peak_of(run)? - Measure::SummedRss.peak_of(run)?);
        Self {
            measure,
            unmeasured_extra: runs.iter().filter_map(extra).max().unwrap_or_default(),
            accounting_includes_cache: goal.accounting_includes_cache,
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
        } else if self.evidence.squeeze.is_some() {
            Some(LowerBoundReason::Squeezed)
        } else if let Some(reason) = self.gap_in_successes(peak) {
            Some(reason)
        } else if forecast.is_input_out_of_range && policy == Policy::Safe {
            Some(LowerBoundReason::InputOutOfRange)
        } else {
            None
        }
    }

    /// Returns the harm that still stands against `estimate`. Under `thrifty` there is none,
    /// because that policy expects some first attempts to fail.
    fn standing_harm(&self, estimate: Estimate, policy: Policy) -> Option<Harm> {
        let harm = self.evidence.harm.harm()?;
        let is_accounted_for = harm.has_recovered
            && estimate.recommended >= Quantity::from(harm.limit.scaled(CLEAR_OF_HARM));
        (policy == Policy::Safe && !is_accounted_for).then_some(harm)
    }

    /// Returns the size that harm or a squeeze calls for, whatever the peaks were.
    fn least_after_harm(&self, harm: Option<Harm>) -> Option<Bytes> {
        match (harm, self.evidence.squeeze) {
            (Some(harm), _) if harm.is_confirmed() => Some(whole_mib(harm.way_back())),
            (_, Some(squeezed)) => Some(whole_mib(squeezed.limit?) * GROWTH_AFTER_SQUEEZE),
            _ => None,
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
        let mut observation = Observation::from_run(run, self.measure, self.unmeasured_extra);
        observation.includes_cache |=
            self.accounting_includes_cache && run.source == Source::Import;
        self.add(&observation);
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
        let (is_growing, is_input_novel) =
            (forecast.growth > NOTABLE_GROWTH, forecast.is_input_novel());
        let (first_attempt, mut retries) = self.attempts(peak, forecast, &safe_size, goal);
        let mut estimate = Estimate {
            lower_bound_only,
            ..safe_size.with_reserves(first_attempt, goal.tasks)
        };

        let harm = self.standing_harm(estimate, goal.policy);
        if harm.is_some() {
            estimate.lower_bound_only = Some(LowerBoundReason::HarmUnderLowerLimit);
        }
        let after_harm = self.least_after_harm(harm);
        if let Some(least) = after_harm {
            estimate = estimate.map(|size| size.max(least.into()));
        }
        if let Some(first) = estimate.recommended.bytes()
            && !retries.is_empty()
        {
            retries.retain(|&size| size > first);
            if retries.is_empty() {
                retries.push(first * 2);
            }
        }

        let has_known_risk = goal.policy == Policy::Safe && estimate.may_lower();
        let own_peak = evidence
            .highest_peak_without_cache()
            .map_or(peak, whole_mib);
        let heap = evidence.newest_heap();
        let explanation = MemoryExplanation {
            measure: self.measure,
            peak: own_peak,
            working_set: peak - own_peak,
            expected,
            is_growing,
            is_input_novel,
            has_changed: evidence.has_changed,
            complete_runs: evidence.complete_runs,
            peak_may_be_missed: evidence.peak_may_be_missed,
            includes_cache: evidence.highest_includes_cache(),
            killed_at,
            harm,
            squeeze: evidence.squeeze.map(|squeezed| squeezed.kind),
            after_harm,
            heap,
            heap_needed: heap.map(|heap| reserves::heap_needed(heap, own_peak)),
            risk: has_known_risk.then(|| safe_size.risk(goal.tasks)),
            safe_size,
        };
        Some(ResourceSizing {
            estimate,
            retries: retries.into_iter().map(Quantity::from).collect(),
            explanation: Explanation::Memory(Box::new(explanation)),
        })
    }
}
