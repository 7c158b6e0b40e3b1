//! The flags, and their help.

use std::{ffi::OsString, path::PathBuf};

use clap::{
    Args, CommandFactory, Parser, Subcommand, ValueEnum, builder::NonEmptyStringValueParser,
};
use jiff::{Timestamp, civil::Date};
use snugfit_agent::CommonOptions;
use snugfit_proto::{Bytes, MilliCpu};

use super::values;
use crate::{
    finding::Severity,
    platform::{BatchService, Consumable, Families, Wishes},
    sizing::Policy,
};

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

`advise` may be left out when the first path holds a . or a /. For --write, --memory, --cpus and \
the rest, see `recommend advise --help`."
)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
    #[command(flatten)]
    pub(super) common: CommonOptions,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Size a job file and choose its machine
    #[command(after_help = "\
Examples:
  recommend job.yaml --workload etl --write
  recommend job.yaml --memory 60GiB --region europe-west4
  recommend job-definition.json environment.json --machine m6a.8xlarge --fill

Exits with 0 when done, 1 if there is no advice, 2 for wrong usage or an unreadable file, and 3 if \
the collector or the store failed.")]
    Advise(Box<AdviseArgs>),
    /// Find what would stop a job or overcharge it, with no history
    #[command(after_help = "\
Examples:
  recommend check job.yaml --context reservations.json
  recommend check job-definition.json environment.json --region us-east-1

Exits with 0 if the jobs can run, 1 if the platform would refuse one or never run it, and 2 for \
wrong usage or an unreadable file.")]
    Check(CheckArgs),
    /// List the cheapest machines for a task
    #[command(
        after_help = "Example:\n  recommend machines --platform aws-batch --memory 124GiB --cpus 32"
    )]
    Machines(MachinesArgs),
    /// Show the prices' dates and sources, or import others
    #[command(after_help = "Example:\n  recommend catalog")]
    Catalog(CatalogArgs),
    /// List the workloads that have runs, the most wasteful first
    #[command(
        after_help = "Examples:\n  recommend list\n  recommend list --killed --since 2026-11-01 --sort peak"
    )]
    List(ListArgs),
    /// Write one HTML page that shows where the money goes
    #[command(after_help = "Example:\n  recommend report jobs/ --output report.html")]
    Report(ReportArgs),
    /// Write man pages and shell completions, laid out as in /usr/share
    #[command(hide = true, after_help = "Example:\n  recommend manuals ~/.local/share")]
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
    /// Name a job's tasks with SNUGFIT_WORKLOAD, and with --wrap have the agent start them
    #[command(after_help = "\
Examples:
  recommend instrument job.yaml --write
  recommend instrument job.yaml --wrap --home /mnt/disks/bucket/snugfit --write")]
    Instrument(InstrumentArgs),
    /// Take in a scheduler's accounting, traces, exported profiles, or a folder that tasks used as SNUGFIT_HOME
    #[command(after_help = "\
Examples:
  recommend import /mnt/bucket/snugfit
  recommend import $SGE_ROOT/default/common/accounting
  qacct -o $USER -j | recommend import -

Importing twice adds nothing. A bad line is reported, the rest are kept, and the exit status is 2.")]
    Import {
        /// Folders, or files of `export`, trace CSV, Nextflow traces, Grid Engine accounting, `qacct -j` or `sacct --parsable2`; - is stdin
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// Verify Grid Engine's submissions, as a JSV on stdin and stdout
    #[command(after_help = "\
Examples:
  recommend jsv --refresh --snapshot /var/lib/snugfit/jsv.jsonl    from cron
  recommend jsv --snapshot /var/lib/snugfit/jsv.jsonl              in the script that -jsv names")]
    Jsv(JsvArgs),
    /// Score the sizing on past tasks, beside their requests and other tools' rules
    #[command(
        after_help = "Examples:\n  recommend backtest\n  recommend backtest trace.csv --policy thrifty"
    )]
    Backtest(BacktestArgs),
    /// Write a Nextflow config with each process's CPUs and a retry ladder for its memory
    #[command(after_help = "Example:\n  recommend nextflow trace.txt --output snugfit.config")]
    Nextflow(NextflowArgs),
    /// Drop a workload's runs, for good
    #[command(after_help = "Example:\n  recommend forget etl --before 2026-11-01")]
    Forget {
        /// Its name, as `list` gives it
        workload: String,
        /// Only runs that started before this day in UTC, or this time
        #[arg(long, value_name = "DATE", value_parser = values::moment)]
        before: Option<Timestamp>,
    },
    /// Print profiles, one a line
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

