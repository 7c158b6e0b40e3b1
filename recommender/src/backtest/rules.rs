//! The rules that other tools and papers publish. Sizes are in bytes.

use std::{cmp::Reverse, collections::BinaryHeap, iter};

use snugfit_proto::Bytes;

use crate::sizing::Reading;

const MIB: f64 = (1 << 20) as f64;

pub(super) struct Rule {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) attempts: fn(&Past, Option<Bytes>) -> Vec<f64>,
}

pub(super) const PUBLISHED: [Rule; 6] = [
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
        attempts: |past, _| past.vpa(),
    },
    Rule {
        name: "p95",
        description: "95th percentile",
        attempts: |past, _| vec![past.p95.get()],
    },
    Rule {
        name: "witt",
        description: "line on input size + deviation",
        attempts: |past, input| vec![past.line_plus_deviation(input.unwrap_or_default().0 as f64)],
    },
    Rule {
        name: "tovar",
        description: "cheapest first, then highest",
        attempts: |past, _| vec![past.cheapest_first, past.highest],
    },
];

/// A workload's successes so far.
#[derive(Default)]
pub(super) struct Past {
    /// Each peak with its seconds.
    runs: Vec<(f64, f64)>,
    lowest: f64,
    highest: f64,
    p90: Percentile<90>,
    p95: Percentile<95>,
    /// Of input and peak, then the sums of products of their deviations.
    means: (f64, f64),
    xx: f64,
    xy: f64,
    yy: f64,
    cheapest_first: f64,
    runs_at_cheapest: usize,
}

impl Past {
    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn add(&mut self, run: &Reading) {
        let Some(peak) = run.peak.filter(|_| run.is_whole) else {
            return;
        };
        let (x, y) = (run.input.unwrap_or_default().0 as f64, peak.0 as f64);
        self.lowest = if self.is_empty() {
            y
        } else {
            self.lowest.min(y)
        };
        self.highest = self.highest.max(y);
        self.runs.push((y, run.duration.into()));
        self.p90.add(peak);
        self.p95.add(peak);
        let (count, dx, dy) = (self.runs.len() as f64, x - self.means.0, y - self.means.1);
        self.means = (self.means.0 + dx / count, self.means.1 + dy / count);
        self.xx += dx * (x - self.means.0);
        self.xy += dx * (y - self.means.1);
        self.yy += dy * (y - self.means.1);
        // Not for every run, which would take quadratic time.
        if count >= self.runs_at_cheapest as f64 * 1.02 {
            (self.cheapest_first, self.runs_at_cheapest) = (self.cheapest_first(), self.runs.len());
        }
    }

    fn vpa(&self) -> Vec<f64> {
        let first = (self.p90.get() * 1.15).max(250.0 * MIB);
        let after_kill = |size: &f64| Some((size * 1.2).max(size + 100.0 * MIB) * 1.15);
        iter::successors(Some(first), after_kill).take(13).collect()
    }

    fn line_plus_deviation(&self, input: f64) -> f64 {
        if self.runs.len() < 3 {
            return self.highest;
        }
        let slope = if self.xx > 0.0 {
            self.xy / self.xx
        } else {
            0.0
        };
        let deviation =
            ((self.yy - slope * self.xy).max(0.0) / (self.runs.len() - 1) as f64).sqrt();
        (self.means.1 + slope * (input - self.means.0) + deviation)
            .max(self.lowest)
            .min(4.0 * self.highest)
    }

    fn cheapest_first(&mut self) -> f64 {
        self.runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let total: f64 = self.runs.iter().map(|&(_, seconds)| seconds).sum();
        let costs = self.runs.iter().scan(total, |above, &(peak, seconds)| {
            *above -= seconds;
            Some((peak * total + self.highest * *above, peak))
        });
        costs
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(self.highest, |(_, peak)| peak)
    }
}

#[derive(Default)]
struct Percentile<const PERCENT: usize> {
    up_to: BinaryHeap<Bytes>,
    above: BinaryHeap<Reverse<Bytes>>,
}

impl<const PERCENT: usize> Percentile<PERCENT> {
    fn add(&mut self, peak: Bytes) {
        self.up_to.push(peak);
        self.above.extend(self.up_to.pop().map(Reverse));
        if self.up_to.len() < ((self.up_to.len() + self.above.len()) * PERCENT).div_ceil(100) {
            self.up_to
                .extend(self.above.pop().map(|Reverse(peak)| peak));
        }
    }

    fn get(&self) -> f64 {
        self.up_to.peek().map_or(0.0, |peak| peak.0 as f64)
    }
}
