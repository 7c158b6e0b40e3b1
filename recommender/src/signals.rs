//! The signals that ask this program to end, and a way to finish a short step before they do.

use std::{
    fs, io,
    sync::{
        Arc, LazyLock, Mutex, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use nix::sys::signal::Signal;
use signal_hook::{flag, low_level::emulate_default_handler};

pub(crate) const INTERRUPTS: [Signal; 4] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
];

/// Returns the interrupts that are not ignored. Catching an ignored one would defeat `nohup`.
pub(crate) fn heeded_interrupts() -> impl Iterator<Item = Signal> {
    let ignored = ignored_signals().unwrap_or_default();
    let is_heeded = move |&signal: &Signal| ignored & (1 << (signal as i32 - 1)) == 0;
    INTERRUPTS.into_iter().filter(is_heeded)
}

/// Returns a mask in which bit N - 1 is set if signal N is ignored.
fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

/// The state that the signal handlers share with the program.
#[derive(Default)]
struct Handlers {
    are_installed: bool,
    /// Whether an interrupt ends the program at once.
    is_immediate: Arc<AtomicBool>,
    /// The number of the last interrupt, or zero.
    received: Arc<AtomicUsize>,
}

static HANDLERS: LazyLock<Mutex<Handlers>> = LazyLock::new(Mutex::default);

/// Runs `step` to its end, and only then lets an interrupt end the program. Blocking the signals
/// would not do, because the threads of the store and of the client would still receive them.
pub(crate) fn defer_interrupts<T>(step: impl FnOnce() -> T) -> io::Result<T> {
    let mut handlers = HANDLERS.lock().unwrap_or_else(PoisonError::into_inner);
    handlers.is_immediate.store(false, SeqCst);
    if !handlers.are_installed {
        for signal in heeded_interrupts() {
            flag::register_usize(signal as i32, handlers.received.clone(), signal as usize)?;
            flag::register_conditional_default(signal as i32, handlers.is_immediate.clone())?;
        }
        handlers.are_installed = true;
    }
    let result = step();
    handlers.is_immediate.store(true, SeqCst);
    match handlers.received.load(SeqCst) {
        0 => Ok(result),
        signal => emulate_default_handler(signal as i32).map(|()| result),
    }
}
