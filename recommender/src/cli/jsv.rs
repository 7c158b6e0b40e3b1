//! This module runs `recommend jsv`.

use std::{io, path::PathBuf, time::Duration};

use snugfit_engine::wording::counted;
use snugfit_proto::Home;

use super::{args::JsvArgs, exit::Exit, failure::Failure};
use crate::{history::History, pipeline, platform::grid_engine::jsv::Verifier, terminal};

/// Answers Grid Engine's requests on stdin until it ends. Without a home folder there is no
/// snapshot, and the verifier still has to answer.
pub(super) fn verify(args: &JsvArgs, scope: Option<&str>) -> Result<Exit, Failure> {
    let verifier = Verifier {
        snapshot: snapshot_path(args).ok(),
        scope: scope.map(String::from),
        applies: args.apply,
        timeout: Duration::from_millis(args.deadline_ms),
    };
    verifier.serve(io::stdin().lock(), io::stdout().lock())?;
    Ok(Exit::Done)
}

/// Writes the snapshot that the verifier answers from.
pub(super) fn refresh(args: &JsvArgs, history: &History) -> Result<Exit, Failure> {
    let path = std::path::absolute(snapshot_path(args)?)?;
    let workloads = pipeline::jsv::refresh(&path, &args.context, args.consumable, history)?;
    terminal::print(&format!(
        "Wrote {}, with {}.\n",
        path.display(),
        counted(workloads as u64, "workload")
    ))?;
    Ok(Exit::Done)
}

fn snapshot_path(args: &JsvArgs) -> io::Result<PathBuf> {
    match &args.snapshot {
        Some(path) => Ok(path.clone()),
        None => Ok(Home::from_env()?.jsv_snapshot()),
    }
}
