//! The agent: measures a command or a whole machine's tasks, and gets each profile
//! to a store without ever harming it.

mod budget;
mod cadence;
mod cli;
mod cloud;
mod cluster;
mod courier;
mod discover;
mod doctor;
mod handover;
mod input;
mod launch;
mod measure;
mod options;
mod run;
mod spool;
mod task;
mod watch;

use std::{
    fmt::Display,
    io::{self, Write},
};

pub use cli::{command, main};
pub use launch::Streams;
pub use measure::MethodChoice;
pub use options::CommonOptions;
pub use run::{Finished, Run, RunError};
pub use spool::{Delivery, Destination, Removal, Spool};
pub use task::Task;

/// Unlike `eprintln!`, this cannot panic when stderr is closed or its disk is full.
fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("snugfit-agent: {message}\n").as_bytes());
}

fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}
