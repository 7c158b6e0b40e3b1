//! The agent measures one command, or every batch task on a machine, and delivers each task's
//! profile to a store. It must never fail, stall or change a task that it measures.
//!
//! Imports run one way: `{run, watch} -> {platform, measure, upload} -> kernel`.

mod cli;
mod doctor;
mod kernel;
mod log;
mod measure;
mod options;
mod platform;
mod run;
mod upload;
mod watch;

pub use cli::{command, main};
pub use options::CommonOptions;
pub use platform::Task;
pub use run::{Finished, MethodChoice, Run, RunError, Streams};
pub use upload::{Delivery, Destination, Removal, Spool};
