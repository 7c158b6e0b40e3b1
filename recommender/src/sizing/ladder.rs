//! The `thrifty` policy: the series of attempts with the least expected cost.

use snugfit_proto::Bytes;

use super::{CPU_AS_MEMORY, evidence::Evidence, forecast::Forecast};

/// Above a peak that has been seen, so that the same task again still fits.
const MARGIN: f64 = 1.01;
const PAD: Bytes = Bytes::mib(16);
/// One more follows, at twice the most that is known.
const PLANNED_ATTEMPTS: usize = 3;
/// Sizes are tried only where the chance of failing has changed by these factors.
const STEP_AMONG_PEAKS: f64 = 1.15;
const STEP_IN_TAIL: f64 = 1.6;
const SIZES_IN_TAIL: i32 = 15;

#[derive(Clone, Copy)]
struct Rung {
    bytes: f64,
    chance_of_failing: f64,
}

/// In rising order. `forecast` has at least one peak.
pub(super) fn attempts(evidence: &Evidence, mut forecast: Forecast) -> Vec<Bytes> {
    let cpus =
        evidence.recent.iter().map(|own| own.cpus).sum::<f64>() / evidence.recent.len() as f64;
    let rungs = rungs(&mut forecast);
    let series = cheapest_series(&rungs, cpus * CPU_AS_MEMORY.0 as f64);
    let size = |rung: Rung| Bytes::mib(Bytes(rung.bytes as u64).whole_mib());
    let mut attempts: Vec<_> = series
        .into_iter()
        .take(PLANNED_ATTEMPTS)
        .map(size)
        .collect();
    let known = attempts.iter().copied().chain(evidence.killed_at());
    let known = known.fold(Bytes(forecast.highest as u64), Bytes::max);
    attempts.push(Bytes::mib(known.whole_mib()) * 2);
    attempts
}

/// The sizes worth considering, smallest first.
fn rungs(forecast: &mut Forecast) -> Vec<Rung> {
    forecast.peaks.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let weights = || forecast.peaks.iter().map(|&(_, weight)| weight);
    let total: f64 = weights().sum();
    let effective_runs = total * total / weights().map(|weight| weight * weight).sum::<f64>();
    let tail = forecast.chance_of_record(effective_runs);
    let rung = |peak: f64, chance_of_failing| Rung {
        bytes: peak * forecast.growth * MARGIN + PAD.0 as f64,
        chance_of_failing,
    };
    let in_tail = (1..=SIZES_IN_TAIL).rev().map(|steps| {
        let chance = STEP_IN_TAIL.powi(-steps);
        rung(
            forecast.peaks[0].0.exp() * (1.0 + forecast.overshoot(chance)),
            tail * chance,
        )
    });
    let (mut rungs, mut chance, mut last_taken): (Vec<_>, _, _) = (in_tail.collect(), tail, 0.0);
    for &(peak, weight) in &forecast.peaks {
        if chance > last_taken * STEP_AMONG_PEAKS {
            rungs.push(rung(peak.exp(), chance));
            last_taken = chance;
        }
        chance += (1.0 - tail) * weight / total;
    }
    rungs.reverse();
    rungs
}

/// An attempt costs its memory, and one that fails costs its CPUs too.
fn cheapest_series(rungs: &[Rung], cpu_cost: f64) -> Vec<Rung> {
    // For each rung, what is still expected to be paid after it, and the rung that follows.
    let mut onward = vec![(0.0, None); rungs.len()];
    let cheapest = |onward: &[(f64, Option<usize>)], from: usize, chance: f64| {
        let costs =
            (from..rungs.len()).map(|next| (chance * rungs[next].bytes + onward[next].0, next));
        costs.min_by(|a, b| a.0.total_cmp(&b.0))
    };
    for (
        index,
        &Rung {
            bytes,
            chance_of_failing: chance,
        },
    ) in rungs.iter().enumerate().rev()
    {
        let best = cheapest(&onward, index + 1, chance);
        let rest = best.map_or(chance * 2.0 * bytes, |(cost, _)| cost);
        onward[index] = (chance * cpu_cost + rest, best.map(|(_, next)| next));
    }
    let first = cheapest(&onward, 0, 1.0).map(|(_, first)| first);
    std::iter::successors(first, |&index| onward[index].1)
        .map(|index| rungs[index])
        .collect()
}
