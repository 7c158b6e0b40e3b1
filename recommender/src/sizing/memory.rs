//! Memory: from the forecast to a request, under either policy.

use snugfit_proto::Bytes;

use super::{
    Goal, Measure, Policy, Target,
    evidence::Evidence,
    forecast::{Forecast, Next},
    ladder,
};

/// Stays however many runs there are, for drift in inputs and libraries.
const BASE_PERCENT: u32 = 5;
/// Added when sampling may have missed a peak.
const BLIND_PERCENT: u32 = 10;
/// The share of tasks that may need more than `safe` gives, in a job of one.
const RISK: f64 = 0.01;
/// Doubt at most doubles a peak.
const MOST_DOUBT: f64 = 1.0;
/// Room for the pages of the program itself, which a small task's margin would not give.
pub(crate) const PAD: Bytes = Bytes::mib(64);
/// A kill says nothing of how much was missing. Doubling finds out in few tries.
const GROWTH_AFTER_KILL: u32 = 2;
/// A run that was cut short this far above every success was of a kind that has never finished.
const OUTGROWN: f64 = 1.1;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MemorySizing {
    pub(crate) measure: Measure,
    /// The highest since the workload last changed.
    pub(crate) peak: Bytes,
    /// That, at the next input and with any growth.
    pub(crate) expected: Bytes,
    pub(crate) is_growing: bool,
    /// The next input is more than twice the largest so far.
    pub(crate) is_input_novel: bool,
    pub(crate) has_changed: bool,
    /// Those that show all that their task needed.
    pub(crate) whole_runs: usize,
    pub(crate) margin_percent: u32,
    /// Sampling may have missed a higher peak.
    pub(crate) was_blind: bool,
    /// The expected peak with all its headroom.
    pub(crate) with_headroom: Bytes,
    /// With only the headroom that no evidence takes away.
    pub(crate) floor: Bytes,
    /// The most memory at which a run was killed, unless a later success has got further.
    pub(crate) killed_at: Option<Bytes>,
    /// That a task needs more than the first attempt, if that is above every peak.
    pub(crate) risk: Option<f64>,
    /// Rising, from `target.ample`. Under `safe` there is only that.
    pub(crate) attempts: Vec<Bytes>,
    pub(crate) target: Target<Bytes>,
}

impl MemorySizing {
    /// `None` if no run tells anything of memory.
    pub(crate) fn of(
        evidence: &Evidence,
        measure: Measure,
        goal: Goal,
        running: usize,
    ) -> Option<Self> {
        let successes = evidence.recent.iter().chain(evidence.highest_older());
        let highest_whole = successes.map(|own| own.peak).max();
        let lower_bound = evidence.highest_lower_bound().map(|own| own.peak);
        let killed_at = evidence.killed_at().map(whole_mib);
        let peak = whole_mib(highest_whole.max(lower_bound).or(killed_at)?);

        let forecast = Forecast::of(
            evidence,
            Next {
                input: goal.input,
                running,
            },
        );
        // Less a hair, which is the noise of taking logarithms.
        let predicted = whole_mib(Bytes(
            (forecast.highest * forecast.growth * (1.0 - 1e-12)) as u64,
        ));
        let expected = if highest_whole.or(lower_bound).is_some() {
            predicted
        } else {
            peak
        };
        let record = forecast.chance_of_record(evidence.whole_runs as f64);
        let allowed = RISK / f64::from(goal.tasks.max(1)).sqrt();
        // With only a kill to go on, doubling is all the doubt there is.
        let most_doubt = if highest_whole.is_none() && killed_at.is_some() {
            0.0
        } else {
            MOST_DOUBT
        };
        let doubt = forecast.overshoot(allowed / record).min(most_doubt);
        let least_percent = BASE_PERCENT + if evidence.was_blind { BLIND_PERCENT } else { 0 };
        let margin_percent = least_percent + (doubt * 100.0).round() as u32;
        let with = |percent: u32| whole_mib(expected + Bytes((expected * percent).0 / 100) + PAD);
        let (floor, with_headroom) = (with(least_percent), with(margin_percent));

        // Doubt alone is no reason to go above a request that has always been enough.
        let proven = evidence.request.filter(|&request| peak <= request);
        let ceiling =
            proven.map(|request| whole_mib(request.scaled(forecast.input_excess)).max(floor));
        let capped = |size: Bytes| ceiling.map_or(size, |ceiling| size.min(ceiling));
        let after_kill = killed_at.unwrap_or_default() * GROWTH_AFTER_KILL;
        let safe = capped(with_headroom).max(after_kill);
        let risk = record * forecast.chance_beyond(safe.0 as f64 / expected.0.max(1) as f64 - 1.0);
        let (is_growing, is_input_novel) = (forecast.growth > 1.01, forecast.input_excess > 2.0);

        let covers_all = highest_whole
            .is_some_and(|whole| peak <= whole_mib(whole.scaled(OUTGROWN)) + Bytes::mib(2));
        let is_guess = forecast.is_input_out_of_reach && goal.policy == Policy::Safe;
        let may_lower = covers_all
            && !is_guess
            && evidence.deaths.is_empty()
            && evidence.unsized_kills.is_empty();
        let can_plan = covers_all && !(evidence.ends_with_kill && killed_at.is_some());
        let mut attempts = match goal.policy {
            Policy::Safe => vec![safe],
            Policy::Thrifty if can_plan => ladder::attempts(evidence, forecast),
            Policy::Thrifty => vec![safe, safe * 2, safe * 4],
        };
        if goal.policy == Policy::Thrifty && can_plan {
            attempts[0] = capped(attempts[0]);
            attempts.dedup();
        }
        Some(Self {
            measure,
            peak,
            expected,
            is_growing,
            is_input_novel,
            has_changed: evidence.has_changed,
            whole_runs: evidence.whole_runs,
            margin_percent,
            was_blind: evidence.was_blind,
            with_headroom,
            floor,
            killed_at,
            risk: (goal.policy == Policy::Safe && may_lower).then_some(risk),
            target: Target {
                least: attempts[0],
                ample: attempts[0],
                may_lower,
            },
            attempts,
        })
    }

    pub(crate) fn confidence(&self) -> Confidence {
        match self.whole_runs {
            _ if !self.target.may_lower
                || self.is_input_novel
                || self.risk.is_some_and(|risk| risk > 5.0 * RISK) =>
            {
                Confidence::Low
            }
            0..3 => Confidence::Low,
            3..20 => Confidence::Medium,
            20.. => Confidence::High,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Confidence {
    Low,
    Medium,
    High,
}

fn whole_mib(size: Bytes) -> Bytes {
    Bytes::mib(size.whole_mib())
}
