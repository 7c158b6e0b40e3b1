//! This module defines the flags of `recommend size`, and those that it shares with `advise`.

use clap::{Args, ValueEnum, builder::NonEmptyStringValueParser};
use snugfit_engine::{
    resource::{Resource, Resources},
    sizing::{Goal, Policy},
};
use snugfit_proto::Bytes;

use super::{OfferArgs, help};
use crate::{
    cli::{failure::Failure, values},
    platform::Platform,
};

#[derive(Args)]
pub(crate) struct GoalArgs {
    /// How to size memory from runs [default: safe]
    #[arg(long, value_parser = values::policy())]
    #[arg(help_heading = help::SIZING)]
    pub(crate) policy: Option<Policy>,
    /// The share of tasks that may need more memory, such as 0.1% [default: what costs least]
    #[arg(long, value_name = "PERCENT", value_parser = values::risk)]
    #[arg(help_heading = help::SIZING)]
    pub(crate) risk: Option<f64>,
    /// The size of each task's input in the next run, as bytes or as in 20GiB
    #[arg(long, value_name = "N", value_parser = values::input_size)]
    #[arg(help_heading = help::SIZING)]
    pub(crate) input_bytes: Option<Bytes>,
    /// How much longer a task may take on fewer CPUs [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = values::slowdown)]
    #[arg(help_heading = help::SIZING)]
    pub(crate) max_slowdown: Option<f64>,
    /// What the runs may lower: any of memory, cpu, time, disk and gpu, with commas [default: memory,cpu]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::resource)]
    #[arg(help_heading = help::SIZING)]
    pub(crate) resources: Vec<Resource>,
}

impl GoalArgs {
    pub(in crate::cli) fn goal(&self) -> Result<Goal, Failure> {
        if self.risk.is_some() && self.policy == Some(Policy::Thrifty) {
            return Err(Failure::RiskWithThrifty);
        }
        let default = Goal::default();
        Ok(Goal {
            policy: self.policy.unwrap_or_default(),
            input: self.input_bytes,
            risk: self.risk,
            lowerable: match &self.resources[..] {
                [] => default.lowerable,
                resources => Resources::set_of(resources),
            },
            max_slowdown: self.max_slowdown.unwrap_or(default.max_slowdown),
            ..default
        })
    }
}

#[derive(Args)]
pub(crate) struct SizeArgs {
    /// The workload's name, as `list` gives it
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub(crate) workload: String,
    /// How many tasks the next job has [default: as many as the largest job so far]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(help_heading = help::SIZING)]
    pub(crate) tasks: Option<u32>,
    #[command(flatten)]
    pub(crate) goal: GoalArgs,
    /// Round the request up to one of the sizes of AWS Fargate
    #[arg(long, conflicts_with = "platform")]
    #[arg(help_heading = help::MACHINES)]
    pub(crate) fargate: bool,
    /// Also list this platform's cheapest machines for the request
    #[arg(long, value_parser = values::platform_with_machines())]
    #[arg(help_heading = help::MACHINES)]
    pub(crate) platform: Option<&'static dyn Platform>,
    #[command(flatten)]
    pub(crate) offers: OfferArgs,
    /// How to print the request
    #[arg(long, value_enum, default_value_t)]
    #[arg(help_heading = help::OUTPUT)]
    pub(crate) format: SizeFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum SizeFormat {
    #[default]
    Text,
    Json,
    /// The containerOverrides of AWS Batch's submit_job
    Boto3,
    /// The computeResource of a task in GCP Batch
    Gcp,
    /// The flags of Slurm's sbatch
    Sbatch,
}
