//! This module runs `recommend import`.

use snugfit_agent::CommonOptions;

use super::{args::ImportArgs, exit::Exit, failure::Failure};
use crate::{
    history::History,
    pipeline::{self, AccountingImport},
    terminal,
};

pub(super) fn run(
    args: &ImportArgs,
    common: &CommonOptions,
    history: &History,
) -> Result<Exit, Failure> {
    let counts = match args.from {
        Some(accounting) => {
            let options = AccountingImport {
                accounting,
                all_users: args.all_users,
                since: args.since,
                scope: common.scope(),
                collector: common.collector(),
            };
            let counts = pipeline::import_accounting(&options, history)?;
            if counts.stored + counts.known == 0 && !args.all_users {
                terminal::print_to_stderr(
                    "you have no jobs that ended in this time; --all-users takes everyone's",
                );
            }
            counts
        }
        None => pipeline::import(&args.paths, common.scope(), history)?,
    };
    terminal::print(&format!(
        "Profiles imported: {}. Known already: {}. Problems: {}.\n",
        counts.stored, counts.known, counts.problems
    ))?;
    if counts.problems > 0 {
        return Ok(Exit::BadInput);
    }
    Ok(Exit::Done)
}
