//! Limits the time by which the agent may delay a task.
//!
//! Some work can block in ways that no timeout covers, such as a name lookup or a read from a dead
//! mount. Such work runs on a thread that the agent can abandon.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use nix::sys::signal::SigSet;

/// Together with the agent's start and exit, this budget keeps the whole delay within 2 s.
const TOTAL: Duration = Duration::from_millis(1700);

pub(super) struct TimeBudget {
    remaining: Duration,
}

impl TimeBudget {
    pub(super) fn new() -> Self {
        Self { remaining: TOTAL }
    }

    /// Runs `work` for at most `share` of the remaining time, and passes it its deadline.
    ///
    /// The result is `None` if the work missed the deadline. The work then continues in the
    /// background until the agent exits.
    pub(super) fn spend<T, W>(&mut self, share: f64, work: W) -> Option<T>
    where
        T: Send + 'static,
        W: FnOnce(Instant) -> T + Send + 'static,
    {
        let started = Instant::now();
        let timeout = self.remaining.mul_f64(share);
        let deadline = started + timeout;
        // The work goes through a channel so that it comes back if the thread cannot be started.
        let (work_sender, work_receiver) = mpsc::channel::<W>();
        let (result_sender, result_receiver) = mpsc::channel();
        let _ = thread::Builder::new().spawn(move || {
            // An abandoned thread must not receive signals that are meant for the task.
            let _ = SigSet::all().thread_block();
            if let Ok(work) = work_receiver.recv() {
                let _ = result_sender.send(work(deadline));
            }
        });
        let result = match work_sender.send(work) {
            Ok(()) => result_receiver.recv_timeout(timeout).ok(),
            // The task's resource limits left no room for a thread, so the work runs on this one.
            Err(mpsc::SendError(work)) => Some(work(deadline)),
        };
        self.remaining = self.remaining.saturating_sub(started.elapsed());
        result
    }
}
