//! The request of the `thrifty` policy: the series of attempts with the least expected cost.

use std::ops::Range;

use snugfit_proto::Bytes;

use super::{
    evidence::Evidence,
    fit::PastPeak,
    forecast::Forecast,
    tail::{Tail, size_from_log},
};
use crate::{catalog::MEMORY_PRICED_AS_ONE_CPU, resource::whole_mib, sizing::Goal};

/// Each candidate size lies this factor above a peak, so that the same task would fit again.
const MARGIN: f64 = 1.01;
const FIXED_HEADROOM: Bytes = Bytes::mib(16);
/// At most this many attempts are optimised. One more follows them, at twice the highest known
/// size.
const OPTIMISED_ATTEMPTS: usize = 3;
/// Among the past peaks, the probability of failing grows by this factor from one candidate to the
/// next.
const STEP_AMONG_PEAKS: f64 = 1.15;
/// Above the past peaks, the probability of failing shrinks by this factor from one candidate to
/// the next.
const STEP_IN_TAIL: f64 = 1.6;
const CANDIDATES_IN_TAIL: usize = 13;
/// Small tasks end first, so each task that is still running counts as this much of an unseen
/// record.
const RUNNING_TASK_WEIGHT: f64 = 0.15;
/// The tasks of one job differ by this scale even where jobs agree.
const EXTRA_SCALE: f64 = 0.016;
/// A guess at what a larger input needs is followed only this far, because a retry can make up for
/// it.
const SHARE_OF_GUESS: f64 = 0.55;
/// A past task counts less by this much with the square of how far its input is from the next one.
const INPUT_DISTANCE_PENALTY: f64 = 1.5;

/// A size that an attempt could have.
#[derive(Clone, Copy)]
struct Candidate {
    bytes: f64,
    failure_probability: f64,
}

/// The best way to go on after an attempt has failed.
#[derive(Clone, Copy, Default)]
struct Continuation {
    /// The expected cost of that failure and of all the attempts after it.
    expected_cost: f64,
    /// The index of the candidate to try next, or `None` if there is no larger one.
    next: Option<usize>,
}

/// Returns the sizes of the attempts in rising order. The forecast must have at least one peak.
pub(super) fn cheapest(evidence: &Evidence, forecast: &Forecast, goal: &Goal) -> Vec<Bytes> {
    let cpu_cost = forecast.fit.mean_cpus * MEMORY_PRICED_AS_ONE_CPU.0 as f64;
    let mut attempts: Vec<_> = cheapest_series(&candidates(forecast, goal), cpu_cost)
        .into_iter()
        .take(OPTIMISED_ATTEMPTS)
        .map(|candidate| whole_mib(Bytes(candidate.bytes as u64)))
        .collect();
    let known_sizes = attempts.iter().copied().chain(evidence.killed_at());
    let highest_known = known_sizes.fold(forecast.expected_peak(), Bytes::max);
    let last = whole_mib(highest_known) * 2;
    attempts.push(last);
    // A guess at a much larger input falls short if the peak is proportional to the input.
    let proportional = whole_mib(forecast.proportional_peak().scaled(MARGIN));
    if proportional > last {
        attempts.push(proportional);
    }
    attempts
}

/// Returns the sizes that are worth considering, smallest first.
fn candidates(forecast: &Forecast, goal: &Goal) -> Vec<Candidate> {
    let peaks = &forecast.fit.peaks;
    let weight = |peak: &PastPeak| match (peak.log_input, forecast.input.log_nearest_input) {
        (Some(past), Some(next)) => {
            peak.weight / (1.0 + INPUT_DISTANCE_PENALTY * (next - past).powi(2))
        }
        _ => peak.weight,
    };
    let weights = Vec::from_iter(peaks.iter().map(weight));
    let (total_weight, squared_weights) =
        weights.iter().fold((0.0, 0.0), |(sum, squares), weight| {
            (sum + weight, squares + weight * weight)
        });
    let effective_runs = total_weight * total_weight / squared_weights;
    let unseen_tasks = goal.calibration.thrifty_record_weight
        * (1.0 + RUNNING_TASK_WEIGHT * goal.running_tasks as f64);
    let record_probability = unseen_tasks / (effective_runs + unseen_tasks);

    let mut shift = forecast.shift();
    if !forecast.input.is_well_founded {
        shift -= (1.0 - SHARE_OF_GUESS) * forecast.input.outer_shift;
    }
    let candidate = |log_peak: f64, failure_probability| Candidate {
        bytes: size_from_log(log_peak + shift).0 as f64 * MARGIN + FIXED_HEADROOM.0 as f64,
        failure_probability,
    };
    let tail = Tail {
        scale: forecast.tail.scale + EXTRA_SCALE,
    };
    let mut largest_first = Vec::with_capacity(4 * CANDIDATES_IN_TAIL);
    let mut share_of_records = 1.0;
    for _ in 0..CANDIDATES_IN_TAIL {
        share_of_records /= STEP_IN_TAIL;
        let log_size = peaks[0].log_peak + tail.rough_quantile(share_of_records);
        largest_first.push(candidate(log_size, record_probability * share_of_records));
    }
    largest_first.reverse();
    let (mut failure_probability, mut last_taken) = (record_probability, 0.0);
    let probability_per_weight = (1.0 - record_probability) / total_weight;
    for (peak, weight) in peaks.iter().zip(weights) {
        if failure_probability > last_taken * STEP_AMONG_PEAKS {
            largest_first.push(candidate(peak.log_peak, failure_probability));
            last_taken = failure_probability;
        }
        failure_probability += probability_per_weight * weight;
    }
    largest_first.reverse();
    largest_first
}

/// Chooses among `candidates` by dynamic programming, from the largest down. Every attempt costs
/// its memory, and an attempt that fails also wastes `cpu_cost`.
fn cheapest_series(candidates: &[Candidate], cpu_cost: f64) -> Vec<Candidate> {
    // This finds the cheapest candidate among `choices`, for an attempt that is made with the given
    // probability. It returns the expected cost and the candidate's index.
    let cheapest_from =
        |after_failure: &[Continuation], choices: Range<usize>, probability: f64| {
            choices
                .map(|next| {
                    (
                        probability * candidates[next].bytes + after_failure[next].expected_cost,
                        next,
                    )
                })
                .min_by(|a, b| a.0.total_cmp(&b.0))
        };
    let mut after_failure = vec![Continuation::default(); candidates.len()];
    // A likelier failure never calls for a larger next attempt, which bounds each search.
    let mut end = candidates.len();
    for (index, candidate) in candidates.iter().enumerate().rev() {
        let probability = candidate.failure_probability;
        let (later_cost, next) = match cheapest_from(&after_failure, index + 1..end, probability) {
            Some((cost, next)) => (cost, Some(next)),
            // After the largest candidate, the size is doubled.
            None => (probability * 2.0 * candidate.bytes, None),
        };
        end = next.map_or(end, |next| next + 1);
        after_failure[index] = Continuation {
            expected_cost: probability * cpu_cost + later_cost,
            next,
        };
    }

    let mut series = Vec::new();
    let mut next = cheapest_from(&after_failure, 0..end, 1.0).map(|(_, first)| first);
    while let Some(index) = next {
        series.push(candidates[index]);
        next = after_failure[index].next;
    }
    series
}
