//! The margins that the models of time, of disk and of GPU memory put on a peak.

use std::collections::BTreeSet;

use snugfit_proto::{Bytes, Profile, ShortName};

use super::Goal;

/// A peak is taken to grow in proportion to the input, up to this factor.
const MAX_INPUT_RATIO: f64 = 10.0;

/// Counts the jobs among some runs. The tasks of one job are alike, and so say little about the next.
#[derive(Default)]
pub(super) struct JobCount {
    ids: BTreeSet<ShortName>,
    count: usize,
}

impl JobCount {
    pub(super) fn add(&mut self, run: &Profile) {
        self.count += usize::from(run.job_id.clone().is_none_or(|id| self.ids.insert(id)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Returns the `base` share, and the `first` one divided by the square root of the number of jobs.
    pub(super) fn margin(&self, (base, first): (f64, f64)) -> f64 {
        base + first / (self.count.max(1) as f64).sqrt()
    }
}

/// The largest input of some runs.
#[derive(Default)]
pub(super) struct InputGrowth(Option<Bytes>);

impl InputGrowth {
    pub(super) fn add(&mut self, input: Option<Bytes>) {
        self.0 = self.0.max(input);
    }

    /// Returns the factor for the next input, and whether that input is too large to predict for.
    pub(super) fn factor(&self, goal: &Goal) -> (f64, bool) {
        let ratio = match (goal.input, self.0) {
            (Some(next), Some(largest)) => next.0 as f64 / largest.0.max(1) as f64,
            _ => 1.0,
        };
        (ratio.clamp(1.0, MAX_INPUT_RATIO), ratio > MAX_INPUT_RATIO)
    }
}

/// Returns the words that follow a peak if the next input is larger by `factor`.
pub(super) fn describe_growth(factor: f64) -> String {
    if factor > 1.0 {
        format!(" × {factor:.2} for the input")
    } else {
        String::new()
    }
}

/// Compares the memory of the runs in which a resource was measured with that of the other runs.
#[derive(Default)]
pub(super) struct Coverage {
    measured: Bytes,
    unmeasured: Bytes,
}

impl Coverage {
    pub(super) fn add(&mut self, run: &Profile, is_measured: bool) {
        let highest = if is_measured {
            &mut self.measured
        } else {
            &mut self.unmeasured
        };
        *highest = run.memory.peak.unwrap_or_default().max(*highest);
    }

    /// A run that needed far more memory than any measured one was probably a larger job.
    pub(super) fn lacks_larger_run(&self) -> bool {
        const NOISE: Bytes = Bytes::mib(256);
        self.unmeasured > self.measured * 2 + NOISE
    }
}
