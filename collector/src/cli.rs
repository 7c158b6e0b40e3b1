//! The command line of `snugfit-collector`.

use std::{
    error::Error,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::ensure;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, error::ErrorKind};
use indicatif::ProgressBar;
use snugfit_proto::{Client, Connection, Home, Upkeep};

use crate::{
    backup,
    error::describe,
    removal::Removal,
    server::{Server, Settings, describe_token_file},
    store::Location,
};

const EXIT_FAILED: u8 = 3;

/// Keeps the profiles that snugfit's agents report, and serves them to `recommend`.
#[derive(Parser)]
#[command(
    name = "snugfit-collector",
    version,
    after_help = "Example:\n  snugfit-collector serve --store /var/lib/snugfit"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the gRPC API until SIGTERM or SIGINT
    #[command(after_help = "\
Examples:
  snugfit-collector serve --store /var/lib/snugfit
  snugfit-collector serve --listen 0.0.0.0:7733 --tokens tokens --tls-cert c.pem --tls-key k.pem")]
    Serve {
        #[command(flatten)]
        store: StoreArg,
        #[command(flatten)]
        settings: Settings,
        /// How to write the log, which goes to stderr
        #[arg(long, value_enum, default_value_t)]
        log_format: LogFormat,
    },
    /// Write every profile to a file
    #[command(after_help = "\
Example:
  snugfit-collector backup monday.backup --collector http://127.0.0.1:7733")]
    Backup {
        /// It is replaced only by a whole backup
        file: PathBuf,
        #[command(flatten)]
        target: Target,
    },
    /// Add a backup's profiles to a store of either kind
    #[command(after_help = "\
Example:
  snugfit-collector restore monday.backup --store postgres://snugfit@db/snugfit")]
    Restore {
        /// What `backup` wrote
        file: PathBuf,
        #[command(flatten)]
        target: Target,
    },
    /// Read all of a store, or of a backup, and exit with 3 if it is damaged
    #[command(after_help = "\
Examples:
  snugfit-collector verify --store /var/lib/snugfit
  snugfit-collector verify monday.backup")]
    Verify {
        /// A backup to check, in place of a store
        #[arg(conflicts_with = "store")]
        file: Option<PathBuf>,
        #[command(flatten)]
        target: Target,
    },
    /// Give back the space of dropped profiles
    #[command(after_help = "\
Example:
  snugfit-collector compact --collector http://127.0.0.1:7733")]
    Compact(Target),
    /// Delete the runs that meet all the given conditions, or clear a machine type
    #[command(after_help = "\
Examples:
  snugfit-collector remove --written-by 9f86d081884c --received-since 2026-11-01 --dry-run
  snugfit-collector remove --since 2026-11-01 --until 2026-11-03 --workload etl
  snugfit-collector remove --machine e2-highmem-4")]
    Remove {
        #[command(flatten)]
        removal: Removal,
        #[command(flatten)]
        target: Target,
    },
    /// Check a token file, and print the id, role and scopes of each token
    #[command(after_help = "\
Example:
  snugfit-collector tokens /etc/snugfit/tokens")]
    Tokens {
        /// The file that `serve --tokens` reads
        file: PathBuf,
    },
}

#[derive(Args)]
struct StoreArg {
    /// A folder for sled, or a postgres:// URL [default: collector/ in SNUGFIT_HOME]
    #[arg(long, value_name = "DIR|URL", overrides_with = "store")]
    store: Option<PathBuf>,
}

// These flags choose the store of a maintenance command. `--store` takes precedence over a
// collector, because the collector may have been set only in the environment.
#[derive(Args)]
struct Target {
    #[command(flatten)]
    store: StoreArg,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Returns the definition of the command line, from which the manual is generated.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Runs `snugfit-collector` with the process's arguments, and returns its exit status.
pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(result) => {
            let _ = io::stdout().write_all(result.as_bytes());
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "snugfit-collector: {error:#}");
            ExitCode::from(EXIT_FAILED)
        }
    }
}

