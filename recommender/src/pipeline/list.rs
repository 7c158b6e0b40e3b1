//! The use case of `recommend list`: filter and sort the recorded workloads.

use std::cmp::{Ordering, Reverse};

use jiff::Timestamp;
use snugfit_proto::{Store, StoreError, WorkloadSummary};

use super::{error::Error, runs, verify};
use crate::{
    history::{self, History},
    report::ListedWorkload,
};

/// At most this many of the listed workloads are checked for a regression, so that a list of
/// thousands stays quick.
const WORKLOADS_CHECKED: usize = 200;
/// The check reads this many of a workload's newest runs.
const RUNS_CHECKED: usize = 300;

pub(crate) struct ListOptions<'a> {
    pub(crate) scope: Option<&'a str>,
    /// The text that a workload's name must contain, in any letter case.
    pub(crate) name_contains: Option<&'a str>,
    /// Whether to list only the workloads that have a run that was killed for memory.
    pub(crate) only_killed: bool,
    /// The earliest time at which a workload's newest run may have started.
    pub(crate) since: Option<Timestamp>,
    pub(crate) sort: SortKey,
    pub(crate) limit: Option<usize>,
}

/// The figure by which workloads are sorted. The variants are the values of `--sort`.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum SortKey {
    #[default]
    Waste,
    Name,
    Runs,
    Kills,
    Peak,
    Recent,
}

#[derive(Default)]
pub(crate) struct WorkloadList {
    pub(crate) workloads: Vec<ListedWorkload>,
    /// Whether the history holds any workload, including those that the options leave out.
    pub(crate) has_history: bool,
}

/// Returns the workloads that the options select. Of two that tie, the one that ran last is first.
pub(crate) fn list(options: &ListOptions<'_>, history: &History) -> Result<WorkloadList, Error> {
    Ok(history.read(|store| read_list(options, store))?)
}

fn read_list(options: &ListOptions<'_>, store: &dyn Store) -> Result<WorkloadList, StoreError> {
    let mut workloads = history::workloads(store)?;
    let has_history = !workloads.is_empty();
    workloads.retain(|summary| options.selects(summary));
    workloads.sort_by(|a, b| {
        options
            .sort
            .compare(a, b)
            .then(SortKey::Recent.compare(a, b))
    });
    if let Some(limit) = options.limit {
        workloads.truncate(limit);
    }
    Ok(WorkloadList {
        workloads: check_most_recent(workloads, store)?,
        has_history,
    })
}

/// Checks the workloads that ran most recently for a regression, and keeps the order of all.
fn check_most_recent(
    summaries: Vec<WorkloadSummary>,
    store: &dyn Store,
) -> Result<Vec<ListedWorkload>, StoreError> {
    let mut listed = Vec::new();
    for summary in summaries {
        listed.push(ListedWorkload {
            summary,
            verification: None,
        });
    }
    let mut by_recency: Vec<_> = listed.iter_mut().collect();
    by_recency.sort_by_key(|row| Reverse(row.summary.last_started_at));
    for row in by_recency.into_iter().take(WORKLOADS_CHECKED) {
        let workload = &row.summary.workload;
        let runs = runs::newest(store, workload, RUNS_CHECKED)?;
        row.verification = Some(verify::without_prices(workload, &runs));
    }
    Ok(listed)
}

impl ListOptions<'_> {
    fn selects(&self, summary: &WorkloadSummary) -> bool {
        let name = summary.workload.name.as_str().to_lowercase();
        history::matches(&summary.workload, self.scope, None)
            && self
                .name_contains
                .is_none_or(|text| name.contains(&text.to_lowercase()))
            && (!self.only_killed || summary.out_of_memory_runs > 0)
            && self
                .since
                .is_none_or(|since| summary.last_started_at >= since)
    }
}

impl SortKey {
    /// Orders names alphabetically, and every other figure from the highest to the lowest.
    fn compare(self, a: &WorkloadSummary, b: &WorkloadSummary) -> Ordering {
        match self {
            Self::Waste => b.unused_mib_seconds.cmp(&a.unused_mib_seconds),
            Self::Name => a.workload.name.cmp(&b.workload.name),
            Self::Runs => b.runs.cmp(&a.runs),
            Self::Kills => b.out_of_memory_runs.cmp(&a.out_of_memory_runs),
            Self::Peak => b.peak_memory.cmp(&a.peak_memory),
            Self::Recent => b.last_started_at.cmp(&a.last_started_at),
        }
    }
}
