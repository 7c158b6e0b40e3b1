//! `recommend jsv`: Grid Engine's verifier, and the snapshot that it answers from.

use std::{io, path::PathBuf, time::Duration};

use snugfit_proto::{Bytes, Home, create_durable_folder};

use super::{Exit, Failure, args::JsvArgs};
use crate::{
    document::file,
    history::{self, History},
    jsv::{Entry, Header, Verifier, render_snapshot},
    platform::grid_engine_settings,
    render,
    sizing::RUNS_CONSIDERED,
};

fn snapshot(args: &JsvArgs) -> io::Result<PathBuf> {
    args.snapshot
        .clone()
        .map_or_else(|| Ok(Home::from_env()?.jsv_snapshot()), Ok)
}

pub(super) fn verify(args: &JsvArgs, scope: Option<&str>) -> Result<Exit, Failure> {
    let verifier = Verifier {
        snapshot: snapshot(args).unwrap_or_default(),
        scope: scope.map(String::from),
        applies: args.apply,
        patience: Duration::from_millis(args.deadline_ms),
    };
    verifier.serve(io::stdin().lock(), io::stdout().lock())?;
    Ok(Exit::Done)
}

pub(super) fn refresh(args: &JsvArgs, history: &History) -> Result<Exit, Failure> {
    let read = |path: &PathBuf| {
        file::read_text(path, Bytes::mib(1))
            .map_err(|problem| Failure::Usage(format!("{}: {problem}", path.display())))
    };
    let site = if args.context.is_empty() {
        grid_engine_settings()
    } else {
        args.context.iter().map(read).collect::<Result<_, _>>()?
    };
    if args.consumable.is_none() && site.iter().all(String::is_empty) {
        render::say(
            "warning: qconf gave no settings, so jobs with several slots will be left alone; give --context or --consumable",
        );
    }
    let entries = history.read(|store| {
        let mut entries = Vec::new();
        for summary in history::workloads(store)?
            .into_iter()
            .filter(|summary| summary.runs > 1)
        {
            let runs = history::runs(store, &summary.workload, RUNS_CONSIDERED)?;
            entries.extend(Entry::of(&runs).map(|entry| (summary.workload, entry)));
        }
        Ok(entries)
    })?;
    let path = std::path::absolute(snapshot(args)?)?;
    let text = render_snapshot(&Header::new(args.consumable, site), &entries);
    let folder = path.parent().map_or(Ok(()), create_durable_folder);
    folder
        .and_then(|()| file::write(&path, &text))
        .map_err(|error| Failure::Usage(format!("cannot write {}: {error}", path.display())))?;
    render::print(&format!(
        "Wrote {}, with {}.\n",
        path.display(),
        render::counted(entries.len() as u64, "workload")
    ))?;
    Ok(Exit::Done)
}
