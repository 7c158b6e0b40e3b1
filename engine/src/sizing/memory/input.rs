//! How a task's peak depends on the size of its input.

use std::fmt;

use snugfit_proto::{Bytes, Profile};

use super::{evidence::Sample, tail::log_size};
use crate::{resource::whole_mib, sizing::is_complete};

/// A line through fewer runs than this fits too often by chance.
const MIN_RUNS_FOR_FIT: usize = 4;
/// The ridge penalty of the regression. Inputs have to vary by more than this, as a sum of squared
/// relative deviations, before they show a slope.
const RIDGE: f64 = 0.004;
/// A line that explains more than this share of the variance of the peaks is worth following.
const GOOD_FIT: f64 = 0.5;
/// The slope is multiplied by this power of that share, so that only a close fit lowers a request.
const FIT_POWER: i32 = 4;
/// A peak is never taken to grow faster than this power of the input.
const MAX_EXPONENT: f64 = 2.0;
/// Where the inputs have hardly varied, a peak is taken to grow with this power of the input.
const PRIOR_EXPONENT: f64 = 0.75;
/// Under `safe`, a line that fits poorly is trusted only up to this multiple of the largest input.
const POOR_FIT_RANGE: f64 = 2.0;
/// Beyond the largest input, a line that fits poorly flattens over about this many natural
/// logarithms.
const POOR_FIT_REACH: f64 = 5.0;

/// Returns whether the inputs of the successful runs explain most of the variation in their peaks.
pub fn input_predicts_peak(runs: &[Profile]) -> bool {
    let successes = runs.iter().filter(|run| is_complete(run));
    let points =
        successes.filter_map(|run| Some((log_input(run.input?), log_size(run.memory.peak?))));
    Regression::from_points(points).is_good()
}

pub(super) fn log_input(size: Bytes) -> f64 {
    (size.0.max(1) as f64).ln()
}

/// A line through the logarithms of the inputs and of the peaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct PowerLaw {
    /// Among the inputs that were seen, the peak is proportional to this power of the input.
    exponent: f64,
    /// The same beyond the largest input.
    outer_exponent: f64,
    is_good: bool,
    log_smallest_input: f64,
    log_largest_input: f64,
}

/// What the next task's input means for its peak.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct InputEffect {
    /// The logarithm of the next input, moved into the range of those that were seen.
    pub(super) log_nearest_input: Option<f64>,
    /// The change in the logarithm of the peak from the largest input down to that one.
    pub(super) inner_shift: f64,
    /// The change in the logarithm of the peak from the largest input up to the next one.
    pub(super) outer_shift: f64,
    /// The logarithm of the next input as a multiple of the largest so far, or zero if it is
    /// smaller.
    pub(super) log_excess: f64,
    /// Whether the runs show how the peak grows, so that the outer shift is more than a guess.
    pub(super) is_well_founded: bool,
    /// Whether the next input is too large for the runs to predict its peak.
    pub(super) is_out_of_range: bool,
}