/// Runs a command, and returns the text for standard output.
fn run(command: Command) -> anyhow::Result<String> {
    match command {
        Command::Serve {
            store,
            settings,
            log_format,
        } => {
            serve(store, settings, log_format)?;
            Ok(String::new())
        }
        Command::Backup { file, target } => {
            let store = target.open(IfMissing::Fail)?;
            let count = with_spinner("Backing up", || backup::write(&*store, &file))?;
            Ok(format!("Wrote {}. Profiles: {count}.\n", file.display()))
        }
        Command::Restore { file, target } => {
            with_spinner("Checking the backup", || backup::check(&file))?;
            let store = target.open(IfMissing::Create)?;
            let count = with_spinner("Restoring", || backup::restore(&file, &*store))?;
            Ok(format!("Profiles restored: {count}.\n"))
        }
        Command::Verify {
            file: Some(file), ..
        } => {
            let count = with_spinner("Checking the backup", || backup::check(&file))?;
            Ok(format!("The backup is whole. Profiles: {count}.\n"))
        }
        Command::Verify { file: None, target } => {
            let store = target.open(IfMissing::Fail)?;
            let result = with_spinner("Verifying", || store.verify())?;
            let remedy = "`compact` rebuilds sled's indexes, and saves unreadable profiles without their \
                 timelines; otherwise restore a backup into a new store";
            ensure!(
                result.faults.is_empty(),
                "the store is damaged:\n{}\n{remedy}",
                result.faults.join("\n")
            );
            Ok(format!(
                "The store is sound. Profiles: {}.\n",
                result.profiles
            ))
        }
        Command::Compact(target) => {
            let store = target.open(IfMissing::Fail)?;
            with_spinner("Compacting", || store.compact())?;
            Ok("Compacted.\n".into())
        }
        Command::Remove { removal, .. } if removal.has_empty_period() => {
            let message =
                "the period is empty; its end is not included, so give the day after the last";
            Cli::command()
                .error(ErrorKind::ValueValidation, message)
                .exit()
        }
        Command::Remove { removal, target } => {
            let store = target.open(IfMissing::Fail)?;
            Ok(with_spinner("Searching", || removal.run(&*store))?)
        }
        Command::Tokens { file } => Ok(describe_token_file(&file)?),
    }
}

/// Does slow `work` while a spinner turns on stderr, if that is a terminal.
fn with_spinner<T>(message: &'static str, work: impl FnOnce() -> T) -> T {
    let spinner = ProgressBar::new_spinner().with_message(message);
    spinner.enable_steady_tick(Duration::from_millis(200));
    let result = work();
    spinner.finish_and_clear();
    result
}

fn serve(store: StoreArg, settings: Settings, log_format: LogFormat) -> anyhow::Result<()> {
    let location = store.location()?;
    let server = Server::new(settings).unwrap_or_else(|error| exit_with_usage_error(&error));
    let log = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let store = location.open()?;
    tracing::info!("keeping profiles in {location}");
    Ok(server.serve(&store)?)
}

/// Prints an error as clap prints an invalid flag, and exits with clap's status for bad usage.
fn exit_with_usage_error(error: &dyn Error) -> ! {
    Cli::command()
        .error(ErrorKind::ValueValidation, describe(error))
        .exit()
}

impl StoreArg {
    fn location(self) -> io::Result<Location> {
        Ok(match self.store {
            Some(argument) => Location::from_argument(argument)
                .unwrap_or_else(|error| exit_with_usage_error(&error)),
            None => Location::Folder(Home::from_env()?.collector_store()),
        })
    }
}

/// What a command does when its location holds no store.
enum IfMissing {
    Create,
    Fail,
}

impl Target {
    fn open(self, if_missing: IfMissing) -> anyhow::Result<Arc<dyn Upkeep>> {
        if self.store.store.is_none() && self.connection.urls().is_some() {
            return Ok(Arc::new(Client::to(&self.connection)?));
        }
        let location = self.store.location()?;
        let _ = writeln!(
            io::stderr(),
            "snugfit-collector: using the store in {location}"
        );
        Ok(match if_missing {
            IfMissing::Create => location.open()?,
            IfMissing::Fail => location.open_existing()?,
        })
    }
}
