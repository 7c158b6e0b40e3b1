//! The flags that `snugfit-agent` and `recommend` share.

use snugfit_proto::Connection;

/// Accepted on either side of a subcommand.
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
    pub fn collector(&self) -> Option<&str> {
        self.connection.urls()
    }

    /// Uses that collector, unless a flag or a variable has spoken.
    pub fn fall_back_on(&mut self, collector: Option<String>) {
        self.connection.collector = self.connection.collector.take().or(collector);
    }

    /// `None` if no collector is set.
    pub fn connection(&self) -> Option<&Connection> {
        self.collector().map(|_| &self.connection)
    }

    pub fn scope(&self) -> Option<&str> {
        self.scope.as_deref()
    }
}
