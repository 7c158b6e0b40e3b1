//! The runs that a command works on: those in files, or else those in the store.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use snugfit_proto::{Profile, Workload};

use super::{Exit, Failure};
use crate::{
    history::{self, History},
    import::{Defaults, FORMATS, Row, Source},
    render,
};

const PROBLEMS_SHOWN: usize = 20;

/// Gives each run to `take` in the files' order. Bad lines are reported, and make the exit status.
pub(super) fn from_files(
    paths: &[PathBuf],
    scope: Option<&str>,
    mut take: impl FnMut(Profile),
) -> Result<Exit, Failure> {
    let (user, mut problems) = (history::user_name().unwrap_or_default(), 0);
    for path in paths {
        let refusal = |why: String| Failure::Usage(format!("{}: {why}", path.display()));
        let file = File::open(if path == "-" {
            Path::new("/dev/stdin")
        } else {
            path
        });
        let source = file
            .and_then(Source::open)
            .map_err(|error| refusal(format!("cannot read it: {error}")))?;
        let source = source.ok_or_else(|| refusal(format!("it is not {FORMATS}")))?;
        for row in source.rows(Defaults { scope, user: &user }) {
            match row {
                Row::Run { profile, .. } => take(*profile),
                Row::Bad { line, why } => {
                    problems += 1;
                    if problems <= PROBLEMS_SHOWN {
                        render::say(format_args!("{}:{line}: {why}", path.display()));
                    }
                }
                Row::NoRun | Row::Remark(_) => {}
            }
        }
    }
    if problems > 0 {
        render::say(format_args!("lines left out: {problems}"));
    }
    Ok(if problems == 0 {
        Exit::Done
    } else {
        Exit::BadInput
    })
}

/// Those of every scope, unless one is given.
pub(super) fn stored_workloads(
    history: &History,
    scope: Option<&str>,
    name: Option<&str>,
) -> Result<Vec<Workload>, Failure> {
    let known = history
        .read(history::workloads)?
        .into_iter()
        .map(|summary| summary.workload);
    Ok(known
        .filter(|workload| history::is_meant(workload, scope, name))
        .collect())
}

pub(super) fn refuse_overwriting(traces: &[PathBuf], output: Option<&Path>) -> Result<(), Failure> {
    let output = output.and_then(|path| path.canonicalize().ok());
    match traces
        .iter()
        .find(|trace| output.is_some() && trace.canonicalize().ok() == output)
    {
        Some(trace) => Err(Failure::Usage(format!(
            "{} is one of the inputs; write to another file",
            trace.display()
        ))),
        None => Ok(()),
    }
}
