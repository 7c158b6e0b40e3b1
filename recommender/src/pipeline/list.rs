//! The use case of `recommend list`: filter and sort the recorded workloads.

use std::cmp::Ordering;

use jiff::Timestamp;
use snugfit_proto::WorkloadSummary;

use super::error::Error;
use crate::history::{self, History};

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

pub(crate) struct WorkloadList {
    pub(crate) workloads: Vec<WorkloadSummary>,
    /// Whether the history holds any workload, including those that the options leave out.
    pub(crate) has_history: bool,
}

/// Returns the workloads that the options select. Of two that tie, the one that ran last is first.
pub(crate) fn list(options: &ListOptions<'_>, history: &History) -> Result<WorkloadList, Error> {
    let mut workloads = history.read(history::workloads)?;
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
        workloads,
        has_history,
    })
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
