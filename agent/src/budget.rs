//! The time by which the agent may delay a task, spent on work that can block where no timeout
//! reaches: a name look-up, a dead mount.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use nix::sys::signal::SigSet;

pub(crate) struct Budget(Duration);

impl Budget {
    /// With start-up and exit, this keeps the whole delay within 2 s.
    pub(crate) fn new() -> Self {
        Self(Duration::from_millis(1700))
    }

    /// Gives `work` up to `share` of what is left, and tells it when that ends. `None` if it took
    /// longer; it then goes on until the process exits.
    pub(crate) fn spend<T, W>(&mut self, share: f64, work: W) -> Option<T>
    where
        T: Send + 'static,
        W: FnOnce(Instant) -> T + Send + 'static,
    {
        let (started, limit) = (Instant::now(), self.0.mul_f64(share));
        let (assign, assignment) = mpsc::channel::<W>();
        let (deliver, result) = mpsc::channel();
        let _ = thread::Builder::new().spawn(move || {
            // A thread that is left behind must not take signals that are meant for the task.
            let _ = SigSet::all().thread_block();
            assignment
                .recv()
                .map(|work| deliver.send(work(started + limit)))
        });
        let outcome = match assign.send(work) {
            Ok(()) => result.recv_timeout(limit).ok(),
            // The task's own limits left no room for a thread.
            Err(mpsc::SendError(work)) => Some(work(started + limit)),
        };
        self.0 = self.0.saturating_sub(started.elapsed());
        outcome
    }
}
