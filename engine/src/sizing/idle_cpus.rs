//! What runs prove about their CPUs when they recorded only their mean use, as accounting does.
//!
//! However its work is spread over time, a run on N CPUs takes at most its CPU time divided by N
//! longer than before. As a share of its duration, that is its mean divided by N.

use snugfit_proto::{MilliCpu, Outcome, PeakBasis, Profile};

use super::is_complete;

#[derive(Clone, Copy, Debug)]
pub(super) struct IdleCpus {
    highest_mean: MilliCpu,
    most_granted: MilliCpu,
}

impl IdleCpus {
    /// Returns `None` unless the `runs`, newest first, show beyond doubt that their CPUs were idle.
    pub(super) fn from_runs(runs: &[Profile], max_slowdown: f64) -> Option<Self> {
        let complete = || runs.iter().filter(|run| is_complete(run));
        let longest = complete().map(|run| run.duration).max()?;
        // A run that was cut short may have been the first large one, with its parallel work to come.
        let newest_ended = runs.iter().find(|run| run.outcome != Outcome::Running)?;
        if !is_complete(newest_ended) || runs.iter().any(|run| run.duration > longest) {
            return None;
        }
        let mut most_granted = MilliCpu(0);
        for run in complete() {
            // Accounting that has missed some of a job's memory, as on other hosts, may miss its work.
            let is_fully_counted =
                run.memory.peak.is_some() && run.memory.peak_basis != PeakBasis::LargestProcess;
            let (mean, granted) = (run.cpu.mean?, run.granted_cpus()?);
            // A run that kept its CPUs busy might have used any number of them.
            let was_idle = f64::from(mean) <= f64::from(granted) * max_slowdown;
            if !is_fully_counted || mean == MilliCpu(0) || !was_idle {
                return None;
            }
            most_granted = most_granted.max(granted);
        }
        Some(Self {
            highest_mean: runs.iter().filter_map(|run| run.cpu.mean).max()?,
            most_granted,
        })
    }

    /// Returns the fewest whole CPUs on which no run would take more than `max_slowdown` longer.
    pub(super) fn enough(self, max_slowdown: f64) -> MilliCpu {
        MilliCpu::from((f64::from(self.highest_mean) / max_slowdown).ceil())
    }

    /// Returns the largest share by which a run could take longer on `cpus`.
    pub(super) fn worst_slowdown_on(self, cpus: MilliCpu) -> f64 {
        if cpus >= self.most_granted {
            return 0.0;
        }
        f64::from(self.highest_mean) / f64::from(cpus.max(MilliCpu(1)))
    }
}
