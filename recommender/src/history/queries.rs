//! This module holds the queries that read several pages of a store.

use std::collections::BTreeSet;

use snugfit_proto::{
    Name, Profile, RUNS_CONSIDERED, Selector, Store, StoreError, Timelines, Workload,
    WorkloadSummary, read_all,
};

/// Returns at most `limit` of a workload's runs, newest first and without their timelines.
pub(crate) fn runs(
    store: &dyn Store,
    workload: &Workload,
    limit: usize,
) -> Result<Vec<Profile>, StoreError> {
    let selector = Selector::Workload(workload.clone());
    read_all(limit, |cursor| {
        store.profiles(&selector, Timelines::Omit, cursor)
    })
}

/// Returns the workloads under which the tasks of the job with this id were recorded.
pub(crate) fn workloads_of_job(
    store: &dyn Store,
    job: &str,
) -> Result<BTreeSet<Workload>, StoreError> {
    let selector = Selector::Job(Name::fit(job));
    let runs = read_all(RUNS_CONSIDERED, |cursor| {
        store.profiles(&selector, Timelines::Omit, cursor)
    })?;
    Ok(runs.into_iter().map(|run| run.workload).collect())
}

/// Returns a summary of every recorded workload.
pub(crate) fn workloads(store: &dyn Store) -> Result<Vec<WorkloadSummary>, StoreError> {
    read_all(usize::MAX, |cursor| store.workloads(cursor))
}
