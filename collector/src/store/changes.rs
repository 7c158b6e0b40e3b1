//! The calculation of what one atomic write changes, which both stores share.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, MAX_BATCH, MachineSummary, Profile, ProfileId, Receipt, ShortName, Workload,
    WorkloadSummary,
};

use super::{namesakes, record::Record};

/// A stored profile stays under this many bytes. A larger value would push sled's pages into blob
/// files, which sled never syncs.
const MAX_STORED: usize = 4096;

/// Read access to a store while no one else writes to it. A lookup of several keys leaves the
/// missing ones out of its result.
pub(super) trait Contents {
    type Error;

    fn profiles(&mut self, ids: Vec<&ProfileId>) -> Result<Vec<Profile>, Self::Error>;

    /// Returns the profiles whose ids lie in any of the ranges.
    fn profiles_within(&mut self, ranges: Vec<Range<String>>) -> Result<Vec<Profile>, Self::Error>;

    fn summaries(&mut self, workloads: Vec<&Workload>)
    -> Result<Vec<WorkloadSummary>, Self::Error>;

    fn machines(&mut self, types: Vec<&ShortName>) -> Result<Vec<MachineSummary>, Self::Error>;

    /// Returns a workload's `count` oldest profiles, which may lack their timelines.
    fn oldest(&mut self, workload: &Workload, count: usize) -> Result<Vec<Profile>, Self::Error>;

    /// Returns the highest memory peak of a workload, ignoring its `skipped` oldest profiles. The
    /// caller knows that no peak exceeds `bound`, so the search may stop when it reaches that.
    fn highest_peak(
        &mut self,
        workload: &Workload,
        skipped: usize,
        bound: Option<Bytes>,
    ) -> Result<Option<Bytes>, Self::Error>;
}

/// The changes of one atomic write. A store must apply the removals first, because a merged profile
/// appears in both `removed` and `added`.
#[derive(Default)]
pub(super) struct Changes {
    pub(super) removed: Vec<Profile>,
    pub(super) added: Vec<Profile>,
    /// The new summaries of the affected workloads. A summary with no runs must be deleted.
    pub(super) summaries: Vec<WorkloadSummary>,
    pub(super) machines: Vec<MachineSummary>,
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }

    /// Returns the changes that merge `reports` into a store, and a receipt for each report.
    pub(super) fn from_reports<C: Contents>(
        store: &mut C,
        reports: Vec<Profile>,
    ) -> Result<(Self, Vec<Receipt>), C::Error> {
        let mut known = load_known(store, &reports)?;
        // This map has an entry for each id that changes, with the profile that it held before.
        let mut replaced = BTreeMap::<ProfileId, Option<Profile>>::new();
        let mut receipts = Vec::new();
        for mut report in reports {
            if let Err(problem) = report.validate() {
                receipts.push(Receipt::Rejected(problem.to_string()));
                continue;
            }
            report.id = namesakes::choose_id(&report, &known);
            let (profile, receipt) = match known.get(&report.id) {
                Some(earlier) => merge(earlier, report),
                None => (report.normalized(), Receipt::Stored),
            };
            if receipt != Receipt::Duplicate {
                let id = profile.id.clone();
                let earlier = known.insert(id.clone(), profile);
                replaced.entry(id).or_insert(earlier);
            }
            receipts.push(receipt);
        }
        let added = replaced.keys().filter_map(|id| known.remove(id)).collect();
        let removed = replaced.into_values().flatten().collect();
        Ok((Self::new(store, removed, added)?, receipts))
    }

    /// Returns the changes that remove and add the given profiles and update their summaries.
    pub(super) fn new<C: Contents>(
        store: &mut C,
        removed: Vec<Profile>,
        added: Vec<Profile>,
    ) -> Result<Self, C::Error> {
        Ok(Self {
            summaries: workload_summaries(store, &removed, &added)?,
            machines: machine_summaries(store, &added)?,
            removed,
            added,
        })
    }

    /// Returns the changes that delete up to [`MAX_BATCH`] of a workload's oldest profiles. They
    /// spare the newest `keep` profiles, and any profile that did not start before `before`.
    pub(super) fn from_trim<C: Contents>(
        store: &mut C,
        workload: &Workload,
        before: Option<Timestamp>,
        keep: u64,
    ) -> Result<Self, C::Error> {
        let runs = run_count(store, workload)?;
        let is_old = |run: &Profile| before.is_none_or(|time| run.started_at < time);
        // Most retention sweeps find nothing to delete, which the oldest profile alone can show.
        if runs <= keep || !store.oldest(workload, 1)?.iter().any(is_old) {
            return Ok(Self::default());
        }
        let mut removed = store.oldest(workload, (runs - keep).min(MAX_BATCH as u64) as usize)?;
        removed.retain(is_old);
        let removed_count = removed.len();
        let removed_peak = removed.iter().filter_map(|run| run.memory.peak).max();
        let mut changes = Self::new(store, removed, Vec::new())?;
        for summary in &mut changes.summaries {
            // The workload's peak has to be found again unless it came from a run that stays.
            let peak_is_kept = match (summary.peak_memory, removed_peak) {
                (Some(peak), Some(removed_peak)) => peak > removed_peak,
                (Some(_), None) => true,
                (None, _) => false,
            };
            if !peak_is_kept {
                summary.peak_memory = store.highest_peak(workload, removed_count, removed_peak)?;
            }
        }
        Ok(changes)
    }
}

