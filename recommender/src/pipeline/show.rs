//! The use case of `recommend show`: find one workload and load its newest runs.

use std::path::Path;

use snugfit_engine::evaluate::TimeSpan;
use snugfit_proto::{Name, Source, Store, StoreError, Workload, WorkloadSummary};

use super::{
    error::Error,
    list, runs,
    size::{self, SizeOptions},
    verify,
};
use crate::{
    history::{self, History},
    report::RecentRuns,
};

const RUNS_SHOWN: usize = 20;

/// Returns the newest runs of the workload that has this name.
pub(crate) fn show(
    name: &str,
    scope: Option<&str>,
    history: &History,
) -> Result<RecentRuns, Error> {
    let name = history.groups().name_for(&Name::fit(name));
    let name = name.as_str();
    let mut known = Vec::new();
    let recent_runs = history.read(|store| {
        known = history::workloads(store)?;
        match find_workload(&known, scope, name) {
            Some(summary) => Ok(Some(load_recent_runs(store, summary)?)),
            None => Ok(None),
        }
    })?;
    recent_runs.ok_or_else(|| Error::workload_not_recorded(scope, name, &known))
}

/// Chooses among the workloads that have this name, which differ in scope if none is given. The
/// first choice is the workload that someone named so, and the second is the one whose name was
/// guessed from a file in the working folder. Any other is chosen only if it is the only one.
pub(super) fn find_workload<'a>(
    known: &'a [WorkloadSummary],
    scope: Option<&str>,
    name: &str,
) -> Option<&'a WorkloadSummary> {
    let matching: Vec<_> = known
        .iter()
        .filter(|summary| history::matches(&summary.workload, scope, Some(name)))
        .collect();
    for preferred in [
        Workload::named(scope, name),
        Workload::guessed(scope, name, Path::new(".")),
    ] {
        if let Some(summary) = matching
            .iter()
            .find(|summary| summary.workload == preferred)
        {
            return Some(summary);
        }
    }
    match matching[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn load_recent_runs(
    store: &dyn Store,
    summary: &WorkloadSummary,
) -> Result<RecentRuns, StoreError> {
    let runs = history::runs(store, &summary.workload, RUNS_SHOWN)?;
    // The runs were read without timelines, and a run that was imported never has one.
    let newest_measured = match runs.iter().find(|run| run.source != Source::Import) {
        Some(run) => store.profile(&run.id)?,
        None => None,
    };
    let compared = runs::for_sizing(store, &summary.workload)?;
    Ok(RecentRuns {
        verification: verify::without_prices(&summary.workload, &compared),
        summary: list::summary_in(store, summary.clone(), TimeSpan::default())?,
        next: size::size_stored(store, &summary.workload, &SizeOptions::default())?,
        runs,
        newest_measured,
    })
}
