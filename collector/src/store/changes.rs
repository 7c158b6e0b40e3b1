//! What one atomic write does to a store.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, MAX_BATCH, MachineSummary, Profile, ProfileId, Receipt, ShortName, Workload,
    WorkloadSummary,
};

use super::record::Record;

/// A store's contents, while no one else writes. What is not there is left out.
pub(super) trait Contents {
    fn profiles(&mut self, ids: Vec<&ProfileId>) -> anyhow::Result<Vec<Profile>>;
    fn summaries(&mut self, workloads: Vec<&Workload>) -> anyhow::Result<Vec<WorkloadSummary>>;
    fn machines(&mut self, types: Vec<&ShortName>) -> anyhow::Result<Vec<MachineSummary>>;
    fn oldest(&mut self, workload: &Workload, count: usize) -> anyhow::Result<Vec<Profile>>;
    /// Of all but the `skipped` oldest. None is above `bound`.
    fn highest_peak(
        &mut self,
        workload: &Workload,
        skipped: usize,
        bound: Option<Bytes>,
    ) -> anyhow::Result<Option<Bytes>>;
}

/// Removals come first.
#[derive(Default)]
pub(super) struct Changes {
    pub(super) removed: Vec<Profile>,
    pub(super) added: Vec<Profile>,
    /// One with no runs is to be removed.
    pub(super) summaries: Vec<WorkloadSummary>,
    pub(super) machines: Vec<MachineSummary>,
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }

    pub(super) fn merging(
        store: &mut impl Contents,
        reports: Vec<Profile>,
    ) -> anyhow::Result<(Self, Vec<Receipt>)> {
        let stored = store.profiles(reports.iter().map(|report| &report.id).collect())?;
        let stored: BTreeMap<_, _> = stored
            .into_iter()
            .map(|own| (own.id.clone(), own))
            .collect();
        let mut merged = BTreeMap::<ProfileId, Profile>::new();
        let merge = |report: Profile| {
            if let Err(problem) = report.validate() {
                return Receipt::Rejected(problem.to_string());
            }
            let (profile, receipt) = match merged.get(&report.id).or(stored.get(&report.id)) {
                None => (report.normalized(), Receipt::Stored),
                Some(known) => match known.clone().merge(report) {
                    same if same.clone().encode() == known.clone().encode() => {
                        return Receipt::Duplicate;
                    }
                    profile => (profile, Receipt::Merged),
                },
            };
            merged.insert(profile.id.clone(), profile);
            receipt
        };
        let receipts = reports.into_iter().map(merge).collect();
        let removed = stored
            .into_values()
            .filter(|old| merged.contains_key(&old.id))
            .collect();
        Ok((
            Self::replacing(store, removed, merged.into_values().collect())?,
            receipts,
        ))
    }

    pub(super) fn replacing(
        store: &mut impl Contents,
        removed: Vec<Profile>,
        added: Vec<Profile>,
    ) -> anyhow::Result<Self> {
        let mut changes = Self {
            removed,
            added,
            ..Self::default()
        };
        changes.sum_up_workloads(store)?;
        changes.sum_up_machines(store)?;
        Ok(changes)
    }

    pub(super) fn trimming(
        store: &mut impl Contents,
        workload: &Workload,
        before: Option<Timestamp>,
        keep: u64,
    ) -> anyhow::Result<Self> {
        let runs = store
            .summaries(vec![workload])?
            .pop()
            .map_or(0, |summary| summary.runs);
        let is_old = |run: &Profile| before.is_none_or(|time| run.started_at < time);
        // Most sweeps find nothing to drop, and need read no more than one.
        if runs <= keep || !store.oldest(workload, 1)?.iter().any(is_old) {
            return Ok(Self::default());
        }
        let mut removed = store.oldest(workload, (runs - keep).min(MAX_BATCH as u64) as usize)?;
        removed.retain(is_old);
        let (count, highest) = (
            removed.len(),
            removed.iter().filter_map(|run| run.memory.peak).max(),
        );
        let mut changes = Self::replacing(store, removed, Vec::new())?;
        for summary in changes
            .summaries
            .iter_mut()
            .filter(|summary| summary.peak_memory <= highest)
        {
            summary.peak_memory = store.highest_peak(workload, count, highest)?;
        }
        Ok(changes)
    }

    fn sum_up_workloads(&mut self, store: &mut impl Contents) -> anyhow::Result<()> {
        let touched: BTreeSet<_> = self
            .removed
            .iter()
            .chain(&self.added)
            .map(|run| &run.workload)
            .collect();
        let blank = touched.iter().map(|&workload| WorkloadSummary {
            workload: workload.clone(),
            ..WorkloadSummary::default()
        });
        let summaries = blank.chain(store.summaries(touched.iter().copied().collect())?);
        let mut summaries: BTreeMap<_, _> =
            summaries.map(|own| (own.workload.clone(), own)).collect();
        for run in &self.removed {
            summaries
                .get_mut(&run.workload)
                .into_iter()
                .for_each(|summary| summary.remove(run));
        }
        for run in &self.added {
            summaries
                .get_mut(&run.workload)
                .into_iter()
                .for_each(|summary| summary.add(run));
        }
        self.summaries = summaries.into_values().collect();
        Ok(())
    }

    fn sum_up_machines(&mut self, store: &mut impl Contents) -> anyhow::Result<()> {
        let mut lowest = BTreeMap::<&ShortName, Bytes>::new();
        for (kind, total) in self.added.iter().filter_map(|run| {
            run.machine
                .machine_type
                .as_ref()
                .zip(run.machine.memory_total)
        }) {
            lowest
                .entry(kind)
                .and_modify(|seen| *seen = total.min(*seen))
                .or_insert(total);
        }
        for known in store.machines(lowest.keys().copied().collect())? {
            if lowest.get(&known.machine_type) >= Some(&known.lowest_memory_total) {
                lowest.remove(&known.machine_type);
            }
        }
        let summary = |(kind, lowest_memory_total): (&ShortName, _)| MachineSummary {
            machine_type: kind.clone(),
            lowest_memory_total,
        };
        self.machines = lowest.into_iter().map(summary).collect();
        Ok(())
    }
}
