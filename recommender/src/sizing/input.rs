//! How a task's peak follows the size of its input.

use snugfit_proto::Bytes;

use super::evidence::{Sample, logarithm};

/// Through fewer points, a line is too often luck.
const LEAST_RUNS: usize = 4;
/// Inputs have to vary by more than this, as a sum of relative squares, to tell a slope.
const RIDGE: f64 = 0.04;
/// A line that explains this share of the variance is worth following.
const TELLING: f64 = 0.5;

/// Of inputs and peaks.
pub(super) fn explains(pairs: impl Iterator<Item = (Bytes, Bytes)> + Clone) -> bool {
    let logs = Sums::of(pairs.map(|(input, peak)| (logarithm(input), logarithm(peak))));
    logs.count >= LEAST_RUNS && logs.explained() > TELLING
}

/// Carries past peaks over to the next run's input.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct InputEffect {
    /// The peak goes with this power of the input.
    power: f64,
    /// No less than the smallest so far, below which a program's own size may dominate.
    log_input: Option<f64>,
    /// How many times larger than the largest so far it is, and at least one.
    pub(super) excess: f64,
    /// What a straight line adds for that.
    bytes_beyond: f64,
    /// The input is too far out for the runs to tell anything.
    pub(super) is_out_of_reach: bool,
}

impl InputEffect {
    pub(super) fn fit<'a>(
        samples: impl Iterator<Item = &'a Sample> + Clone,
        next: Option<Bytes>,
    ) -> Self {
        let inputs = || samples.clone().filter_map(|sample| sample.input);
        let Some((next, (least, most))) =
            next.and_then(|next| Some((next, inputs().min().zip(inputs().max())?)))
        else {
            return Self {
                excess: 1.0,
                ..Self::default()
            };
        };
        let logs = Sums::of(
            samples
                .clone()
                .filter_map(|own| Some((own.log_input?, own.log_peak))),
        );
        let explained = logs.explained();
        let power = (logs.xy / (logs.xx + RIDGE)).clamp(0.0, 2.0) * explained;
        // Where inputs have never varied, the peak is taken to be proportional to them.
        let per_byte = || {
            let line = Sums::of(
                samples
                    .clone()
                    .filter_map(|own| Some((own.input?.0 as f64, own.peak.0 as f64))),
            );
            let prior = RIDGE * line.mean_x;
            ((line.xy + prior * line.mean_y) / (line.xx + prior * line.mean_x)).max(0.0)
        };
        // A line is followed all the way only if it explains the peaks.
        let is_told = logs.count >= LEAST_RUNS;
        let reach = if is_told && (explained > TELLING || logs.xx < RIDGE) {
            next
        } else {
            next.min(most * 2)
        };
        Self {
            power: if is_told { power } else { 0.0 },
            is_out_of_reach: reach < next,
            log_input: Some(logarithm(next.max(least))),
            excess: (next.0 as f64 / most.0 as f64).max(1.0),
            bytes_beyond: if reach > most {
                per_byte() * (reach - most).0 as f64
            } else {
                0.0
            },
        }
    }

    /// The logarithm of what the sample would have peaked at.
    pub(super) fn carried_over(self, sample: &Sample) -> f64 {
        sample.log_peak + self.power * self.distance(sample)
    }

    /// Falls from one, as the sample's input differs from the next.
    pub(super) fn likeness(self, sample: &Sample) -> f64 {
        1.0 / (1.0 + self.distance(sample).powi(2))
    }

    /// A power falls short of a fixed size plus so much a byte, once it leaves the known inputs.
    pub(super) fn at_least_linear(self, carried_over: f64) -> f64 {
        carried_over.max(carried_over / self.excess.powf(self.power) + self.bytes_beyond)
    }

    fn distance(self, sample: &Sample) -> f64 {
        self.log_input
            .zip(sample.log_input)
            .map_or(0.0, |(next, own)| next - own)
    }
}

/// Of products of deviations from the means.
#[derive(Default)]
struct Sums {
    count: usize,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Sums {
    fn explained(&self) -> f64 {
        self.xy * self.xy / (self.xx * self.yy + f64::EPSILON)
    }

    fn of(points: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let (count, x, y) = points
            .clone()
            .fold((0, 0.0, 0.0), |(count, xs, ys), (x, y)| {
                (count + 1, xs + x, ys + y)
            });
        let means = Self {
            count,
            mean_x: x / count as f64,
            mean_y: y / count as f64,
            ..Self::default()
        };
        points.fold(means, |sums, (x, y)| {
            let (x, y) = (x - sums.mean_x, y - sums.mean_y);
            Self {
                xx: sums.xx + x * x,
                xy: sums.xy + x * y,
                yy: sums.yy + y * y,
                ..sums
            }
        })
    }
}
