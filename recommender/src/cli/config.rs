//! This module reads `snugfit.toml`, which holds a team's defaults. A flag or an environment
//! variable takes precedence over the file.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use snugfit_engine::sizing::Policy;
use snugfit_proto::{Bytes, Connection};

use super::{
    args::{Cli, Command},
    families::FamilyList,
    values::{self, InvalidRegion},
};
use crate::{
    document::{Problem, file},
    pipeline::catalog::{FamilyError, LazyCatalog},
    terminal,
};

const FILE_NAME: &str = "snugfit.toml";
const MAX_SIZE: Bytes = Bytes::mib(1);

/// The configuration file at `path` cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {cause}")]
pub(super) struct ConfigError {
    path: PathBuf,
    cause: Box<Cause>,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Unreadable(#[from] Problem),
    #[error("{}", .0.to_string().trim_end())]
    Syntax(#[from] toml::de::Error),
    #[error("region: {0}")]
    Region(#[from] InvalidRegion),
    #[error("policy: write safe or thrifty")]
    Policy,
    #[error("families: {0}")]
    Families(#[from] FamilyError),
}

/// The settings as they are written in the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawConfig {
    region: Option<String>,
    policy: Option<String>,
    families: Option<RawFamilies>,
    collector: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a list of families, or \"any\"")]
enum RawFamilies {
    Text(String),
    List(Vec<String>),
}

/// The settings after their values have been checked.
#[derive(Default)]
struct Config {
    region: Option<String>,
    policy: Option<Policy>,
    families: Option<FamilyList>,
    collector: Option<String>,
}

/// Fills in the options that the command line leaves open, if there is a configuration file.
/// Returns that file if it has chosen the collector.
pub(super) fn apply(
    cli: &mut Cli,
    catalog: &mut LazyCatalog,
) -> Result<Option<PathBuf>, ConfigError> {
    // Grid Engine starts the verifier in any folder, and a bad file there must not stop a job.
    if matches!(cli.command, Command::Jsv(_)) {
        return Ok(None);
    }
    let Some(path) = find_file() else {
        return Ok(None);
    };
    let config = Config::from_file(&path, catalog).map_err(|cause| ConfigError {
        path: path.clone(),
        cause: Box::new(cause),
    })?;
    let had_collector = cli.common.collector().is_some();
    config.fill_in(cli);
    let has_chosen_collector = !had_collector && cli.common.collector().is_some();
    Ok(has_chosen_collector.then_some(path))
}

/// Tells the user of a collector that `file` has chosen, because a repository can name any. A token
/// that is bound to the collector shows that the user knows it already.
pub(super) fn announce_collector(connection: &Connection, file: &Path) {
    if connection.has_bound_token() {
        return;
    }
    let (urls, file) = (connection.urls().unwrap_or_default(), file.display());
    let token = if connection.has_unbound_token() {
        ", and sending it your token; write the token as `URL TOKEN` to bind it to one collector"
    } else {
        ""
    };
    terminal::print_to_stderr(format_args!(
        "using the collector {urls}, which {file} names{token}"
    ));
}

/// Returns the nearest configuration file, from the working folder up to the top of its repository.
/// Outside a repository only the working folder is searched, because another user could have put a
/// file further up.
fn find_file() -> Option<PathBuf> {
    let working_folder = env::current_dir().ok()?;
    let levels_to_top = working_folder
        .ancestors()
        .position(|folder| folder.join(".git").exists())
        .unwrap_or(0);
    for folder in working_folder.ancestors().take(levels_to_top + 1) {
        let path = folder.join(FILE_NAME);
        if path.is_file() {
            return Some(path);
        }
    }
    None
}

impl Config {
    fn from_file(path: &Path, catalog: &mut LazyCatalog) -> Result<Self, Cause> {
        let raw: RawConfig = toml::from_str(&file::read_text(path, MAX_SIZE)?)?;
        let mut config = Self {
            collector: raw.collector,
            ..Self::default()
        };
        if let Some(region) = raw.region {
            config.region = Some(values::region(&region)?);
        }
        if let Some(name) = raw.policy {
            config.policy = Some(Policy::from_name(&name.to_lowercase()).ok_or(Cause::Policy)?);
        }
        if let Some(families) = raw.families {
            let text = match families {
                RawFamilies::Text(text) => text,
                RawFamilies::List(names) => names.join(","),
            };
            let list = FamilyList::from(text.as_str());
            catalog.validate_families(&list.families)?;
            config.families = Some(list);
        }
        Ok(config)
    }

    fn fill_in(self, cli: &mut Cli) {
        cli.common.fall_back_on(self.collector);
        match &mut cli.command {
            Command::Advise(args) => {
                args.placement.default_region = self.region;
                args.policy = args.policy.or(self.policy);
                // `--machine` names the only type that may be used, whatever its family is.
                if args.machine.is_none() {
                    args.families = args.families.take().or(self.families);
                }
            }
            Command::Report(args) => {
                args.placement.default_region = self.region;
                args.policy = args.policy.or(self.policy);
                args.families = args.families.take().or(self.families);
            }
            Command::Check(args) => args.placement.default_region = self.region,
            Command::Verify(args) => args.placement.default_region = self.region,
            Command::Machines(args) => {
                args.default_region = self.region;
                args.families = args.families.take().or(self.families);
            }
            Command::Backtest(args) => args.policy = args.policy.or(self.policy),
            _ => {}
        }
    }
}
