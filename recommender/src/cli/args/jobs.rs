//! This module defines the flags of the commands that read job files.

use std::{ffi::OsString, path::PathBuf};

use clap::{Args, builder::NonEmptyStringValueParser};
use snugfit_engine::{finding::Severity, sizing::Policy};
use snugfit_proto::{Bytes, MilliCpu, Millis};

use super::{
    formats::{Format, ResultFormat},
    help,
    history::{GroupBy, PeriodArgs},
    size::GoalArgs,
};
use crate::{
    cli::{families::FamilyList, values},
    pipeline::{Destination, JobFiles},
    platform::{Consumable, PlacementOptions},
};

#[derive(Args)]
pub(crate) struct AdviseArgs {
    /// Job files of GCP Batch, AWS Batch (with their environments), Ray, Grid Engine, Slurm, WDL or
    /// Terraform, or folders
    #[arg(required = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Size the job from this workload's runs [default: SNUGFIT_WORKLOAD in the file, the job's name, or the
    /// file's stem]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    #[arg(help_heading = help::SELECTION)]
    pub(crate) workload: Option<String>,
    /// Size from the workload that this job's tasks were recorded under
    #[arg(long, value_name = "ID", conflicts_with_all = ["workload", "command"])]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    #[arg(help_heading = help::SELECTION)]
    pub(crate) job: Option<String>,
    /// Advise only on this part of the file, such as a Ray node type, a job definition or a container
    #[arg(long, value_name = "NAME")]
    #[arg(help_heading = help::SELECTION)]
    pub(crate) unit: Option<String>,
    #[command(flatten)]
    pub(crate) goal: GoalArgs,
    /// One task's memory, such as 60GiB, with no headroom added
    #[arg(long, value_name = "SIZE", value_parser = values::memory)]
    #[arg(help_heading = help::STATED)]
    pub(crate) memory: Option<Bytes>,
    /// One task's CPUs, such as 4 or 0.5
    #[arg(long, value_name = "N", value_parser = values::cpus)]
    #[arg(help_heading = help::STATED)]
    pub(crate) cpus: Option<MilliCpu>,
    /// One task's time limit, such as 90m, 2h30m or 1d
    #[arg(long, value_name = "DURATION", value_parser = values::time_limit)]
    #[arg(help_heading = help::STATED)]
    pub(crate) time: Option<Millis>,
    /// One task's disk space, such as 50GiB, which has to hold its image too
    #[arg(long, value_name = "SIZE", value_parser = values::memory)]
    #[arg(help_heading = help::STATED)]
    pub(crate) disk: Option<Bytes>,
    /// The memory that a task needs on each GPU; this moves the job to the cheapest model that has it
    #[arg(long, value_name = "SIZE", value_parser = values::memory)]
    #[arg(help_heading = help::STATED)]
    pub(crate) gpu_memory: Option<Bytes>,
    /// Use this machine type and no other
    #[arg(long, value_name = "TYPE", value_parser = values::machine_type)]
    #[arg(conflicts_with = "families")]
    #[arg(help_heading = help::MACHINES)]
    pub(crate) machine: Option<String>,
    /// Give the tasks all that the chosen machine offers
    #[arg(long)]
    #[arg(help_heading = help::MACHINES)]
    pub(crate) fill: bool,
    /// Narrow an AWS compute environment to the chosen type, instead of adding to it
    #[arg(long)]
    #[arg(help_heading = help::AWS)]
    pub(crate) pin: bool,
    /// Machine families to choose from, such as n2,n2d, or `any` [default: general-purpose, no
    /// slower than now]
    #[arg(long, value_name = "LIST")]
    #[arg(help_heading = help::MACHINES)]
    pub(crate) families: Option<FamilyList>,
    #[command(flatten)]
    pub(crate) placement: PlacementArgs,
    /// Correct the file in place
    #[arg(long)]
    #[arg(help_heading = help::OUTPUT)]
    pub(crate) write: bool,
    /// Write the corrected job here instead
    #[arg(long, value_name = "PATH", conflicts_with = "write")]
    #[arg(help_heading = help::OUTPUT)]
    pub(crate) output: Option<PathBuf>,
    /// How to print the advice
    #[arg(long, value_enum, default_value_t)]
    #[arg(help_heading = help::OUTPUT)]
    pub(crate) format: ResultFormat,
    /// Run the command again under the advised memory and CPUs, and advise a size that passed
    #[arg(long, requires = "command")]
    #[arg(help_heading = help::SIZING)]
    pub(crate) confirm: bool,
    // `--confirm` starts this program again with this flag and a folder that describes one run.
    #[arg(long, hide = true)]
    pub(crate) confirm_worker: bool,
    /// First run and measure this command; its output goes to stderr
    #[arg(last = true)]
    pub(crate) command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct PlacementArgs {
    /// A file that is read and never edited, such as a list of reservations, a template, an
    /// environment, another job, or the output of qconf, qhost or scontrol
    #[arg(long, value_name = "FILE")]
    #[arg(help_heading = help::MACHINES)]
    pub(crate) context: Vec<PathBuf>,
    /// The region for prices [default: the file's, else us-central1 or us-east-1]
    #[arg(long, value_parser = values::region)]
    #[arg(help_heading = help::MACHINES)]
    region: Option<String>,
    // No flag sets this region. It comes from `snugfit.toml`.
    #[arg(skip)]
    pub(crate) default_region: Option<String>,
    /// The AWS compute environment that the jobs run in, if the files hold several
    #[arg(long, value_name = "NAME")]
    #[arg(help_heading = help::AWS)]
    environment: Option<String>,
    /// The `consumable` column of `qconf -sc` for memory: yes and no mean that a request is per
    /// slot, with all slots on one host, and job means that it is for the whole job
    #[arg(long, value_enum, ignore_case = true)]
    #[arg(help_heading = help::GRID_ENGINE)]
    consumable: Option<Consumable>,
}

/// Combines the flags `--write` and `--output`, of which clap allows at most one.
pub(crate) fn destination(write: bool, output: Option<PathBuf>) -> Destination {
    match output {
        Some(path) => Destination::Output(path),
        None if write => Destination::InPlace,
        None => Destination::Nowhere,
    }
}

impl PlacementArgs {
    /// Combines the job files in `paths` with the files of `--context`.
    pub(crate) fn files(&self, paths: Vec<PathBuf>) -> JobFiles {
        JobFiles {
            paths,
            context: self.context.clone(),
            is_one_module: false,
        }
    }

