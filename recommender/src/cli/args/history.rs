//! This module defines the flags of the commands that work on recorded runs.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use jiff::Timestamp;
use snugfit_engine::{
    evaluate::{Breakdown, TimeSpan},
    sizing::Policy,
};

use super::formats::Format;
use crate::{
    cli::{failure::Failure, values},
    pipeline::SortKey,
    platform::{Accounting, Consumable},
};

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum GroupBy {
    #[default]
    Workload,
    User,
    Account,
    /// A Slurm partition or a Grid Engine queue
    #[value(alias = "queue")]
    Partition,
}

impl GroupBy {
    pub(crate) fn breakdown(self) -> Option<Breakdown> {
        match self {
            Self::Workload => None,
            Self::User => Some(Breakdown::User),
            Self::Account => Some(Breakdown::Account),
            Self::Partition => Some(Breakdown::Partition),
        }
    }
}

#[derive(Args)]
pub(crate) struct PeriodArgs {
    /// Count only runs that started on or after this day in UTC, or this time
    #[arg(long, value_name = "DATE", value_parser = snugfit_proto::text::timestamp)]
    since: Option<Timestamp>,
    /// Count only runs that started before this day in UTC, or this time
    #[arg(long, value_name = "DATE", value_parser = snugfit_proto::text::timestamp)]
    until: Option<Timestamp>,
}

impl PeriodArgs {
    pub(in crate::cli) fn span(&self) -> Result<TimeSpan, Failure> {
        match (self.since, self.until) {
            (Some(since), Some(until)) if until <= since => Err(Failure::EmptyPeriod),
            (since, until) => Ok(TimeSpan { since, until }),
        }
    }
}

#[derive(Args)]
pub(crate) struct ImportArgs {
    /// Folders, or files of `export`, trace CSV, Nextflow traces, Snakemake benchmarks, Cromwell
    /// metadata, Grid Engine accounting, `qacct -j`, `sacct --parsable2` or `sacct --json`; - is stdin
    #[arg(required_unless_present = "from", conflicts_with_all = ["from", "all_users", "since"], value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Ask this command for your jobs, from where the last such import stopped
    #[arg(long, value_name = "COMMAND", value_parser = values::accounting())]
    pub(crate) from: Option<&'static dyn Accounting>,
    /// Ask for the jobs of all users
    #[arg(long, requires = "from")]
    pub(crate) all_users: bool,
    /// Start at this day in UTC, or this time [default: the last import's end, or 30 days ago]
    #[arg(long, value_name = "DATE", requires = "from", value_parser = snugfit_proto::text::timestamp)]
    pub(crate) since: Option<Timestamp>,
}

#[derive(Args)]
pub(crate) struct ListArgs {
    /// What to add the runs up by
    #[arg(long, value_enum, default_value_t)]
    pub(crate) by: GroupBy,
    /// What comes first
    #[arg(long, value_enum, default_value_t)]
    pub(crate) sort: SortKey,
    /// Only names that hold this text, in any letter case
    #[arg(long = "match", value_name = "TEXT")]
    pub(crate) matching: Option<String>,
    /// Only workloads with a run that was killed for memory
    #[arg(long)]
    pub(crate) killed: bool,
    #[command(flatten)]
    pub(crate) period: PeriodArgs,
    /// Only the first so many
    #[arg(long, value_name = "N")]
    pub(crate) limit: Option<usize>,
    /// How to print them
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(Args)]
pub(crate) struct BacktestArgs {
    /// Files that `import` could read [default: the recorded runs]
    #[arg(value_name = "TRACE")]
    pub(crate) traces: Vec<PathBuf>,
    /// Only workloads of this name
    #[arg(long, value_name = "NAME")]
    pub(crate) workload: Option<String>,
    /// How to size memory from runs [default: safe]
    #[arg(long, value_parser = values::policy())]
    pub(crate) policy: Option<Policy>,
    /// The share of tasks that may need more memory, such as 0.1% [default: what costs least]
    #[arg(long, value_name = "PERCENT", value_parser = values::risk)]
    pub(crate) risk: Option<f64>,
    /// Also write each task's attempts, risk and time limit here, as CSV
    #[arg(long, value_name = "PATH")]
    pub(crate) decisions: Option<PathBuf>,
    /// How to print the scores
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(Args)]
pub(crate) struct JsvArgs {
    /// What the verifier answers from [default: jsv.jsonl in SNUGFIT_HOME]
    #[arg(long, value_name = "FILE")]
    pub(crate) snapshot: Option<PathBuf>,
    /// Lower a job's memory, by half at most, instead of only suggesting that
    #[arg(long, conflicts_with = "refresh")]
    pub(crate) apply: bool,
    /// Accept a job unchanged if its answer takes longer
    #[arg(long, value_name = "N", default_value_t = 40)]
    pub(crate) deadline_ms: u64,
    /// Write the snapshot anew, from the history and the site's settings
    #[arg(long)]
    pub(crate) refresh: bool,
    /// What `qconf -sc` and `qconf -sp NAME` print [default: from qconf on the PATH]
    #[arg(long, value_name = "FILE", requires = "refresh")]
    pub(crate) context: Vec<PathBuf>,
    /// How the site books memory; yes and no also say that slots are on one host
    #[arg(long, value_enum, ignore_case = true, requires = "refresh")]
    pub(crate) consumable: Option<Consumable>,
}
