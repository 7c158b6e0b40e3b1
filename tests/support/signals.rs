//! Makes the programs under test start with default signal dispositions.
//!
//! A child process inherits the signals that its parent ignores. A shell ignores SIGINT and
//! SIGQUIT in a background job, and `nohup` ignores SIGHUP, so a test that sends one of them would
//! depend on how the suite was started. A signal that has a handler, however, returns to its
//! default action in a child.

use std::{fs, sync::Once, thread};

use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};

/// The signals that stay ignored. Rust's standard library ignores SIGPIPE and restores it in each
/// child. With a handler for the other two, a background job's use of its terminal would be
/// interrupted and retried forever.
const LEFT_IGNORED: [i32; 3] = [
    Signal::SIGPIPE as i32,
    Signal::SIGTTIN as i32,
    Signal::SIGTTOU as i32,
];

/// Gives each signal that this process ignores a handler that does nothing. The signal still has
/// no effect on this process, but it has its default action in every child that starts later.
pub(super) fn stop_passing_on_ignored_signals() {
    static DONE: Once = Once::new();
    // The work needs a thread of its own, because an async test may not drop a runtime.
    DONE.call_once(|| thread::spawn(install_handlers).join().unwrap());
}

fn install_handlers() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .unwrap();
    let _context = runtime.enter();
    for number in ignored_signals() {
        if !LEFT_IGNORED.contains(&number) {
            // Tokio never removes a handler. It refuses only the signals that the C library
            // reserves and those that report a crash.
            let _ = signal(SignalKind::from_raw(number));
        }
    }
}

/// Returns the numbers of the signals that this process ignores.
fn ignored_signals() -> Vec<i32> {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = u64::from_str_radix(mask.unwrap().trim(), 16).unwrap();
    (1..=64)
        .filter(|number| mask & (1 << (number - 1)) != 0)
        .collect()
}
