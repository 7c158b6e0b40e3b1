//! `snugfit-agent watch`, which finds and samples every task on the machine. `docs/reference/agent.md` says
//! what counts as a task.
//!
//! One thread does all the finding and sampling, and it never waits for a write or the network.

mod cloud;
mod containers;
mod docker;
mod end_poller;
mod grid;
mod main_process;
pub(crate) mod monitor;
mod node;
mod reporter;
mod selection;
mod subcommand;
mod task;
mod tasks;
#[cfg(test)]
mod tests;
mod watcher;
mod wrappers;

pub(crate) use self::subcommand::{WatchArgs, run};
