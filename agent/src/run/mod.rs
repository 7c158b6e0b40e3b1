//! `snugfit-agent run`, which starts one command, measures it and delivers its profile.

mod budget;
mod command;
mod cpu_limit;
mod final_profile;
mod input;
mod launch;
mod sampler;
mod subcommand;
mod summary;

pub(crate) use self::{
    command::EXIT_AGENT_FAILED,
    subcommand::{RunArgs, run},
};
pub use self::{
    command::{Finished, MethodChoice, Run, RunError},
    launch::Streams,
};
