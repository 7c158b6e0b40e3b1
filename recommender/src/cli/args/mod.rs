//! This module defines the commands and their flags. Clap prints the doc comments of the commands,
//! flags and values in this folder as the text of `--help`.

mod engines;
mod formats;
mod help;
mod history;
mod jobs;
mod prices;
mod size;
mod verify;

use std::{ffi::OsString, path::PathBuf};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use jiff::Timestamp;
use snugfit_agent::CommonOptions;

use super::families::FamilyList;
use crate::platform::SACCT_COLUMNS;

pub(super) use self::{engines::*, formats::*, history::*, jobs::*, prices::*, size::*, verify::*};

/// Corrects a batch job's memory, CPUs and machine from what its tasks really used.
#[derive(Parser)]
#[command(
    name = "recommend",
    version,
    after_help = "\
Examples:
  recommend check job.yaml                 find what would stop or overcharge it
  recommend job.yaml -- python3 load.py    measure a command, then advise
  recommend job.yaml --workload etl        advise from recorded runs

You can leave out the word `advise` if the first path contains a dot or a slash.
`recommend advise --help` lists its flags, such as --write and --memory."
)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
    /// Also print the minor notes that come with advice
    #[arg(long, short, global = true)]
    pub(super) verbose: bool,
    #[command(flatten)]
    pub(super) common: CommonOptions,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Correct a job file's request and machine from its runs
    #[command(after_help = "\
Examples:
  recommend job.yaml --workload etl --write
  recommend job.yaml --memory 60GiB --region europe-west4
  recommend job-definition.json environment.json --machine m6a.8xlarge --fill

Exits with 0 when done, 1 if there is no advice, 2 for wrong usage or an unreadable file, and 3 if \
the collector or the store failed.")]
    Advise(Box<AdviseArgs>),
    /// Find what would stop a job or overcharge it, before it runs
    #[command(after_help = "\
Examples:
  recommend check job.yaml --context reservations.json
  recommend check job-definition.json environment.json --region us-east-1

Exits with 0 if the jobs can run, 1 if the platform would refuse one or never run it, and 2 for \
wrong usage or an unreadable file.")]
    Check(CheckArgs),
    /// Give the request for a workload that has no job file
    #[command(after_help = "\
Examples:
  recommend size etl --platform aws-batch
  recommend size etl --input-bytes 20GiB --format boto3

Exits with 0 when done, 1 if there is no advice, 2 for wrong usage, and 3 if the collector or the \
store failed.")]
    Size(SizeArgs),
    /// Compare the runs before and after a change of size
    #[command(after_help = "\
Examples:
  recommend verify
  recommend verify jobs/ --format markdown
  recommend verify --workload etl

Exits with 0 if no change has regressed, 1 if one has, 2 for wrong usage or an unreadable file, \
and 3 if the collector or the store failed.")]
    Verify(VerifyArgs),
    /// List the cheapest machines for a task
    #[command(
        after_help = "Example:\n  recommend machines --platform aws-batch --memory 124GiB --cpus 32"
    )]
    Machines(MachinesArgs),
    /// Show the prices' dates and sources, or import others
    #[command(after_help = "Example:\n  recommend catalog")]
    Catalog(CatalogArgs),
    /// Show what one job requested and used, and why it ended
    #[command(after_help = "\
Examples:
  recommend job 4711
  recommend job 4711_3 --format json

