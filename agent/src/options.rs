//! The flags that `snugfit-agent` and `recommend` share.

/// Accepted on either side of a subcommand.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct CommonOptions {
    /// The collector, as http://HOST:PORT [default: none; profiles stay in SNUGFIT_HOME]
    #[arg(long, global = true, env = "SNUGFIT_COLLECTOR", value_name = "URL")]
    collector: Option<String>,
    /// Keeps equal workload names apart, such as two teams' "etl"
    #[arg(long, global = true)]
    scope: Option<String>,
}

impl CommonOptions {
    /// An empty value means none, so that a script can switch the variable off.
    pub fn collector(&self) -> Option<&str> {
        self.collector.as_deref().filter(|url| !url.is_empty())
    }

    pub fn scope(&self) -> Option<&str> {
        self.scope.as_deref()
    }
}
