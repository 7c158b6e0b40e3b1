//! Turns reports into one atomic write: each merged profile, its indexes and its summaries.

use std::collections::BTreeMap;

use anyhow::Context;
use jiff::Timestamp;
use snugfit_proto::{
    MAX_BATCH, MachineSummary, Profile, Receipt, Selector, Workload, WorkloadSummary,
};

use super::format::{self, Record};

/// Changes that later reports in the same batch can already see. `None` is a removal.
pub(super) struct Batch<'a> {
    tree: &'a sled::Tree,
    changes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(tree: &'a sled::Tree) -> Self {
        Self { tree, changes: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, report: Profile) -> anyhow::Result<Receipt> {
        if let Err(problem) = report.validate() {
            return Ok(Receipt::Rejected(problem.to_string()));
        }
        let key = format::profile_key(format::id_bytes(&report.id));
        let (merged, receipt) = match self.get::<Profile>(&key)? {
            None => (report.normalized(), Receipt::Stored),
            Some(stored) => {
                let merged = stored.clone().merge(report);
                if merged.clone().encode() == stored.clone().encode() {
                    return Ok(Receipt::Duplicate);
                }
                self.unlist(&stored)?;
                (merged, Receipt::Merged)
            }
        };
        self.list(&merged)?;
        self.changes.insert(key, Some(merged.encode()));
        Ok(receipt)
    }

    /// Gives how many were dropped.
    pub(super) fn forget(
        &mut self,
        workload: &Workload,
        before: Option<Timestamp>,
    ) -> anyhow::Result<u64> {
        let mut oldest_first = self
            .tree
            .scan_prefix(format::index_prefix(&Selector::Workload(workload.clone())))
            .values();
        let tree = self.tree;
        let mut next = || -> anyhow::Result<Option<Profile>> {
            let Some(id) = oldest_first.next().transpose()? else { return Ok(None) };
            Profile::decode(
                &tree.get(format::profile_key(&id))?.context("an index names a missing profile")?,
            )
            .map(Some)
        };
        let (mut dropped, mut highest_dropped, mut run) = (0, None, next()?);
        while let Some(old) = run.take_if(|run| {
            dropped < MAX_BATCH as u64 && before.is_none_or(|time| run.started_at < time)
        }) {
            self.unlist(&old)?;
            self.changes.insert(format::profile_key(format::id_bytes(&old.id)), None);
            (dropped, highest_dropped, run) =
                (dropped + 1, highest_dropped.max(old.memory.peak), next()?);
        }
        let summary: Option<WorkloadSummary> = self.get(&format::workload_summary_key(workload))?;
        if dropped > 0 && summary.is_some_and(|own| own.peak_memory <= highest_dropped) {
            let mut highest_kept = None;
            while let Some(kept) = run.take_if(|_| highest_kept < highest_dropped) {
                (highest_kept, run) = (highest_kept.max(kept.memory.peak), next()?);
            }
            self.update_summary(workload, |summary| summary.peak_memory = highest_kept)?;
        }
        Ok(dropped)
    }

    /// `None` if there is nothing to write.
    pub(super) fn finish(self) -> Option<sled::Batch> {
        let mut batch = (!self.changes.is_empty()).then(sled::Batch::default)?;
        for (key, value) in self.changes {
            match value {
                Some(value) => batch.insert(key, value),
                None => batch.remove(key),
            }
        }
        Some(batch)
    }

    fn list(&mut self, profile: &Profile) -> anyhow::Result<()> {
        let id = format::id_bytes(&profile.id);
        self.changes.extend(format::index_keys(profile).map(|key| (key, Some(id.to_vec()))));
        self.update_summary(&profile.workload, |summary| summary.add(profile))?;
        self.note_machine(profile)
    }

    fn unlist(&mut self, profile: &Profile) -> anyhow::Result<()> {
        self.changes.extend(format::index_keys(profile).map(|key| (key, None)));
        self.update_summary(&profile.workload, |summary| summary.remove(profile))
    }

    fn update_summary(
        &mut self,
        workload: &Workload,
        update: impl FnOnce(&mut WorkloadSummary),
    ) -> anyhow::Result<()> {
        let key = format::workload_summary_key(workload);
        let mut summary: WorkloadSummary = self.get(&key)?.unwrap_or_default();
        summary.workload = workload.clone();
        update(&mut summary);
        self.changes.insert(key, (summary.runs > 0).then(|| summary.encode()));
        Ok(())
    }

    fn note_machine(&mut self, profile: &Profile) -> anyhow::Result<()> {
        let machine = &profile.machine;
        let Some((machine_type, total)) = machine.machine_type.clone().zip(machine.memory_total)
        else {
            return Ok(());
        };
        let key = format::machine_summary_key(&machine_type);
        if self.get::<MachineSummary>(&key)?.is_none_or(|seen| total < seen.lowest_memory_total) {
            let summary = MachineSummary { machine_type, lowest_memory_total: total };
            self.changes.insert(key, Some(summary.encode()));
        }
        Ok(())
    }

    fn get<T: Record>(&self, key: &[u8]) -> anyhow::Result<Option<T>> {
        match self.changes.get(key) {
            Some(changed) => changed.as_deref().map(T::decode).transpose(),
            None => self.tree.get(key)?.as_deref().map(T::decode).transpose(),
        }
    }
}
