//! The use case of `recommend jsv --refresh`: write the snapshot that Grid Engine's verifier
//! answers from.

use std::path::{Path, PathBuf};

use snugfit_proto::{Bytes, create_durable_folder};

use super::{error::Error, peers::PeerFinder, runs, write::write_file};
use crate::{
    document::file,
    history::{self, History},
    platform::{
        Consumable, SiteCommands,
        grid_engine::{
            all_settings,
            jsv::{Entry, Header, render_snapshot},
        },
    },
    terminal,
};

const MAX_SETTINGS_SIZE: Bytes = Bytes::mib(1);

/// Writes the snapshot to `path`, and returns the number of workloads in it. The site's settings
/// come from the `context` files or, if there are none, from `qconf`.
pub(crate) fn refresh(
    path: &Path,
    context: &[PathBuf],
    consumable: Option<Consumable>,
    history: &History,
) -> Result<usize, Error> {
    let mut site = Vec::new();
    for path in context {
        let text = file::read_text(path, MAX_SETTINGS_SIZE);
        site.push(text.map_err(|problem| Error::BadFile {
            path: path.clone(),
            problem,
        })?);
    }
    if context.is_empty() {
        site = all_settings(&SiteCommands::from_path());
    }
    if consumable.is_none() && site.iter().all(String::is_empty) {
        terminal::print_to_stderr(
            "warning: qconf gave no settings, so jobs with several slots will be left alone; give \
             --context or --consumable",
        );
    }

    let entries = history.read(|store| {
        let (mut entries, mut peers) = (Vec::new(), PeerFinder::new(store));
        // Clusters have many workloads that ran only once, and one run is never enough for an
        // entry.
        for summary in history::workloads(store)?
            .into_iter()
            .filter(|summary| summary.runs > 1)
        {
            let runs = runs::for_sizing(store, &summary.workload)?;
            if let Some(entry) = Entry::from_runs(&runs, peers.peers_of(&summary.workload)?) {
                entries.push((summary.workload, entry));
            }
        }
        Ok(entries)
    })?;
    if let Some(folder) = path.parent() {
        create_durable_folder(folder).map_err(|source| Error::CannotWrite {
            path: path.into(),
            source: source.into(),
        })?;
    }
    write_file(
        path,
        &render_snapshot(&Header::new(consumable, site), &entries),
    )?;
    Ok(entries.len())
}
