//! This module holds the queries that read several pages of a store.

use snugfit_engine::evaluate::TimeSpan;
use snugfit_proto::{
    Cursor, Name, Profile, RUNS_CONSIDERED, Selector, Store, StoreError, Timelines, Workload,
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

/// Gives `take` each of a workload's runs that started in the period, newest first.
pub(crate) fn for_each_run_in(
    store: &dyn Store,
    workload: &Workload,
    period: TimeSpan,
    mut take: impl FnMut(Profile),
) -> Result<(), StoreError> {
    let selector = Selector::Workload(workload.clone());
    let mut next = Some(Cursor::default());
    while let Some(cursor) = next {
        let page = store.profiles(&selector, Timelines::Omit, &cursor)?;
        next = cursor.after(&page);
        for run in page.items {
            if period.starts_after(run.started_at) {
                return Ok(());
            } else if period.contains(run.started_at) {
                take(run);
            }
        }
    }
    Ok(())
}

/// The id of a job as a user gives it, which may name one task of an array.
#[derive(Clone, Copy)]
pub(crate) struct JobId<'a> {
    pub(crate) job: &'a str,
    pub(crate) task: Option<&'a str>,
}

impl<'a> JobId<'a> {
    /// Parses a cloud's id, a full name that ends in one, Slurm's `12_3` or Grid Engine's `12.3`.
    pub(crate) fn parse(text: &'a str) -> Self {
        let id = text.trim().rsplit('/').next().unwrap_or(text);
        let is_number = |text: &str| text.parse::<u64>().is_ok();
        let (job, rest) = match id.split_once(['_', '.']) {
            Some((job, rest)) if is_number(job) => (job, rest),
            _ => id.split_once([':', '#']).unwrap_or((id, "")),
        };
        // The name of a step may follow, as in `12_3.batch`.
        let task = rest.split('.').next().filter(|task| is_number(task));
        Self { job, task }
    }
}

/// Returns the runs of the jobs that have this id, newest first.
pub(crate) fn runs_of_job(
    store: &dyn Store,
    job: &str,
    timelines: Timelines,
) -> Result<Vec<Profile>, StoreError> {
    let selector = Selector::Job(Name::fit(job));
    read_all(RUNS_CONSIDERED, |cursor| {
        store.profiles(&selector, timelines, cursor)
    })
}

/// Returns a summary of every recorded workload.
pub(crate) fn workloads(store: &dyn Store) -> Result<Vec<WorkloadSummary>, StoreError> {
    read_all(usize::MAX, |cursor| store.workloads(cursor))
}
