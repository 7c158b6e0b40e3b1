//! Signs of progress for slow work. They are drawn on stderr if it is a terminal, and are cleared
//! when they are dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};

const SPINNER_TICK: Duration = Duration::from_millis(200);

/// Returns a bar for work of a known number of `steps`.
pub(crate) fn bar(steps: usize) -> ProgressBar {
    ProgressBar::new(steps as u64).with_finish(ProgressFinish::AndClear)
}

/// Returns a spinner for work of an unknown length, which turns by itself.
pub(crate) fn spinner(message: String) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message);
    // Ticking takes a thread, which is wasted if nothing is drawn.
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(SPINNER_TICK);
    }
    spinner.with_finish(ProgressFinish::AndClear)
}
