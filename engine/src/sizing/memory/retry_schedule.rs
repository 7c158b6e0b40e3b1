//! The request of the `thrifty` policy: the series of attempts with the least expected cost.

use std::{cmp::Reverse, ops::Range};

use snugfit_proto::Bytes;

use super::{evidence::Evidence, forecast::Forecast};
use crate::{catalog::MEMORY_PRICED_AS_ONE_CPU, resource::whole_mib};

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
const CANDIDATES_IN_TAIL: i32 = 15;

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
pub(super) fn cheapest(evidence: &Evidence, mut forecast: Forecast) -> Vec<Bytes> {
    let successes = &evidence.recent_successes;
    let mean_cpus =
        successes.iter().map(|sample| sample.cpus).sum::<f64>() / successes.len() as f64;
    let cpu_cost = mean_cpus * MEMORY_PRICED_AS_ONE_CPU.0 as f64;
    let mut attempts: Vec<_> = cheapest_series(&candidates(&mut forecast), cpu_cost)
        .into_iter()
        .take(OPTIMISED_ATTEMPTS)
        .map(|candidate| whole_mib(Bytes(candidate.bytes as u64)))
        .collect();
    let known_sizes = attempts.iter().copied().chain(evidence.killed_at());
    let highest_known = known_sizes.fold(Bytes(forecast.highest as u64), Bytes::max);
    attempts.push(whole_mib(highest_known) * 2);
    attempts
}

/// Returns the sizes that are worth considering, smallest first.
fn candidates(forecast: &mut Forecast) -> Vec<Candidate> {
    // The logarithms are positive, so their bits have the same order, and are quicker to compare.
    forecast
        .peaks
        .sort_unstable_by_key(|peak| Reverse(peak.log_peak.to_bits().cast_signed()));
    let total_weight: f64 = forecast.peaks.iter().map(|peak| peak.weight).sum();
    let squared_weights: f64 = forecast
        .peaks
        .iter()
        .map(|peak| peak.weight * peak.weight)
        .sum();
    let effective_runs = total_weight * total_weight / squared_weights;
    let record_probability = forecast.record_probability(effective_runs);
    let candidate = |peak: f64, failure_probability| Candidate {
        bytes: peak * forecast.growth * MARGIN + FIXED_HEADROOM.0 as f64,
        failure_probability,
    };

    let mut largest_first = Vec::new();
    let highest_peak = forecast.peaks[0].log_peak.exp();
    for steps in (1..=CANDIDATES_IN_TAIL).rev() {
        let share_of_records = STEP_IN_TAIL.powi(-steps);
        let size = highest_peak * (1.0 + forecast.tail.quantile(share_of_records));
        largest_first.push(candidate(size, record_probability * share_of_records));
    }
    let (mut failure_probability, mut last_taken) = (record_probability, 0.0);
    let probability_per_weight = (1.0 - record_probability) / total_weight;
    for peak in &forecast.peaks {
        if failure_probability > last_taken * STEP_AMONG_PEAKS {
            largest_first.push(candidate(peak.log_peak.exp(), failure_probability));
            last_taken = failure_probability;
        }
        failure_probability += probability_per_weight * peak.weight;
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
