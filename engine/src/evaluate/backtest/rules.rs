//! The sizing rules that other tools and papers have published. All sizes here are in bytes.

use std::{cmp::Reverse, collections::BinaryHeap, iter};

use snugfit_proto::Bytes;

use super::ponder::Ponder;
use crate::sizing::Observation;

const MIB: f64 = (1 << 20) as f64;

pub(super) struct Rule {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    /// Returns the sizes of the attempts at a task, given the past peaks and the task's input size.
    pub(super) attempts: fn(&PastPeaks, Option<Bytes>) -> Vec<f64>,
}

pub(super) const PUBLISHED: [Rule; 7] = [
    Rule {
        name: "max",
        description: "highest peak, as Seqera",
        attempts: |past, _| vec![past.highest],
    },
    Rule {
        name: "krr",
        description: "highest peak + 15%",
        attempts: |past, _| vec![past.highest * 1.15],
    },
    Rule {
        name: "vpa",
        description: "90th percentile + 15%",
        attempts: |past, _| past.vpa_attempts(),
    },
    Rule {
        name: "p95",
        description: "95th percentile",
        attempts: |past, _| vec![past.p95.get()],
    },
    Rule {
        name: "witt",
        description: "line on input size + deviation",
        attempts: |past, input| vec![past.line_plus_deviation(input)],
    },
    Rule {
        name: "tovar",
        description: "cheapest first, then highest",
        attempts: |past, _| vec![past.cheapest_first_attempt, past.highest],
    },
    Rule {
        name: "ponder",
        description: "cautious line, or highest",
        attempts: |past, input| {
            vec![
                past.ponder
                    .first_attempt(input_as_number(input), past.lowest, past.highest),
            ]
        },
    },
];

/// The statistics that the rules need of a workload's successes so far.
#[derive(Default)]
pub(super) struct PastPeaks {
    runs: Vec<PastRun>,
    lowest: f64,
    highest: f64,
    p90: Percentile<90>,
    p95: Percentile<95>,
    line: RunningRegression,
    ponder: Ponder,
    cheapest_first_attempt: f64,
    /// The number of runs from which `cheapest_first_attempt` was last computed.
    runs_at_last_update: usize,
}

struct PastRun {
    peak: f64,
    seconds: f64,
}

impl PastPeaks {
    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn add(&mut self, run: &Observation) {
        let (Some(size), true) = (run.peak, run.is_complete) else {
            return;
        };
        let peak = size.0 as f64;
        self.lowest = if self.is_empty() {
            peak
        } else {
            self.lowest.min(peak)
        };
        self.highest = self.highest.max(peak);
        self.runs.push(PastRun {
            peak,
            seconds: run.duration.into(),
        });
        self.p90.add(size);
        self.p95.add(size);
        self.line.add(input_as_number(run.input), peak);
        self.ponder.add(input_as_number(run.input), peak);
        // An update after every run would take quadratic time, so it waits for 2% more runs.
        if self.runs.len() as f64 >= self.runs_at_last_update as f64 * 1.02 {
            self.update_cheapest_first_attempt();
            self.ponder.refit();
        }
    }

    /// The Vertical Pod Autoscaler starts at 250 MiB or more. After a kill it adds 20% or 100 MiB,
    /// whichever is more, and then its margin.
    fn vpa_attempts(&self) -> Vec<f64> {
        let first = (self.p90.get() * 1.15).max(250.0 * MIB);
        let after_kill = |size: &f64| Some((size * 1.2).max(size + 100.0 * MIB) * 1.15);
        iter::successors(Some(first), after_kill).take(13).collect()
    }

    /// Witt et al. fit a line to the inputs and add the standard deviation of its residuals.
    fn line_plus_deviation(&self, input: Option<Bytes>) -> f64 {
        if self.runs.len() < 3 {
            return self.highest;
        }
        let predicted = self.line.at(input_as_number(input)) + self.line.residual_deviation();
        predicted.max(self.lowest).min(4.0 * self.highest)
    }

    /// Tovar et al. choose the first attempt that costs least, given that every task above it is
    /// run again at the highest peak.
    fn update_cheapest_first_attempt(&mut self) {
        self.runs.sort_by(|a, b| a.peak.total_cmp(&b.peak));
        let total_seconds: f64 = self.runs.iter().map(|run| run.seconds).sum();
        let mut seconds_above = total_seconds;
        let mut lowest_cost = f64::INFINITY;
        for run in &self.runs {
            seconds_above -= run.seconds;
            let cost = run.peak * total_seconds + self.highest * seconds_above;
            if cost < lowest_cost {
                lowest_cost = cost;
                self.cheapest_first_attempt = run.peak;
            }
        }
        self.runs_at_last_update = self.runs.len();
    }
}

/// The published regression has no notion of a missing input, so it sees one as empty.
fn input_as_number(input: Option<Bytes>) -> f64 {
    input.map_or(0.0, |size| size.0 as f64)
}

/// A least-squares line that is updated one point at a time, by Welford's method. `xx`, `xy` and
/// `yy` are the sums of the products of the points' deviations from their means.
#[derive(Default)]
struct RunningRegression {
    count: f64,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl RunningRegression {
    fn add(&mut self, x: f64, y: f64) {
        let (dx, dy) = (x - self.mean_x, y - self.mean_y);
        self.count += 1.0;
        self.mean_x += dx / self.count;
        self.mean_y += dy / self.count;
        self.xx += dx * (x - self.mean_x);
        self.xy += dx * (y - self.mean_y);
        self.yy += dy * (y - self.mean_y);
    }

    fn slope(&self) -> f64 {
        if self.xx > 0.0 {
            self.xy / self.xx
        } else {
            0.0
        }
    }

    fn at(&self, x: f64) -> f64 {
        self.mean_y + self.slope() * (x - self.mean_x)
    }

    fn residual_deviation(&self) -> f64 {
        ((self.yy - self.slope() * self.xy).max(0.0) / (self.count - 1.0)).sqrt()
    }
}

/// A running percentile, kept as one heap of the peaks up to it and one of the peaks above it.
#[derive(Default)]
struct Percentile<const PERCENT: usize> {
    up_to: BinaryHeap<Bytes>,
    above: BinaryHeap<Reverse<Bytes>>,
}

impl<const PERCENT: usize> Percentile<PERCENT> {
    fn add(&mut self, peak: Bytes) {
        self.up_to.push(peak);
        self.above.extend(self.up_to.pop().map(Reverse));
        let rank = ((self.up_to.len() + self.above.len()) * PERCENT).div_ceil(100);
        if self.up_to.len() < rank {
            self.up_to
                .extend(self.above.pop().map(|Reverse(peak)| peak));
        }
    }

    fn get(&self) -> f64 {
        self.up_to.peek().map_or(0.0, |peak| peak.0 as f64)
    }
}
