//! This module reads `snugfit.toml`, which holds a team's defaults. A flag or an environment
//! variable takes precedence over the file.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use snugfit_engine::{evaluate::UnitPrices, sizing::Policy};
use snugfit_proto::{Bytes, Connection};

use super::{
    args::{Cli, Command},
    families::FamilyList,
    values::{self, InvalidRegion},
};
use crate::{
    document::{Problem, file},
    history::NameGroups,
    pipeline::catalog::{FamilyError, LazyCatalog},
    terminal,
};

const FILE_NAME: &str = "snugfit.toml";
const MAX_PRICE: f64 = 1e6;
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
    #[error("groups: {0}")]
    Pattern(#[from] globset::Error),
    #[error("groups: a group needs a name")]
    UnnamedGroup,
    #[error(
        "prices: each price has to be from 0 to {MAX_PRICE} dollars, and one has to be above 0"
    )]
    Prices,
}

/// The settings as they are written in the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawConfig {
    region: Option<String>,
    policy: Option<String>,
    families: Option<OneOrMore>,
    collector: Option<String>,
    #[serde(default)]
    groups: BTreeMap<String, OneOrMore>,
    prices: Option<UnitPrices>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "write a text in quotes, or a list of such texts"
)]
enum OneOrMore {
    One(String),
    List(Vec<String>),
}

impl OneOrMore {
    fn into_list(self) -> Vec<String> {
        match self {
            Self::One(text) => vec![text],
            Self::List(texts) => texts,
        }
    }
}

/// The settings that have no flag.
#[derive(Default)]
pub(super) struct SiteSettings {
    pub(super) groups: NameGroups,
    pub(super) prices: Option<UnitPrices>,
    /// The configuration file, if it has chosen the collector.
    pub(super) collector_file: Option<PathBuf>,
}

/// The settings after their values have been checked.
#[derive(Default)]
struct Config {
    region: Option<String>,
    policy: Option<Policy>,
    families: Option<FamilyList>,
    collector: Option<String>,
    site: SiteSettings,
}

/// Fills in the options that the command line leaves open, if there is a configuration file.
/// Returns the rest of its settings.
pub(super) fn apply(cli: &mut Cli, catalog: &mut LazyCatalog) -> Result<SiteSettings, ConfigError> {
    // Grid Engine starts the verifier in any folder, and a bad file there must not stop a job.
    if matches!(cli.command, Command::Jsv(_)) {
        return Ok(SiteSettings::default());
    }
    let Some(path) = find_file() else {
        return Ok(SiteSettings::default());
    };
    let config = Config::from_file(&path, catalog).map_err(|cause| ConfigError {
        path: path.clone(),
        cause: Box::new(cause),
    })?;
    let had_collector = cli.common.collector().is_some();
    let site = config.fill_in(cli);
    let has_chosen_collector = !had_collector && cli.common.collector().is_some();
    Ok(SiteSettings {
        collector_file: has_chosen_collector.then_some(path),
        ..site
    })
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
            let list = FamilyList::from(families.into_list().join(",").as_str());
            catalog.validate_families(&list.families)?;
            config.families = Some(list);
        }
        let mut patterns = Vec::new();
        for (group, list) in raw.groups {
            if group.is_empty() {
                return Err(Cause::UnnamedGroup);
            }
            patterns.extend(list.into_list().into_iter().map(|it| (group.clone(), it)));
        }
        config.site.groups = NameGroups::new(patterns)?;
        if let Some(prices) = raw.prices {
            let both = [prices.usd_per_gib_hour, prices.usd_per_cpu_hour];
            if !both.iter().all(|price| (0.0..=MAX_PRICE).contains(price)) || both == [0.0; 2] {
                return Err(Cause::Prices);
            }
            config.site.prices = Some(prices);
        }
        Ok(config)
    }

    fn fill_in(self, cli: &mut Cli) -> SiteSettings {
        cli.common.fall_back_on(self.collector);
        match &mut cli.command {
            Command::Advise(args) => {
                args.placement.default_region = self.region;
                args.goal.policy = args.goal.policy.or(self.policy);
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
            Command::Size(args) => {
                args.offers.default_region = self.region;
                args.goal.policy = args.goal.policy.or(self.policy);
                args.offers.families = args.offers.families.take().or(self.families);
            }
            Command::Check(args) => args.placement.default_region = self.region,
            Command::Verify(args) => args.placement.default_region = self.region,
            Command::Machines(args) => {
                args.offers.default_region = self.region;
                args.offers.families = args.offers.families.take().or(self.families);
            }
            Command::Backtest(args) => args.policy = args.policy.or(self.policy),
            _ => {}
        }
        self.site
    }
}
