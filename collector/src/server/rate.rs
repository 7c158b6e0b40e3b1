//! The limit on one connection's rate of reports.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

/// The limiter allows a burst of one second's reports.
pub(super) struct RateLimiter {
    /// The time between two reports at the maximum rate.
    interval: Duration,
    /// The time by which the reports so far would have been sent at the maximum rate.
    busy_until: Mutex<Instant>,
}

impl RateLimiter {
    pub(super) fn new(reports_per_second: u32) -> Self {
        Self {
            interval: Duration::from_secs(1) / reports_per_second,
            busy_until: Mutex::new(Instant::now()),
        }
    }

    /// Counts one report and returns `true`, unless that report would exceed the limit.
    pub(super) fn try_acquire(&self) -> bool {
        let now = Instant::now();
        let mut busy_until = self
            .busy_until
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let next = now.max(*busy_until) + self.interval;
        if next > now + Duration::from_secs(1) {
            return false;
        }
        *busy_until = next;
        true
    }
}
