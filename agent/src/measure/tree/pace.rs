//! Spaces out work whose cost grows with the task, so that it stays a small part of one CPU.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

#[derive(Default)]
pub(super) struct Pace {
    /// When the work last ended, and what it cost.
    last: Option<(Instant, Duration)>,
}

impl Pace {
    /// Rests between pieces of work, as multiples of their cost.
    pub(super) const USUAL: u32 = 50;
    pub(super) const URGENT: u32 = 10;

    pub(super) fn is_due(&self, rest: u32) -> bool {
        self.last
            .is_none_or(|(ended, cost)| ended.elapsed() >= cost * rest)
    }

    pub(super) fn run(&mut self, work: impl FnOnce()) {
        // CPU time, because on a busy machine the time that passes is mostly waiting.
        let spent = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from);
        let before = spent().unwrap_or_default();
        work();
        self.last = Some((
            Instant::now(),
            spent().unwrap_or_default().saturating_sub(before),
        ));
    }
}