On a cluster this asks sacct or qacct, and needs no import. Exits with 0 when done, 1 if the job is \
unknown or has not started, 2 for wrong usage, and 3 if the scheduler or the store failed.")]
    Job {
        /// The id of a job or of one task of an array; - reads a profile from stdin
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        id: String,
        /// How to print it
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// List the workloads that have runs, the most wasteful first
    #[command(after_help = "\
Examples:
  recommend list
  recommend list --by user --since 2026-11-01 --until 2026-12-01
  recommend list --killed --since 2026-11-01 --sort peak")]
    List(ListArgs),
    /// Write one HTML page that shows where the money goes
    #[command(after_help = "Example:\n  recommend report jobs/ --output report.html")]
    Report(ReportArgs),
    /// Write man pages and shell completions, laid out as in /usr/share
    #[command(
        hide = true,
        after_help = "Example:\n  recommend manuals ~/.local/share"
    )]
    Manuals {
        /// Where to put them
        folder: PathBuf,
    },
    /// Show a workload's newest runs
    #[command(after_help = "Example:\n  recommend show etl")]
    Show {
        /// Its name, as `list` gives it
        workload: String,
        /// How to print them
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Edit a job file so that its runs are named and measured
    #[command(after_help = "\
Examples:
  recommend instrument job.yaml --write
  recommend instrument job.yaml --wrap --home /mnt/disks/bucket/snugfit --write")]
    Instrument(InstrumentArgs),
    /// Read runs from accounting, traces or a folder of profiles
    #[command(after_help = format!("\
Examples:
  recommend import --from sacct --all-users
  recommend import /mnt/bucket/snugfit
  recommend import $SGE_ROOT/default/common/accounting

`--from sacct` runs sacct with the right columns. To make such a file by hand, run:
  sacct --parsable2 --noconvert --format={SACCT_COLUMNS}

Importing twice adds nothing. A bad line is reported, the rest are kept, and the exit status \
is 2."))]
    Import(ImportArgs),
    /// Act as Grid Engine's job submission verifier (JSV)
    #[command(after_help = "\
Examples:
  recommend jsv --refresh --snapshot /var/lib/snugfit-jsv/snapshot.jsonl    from cron
  recommend jsv --snapshot /var/lib/snugfit-jsv/snapshot.jsonl              in the script that -jsv names")]
    Jsv(JsvArgs),
    /// Score the sizing on past runs, beside other tools' rules
    #[command(after_help = "\
Examples:
  recommend backtest
  recommend backtest trace.csv --policy thrifty")]
    Backtest(BacktestArgs),
    /// Write a Nextflow config with each process's size and retries
    #[command(
        after_help = "Example:\n  recommend nextflow trace.txt --pipeline . --output snugfit.config"
    )]
    Nextflow(NextflowArgs),
    /// Put each rule's threads and memory into a Snakemake profile
    #[command(
        after_help = "Example:\n  recommend snakemake benchmarks/ --output profiles/default/config.yaml"
    )]
    Snakemake(SnakemakeArgs),
    /// Delete a workload's runs
    #[command(after_help = "Example:\n  recommend forget etl --before 2026-11-01")]
    Forget {
        /// Its name, as `list` gives it
        workload: String,
        /// Only runs that started before this day in UTC, or this time
        #[arg(long, value_name = "DATE", value_parser = snugfit_proto::text::timestamp)]
        before: Option<Timestamp>,
    },
    /// Print the recorded runs as JSON lines or CSV
    #[command(after_help = "Example:\n  recommend export --workload etl > etl.jsonl")]
    Export {
        /// Only workloads of this name
        #[arg(long, value_name = "NAME")]
        workload: Option<String>,
        /// How to print them
        #[arg(long, value_enum, default_value_t)]
        format: ExportFormat,
    },
}

impl Cli {
    /// Parses the program's arguments, and exits if they are wrong. `advise` is implied if the
    /// first operand looks like a path. A bare word never implies it, so that a later release can
    /// add a subcommand of any name.
    pub(super) fn from_arguments(mut arguments: Vec<OsString>) -> Self {
        if first_operand(&arguments).is_some_and(|operand| operand.contains(['.', '/'])) {
            arguments.insert(1, "advise".into());
        }
        let matches = help::with_grouped_commands(Self::command()).get_matches_from(arguments);
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

impl Command {
    /// Returns the value of `--families`, if the command has that flag and the user gave it.
    pub(super) fn families(&self) -> Option<&FamilyList> {
        match self {
            Self::Advise(args) => args.families.as_ref(),
            Self::Machines(args) => args.offers.families.as_ref(),
            Self::Size(args) => args.offers.families.as_ref(),
            Self::Report(args) => args.families.as_ref(),
            _ => None,
        }
    }
}

/// Returns the first argument before `--` that is neither a flag nor the value of a flag.
fn first_operand(arguments: &[OsString]) -> Option<String> {
    let mut program = Cli::command();
    program.build();
    let takes_value = |name: &str| {
        let mut flags = program
            .get_subcommands()
            .flat_map(clap::Command::get_arguments);
        flags.any(|flag| flag.get_long() == Some(name) && flag.get_action().takes_values())
    };
    let before_separator = arguments.iter().skip(1);
    let mut before_separator = before_separator.take_while(|argument| *argument != "--");
    while let Some(argument) = before_separator.next() {
        let argument = argument.to_string_lossy();
        if !argument.starts_with('-') {
            return Some(argument.into_owned());
        }
        if argument.strip_prefix("--").is_some_and(takes_value) {
            before_separator.next();
        }
    }
    None
}
