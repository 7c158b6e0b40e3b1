//! `snugfit.toml`: a team's defaults. Flags and variables come first.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use snugfit_engine::sizing::Policy;
use snugfit_proto::Bytes;

use super::{
    Failure,
    args::{Cli, Command},
    values,
};
use crate::document::file;

const NAME: &str = "snugfit.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Team {
    region: Option<String>,
    policy: Option<String>,
    families: Option<Families>,
    collector: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a list of families, or \"any\"")]
enum Families {
    Text(String),
    List(Vec<String>),
}

/// The nearest, from the working folder up to its repository's top. Outside a repository, a
/// stranger could have put one further up.
fn find() -> Option<PathBuf> {
    let here = env::current_dir().ok()?;
    let depth = here
        .ancestors()
        .position(|folder| folder.join(".git").exists())
        .unwrap_or(0);
    here.ancestors()
        .take(depth + 1)
        .map(|folder| folder.join(NAME))
        .find(|path| path.is_file())
}

pub(super) fn apply(cli: &mut Cli) -> Result<(), Failure> {
    // A verifier has to answer, wherever it is started.
    let Some(path) = find().filter(|_| !matches!(cli.command, Command::Jsv(_))) else {
        return Ok(());
    };
    fill_in(cli, &path)
        .map_err(|why| Failure::Usage(format!("{}: {}", path.display(), why.trim_end())))
}

fn fill_in(cli: &mut Cli, path: &Path) -> Result<(), String> {
    let text = file::read_text(path, Bytes::mib(1)).map_err(|problem| problem.to_string())?;
    let team: Team = toml::from_str(&text).map_err(|error| error.to_string())?;
    let region = team
        .region
        .as_deref()
        .map(values::region)
        .transpose()
        .map_err(|why| format!("region: {why}"))?;
    let policy = team
        .policy
        .map(|name| Policy::from_name(&name.to_lowercase()).ok_or(()))
        .transpose()
        .map_err(|_| "policy: write safe or thrifty")?;
    let families = team.families.map(|families| match families {
        Families::Text(list) => values::families(&list),
        Families::List(names) => values::families(&names.join(",")),
    });
    let families = families
        .transpose()
        .map_err(|why| format!("families: {why}"))?;
    cli.common.fall_back_on(team.collector);
    match &mut cli.command {
        Command::Advise(args) => {
            (args.policy, args.place.default_region) = (args.policy.or(policy), region);
            args.families = args
                .families
                .take()
                .or(families.filter(|_| args.machine.is_none()));
        }
        Command::Report(args) => {
            (args.policy, args.place.default_region) = (args.policy.or(policy), region);
            args.families = args.families.take().or(families);
        }
        Command::Check(args) => args.place.default_region = region,
        Command::Machines(args) => {
            (args.default_region, args.families) = (region, args.families.take().or(families))
        }
        Command::Backtest(args) => args.policy = args.policy.or(policy),
        _ => {}
    }
    Ok(())
}
