//! The memory model. It forecasts the next task's peak, and adds a margin that suits the policy.
//! `docs/explanation/memory.md` explains the model, and `docs/figures.md` how it was checked.

mod calibration;
mod evidence;
mod fit;
mod forecast;
mod input;
mod margin;
mod observation;
mod reserves;
mod retry_schedule;
mod tail;

use std::sync::Arc;

use snugfit_proto::{Bytes, Profile, Source};

use self::evidence::Evidence;
use super::{
    Estimate, Explanation, Goal, Harm, LowerBoundReason, MemoryExplanation, Model, Policy,
    ResourceSizing, SafeSize,
};
use crate::resource::{Measure, Quantity, Resources, whole_mib};

pub use self::{
    calibration::Calibration,
    input::{InputFormula, input_predicts_peak},
    observation::LEAST_PLAUSIBLE_PEAK,
};
pub(crate) use self::{
    fit::{Fit, spread},
    forecast::Forecast,
    observation::Observation,
    tail::{Tail, log_size, size_from_log},
};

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

    /// The runs cannot predict the peak for an input far beyond theirs. They still justify a cut if
    /// the past request would have room to spare for a peak that grew in proportion. This returns
    /// that peak.
    fn cut_beyond_inputs(&self, forecast: &Forecast) -> Option<Bytes> {
        let proportional = whole_mib(forecast.proportional_peak());
        let has_room = Some(proportional) < self.evidence.newest_successful_request;
        (forecast.input.is_out_of_range && has_room).then_some(proportional)
    }

    fn lower_bound_reason(
        &self,
        peak: Bytes,
        forecast: &Forecast,
        policy: Policy,
    ) -> Option<LowerBoundReason> {
        let is_guess = forecast.input.is_out_of_range && policy == Policy::Safe;
        if self.evidence.has_unresolved_kill() {
            Some(LowerBoundReason::UnresolvedKill)
        } else if self.evidence.has_kill_at_unknown_size() {
            Some(LowerBoundReason::KillAtUnknownSize)
        } else if self.evidence.timeout.is_some() {
            Some(LowerBoundReason::UnresolvedTimeout)
        } else if self.evidence.squeeze.is_some() {
            Some(LowerBoundReason::Squeezed)
        } else if let Some(reason) = self.gap_in_successes(peak) {
            Some(reason)
        } else if is_guess && self.cut_beyond_inputs(forecast).is_none() {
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

    /// Returns the least size and the advised size of the first attempt, and the sizes of the
    /// retries.
    fn attempts(
        &self,
        peak: Bytes,
        forecast: &Forecast,
        safe_size: &SafeSize,
        goal: &Goal,
    ) -> (Bytes, Bytes, Vec<Bytes>) {
        if goal.policy == Policy::Safe {
            let least = safe_size.least_for_tasks(goal.tasks);
            return (least, safe_size.for_tasks(goal.tasks), Vec::new());
        }
        // The cheapest schedule can be computed only if the successes show the whole range of
        // peaks.
        let newest_was_killed = self.evidence.ends_with_kill && self.evidence.killed_at().is_some();
        if newest_was_killed || self.gap_in_successes(peak).is_some() {
            let least = safe_size.least_for_tasks(goal.tasks);
            return (least, least, vec![least * 2, least * 4]);
        }
        let mut attempts = retry_schedule::cheapest(&self.evidence, forecast, goal);
        attempts[0] = safe_size.capped(attempts[0]);
        attempts.dedup();
        let first = attempts.remove(0);
        (first, first, attempts)
    }

    /// Does the part of an estimate that does not depend on the next job, apart from whether its
    /// input is known.
    pub(crate) fn fit(&self, goal: &Goal) -> Arc<Fit> {
        let uses_input = goal.input.is_some_and(|size| size > Bytes(0));
        Arc::new(Fit::new(&self.evidence, uses_input))
    }

    /// Returns the highest peak of any run so far, and whether the workload has changed. A [`Fit`]
    /// is badly out of date once either differs.
    pub(crate) fn landmarks(&self) -> (Option<Bytes>, bool) {
        (
            self.evidence.highest_complete_peak(),
            self.evidence.has_changed,
        )
    }

    /// Returns the line that gives a safe request for any input, if the peaks follow the input.
    fn formula(&self, goal: &Goal) -> Option<InputFormula> {
        let line = InputFormula::fit(self.evidence.recent_successes.iter())?;
        let goal = Goal {
            policy: Policy::Safe,
            input: Some(line.largest_input),
            ..*goal
        };
        let sizing = self.estimate_from(self.fit(&goal), &goal)?;
        let memory = sizing.explanation.memory()?;
        // The line knows nothing of kills, of older and larger tasks, or of memory beyond the peak.
        let on_line = line.at(line.largest_input);
        let is_only_about_peaks = sizing.estimate.may_lower()
            && memory.deciding_reserve(sizing.estimate, &goal).is_none()
            && self.evidence.highest_peak() <= Some(on_line);
        let factor = 1.0 + f64::from(memory.safe_size.margin_percent(goal.tasks)) / 100.0;
        is_only_about_peaks.then(|| InputFormula {
            fixed: whole_mib(line.fixed.scaled(factor) + memory.safe_size.fixed_headroom),
            per_input_byte: line.per_input_byte * factor,
            ..line
        })
    }

    pub(crate) fn estimate_from(&self, fit: Arc<Fit>, goal: &Goal) -> Option<ResourceSizing> {
        let evidence = &self.evidence;
        let killed_at = evidence.killed_at().map(whole_mib);
        let peak = whole_mib(evidence.highest_peak().or(killed_at)?);
        let forecast = Forecast::new(evidence, fit, goal);
        let expected = match (evidence.highest_peak(), self.cut_beyond_inputs(&forecast)) {
            (None, _) => peak,
            (_, Some(proportional)) if goal.policy == Policy::Safe => proportional,
            _ => whole_mib(forecast.expected_peak()),
        };
        let safe_size = margin::safe_size(evidence, &forecast, peak, expected, goal);
        let lower_bound_only = self.lower_bound_reason(peak, &forecast, goal.policy);
        let (least, first_attempt, mut retries) = self.attempts(peak, &forecast, &safe_size, goal);
        let mut estimate = Estimate {
            lower_bound_only,
            ..safe_size.with_reserves(least, first_attempt, goal.tasks)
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

        let own_peak = evidence
            .highest_peak_without_cache()
            .map_or(peak, whole_mib);
        let heap = evidence.newest_heap();
        let explanation = MemoryExplanation {
            measure: self.measure,
            peak: own_peak,
            working_set: peak - own_peak,
            expected,
            is_growing: forecast.fit.log_growth > NOTABLE_GROWTH.ln(),
            is_input_novel: forecast.is_input_novel(),
            jobs: forecast.jobs.round() as usize,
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
            formula: None,
            forecast,
            safe_size,
        };
        Some(ResourceSizing {
            estimate,
            retries: retries.into_iter().map(Quantity::from).collect(),
            explanation: Explanation::Memory(Box::new(explanation)),
        })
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
        let mut sizing = self.estimate_from(self.fit(goal), goal)?;
        if let Explanation::Memory(memory) = &mut sizing.explanation {
            memory.formula = self.formula(goal);
        }
        Some(sizing)
    }
}