#[derive(Args, Default)]
pub(super) struct AdviseArgs {
    /// Job files of GCP Batch, AWS Batch (with their environments), Ray, Grid Engine or Slurm, or folders
    #[arg(required = true, value_name = "PATH")]
    pub(super) paths: Vec<PathBuf>,
    /// Whose runs to size from [default: SNUGFIT_WORKLOAD in the file, the job's name, or the file's stem]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(super) workload: Option<String>,
    /// Size from the workload that this job's tasks were recorded under
    #[arg(long, value_name = "ID", conflicts_with_all = ["workload", "command"], value_parser = NonEmptyStringValueParser::new())]
    pub(super) job: Option<String>,
    /// Only this part of the file, such as a Ray node type, a job definition or a container
    #[arg(long, value_name = "NAME")]
    pub(super) unit: Option<String>,
    /// How to size memory from runs [default: safe]
    #[arg(long, value_enum)]
    pub(super) policy: Option<Policy>,
    /// The size of each task's input in the next run, as bytes or as in 20GiB
    #[arg(long, value_name = "N", value_parser = values::input)]
    pub(super) input_bytes: Option<Bytes>,
    /// How much longer a task may take on fewer CPUs [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = values::slowdown)]
    pub(super) max_slowdown: Option<f64>,
    /// One task's memory, such as 60GiB, with no headroom added
    #[arg(long, value_name = "SIZE", value_parser = values::memory)]
    pub(super) memory: Option<Bytes>,
    /// One task's CPUs, such as 4 or 0.5
    #[arg(long, value_name = "N", value_parser = values::cpus)]
    pub(super) cpus: Option<MilliCpu>,
    /// This machine type and no other
    #[arg(long, value_name = "TYPE", value_parser = values::machine, conflicts_with = "families")]
    pub(super) machine: Option<String>,
    /// Give the tasks all that the chosen machine offers
    #[arg(long)]
    pub(super) fill: bool,
    /// Narrow an AWS compute environment to the chosen type, instead of adding to it
    #[arg(long)]
    pub(super) pin: bool,

    /// Machine families to choose from, such as n2,n2d, or `any` [default: general-purpose, no slower than now]
    #[arg(long, value_name = "LIST", value_parser = values::families)]
    pub(super) families: Option<Families>,
    #[command(flatten)]
    pub(super) place: PlaceArgs,
    /// Correct the file in place
    #[arg(long)]
    pub(super) write: bool,
    /// Write the corrected job here instead
    #[arg(long, value_name = "PATH", conflicts_with = "write")]
    pub(super) output: Option<PathBuf>,
    /// How to print the advice
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: ResultFormat,
    /// First run and measure this command; its output goes to stderr
    #[arg(last = true)]
    pub(super) command: Vec<OsString>,
}

#[derive(Args, Default)]
pub(super) struct PlaceArgs {
    /// Read and never edited: reservations, templates, environments, other jobs, or what qconf, qhost or scontrol prints
    #[arg(long, value_name = "FILE")]
    pub(super) context: Vec<PathBuf>,
    /// The region for prices [default: the file's, else us-central1 or us-east-1]
    #[arg(long, value_parser = values::region)]
    region: Option<String>,
    #[arg(skip)]
    pub(super) usual_region: Option<String>,
    /// The AWS compute environment that the jobs run in, if the files hold several
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// How Grid Engine books memory, as `qconf -sc` shows it; yes and no also say that the slots are on one host
    #[arg(long, value_enum, ignore_case = true)]
    consumable: Option<Consumable>,
}

impl PlaceArgs {
    pub(super) fn wishes(&self) -> Wishes {
        Wishes {
            region: self.region.clone(),
            usual_region: self.usual_region.clone(),
            environment: self.environment.clone(),
            consumable: self.consumable,
            may_ask: true,
            ..Wishes::default()
        }
    }
}

