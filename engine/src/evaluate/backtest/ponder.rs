//! The rule of Ponder (Lehmann et al., arXiv 2408.00047), as far as its main ideas go. All sizes
//! are in bytes.

use std::collections::VecDeque;

const LEAST_OFFSET: f64 = (128 << 20) as f64;
const MIN_RUNS: usize = 5;
const MIN_CORRELATION: f64 = 0.3;
/// A prediction that is too high counts this much as one that is too low.
const OVERPREDICTION_WEIGHT: f64 = 0.02;
const ITERATIONS: usize = 8;
/// The line is fitted to this many of the newest runs, so that a long history stays quick.
const MAX_RUNS: usize = 1000;

/// A line through inputs and peaks that fears to fall short, where the two are correlated.
#[derive(Default)]
pub(super) struct Ponder {
    /// The input and the peak of each of the newest runs.
    runs: VecDeque<(f64, f64)>,
    largest_input: f64,
    /// The line's intercept, which includes the safety offset, and its slope.
    line: Option<(f64, f64)>,
}

impl Ponder {
    pub(super) fn add(&mut self, input: f64, peak: f64) {
        self.largest_input = self.largest_input.max(input);
        self.runs.push_front((input, peak));
        self.runs.truncate(MAX_RUNS);
    }

    pub(super) fn refit(&mut self) {
        self.line = None;
        let (mut line, correlation) = self.weighted_line(|_, _| 1.0);
        if self.runs.len() < MIN_RUNS || correlation.is_nan() || correlation < MIN_CORRELATION {
            return;
        }
        for _ in 0..ITERATIONS {
            let (intercept, slope) = line;
            let is_covered = |input, peak| intercept + slope * input >= peak;
            (line, _) = self.weighted_line(|input, peak| {
                if is_covered(input, peak) {
                    OVERPREDICTION_WEIGHT
                } else {
                    1.0
                }
            });
        }
        let (intercept, slope) = line;
        let errors = self
            .runs
            .iter()
            .map(|(input, peak)| peak - intercept - slope * input);
        let count = self.runs.len() as f64;
        let mean = errors.clone().sum::<f64>() / count;
        let variance = errors.map(|error| (error - mean).powi(2)).sum::<f64>() / (count - 1.0);
        self.line = Some((intercept + (2.0 * variance.sqrt()).max(LEAST_OFFSET), slope));
    }

    /// Returns the intercept and the slope of a least-squares line, and the correlation.
    fn weighted_line(&self, weight: impl Fn(f64, f64) -> f64) -> ((f64, f64), f64) {
        let sum = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
            self.runs
                .iter()
                .map(|&(x, y)| weight(x, y) * term(x, y))
                .sum()
        };
        let total = sum(&|_, _| 1.0);
        let (mean_x, mean_y) = (sum(&|x, _| x) / total, sum(&|_, y| y) / total);
        let xx = sum(&|x, _| (x - mean_x).powi(2));
        let yy = sum(&|_, y| (y - mean_y).powi(2));
        let xy = sum(&|x, y| (x - mean_x) * (y - mean_y));
        ((mean_y - xy / xx * mean_x, xy / xx), xy / (xx * yy).sqrt())
    }

    /// `lowest` and `highest` are the extremes of the past peaks.
    pub(super) fn first_attempt(&self, input: f64, lowest: f64, highest: f64) -> f64 {
        let Some((intercept, slope)) = self.line else {
            return highest + LEAST_OFFSET;
        };
        let floor = if input > self.largest_input {
            highest
        } else {
            lowest
        };
        (intercept + slope * input).max(floor + LEAST_OFFSET)
    }
}
