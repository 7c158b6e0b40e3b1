//! Keeps the agent within the limit on CPU time that it shares with its task, as after `ulimit -t`.
//! The kernel would otherwise kill the agent, and the task would die with it.

use std::time::Duration;

use crate::kernel::Kernel;

/// Once the agent has used this share of the limit, the pauses between samples grow with the task's
/// age, so that their number grows only with its logarithm.
const SLOW_DOWN_SHARE: f64 = 0.25;
const PAUSE_PER_AGE: f64 = 0.1;
/// Sampling stops at this share of the limit. The rest is for reaping and for the final profile.
const STOP_SHARE: f64 = 0.5;
/// Following one more process is allowed for each such amount of the limit, which is many times
/// what one sample of it costs.
const LIMIT_PER_PROCESS: Duration = Duration::from_millis(5);

/// How often the agent can afford to sample.
pub(super) enum Pace {
    Normal,
    /// The pause between two samples must be at least this long.
    Slow(Duration),
    Stopped,
}

pub(super) struct CpuLimit {
    kernel: Kernel,
    limit: Duration,
}

impl CpuLimit {
    /// Returns the agent's limit, or `None` if it has none.
    pub(super) fn find(kernel: &Kernel) -> Option<Self> {
        Some(Self {
            kernel: kernel.clone(),
            limit: kernel.own_cpu_time_limit()?,
        })
    }

    pub(super) fn max_processes(&self) -> usize {
        self.limit.div_duration_f64(LIMIT_PER_PROCESS) as usize
    }

    /// Returns the pace for a task that has run for `age`.
    pub(super) fn pace(&self, age: Duration) -> Pace {
        let used = self.kernel.own_cpu_time().unwrap_or_default();
        if used >= self.limit.mul_f64(STOP_SHARE) {
            Pace::Stopped
        } else if used >= self.limit.mul_f64(SLOW_DOWN_SHARE) {
            Pace::Slow(age.mul_f64(PAUSE_PER_AGE))
        } else {
            Pace::Normal
        }
    }
}
