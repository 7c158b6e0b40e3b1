//! How a task's peak depends on the size of its input.

use snugfit_proto::{Bytes, Profile};

use super::evidence::{Sample, logarithm};
use crate::sizing::is_complete;

/// A line through fewer runs than this fits too often by chance.
const MIN_RUNS_FOR_FIT: usize = 4;
/// The ridge penalty of the regression. Inputs have to vary by more than this, as a sum of squared
/// relative deviations, before they show a slope.
const RIDGE: f64 = 0.04;
/// A line that explains more than this share of the variance of the peaks is worth following.
const GOOD_FIT: f64 = 0.5;
/// A peak is never taken to grow faster than this power of the input.
const MAX_EXPONENT: f64 = 2.0;
/// A line that fits poorly is followed only up to this multiple of the largest input.
const POOR_FIT_RANGE: u32 = 2;

/// Returns whether the inputs of the successful runs explain most of the variation in their peaks.
pub fn input_predicts_peak(runs: &[Profile]) -> bool {
    let successes = runs.iter().filter(|run| is_complete(run));
    let points =
        successes.filter_map(|run| Some((logarithm(run.input?), logarithm(run.memory.peak?))));
    let fit = Regression::from_points(points);
    fit.count >= MIN_RUNS_FOR_FIT && fit.r_squared() > GOOD_FIT
}

/// Converts past peaks to what they would have been with the next task's input.
#[derive(Clone, Copy, Debug)]
pub(super) struct InputEffect {
    /// The peak is proportional to this power of the input.
    exponent: f64,
    /// The logarithm of the next input. It is at least that of the smallest input so far, because
    /// below that size the program's own memory may dominate.
    log_next_input: Option<f64>,
    /// The next input as a multiple of the largest so far. It is at least one.
    pub(super) excess: f64,
    /// The bytes that a straight line adds for the part of the next input beyond the largest so
    /// far.
    linear_extra: f64,
    /// Whether the next input is too large for the runs to predict its peak.
    pub(super) is_out_of_range: bool,
}

impl InputEffect {
    /// The effect when the next input or all past inputs are unknown. It changes no peak.
    const NONE: Self = Self {
        exponent: 0.0,
        log_next_input: None,
        excess: 1.0,
        linear_extra: 0.0,
        is_out_of_range: false,
    };

    pub(super) fn fit<'a>(
        samples: impl Iterator<Item = &'a Sample> + Clone,
        next: Option<Bytes>,
    ) -> Self {
        let Some(next) = next else { return Self::NONE };
        let (mut smallest, mut largest) = (Bytes(u64::MAX), Bytes(0));
        for input in samples.clone().filter_map(|sample| sample.input) {
            (smallest, largest) = (smallest.min(input), largest.max(input));
        }
        if smallest > largest {
            return Self::NONE;
        }
        let log_points = samples
            .clone()
            .filter_map(|sample| Some((sample.log_input?, sample.log_peak)));
        let power_law = Regression::from_points(log_points);
        let r_squared = power_law.r_squared();
        let has_enough_runs = power_law.count >= MIN_RUNS_FOR_FIT;
        let exponent = if has_enough_runs {
            (power_law.xy / (power_law.xx + RIDGE)).clamp(0.0, MAX_EXPONENT) * r_squared
        } else {
            0.0
        };

        let inputs_never_varied = power_law.xx < RIDGE;
        let can_extrapolate = has_enough_runs && (r_squared > GOOD_FIT || inputs_never_varied);
        let followed_to = if can_extrapolate {
            next
        } else {
            next.min(largest * POOR_FIT_RANGE)
        };
        let linear_extra = if followed_to > largest {
            peak_per_input_byte(samples) * (followed_to - largest).0 as f64
        } else {
            0.0
        };
        Self {
            exponent,
            log_next_input: Some(logarithm(next.max(smallest))),
            excess: (next.0 as f64 / largest.0 as f64).max(1.0),
            linear_extra,
            is_out_of_range: followed_to < next,
        }
    }

    /// Returns the logarithm of the peak that the sample would have had with the next input.
    pub(super) fn log_peak_at_next_input(self, sample: &Sample) -> f64 {
        sample.log_peak + self.exponent * self.log_distance(sample)
    }

    /// Returns one if the sample had the same input as the next task, and less the more they
    /// differ.
    pub(super) fn similarity(self, sample: &Sample) -> f64 {
        1.0 / (1.0 + self.log_distance(sample).powi(2))
    }

    /// Raises a peak that the power law predicts to what a straight line predicts, if that is more.
    /// Beyond the known inputs, a power law underestimates a program that needs a fixed amount plus
    /// some amount for each byte.
    pub(super) fn at_least_linear(self, by_power_law: f64) -> f64 {
        let at_largest_input = by_power_law / self.excess.powf(self.exponent);
        by_power_law.max(at_largest_input + self.linear_extra)
    }

    fn log_distance(self, sample: &Sample) -> f64 {
        match (self.log_next_input, sample.log_input) {
            (Some(next), Some(past)) => next - past,
            _ => 0.0,
        }
    }
}

/// Returns the slope of a straight line through the inputs and the peaks. Where the inputs have
/// hardly varied, the prior makes the peak proportional to the input.
fn peak_per_input_byte<'a>(samples: impl Iterator<Item = &'a Sample> + Clone) -> f64 {
    let points = samples.filter_map(|sample| Some((sample.input?.0 as f64, sample.peak.0 as f64)));
    let line = Regression::from_points(points);
    let prior = RIDGE * line.mean_x;
    ((line.xy + prior * line.mean_y) / (line.xx + prior * line.mean_x)).max(0.0)
}

/// The statistics of a least-squares line. `xx`, `xy` and `yy` are the sums of the products of the
/// points' deviations from their means.
struct Regression {
    count: usize,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Regression {
    fn from_points(points: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        // The sums are taken around the first point, so that large values lose no precision.
        let (x0, y0) = points.clone().next().unwrap_or_default();
        let (mut count, mut x, mut y, mut xx, mut xy, mut yy) = (0, 0.0, 0.0, 0.0, 0.0, 0.0);
        for point in points {
            let (dx, dy) = (point.0 - x0, point.1 - y0);
            count += 1;
            (x, y) = (x + dx, y + dy);
            (xx, xy, yy) = (xx + dx * dx, xy + dx * dy, yy + dy * dy);
        }
        let n = count.max(1) as f64;
        Self {
            count,
            mean_x: x0 + x / n,
            mean_y: y0 + y / n,
            xx: xx - x * x / n,
            xy: xy - x * y / n,
            yy: yy - y * y / n,
        }
    }

    /// Returns the share of the variance of `y` that the line explains.
    fn r_squared(&self) -> f64 {
        self.xy * self.xy / (self.xx * self.yy + f64::EPSILON)
    }
}
