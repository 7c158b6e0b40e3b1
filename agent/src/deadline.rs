//! A time limit for work that can block where no timeout reaches: a name look-up, a dead mount.

use std::{sync::mpsc, thread, time::Duration};

use nix::sys::signal::SigSet;

/// `None` if `work` did not finish in time. It then goes on until the process exits.
pub(crate) fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, result) = mpsc::channel();
    let worker = move || {
        // A thread that is left behind must not take signals that are meant for the task.
        let _ = SigSet::all().thread_block();
        sender.send(work())
    };
    thread::Builder::new().spawn(worker).ok()?;
    result.recv_timeout(limit).ok()
}
