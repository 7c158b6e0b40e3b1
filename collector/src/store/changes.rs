//! The calculation of what one atomic write changes, which both stores share.

use std::{collections::BTreeSet, ops::Range};

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, MAX_BATCH, MachineSummary, Profile, ProfileId, Removed, ShortName, Workload,
    WorkloadSummary,
};

/// Read access to a store during a write. What a method has returned stays true until the write
/// ends. A lookup of several keys leaves the missing ones out of its result.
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

    /// Returns the maxima over a workload's profiles, apart from the `ignored` ones. The caller knows
    /// that no peak exceeds `bound`, so the search may stop when it reaches that.
    fn maxima(
        &mut self,
        workload: &Workload,
        ignored: &BTreeSet<&ProfileId>,
        bound: Option<Bytes>,
    ) -> Result<Maxima, Self::Error>;
}

/// The highest memory peak and the latest start among some profiles.
#[derive(Clone, Copy, Default)]
pub(super) struct Maxima {
    pub(super) peak: Option<Bytes>,
    pub(super) started_at: Timestamp,
}

/// The changes of one atomic write, apart from its effect on the summaries.
#[derive(Default)]
pub(super) struct Changes {
    /// The profiles that leave the store.
    pub(super) deleted: Vec<Profile>,
    /// The earlier forms of added profiles. A store must remove them before it adds the new forms.
    pub(super) replaced: Vec<Profile>,
    pub(super) added: Vec<Profile>,
    /// The machine types whose summaries leave the store.
    pub(super) cleared_machines: Vec<ShortName>,
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        self.deleted.is_empty() && self.added.is_empty() && self.cleared_machines.is_empty()
    }

    /// Returns every stored profile that is deleted or replaced.
    pub(super) fn removed(&self) -> impl Iterator<Item = &Profile> {
        self.deleted.iter().chain(&self.replaced)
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
        let mut deleted = store.oldest(workload, (runs - keep).min(MAX_BATCH as u64) as usize)?;
        deleted.retain(is_old);
        Ok(Self {
            deleted,
            ..Self::default()
        })
    }

    /// Returns the changes that delete bad data: the given profiles and machine summaries, and any
    /// machine summary whose figure one of those profiles has reported.
    pub(super) fn from_removal<C: Contents>(
        store: &mut C,
        ids: &[ProfileId],
        machine_types: &[ShortName],
    ) -> Result<(Self, Removed), C::Error> {
        let deleted = store.profiles(BTreeSet::from_iter(ids).into_iter().collect())?;
        let mut reported = BTreeSet::new();
        for Profile { machine, .. } in &deleted {
            reported.extend(machine.machine_type.as_ref().zip(machine.memory_total));
        }
        let mut candidates = BTreeSet::from_iter(machine_types);
        candidates.extend(reported.iter().map(|&(machine_type, _)| machine_type));
        let mut cleared_machines = Vec::new();
        for summary in store.machines(candidates.into_iter().collect())? {
            if machine_types.contains(&summary.machine_type)
                || reported.contains(&(&summary.machine_type, summary.lowest_memory_total))
            {
                cleared_machines.push(summary.machine_type);
            }
        }
        let counts = Removed {
            profiles: deleted.len() as u64,
            machine_types: cleared_machines.len() as u64,
        };
        let changes = Self {
            deleted,
            cleared_machines,
            ..Self::default()
        };
        Ok((changes, counts))
    }
}

/// Returns the number of runs that a workload's summary counts.
pub(super) fn run_count<C: Contents>(store: &mut C, workload: &Workload) -> Result<u64, C::Error> {
    match store.summaries(vec![workload])?.pop() {
        Some(summary) => Ok(summary.runs),
        None => Ok(0),
    }
}
