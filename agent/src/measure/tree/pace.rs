//! Spaces out work whose cost grows with the task, so that it stays a small part of one CPU.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

/// The rest after each piece of work, as a multiple of its cost.
const REST: u32 = 50;

#[derive(Default)]
pub(super) struct Pace {
    next: Option<Instant>,
}

impl Pace {
    pub(super) fn is_due(&self) -> bool {
        self.next.is_none_or(|next| Instant::now() >= next)
    }

    pub(super) fn run(&mut self, work: impl FnOnce()) {
        // CPU time, because on a busy machine the time that passes is mostly waiting.
        let spent = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from);
        let before = spent().unwrap_or_default();
        work();
        self.next =
            Some(Instant::now() + spent().unwrap_or_default().saturating_sub(before) * REST);
    }
}
