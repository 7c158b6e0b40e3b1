//! The flags that `snugfit-agent` and `recommend` share.

use snugfit_proto::Connection;

/// These flags are accepted both before and after a subcommand.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct CommonOptions {
    #[command(flatten)]
    connection: Connection,
    /// Keeps equal workload names apart, such as two teams' "etl"
    #[arg(long, global = true)]
    scope: Option<String>,
}

impl CommonOptions {
    /// Returns the collector's URLs, or `None` if no collector is set.
    pub fn collector(&self) -> Option<&str> {
        self.connection.urls()
    }

    /// Sets the collector, unless a flag or an environment variable has already set one.
    pub fn fall_back_on(&mut self, collector: Option<String>) {
        if self.connection.collector.is_none() {
            self.connection.collector = collector;
        }
    }

    /// Returns the settings for reaching the collector, or `None` if no collector is set.
    pub fn connection(&self) -> Option<&Connection> {
        self.collector().is_some().then_some(&self.connection)
    }

    /// Returns the value of `--scope`.
    pub fn scope(&self) -> Option<&str> {
        self.scope.as_deref()
    }
}
