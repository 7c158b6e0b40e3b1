//! The peaks that the next task may have: each past one, and a tail above the highest.
//! `docs/sizing.md` explains the model, and how its constants were checked.

use snugfit_proto::Bytes;

use super::{
    evidence::{Evidence, Sample},
    input::InputEffect,
};

/// The tail's scale for one run, and its most for any number.
const DOUBT: f64 = 0.23;
/// How much of the peaks' spread goes into that scale.
const DOUBT_FROM_SPREAD: f64 = 0.15;
/// Small tasks end first, so each that still runs counts as this much of an unseen record.
const RUNNING_WEIGHT: f64 = 0.25;
/// A peak this many times below the highest is a failed measurement, or a task with no work.
const NEGLIGIBLE: f64 = 50.0;
/// Growth is judged on so many of the newest runs, and carried on for so many more.
const GROWTH_RUNS: usize = 10;
const GROWTH_AHEAD: f64 = 3.0;

/// What is known of the task to come.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Next {
    pub(crate) input: Option<Bytes>,
    /// The workload's tasks that have started and not ended.
    pub(crate) running: usize,
}

pub(super) struct Forecast {
    /// The logarithm and the weight of each recent success's peak, at the next input.
    pub(super) peaks: Vec<(f64, f64)>,
    /// Of all runs at the next input, in bytes.
    pub(super) highest: f64,
    /// The factor by which the next runs are expected to be higher.
    pub(super) growth: f64,
    pub(super) input_excess: f64,
    pub(super) is_input_out_of_reach: bool,
    scale: f64,
    unseen: f64,
}

impl Forecast {
    pub(super) fn of(evidence: &Evidence, next: Next) -> Self {
        let successes = &evidence.recent;
        let floor = successes.iter().map(|own| own.log_peak).fold(0.0, f64::max) - NEGLIGIBLE.ln();
        let counts = |sample: &&Sample| sample.log_peak > floor;
        let input = InputEffect::fit(
            successes.iter().filter(counts),
            next.input.filter(|&size| size > Bytes(0)),
        );
        let peak = |sample: &Sample| {
            if counts(&sample) {
                input.carried_over(sample)
            } else {
                floor
            }
        };
        let mut peaks: Vec<_> = successes
            .iter()
            .map(|own| (peak(own), own.weight * input.likeness(own)))
            .collect();
        let growth = growth(&peaks);
        let top = peaks.iter().map(|&(peak, _)| peak).fold(0.0, f64::max);
        let quarter = peaks.len().saturating_sub(1) / 4;
        let spread = match peaks.len() {
            0 => 0.0,
            _ => {
                top - peaks
                    .select_nth_unstable_by(quarter, |a, b| a.0.total_cmp(&b.0))
                    .1
                    .0
            }
        };
        // What a run was cut short at says nothing of how it would shrink with its input.
        let bound = evidence
            .highest_lower_bound()
            .map(|own| input.carried_over(own).max(own.log_peak));
        let older = evidence.highest_older().map(|own| input.carried_over(own));
        let highest = bound.into_iter().chain(older).fold(top, f64::max);
        if input.excess > 2.0 && !input.is_out_of_reach {
            peaks
                .iter_mut()
                .for_each(|(peak, _)| *peak = input.at_least_linear(peak.exp()).ln());
        }
        Self {
            peaks,
            highest: input.at_least_linear(highest.exp()),
            growth,
            input_excess: input.excess,
            is_input_out_of_reach: input.is_out_of_reach,
            scale: (DOUBT / evidence.whole_runs.max(1) as f64 + DOUBT_FROM_SPREAD * spread)
                .min(DOUBT),
            unseen: 1.0 + RUNNING_WEIGHT * next.running as f64,
        }
    }

    /// That the next task beats the highest of so many runs.
    pub(super) fn chance_of_record(&self, runs: f64) -> f64 {
        self.unseen / (runs + self.unseen)
    }

    /// The share by which a new record beats the old, at most, but for `chance` of them.
    pub(super) fn overshoot(&self, chance: f64) -> f64 {
        self.scale * (chance.sqrt().recip() - 1.0).max(0.0)
    }

    /// The inverse of [`Self::overshoot`].
    pub(super) fn chance_beyond(&self, overshoot: f64) -> f64 {
        (1.0 + overshoot.max(0.0) / self.scale).powi(-2)
    }
}

/// A workload is growing if most of its newest runs, and at least four, each set a record.
fn growth(peaks: &[(f64, f64)]) -> f64 {
    let start = peaks.len().saturating_sub(GROWTH_RUNS).max(1);
    let Some((old, new)) = peaks.split_at_checked(start) else {
        return 1.0;
    };
    let before = old.iter().map(|&(peak, _)| peak).fold(0.0, f64::max);
    let (record, records) = new
        .iter()
        .fold((before, 0), |(record, records), &(peak, _)| {
            (peak.max(record), records + usize::from(peak > record))
        });
    if records < 4 || records * 2 <= new.len() {
        return 1.0;
    }
    ((record - before) / new.len() as f64 * GROWTH_AHEAD)
        .exp()
        .min(2.0)
}
