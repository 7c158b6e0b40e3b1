//! The figures behind a CPU estimate, and the sentence that shows them.

use snugfit_proto::{CpuLevel, MilliCpu};

use crate::sizing::{Estimate, Goal, LowerBoundReason, run_time::slowdown};

/// The figures behind a CPU estimate.
#[derive(Clone, Debug)]
pub struct CpuExplanation {
    /// The mean use over all runs.
    pub mean: MilliCpu,
    /// A limit that some run used in full, unless a later run had more and left some unused.
    pub reached_limit: Option<MilliCpu>,
    /// The number of runs that waited for CPUs which other work on their host was using.
    pub overloaded_runs: usize,
    /// The time that all runs together spent at each level of use.
    pub(in crate::sizing) levels: Vec<CpuLevel>,
}

impl CpuExplanation {
    pub(in crate::sizing) fn slowdown_on(&self, cpus: MilliCpu) -> Option<f64> {
        (cpus > MilliCpu(0)).then(|| slowdown(&self.levels, cpus))
    }

    pub(in crate::sizing) fn describe(&self, estimate: Estimate, goal: &Goal) -> String {
        let (mean, cpus) = (f64::from(self.mean), estimate.recommended);
        match cpus.cpus().and_then(|cpus| self.slowdown_on(cpus)) {
            Some(slowdown) if estimate.may_lower() => format!(
                "mean use {mean:.2}; predicted slow-down on {cpus} is {:.1}% ({}% allowed)",
                slowdown * 100.0,
                (goal.max_slowdown * 1e4).round() / 100.0
            ),
            _ if estimate.lower_bound_only == Some(LowerBoundReason::HostOverloaded) => {
                format!(
                    "mean use {mean:.2} on an overloaded host, which hides what the task would use"
                )
            }
            _ => format!("mean use {mean:.2}; needs at least {cpus}"),
        }
    }
}
