//! The model of the memory that a workload needs on each GPU.

use std::ops::RangeInclusive;

use snugfit_proto::{Bytes, Outcome, Profile};

use super::{
    Estimate, Explanation, Goal, LowerBoundReason, Model, ResourceSizing,
    margin::{Coverage, InputGrowth, JobCount, describe_growth},
};
use crate::resource::{Resources, whole_mib};

/// The margin has a part that always stays, and a part that falls with the number of jobs.
const MARGIN: (f64, f64) = (0.15, 0.5);
/// The driver keeps about 600 MiB for itself, and a program's context differs from model to model.
const FIXED_HEADROOM: Bytes = Bytes::mib(1024);
/// JAX takes three quarters of a GPU's memory at once, and TensorFlow and vLLM take nearly all of it.
const RESERVED_SHARES: [RangeInclusive<f64>; 2] = [0.73..=0.79, 0.88..=1.0];
/// A GPU that runs kernels for this much of the time may be waiting for the CPUs in between.
const BUSY_PERCENT: f64 = 10.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct GpuExplanation {
    pub peak: Bytes,
    /// The size of the GPU on which the peak was reached.
    pub(crate) total: Option<Bytes>,
    /// The highest mean utilisation of any run, in per cent.
    pub busy_percent: Option<f64>,
    pub(crate) includes_others: bool,
    margin: f64,
    /// The factor by which the next input is larger than any so far.
    growth: f64,
}

#[derive(Default)]
pub(super) struct GpuModel {
    facts: GpuExplanation,
    highest_success: Bytes,
    /// Whether the newest success has no figures for its GPUs, so that the program may have changed since.
    is_outdated: bool,
    coverage: Coverage,
    jobs: JobCount,
    input: InputGrowth,
}

impl Model for GpuModel {
    fn observe(&mut self, run: &Profile) {
        let (gpu, facts) = (&run.gpu, &mut self.facts);
        self.coverage.add(run, gpu.peak_memory.is_some());
        if run.outcome == Outcome::Succeeded {
            self.is_outdated = gpu.peak_memory.is_none();
        }
        let Some(peak) = gpu.peak_memory.filter(|&peak| peak > Bytes(0)) else {
            return;
        };
        if peak >= facts.peak {
            (facts.peak, facts.total, facts.includes_others) =
                (peak, gpu.memory_total, gpu.includes_others);
        }
        facts.busy_percent = facts
            .busy_percent
            .into_iter()
            .chain(gpu.mean_busy_percent())
            .reduce(f64::max);
        if run.outcome == Outcome::Succeeded {
            self.highest_success = self.highest_success.max(peak);
            self.jobs.add(run);
            self.input.add(run.input);
        }
    }

    fn estimate(&self, goal: &Goal, _: &Resources<ResourceSizing>) -> Option<ResourceSizing> {
        let (growth, is_out_of_range) = self.input.factor(goal);
        let facts = GpuExplanation {
            margin: self.jobs.margin(MARGIN),
            growth,
            ..self.facts
        };
        if facts.peak == Bytes(0) {
            return None;
        }
        let lower_bound_only =
            if self.jobs.is_empty() || self.is_outdated || self.coverage.lacks_larger_run() {
                Some(LowerBoundReason::NoCompleteRun)
            } else if facts.peak > self.highest_success.scaled(1.0 + MARGIN.0) {
                Some(LowerBoundReason::IncompleteRunUsedMore)
            } else {
                is_out_of_range.then_some(LowerBoundReason::InputOutOfRange)
            };
        Some(ResourceSizing {
            estimate: Estimate {
                minimum: whole_mib(facts.peak.scaled(growth)).into(),
                recommended: whole_mib(
                    facts.peak.scaled(growth * (1.0 + facts.margin)) + FIXED_HEADROOM,
                )
                .into(),
                lower_bound_only,
                keeps_higher_request: false,
            },
            retries: Vec::new(),
            explanation: Explanation::Gpu(facts),
        })
    }
}

impl GpuExplanation {
    /// Accounting may not say how busy a GPU was, and then it counts as busy.
    pub(crate) fn is_busy(&self) -> bool {
        self.busy_percent
            .is_none_or(|percent| percent >= BUSY_PERCENT)
    }

    /// Returns the peak's share of a GPU of size `total`, if a framework usually reserves that share.
    pub(crate) fn reserved_share(&self, total: Bytes) -> Option<f64> {
        let share = self.peak.gib() / total.gib();
        RESERVED_SHARES
            .iter()
            .any(|range| range.contains(&share))
            .then_some(share)
    }

    pub(super) fn describe(&self, estimate: Estimate) -> String {
        let mut text = format!(
            "peak {}{} + {:.0}% + {FIXED_HEADROOM} = {} on each GPU",
            self.peak,
            describe_growth(self.growth),
            self.margin * 100.0,
            estimate.recommended
        );
        if let Some(percent) = self.busy_percent {
            text += &format!("; busy for up to {percent:.0}% of a run");
        }
        text
    }
}
