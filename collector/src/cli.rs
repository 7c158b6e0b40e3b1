//! The command line of `snugfit-collector`.

use std::{
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use clap::{Args, CommandFactory, Parser, Subcommand, error::ErrorKind};
use snugfit_proto::Home;

use crate::{SledStore, serve::serve};

/// Long enough for a collector that is being restarted to let go.
const STORE_PATIENCE: Duration = Duration::from_secs(2);
const EXIT_FAILED: u8 = 3;

/// Keeps the profiles that snugfit's agents report, and serves them to `recommend`.
#[derive(Parser)]
#[command(name = "snugfit-collector", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the gRPC API until SIGTERM or SIGINT
    #[command(after_help = "Example:\n  snugfit-collector serve --store /var/lib/snugfit")]
    Serve(ServeArgs),
}

#[derive(Args)]
struct ServeArgs {
    /// The IP address (not a name) and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7733")]
    listen: SocketAddr,
    /// The store's folder [default: collector/ in SNUGFIT_HOME]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Listen beyond loopback, where anyone who can connect may read and report
    #[arg(long)]
    insecure: bool,
}

/// Runs `snugfit-collector`.
pub fn main() -> ExitCode {
    let Command::Serve(args) = Cli::parse().command;
    if !args.listen.ip().is_loopback() && !args.insecure {
        let message = format!(
            "{} is beyond loopback, and the collector has no TLS or authentication; \
             add --insecure if you trust everyone on that network",
            args.listen
        );
        Cli::command().error(ErrorKind::ValueValidation, message).exit();
    }
    if args.store.as_ref().is_some_and(|store| store.to_string_lossy().contains("://")) {
        Cli::command()
            .error(ErrorKind::ValueValidation, "--store takes a folder, not a URL")
            .exit();
    }
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    match open_and_serve(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "snugfit-collector: {error:#}");
            ExitCode::from(EXIT_FAILED)
        }
    }
}

fn open_and_serve(args: ServeArgs) -> anyhow::Result<()> {
    let folder = match args.store {
        Some(folder) => folder,
        None => Home::from_env()?.collector_store(),
    };
    let store = SledStore::open(&folder, STORE_PATIENCE)?;
    tracing::info!("keeping profiles in {}", folder.display());
    serve(args.listen, store)
}