/// Returns the stored profiles that any of the `reports` may have to be merged with.
fn load_known<C: Contents>(
    store: &mut C,
    reports: &[Profile],
) -> Result<BTreeMap<ProfileId, Profile>, C::Error> {
    let mut first_ids = Vec::new();
    let mut ranges = Vec::new();
    for report in reports
        .iter()
        .filter(|report| namesakes::may_have_namesakes(report))
    {
        first_ids.push(namesakes::first_id(&report.id));
        ranges.push(namesakes::id_range(&report.id));
    }
    let ids: BTreeSet<&ProfileId> = reports
        .iter()
        .map(|report| &report.id)
        .chain(&first_ids)
        .collect();
    let mut profiles = store.profiles(ids.into_iter().collect())?;
    if !ranges.is_empty() {
        profiles.extend(store.profiles_within(ranges)?);
    }
    let with_id = |profile: Profile| (profile.id.clone(), profile);
    Ok(profiles.into_iter().map(with_id).collect())
}

/// Merges a report into what is known of its task, and says whether that has added anything.
fn merge(known: &Profile, report: Profile) -> (Profile, Receipt) {
    let mut merged = known.clone().merge(report);
    let mut encoded = merged.clone().encode();
    if encoded.len() >= MAX_STORED {
        // Only these two lists can be long, and advice on memory needs neither.
        merged.timeline = None;
        merged.cpu.levels.clear();
        encoded = merged.clone().encode();
    }
    // The encoded forms are compared, because encoding rounds times to milliseconds.
    if encoded == known.clone().encode() {
        (merged, Receipt::Duplicate)
    } else {
        (merged, Receipt::Merged)
    }
}

/// Returns the number of runs that a workload's summary counts.
pub(super) fn run_count<C: Contents>(store: &mut C, workload: &Workload) -> Result<u64, C::Error> {
    match store.summaries(vec![workload])?.pop() {
        Some(summary) => Ok(summary.runs),
        None => Ok(0),
    }
}

/// Returns the updated summary of each workload that loses or gains a profile.
fn workload_summaries<C: Contents>(
    store: &mut C,
    removed: &[Profile],
    added: &[Profile],
) -> Result<Vec<WorkloadSummary>, C::Error> {
    let affected: BTreeSet<_> = removed
        .iter()
        .chain(added)
        .map(|run| &run.workload)
        .collect();
    let mut summaries = BTreeMap::new();
    for &workload in &affected {
        let empty = WorkloadSummary {
            workload: workload.clone(),
            ..WorkloadSummary::default()
        };
        summaries.insert(workload.clone(), empty);
    }
    for stored in store.summaries(affected.into_iter().collect())? {
        summaries.insert(stored.workload.clone(), stored);
    }
    for run in removed {
        if let Some(summary) = summaries.get_mut(&run.workload) {
            summary.remove(run);
        }
    }
    for run in added {
        if let Some(summary) = summaries.get_mut(&run.workload) {
            summary.add(run);
        }
    }
    Ok(summaries.into_values().collect())
}

/// Returns a summary of each machine type that is new, or for which an added profile reports less
/// memory than the store has seen.
fn machine_summaries<C: Contents>(
    store: &mut C,
    added: &[Profile],
) -> Result<Vec<MachineSummary>, C::Error> {
    let mut lowest = BTreeMap::<&ShortName, Bytes>::new();
    for Profile { machine, .. } in added {
        if let (Some(machine_type), Some(total)) = (&machine.machine_type, machine.memory_total) {
            let seen = lowest.entry(machine_type).or_insert(total);
            *seen = total.min(*seen);
        }
    }
    for stored in store.machines(lowest.keys().copied().collect())? {
        if let Some(&total) = lowest.get(&stored.machine_type)
            && total >= stored.lowest_memory_total
        {
            lowest.remove(&stored.machine_type);
        }
    }
    let mut summaries = Vec::new();
    for (machine_type, lowest_memory_total) in lowest {
        summaries.push(MachineSummary {
            machine_type: machine_type.clone(),
            lowest_memory_total,
        });
    }
    Ok(summaries)
}

#[cfg(test)]
mod tests {
    use snugfit_proto::{CpuLevel, Machine, MilliCpu, Millis, Name, Source};

    use super::*;

    #[test]
    fn the_largest_report_stays_under_4_kib_whatever_is_merged_into_it() {
        let blank = Profile {
            id: Name::fit("task"),
            workload: Workload::named(None, "etl"),
            ..Profile::default()
        };
        let mut large = Profile {
            source: Source::Run,
            ..blank.clone()
        };
        while large.validate().is_ok() {
            large.cpu.levels.push(CpuLevel {
                cores: MilliCpu(0),
                duration: Millis(0),
            });
        }
        large.cpu.levels.pop();
        let name = || Some(Name::fit(&"x".repeat(999)));
        let mut names = Profile {
            job_id: name(),
            task_id: name(),
            user: name(),
            cluster: name(),
            machine: Machine {
                machine_type: name(),
                arch: name(),
                kernel: name(),
                ..Machine::default()
            },
            ..blank
        };
        names.memory.peak = Some(Bytes(u64::MAX));
        names.input = Some(Bytes(u64::MAX));

        let (merged, _) = merge(&large, names.clone());
        assert_eq!(merged.memory.peak, names.memory.peak);
        assert!(merged.clone().encode().len() < MAX_STORED);
        assert_eq!(merge(&merged, large).1, Receipt::Duplicate);
    }
}
