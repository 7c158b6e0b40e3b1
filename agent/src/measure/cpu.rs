//! Samples the CPU time of a set of processes.

use std::time::Duration;

use crate::kernel::cgroup::CpuCounter;

/// Combines two sources of CPU time, a container's cgroup and the process tree, into one total that
/// never decreases.
pub(super) struct CpuSampler {
    /// The counter of a cgroup that has held only the task. Only a container has one.
    counter: Option<CpuCounter>,
    total: Duration,
    /// The CPU time that the processes had used before the task began.
    baseline: Duration,
}

impl CpuSampler {
    pub(super) fn new(counter: Option<CpuCounter>) -> Self {
        Self {
            counter,
            total: Duration::ZERO,
            baseline: Duration::ZERO,
        }
    }

    /// Returns the cgroup's CPU time, or `None` if there is no counter or the cgroup has gone.
    pub(super) fn read_counter(&self) -> Option<Duration> {
        self.counter.as_ref()?.read()
    }

    /// Raises the total to `observed`, and returns whether the total has grown.
    pub(super) fn record(&mut self, observed: Duration) -> bool {
        let has_grown = observed > self.total;
        self.total = self.total.max(observed);
        has_grown
    }

    /// Leaves all the CPU time that has been recorded so far out of the task's total.
    pub(super) fn reset(&mut self) {
        self.baseline = self.total;
    }

    pub(super) fn cpu_time(&self) -> Duration {
        self.total - self.baseline
    }
}
