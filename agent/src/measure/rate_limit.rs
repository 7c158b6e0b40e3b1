//! Spaces out work whose cost grows with the task, so that it takes only a small part of one CPU.

use std::time::{Duration, Instant};

use crate::kernel::Kernel;

/// How soon a piece of work may be repeated.
#[derive(Clone, Copy)]
pub(super) enum Priority {
    Normal,
    Urgent,
}

impl Priority {
    /// Returns the pause after a piece of work, as a multiple of that work's cost.
    fn pause_factor(self) -> u32 {
        match self {
            Self::Normal => 50,
            Self::Urgent => 10,
        }
    }
}

/// Remembers when a piece of work last ran and what it cost.
#[derive(Clone, Copy, Default)]
pub(super) struct RateLimit {
    last_run: Option<Run>,
}

#[derive(Clone, Copy)]
struct Run {
    ended: Instant,
    cost: Duration,
}

impl RateLimit {
    /// Runs `work`, and returns the limit that applies to its next run.
    ///
    /// The cost is measured in CPU time, because on a busy machine most of the elapsed time is
    /// spent waiting for a CPU.
    pub(super) fn after_running(kernel: &Kernel, work: impl FnOnce()) -> Self {
        let before = kernel.own_thread_cpu_time().unwrap_or_default();
        work();
        let after = kernel.own_thread_cpu_time().unwrap_or_default();
        Self {
            last_run: Some(Run {
                ended: Instant::now(),
                cost: after.saturating_sub(before),
            }),
        }
    }

    /// Returns whether enough time has passed for the work to run again.
    pub(super) fn allows(&self, priority: Priority) -> bool {
        match self.last_run {
            Some(run) => run.ended.elapsed() >= run.cost * priority.pause_factor(),
            None => true,
        }
    }
}