#[derive(Args)]
pub(super) struct CheckArgs {
    /// Job files of GCP Batch, AWS Batch (with their environments), Ray, Grid Engine or Slurm, or folders
    #[arg(required = true, value_name = "PATH")]
    pub(super) paths: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) place: PlaceArgs,
    /// Exit with 1 for a finding this grave, or graver
    #[arg(long, value_enum, value_name = "SEVERITY", default_value = "error")]
    pub(super) fail_on: Severity,
    /// Findings with these codes are shown, and never fail
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    pub(super) allow: Vec<String>,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: ResultFormat,
}

#[derive(Args)]
pub(super) struct InstrumentArgs {
    /// A job file
    pub(super) path: PathBuf,
    /// The name to give [default: the job's own, or the file's stem]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(super) workload: Option<String>,
    /// Only this part of the file
    #[arg(long, value_name = "NAME")]
    pub(super) unit: Option<String>,
    /// Start the container's command, or the script, through `snugfit-agent run`, and pass on any --collector
    #[arg(long)]
    pub(super) wrap: bool,
    /// Where the task finds the agent [default: /usr/local/bin/snugfit-agent, or for a script the one beside this program]
    #[arg(long, value_name = "PATH", requires = "wrap")]
    pub(super) agent: Option<String>,
    /// The folder for profiles, as the task sees it [default: snugfit, in its first bucket or share]
    #[arg(long, value_name = "DIR", requires = "wrap")]
    pub(super) home: Option<String>,
    /// Edit the file in place
    #[arg(long)]
    pub(super) write: bool,
    /// Write the edited job here instead
    #[arg(long, value_name = "PATH", conflicts_with = "write")]
    pub(super) output: Option<PathBuf>,
    /// How to print the edits
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Args)]
pub(super) struct ListArgs {
    /// What comes first
    #[arg(long, value_enum, default_value_t)]
    pub(super) sort: Order,
    /// Only names that hold this text, in any letter case
    #[arg(long = "match", value_name = "TEXT")]
    pub(super) matching: Option<String>,
    /// Only workloads with a run that was killed for memory
    #[arg(long)]
    pub(super) killed: bool,
    /// Only workloads that have run since this day in UTC, or this time
    #[arg(long, value_name = "DATE", value_parser = values::moment)]
    pub(super) since: Option<Timestamp>,
    /// Only the first so many
    #[arg(long, value_name = "N")]
    pub(super) limit: Option<usize>,
    /// How to print them
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum Order {
    #[default]
    Waste,
    Name,
    Runs,
    Kills,
    Peak,
    Recent,
}

#[derive(Args)]
pub(super) struct ReportArgs {
    /// Job files or folders, for their machines, prices and diffs
    #[arg(value_name = "PATH")]
    pub(super) paths: Vec<PathBuf>,
    /// The page to write
    #[arg(long, value_name = "PATH")]
    pub(super) output: PathBuf,
    /// How to size memory from runs [default: safe]
    #[arg(long, value_enum)]
    pub(super) policy: Option<Policy>,
    /// Machine families to choose from, such as n2,n2d, or `any`
    #[arg(long, value_name = "LIST", value_parser = values::families)]
    pub(super) families: Option<Families>,
    #[command(flatten)]
    pub(super) place: PlaceArgs,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(super) enum ResultFormat {
    #[default]
    Text,
    Json,
    /// For a pull request's comment
    Markdown,
}

#[derive(Args)]
pub(super) struct BacktestArgs {
    /// Files that `import` could read [default: the recorded runs]
    #[arg(value_name = "TRACE")]
    pub(super) traces: Vec<PathBuf>,
    /// Only workloads of this name
    #[arg(long, value_name = "NAME")]
    pub(super) workload: Option<String>,
    /// How to size memory from runs [default: safe]
    #[arg(long, value_enum)]
    pub(super) policy: Option<Policy>,
    /// Also write each task's attempts here, as CSV
    #[arg(long, value_name = "PATH")]
    pub(super) decisions: Option<PathBuf>,
    /// How to print the scores
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Args)]
pub(super) struct NextflowArgs {
    /// Files of `nextflow run -with-trace` [default: the recorded runs]
    #[arg(value_name = "TRACE")]
    pub(super) traces: Vec<PathBuf>,
    /// How to size the first attempt
    #[arg(long, value_enum, default_value = "thrifty")]
    pub(super) policy: Policy,
    /// Write the config here, instead of printing it
    #[arg(long, value_name = "PATH")]
    pub(super) output: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct JsvArgs {
    /// What the verifier answers from [default: jsv.jsonl in SNUGFIT_HOME]
    #[arg(long, value_name = "FILE")]
    pub(super) snapshot: Option<PathBuf>,
    /// Lower a job's memory, instead of only suggesting that
    #[arg(long, conflicts_with = "refresh")]
    pub(super) apply: bool,
    /// Accept a job unchanged if its answer takes longer
    #[arg(long, value_name = "N", default_value_t = 40)]
    pub(super) deadline_ms: u64,
    /// Write the snapshot anew, from the history and the site's settings
    #[arg(long)]
    pub(super) refresh: bool,
    /// What `qconf -sc` and `qconf -sp NAME` print [default: from qconf on the PATH]
    #[arg(long, value_name = "FILE", requires = "refresh")]
    pub(super) context: Vec<PathBuf>,
    /// How the site books memory; yes and no also say that slots are on one host
    #[arg(long, value_enum, ignore_case = true, requires = "refresh")]
    pub(super) consumable: Option<Consumable>,
}

#[derive(Args)]
pub(super) struct MachinesArgs {
    /// Whose machines
    #[arg(long, value_enum)]
    pub(super) platform: BatchService,
    /// One task's memory, such as 60GiB
    #[arg(long, value_name = "SIZE", value_parser = values::memory)]
    pub(super) memory: Option<Bytes>,
    /// One task's CPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = values::cpus)]
    pub(super) cpus: Option<MilliCpu>,
    /// How many tasks run at once [default: enough to fill each machine]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) tasks: Option<u32>,
    /// Machine families, such as n2,n2d, or `any` [default: general-purpose x86]
    #[arg(long, value_name = "LIST", value_parser = values::families)]
    pub(super) families: Option<Families>,
    /// The region for prices [default: us-central1 or us-east-1]
    #[arg(long, value_parser = values::region)]
    pub(super) region: Option<String>,
    #[arg(skip)]
    pub(super) usual_region: Option<String>,
    /// Use Spot prices
    #[arg(long)]
    pub(super) spot: bool,
    /// List the region's whole catalog, not just the best of each family
    #[arg(long)]
    pub(super) all: bool,
    /// How to print them
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Args)]
pub(super) struct CatalogArgs {
    #[command(subcommand)]
    pub(super) command: Option<CatalogCommand>,
    /// How to print the sources
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Subcommand)]
pub(super) enum CatalogCommand {
    /// Add machine types and prices, which then count before the built-in ones
    #[command(after_help = "\
Example:
  recommend catalog import prices.csv

A file is a CSV with the columns name, region, and on_demand_usd_hour or spot_usd_hour, or the \
JSON output of one of:
  aws ec2 describe-instance-types
  aws ec2 describe-spot-price-history
  aws pricing get-products --service-code AmazonEC2
  gcloud compute machine-types list --format=json")]
    Import {
        /// What to import
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The region of a CSV's rows that name none
        #[arg(long, value_parser = values::region)]
        region: Option<String>,
        /// When the prices were taken, as YYYY-MM-DD [default: today]
        #[arg(long)]
        date: Option<Date>,
    },
    /// Forget all that was imported
    #[command(after_help = "Example:\n  recommend catalog reset")]
    Reset,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(super) enum ExportFormat {
    /// Whole profiles
    #[default]
    Jsonl,
    /// The main figures
    Csv,
}

impl Cli {
    /// Exits on wrong usage. Bare words are kept for subcommands, so only a path implies `advise`.
    pub(super) fn from_words(mut words: Vec<OsString>) -> Self {
        if first_operand(&words).is_some_and(|word| word.contains(['.', '/'])) {
            words.insert(1, "advise".into());
        }
        Self::parse_from(words)
    }
}

fn first_operand(words: &[OsString]) -> Option<String> {
    let mut cli = Cli::command();
    cli.build();
    let takes_value = |flag: &str| {
        let mut options = cli.get_subcommands().flat_map(clap::Command::get_arguments);
        options.any(|option| option.get_long() == Some(flag) && option.get_action().takes_values())
    };
    let mut words =
        words.iter().skip(1).map(|word| word.to_string_lossy()).take_while(|word| word != "--");
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            return Some(word.into_owned());
        } else if word.strip_prefix("--").is_some_and(takes_value) {
            words.next();
        }
    }
    None
}
