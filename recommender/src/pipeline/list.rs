//! The use case of `recommend list`: add up, filter and sort the recorded runs.

use std::{
    cmp::{Ordering, Reverse},
    collections::BTreeMap,
};

use indicatif::ProgressIterator;
use snugfit_engine::evaluate::{Breakdown, TimeSpan, UnitPrices};
use snugfit_proto::{Store, StoreError, Workload, WorkloadSummary};

use super::{error::Error, runs, verify};
use crate::{
    history::{self, History},
    progress,
    report::{ListedWorkload, Listing},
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
    /// Only the runs that started in this period are counted.
    pub(crate) period: TimeSpan,
    /// The site's own prices, by which unused memory is weighed against unused CPUs.
    pub(crate) prices: Option<UnitPrices>,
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

/// Returns the workloads that the options select.
pub(crate) fn list(options: &ListOptions<'_>, history: &History) -> Result<Listing, Error> {
    Ok(history.read(|store| {
        let stored = history::workloads(store)?;
        let has_history = !stored.is_empty();
        let mut rows = Vec::new();
        for summary in options.candidates(stored) {
            rows.push(summary_in(store, summary, options.period)?);
        }
        let rows = options.rank(rows);
        Ok(Listing {
            suggested_groups: history::suggest_groups(rows.iter().map(|row| &row.workload)),
            rows: check_most_recent(options.first(rows), store)?,
            has_history,
        })
    })?)
}

/// Returns a row for each user, account or partition, whose name is that of the row's workload. The
/// row of the runs that have recorded none has an empty name.
pub(crate) fn list_by(
    breakdown: Breakdown,
    options: &ListOptions<'_>,
    history: &History,
) -> Result<Listing, Error> {
    Ok(history.read(|store| {
        let stored = history::workloads(store)?;
        let has_history = !stored.is_empty();
        let mut totals = BTreeMap::<String, WorkloadSummary>::new();
        for summary in options.candidates(stored) {
            history::for_each_run_in(store, &summary.workload, options.period, |run| {
                let name = breakdown.value_of(&run).unwrap_or_default();
                totals.entry(name.into()).or_default().add(&run);
            })?;
        }
        let named = totals.into_iter().map(|(name, totals)| WorkloadSummary {
            workload: Workload::named(None, &name),
            ..totals
        });
        let rows = options.first(options.rank(named.collect()));
        Ok(Listing {
            rows: rows.into_iter().map(ListedWorkload::unchecked).collect(),
            suggested_groups: Vec::new(),
            has_history,
        })
    })?)
}

/// Returns the totals of a workload's runs in a period. The runs are read only if the `stored`
/// summary does not give those.
pub(super) fn summary_in(
    store: &dyn Store,
    stored: WorkloadSummary,
    period: TimeSpan,
) -> Result<WorkloadSummary, StoreError> {
    if period.is_all_time() && stored.has_all_requests() {
        return Ok(stored);
    }
    let mut summary = WorkloadSummary {
        workload: stored.workload.clone(),
        ..WorkloadSummary::default()
    };
    history::for_each_run_in(store, &stored.workload, period, |run| summary.add(&run))?;
    Ok(summary)
}

/// Checks the workloads that ran most recently for a regression, and keeps the order of all.
fn check_most_recent(
    summaries: Vec<WorkloadSummary>,
    store: &dyn Store,
) -> Result<Vec<ListedWorkload>, StoreError> {
    let mut listed = Vec::from_iter(summaries.into_iter().map(ListedWorkload::unchecked));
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
    /// Iterates over the workloads that may have runs to count, and shows the progress through them.
    fn candidates(
        &self,
        mut stored: Vec<WorkloadSummary>,
    ) -> impl Iterator<Item = WorkloadSummary> + use<> {
        let text = self.name_contains.unwrap_or_default().to_lowercase();
        stored.retain(|summary| {
            history::matches(&summary.workload, self.scope, None)
                && summary
                    .workload
                    .name
                    .as_str()
                    .to_lowercase()
                    .contains(&text)
                && !self.period.starts_after(summary.last_started_at)
        });
        let progress = progress::bar(stored.len());
        stored.into_iter().progress_with(progress)
    }

    /// Sorts the rows that have runs. Of two that tie, the one that ran last is first.
    fn rank(&self, mut rows: Vec<WorkloadSummary>) -> Vec<WorkloadSummary> {
        rows.retain(|row| row.runs > 0 && (!self.only_killed || row.out_of_memory_runs > 0));
        rows.sort_by(|a, b| {
            self.compare(a, b)
                .then(b.last_started_at.cmp(&a.last_started_at))
        });
        rows
    }

    fn first(&self, mut rows: Vec<WorkloadSummary>) -> Vec<WorkloadSummary> {
        rows.truncate(self.limit.unwrap_or(usize::MAX));
        rows
    }

    /// Orders names alphabetically, and every other figure from the highest to the lowest.
    fn compare(&self, a: &WorkloadSummary, b: &WorkloadSummary) -> Ordering {
        let prices = self.prices.unwrap_or(UnitPrices::from_memory_price(1.0));
        match self.sort {
            SortKey::Waste => prices.waste(b).total_cmp(&prices.waste(a)),
            SortKey::Name => a.workload.name.cmp(&b.workload.name),
            SortKey::Runs => b.runs.cmp(&a.runs),
            SortKey::Kills => b.out_of_memory_runs.cmp(&a.out_of_memory_runs),
            SortKey::Peak => b.peak_memory.cmp(&a.peak_memory),
            SortKey::Recent => b.last_started_at.cmp(&a.last_started_at),
        }
    }
}
