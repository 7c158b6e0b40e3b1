//! The agent's messages on stderr.

use std::{
    fmt::Display,
    io::{self, Write},
};

/// Prints one line on stderr. Unlike `eprintln!`, this function cannot panic when stderr is closed
/// or its disk is full.
pub(crate) fn print(message: impl Display) {
    let _ = io::stderr().write_all(format!("snugfit-agent: {message}\n").as_bytes());
}

/// Prints one line on stderr, marked as a warning.
pub(crate) fn warn(message: impl Display) {
    print(format_args!("warning: {message}"));
}