impl PowerLaw {
    /// Returns `None` if no sample has an input.
    pub(super) fn fit<'a>(samples: impl Iterator<Item = &'a Sample>) -> Option<Self> {
        let (mut points, mut has_every_input) = (Vec::new(), true);
        for sample in samples {
            match sample.log_input {
                Some(log_input) => points.push((log_input, sample.log_peak)),
                None => has_every_input = false,
            }
        }
        let inputs = points.iter().map(|&(log_input, _)| log_input);
        let log_smallest_input = inputs.clone().reduce(f64::min)?;
        let log_largest_input = inputs.reduce(f64::max)?;
        let line = Regression::from_points(points.into_iter());
        let slope = (line.xy / (line.xx + RIDGE)).clamp(0.0, MAX_EXPONENT);
        let is_good = line.is_good() && line.xx > RIDGE && slope > 0.0;
        // A run with an unknown input may have had a small one, so its peak must not be scaled
        // down.
        let exponent = if line.count >= MIN_RUNS_FOR_FIT && has_every_input {
            slope * line.r_squared().powi(FIT_POWER)
        } else {
            0.0
        };
        let outer_exponent = if is_good {
            // A program that needs a fixed amount plus some for each byte grows ever more in
            // proportion to its input, so the slope so far would fall short.
            slope.max(1.0)
        } else {
            ((line.xy.max(0.0) + PRIOR_EXPONENT * RIDGE) / (line.xx + RIDGE)).min(1.0)
        };
        Some(Self {
            exponent,
            outer_exponent,
            is_good,
            log_smallest_input,
            log_largest_input,
        })
    }

    /// Returns the logarithm of the peak that a sample would have had with the largest input.
    pub(super) fn at_largest_input(self, sample: &Sample) -> f64 {
        let distance = sample
            .log_input
            .map_or(0.0, |input| self.log_largest_input - input);
        sample.log_peak + self.exponent * distance.max(0.0)
    }

    pub(super) fn effect_of(self, next: Bytes) -> InputEffect {
        let log_next = log_input(next);
        // Below the smallest input, the program's own memory may dominate.
        let nearest = log_next.clamp(self.log_smallest_input, self.log_largest_input);
        let log_excess = (log_next - self.log_largest_input).max(0.0);
        let followed = if self.is_good {
            log_excess
        } else {
            POOR_FIT_REACH * (log_excess / POOR_FIT_REACH).ln_1p()
        };
        InputEffect {
            log_nearest_input: Some(nearest),
            inner_shift: self.exponent * (nearest - self.log_largest_input),
            outer_shift: self.outer_exponent * followed,
            log_excess,
            is_well_founded: self.is_good,
            is_out_of_range: !self.is_good && log_excess > POOR_FIT_RANGE.ln(),
        }
    }
}

/// A straight line that lies on or above the peak of every recent success.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InputFormula {
    pub fixed: Bytes,
    /// The bytes of memory for each byte of input.
    pub per_input_byte: f64,
    pub largest_input: Bytes,
}

impl fmt::Display for InputFormula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "request {} + {} MiB for each GiB of input; inputs up to {} were measured",
            self.fixed,
            self.mib_per_input_gib(),
            whole_mib(self.largest_input)
        )
    }
}

impl InputFormula {
    /// Returns the request for an input of this size.
    pub fn at(&self, input: Bytes) -> Bytes {
        self.fixed + input.scaled(self.per_input_byte)
    }

    pub fn mib_per_input_gib(&self) -> u64 {
        (self.per_input_byte * 1024.0).ceil() as u64
    }

    /// Returns `None` unless the samples all have inputs, and a rising line fits them well.
    pub(super) fn fit<'a>(samples: impl Iterator<Item = &'a Sample> + Clone) -> Option<Self> {
        let points: Option<Vec<_>> = samples
            .clone()
            .map(|sample| Some((sample.input?.0 as f64, sample.peak.0 as f64)))
            .collect();
        let points = points?;
        let line = Regression::from_points(points.iter().copied());
        if !line.is_good() || line.xy <= 0.0 {
            return None;
        }
        let per_input_byte = line.xy / line.xx;
        let intercepts = points
            .iter()
            .map(|(input, peak)| peak - per_input_byte * input);
        Some(Self {
            fixed: Bytes(intercepts.fold(0.0, f64::max).ceil() as u64),
            per_input_byte,
            largest_input: samples.filter_map(|sample| sample.input).max()?,
        })
    }
}

/// The statistics of a least-squares line. `xx`, `xy` and `yy` are the sums of the products of the
/// points' deviations from their means.
struct Regression {
    count: usize,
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
            xx: xx - x * x / n,
            xy: xy - x * y / n,
            yy: yy - y * y / n,
        }
    }

    fn is_good(&self) -> bool {
        self.count >= MIN_RUNS_FOR_FIT && self.r_squared() > GOOD_FIT
    }

    /// Returns the share of the variance of `y` that the line explains.
    fn r_squared(&self) -> f64 {
        (self.xy * self.xy / (self.xx * self.yy + f64::EPSILON)).clamp(0.0, 1.0)
    }
}
