//! This module defines the flags of the commands that write a workflow engine's settings.

use std::path::PathBuf;

use clap::Args;
use snugfit_engine::{
    resource::{Resource, Resources},
    sizing::{Goal, Policy},
};
use snugfit_proto::Bytes;

use crate::cli::values;

#[derive(Args)]
pub(crate) struct NextflowArgs {
    /// Files of `nextflow run -with-trace` [default: the recorded runs]
    #[arg(value_name = "TRACE")]
    pub(crate) traces: Vec<PathBuf>,
    /// The folder of the pipeline's code, which shows what is safe to change
    #[arg(long, value_name = "DIR")]
    pub(crate) pipeline: Option<PathBuf>,
    /// Lower no process below this [default: 3GiB, or no bound for one that --pipeline has]
    #[arg(long, value_name = "SIZE", value_parser = values::memory)]
    pub(crate) min_memory: Option<Bytes>,
    #[command(flatten)]
    pub(crate) sizing: StepSizingArgs,
    /// Write the config here, instead of printing it
    #[arg(long, value_name = "PATH")]
    pub(crate) output: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct SnakemakeArgs {
    /// Benchmark files, or folders that hold them [default: the recorded runs]
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// The executor plugin, such as slurm or googlebatch [default: the profile's own]
    #[arg(long, value_name = "NAME")]
    pub(crate) executor: Option<String>,
    #[command(flatten)]
    pub(crate) sizing: StepSizingArgs,
    /// Merge the settings into this profile, instead of printing them
    #[arg(long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct StepSizingArgs {
    /// How to size the first attempt
    #[arg(long, value_parser = values::policy(), default_value = "thrifty")]
    policy: Policy,
    /// What the runs may lower: any of memory, cpu and time, with commas
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "memory,cpu"
    )]
    #[arg(value_parser = values::resource)]
    resources: Vec<Resource>,
}

impl StepSizingArgs {
    pub(crate) fn goal(&self) -> Goal {
        Goal {
            policy: self.policy,
            lowerable: Resources::set_of(&self.resources),
            ..Goal::default()
        }
    }
}