    /// Returns the options that these flags set. Every other option has its default.
    pub(crate) fn options(&self) -> PlacementOptions {
        PlacementOptions {
            region: self.region.clone(),
            default_region: self.default_region.clone(),
            environment: self.environment.clone(),
            consumable: self.consumable,
            ..PlacementOptions::default()
        }
    }
}

#[derive(Args)]
pub(crate) struct CheckArgs {
    /// Job files of GCP Batch, AWS Batch (with their environments), Ray, Grid Engine, Slurm, WDL or
    /// Terraform, or folders
    #[arg(required = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) placement: PlacementArgs,
    /// Exit with 1 if a finding has this severity or a higher one
    #[arg(long, value_parser = values::severity(), value_name = "SEVERITY")]
    #[arg(default_value = "error")]
    #[arg(help_heading = help::OUTPUT)]
    pub(crate) fail_on: Severity,
    /// Show the findings with these codes, but do not fail because of them
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    #[arg(value_parser = values::CodeName, hide_possible_values = true)]
    #[arg(help_heading = help::OUTPUT)]
    pub(crate) allow: Vec<String>,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    #[arg(help_heading = help::OUTPUT)]
    pub(crate) format: ResultFormat,
}

#[derive(Args)]
pub(crate) struct InstrumentArgs {
    /// A job file
    pub(crate) path: PathBuf,
    /// The name to give [default: the job's own, or the file's stem]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) workload: Option<String>,
    /// Only this part of the file
    #[arg(long, value_name = "NAME")]
    pub(crate) unit: Option<String>,
    /// Start the container's command, or the script, through `snugfit-agent run`, and pass on any
    /// --collector
    #[arg(long)]
    pub(crate) wrap: bool,
    /// Where the task finds the agent [default: /usr/local/bin/snugfit-agent, or for a script the
    /// one beside this program]
    #[arg(long, value_name = "PATH", requires = "wrap")]
    pub(crate) agent: Option<String>,
    /// The folder for profiles, as the task sees it [default: snugfit, in its first bucket or
    /// share]
    #[arg(long, value_name = "DIR", requires = "wrap")]
    pub(crate) home: Option<String>,
    /// Have the task print what `recommend job` says, on stderr, as it ends
    #[arg(long, requires = "wrap")]
    pub(crate) summary: bool,
    /// Edit the file in place
    #[arg(long)]
    #[arg(help_heading = help::OUTPUT)]
    pub(crate) write: bool,
    /// Write the edited job here instead
    #[arg(long, value_name = "PATH", conflicts_with = "write")]
    #[arg(help_heading = help::OUTPUT)]
    pub(crate) output: Option<PathBuf>,
    /// How to print the edits
    #[arg(long, value_enum, default_value_t)]
    #[arg(help_heading = help::OUTPUT)]
    pub(crate) format: Format,
}

#[derive(Args)]
pub(crate) struct ReportArgs {
    /// Job files or folders, for their machines, prices and diffs
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// The workload of the one job that is given [default: its own name]
    #[arg(long, value_name = "NAME", requires = "paths")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub(crate) workload: Option<String>,
    /// The page to write, or with --per-user the folder
    #[arg(long, value_name = "PATH")]
    pub(crate) output: PathBuf,
    /// Write USER.html for each user of a cluster, with only that user's runs
    #[arg(long)]
    pub(crate) per_user: bool,
    /// Which totals to show besides those of the workloads [default: all that the runs record]
    #[arg(long, value_enum, value_delimiter = ',', value_name = "LIST")]
    pub(crate) by: Vec<GroupBy>,
    #[command(flatten)]
    pub(crate) period: PeriodArgs,
    /// How to size memory from runs [default: safe]
    #[arg(long, value_parser = values::policy())]
    pub(crate) policy: Option<Policy>,
    /// Machine families to choose from, such as n2,n2d, or `any`
    #[arg(long, value_name = "LIST")]
    pub(crate) families: Option<FamilyList>,
    #[command(flatten)]
    pub(crate) placement: PlacementArgs,
}
