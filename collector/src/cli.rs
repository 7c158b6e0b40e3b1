//! The command line of `snugfit-collector`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, ensure};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, error::ErrorKind};
use snugfit_proto::{Client, Connection, Home, Upkeep};

use crate::{
    backup,
    server::{self, Settings},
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
    #[command(
        after_help = "Example:\n  snugfit-collector backup monday.backup --collector http://127.0.0.1:7733"
    )]
    Backup {
        /// It is replaced only by a whole backup
        file: PathBuf,
        #[command(flatten)]
        target: Target,
    },
    /// Add a backup's profiles to a store of either kind
    #[command(
        after_help = "Example:\n  snugfit-collector restore monday.backup --store postgres://snugfit@db/snugfit"
    )]
    Restore {
        /// What `backup` wrote
        file: PathBuf,
        #[command(flatten)]
        target: Target,
    },
    /// Read all of a store, or of a backup, and exit with 3 if it is damaged
    #[command(
        after_help = "Examples:\n  snugfit-collector verify --store /var/lib/snugfit\n  snugfit-collector verify monday.backup"
    )]
    Verify {
        /// A backup to check, in place of a store
        #[arg(conflicts_with = "store")]
        file: Option<PathBuf>,
        #[command(flatten)]
        target: Target,
    },
    /// Give back the space of dropped profiles
    #[command(
        after_help = "Example:\n  snugfit-collector compact --collector http://127.0.0.1:7733"
    )]
    Compact(Target),
}

#[derive(Args)]
struct StoreArg {
    /// A folder for sled, or a postgres:// URL [default: collector/ in SNUGFIT_HOME]
    #[arg(long, value_name = "DIR|URL", overrides_with = "store")]
    store: Option<PathBuf>,
}

/// `--store` comes before a collector, which may only be in the environment.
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

/// The command line, for its manual.
pub fn command() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

/// Runs `snugfit-collector`.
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

fn run(command: Command) -> anyhow::Result<String> {
    let checked = |file: &PathBuf| {
        backup::check(file).with_context(|| format!("cannot use {}", file.display()))
    };
    Ok(match command {
        Command::Serve {
            store,
            settings,
            log_format,
        } => {
            let location = store.location()?;
            let server =
                server::Plan::of(settings).unwrap_or_else(|error| refuse(&format!("{error:#}")));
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
            server.serve(&store)?;
            String::new()
        }
        Command::Backup { file, target } => {
            let written = backup::write(&*target.open(Location::open_existing)?, &file);
            let profiles =
                written.with_context(|| format!("cannot back up to {}", file.display()))?;
            format!("Wrote {}. Profiles: {profiles}.\n", file.display())
        }
        Command::Restore { file, target } => {
            checked(&file)?;
            format!(
                "Profiles restored: {}.\n",
                backup::restore(&file, &*target.open(Location::open)?)?
            )
        }
        Command::Verify {
            file: Some(file), ..
        } => {
            format!("The backup is whole. Profiles: {}.\n", checked(&file)?)
        }
        Command::Verify { file: None, target } => {
            let result = target.open(Location::open_existing)?.verify()?;
            let remedy =
                "`compact` rebuilds sled's indexes; otherwise restore a backup into a new store";
            ensure!(
                result.faults.is_empty(),
                "the store is damaged:\n{}\n{remedy}",
                result.faults.join("\n")
            );
            format!("The store is sound. Profiles: {}.\n", result.profiles)
        }
        Command::Compact(target) => {
            target.open(Location::open_existing)?.compact()?;
            "Compacted.\n".into()
        }
    })
}

fn refuse(message: &str) -> ! {
    Cli::command()
        .error(ErrorKind::ValueValidation, message)
        .exit()
}

impl StoreArg {
    fn location(self) -> io::Result<Location> {
        Ok(match self.store {
            Some(text) => Location::of(text).unwrap_or_else(|why| refuse(why)),
            None => Location::Folder(Home::from_env()?.collector_store()),
        })
    }
}

impl Target {
    fn open(
        self,
        open: fn(&Location) -> Result<Arc<dyn crate::store::Backend>, snugfit_proto::StoreError>,
    ) -> anyhow::Result<Arc<dyn Upkeep>> {
        Ok(match (&self.store.store, self.connection.urls()) {
            (None, Some(_)) => Arc::new(Client::to(&self.connection)?),
            _ => {
                let location = self.store.location()?;
                let _ = writeln!(
                    io::stderr(),
                    "snugfit-collector: using the store in {location}"
                );
                open(&location)?
            }
        })
    }
}
