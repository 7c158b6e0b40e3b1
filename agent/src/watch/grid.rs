//! Aligns the samples of all tasks, so that the agent wakes up once for all of them.

use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub(super) struct SampleGrid {
    origin: Instant,
}

impl SampleGrid {
    pub(super) fn new(origin: Instant) -> Self {
        Self { origin }
    }

    /// Returns the first moment after `now` that is a whole number of intervals from the origin.
    pub(super) fn next(self, now: Instant, interval: Duration) -> Instant {
        let elapsed = now.saturating_duration_since(self.origin);
        let into_interval = elapsed.as_nanos() % interval.as_nanos();
        now + interval - Duration::from_nanos(into_interval as u64)
    }
}
