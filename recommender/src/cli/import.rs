//! This module runs `recommend import`.

use std::path::PathBuf;

use super::{exit::Exit, failure::Failure};
use crate::{history::History, pipeline, terminal};

pub(super) fn run(
    paths: &[PathBuf],
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let counts = pipeline::import(paths, scope, history)?;
    terminal::print(&format!(
        "Profiles imported: {}. Known already: {}. Problems: {}.\n",
        counts.stored, counts.known, counts.problems
    ))?;
    if counts.problems > 0 {
        return Ok(Exit::BadInput);
    }
    Ok(Exit::Done)
}
