//! What sled holds, in format 2. One tree, so that a record and its indexes share a batch.
//!
//! | Key                                | Value                            |
//! |------------------------------------|----------------------------------|
//! | `format`                           | one byte                         |
//! | `c`                                | the number of commits so far     |
//! | `p` id                             | `Profile`                        |
//! | `w` scope `\0` name `\0` start id  | `Profile`, without its timeline  |
//! | `j` job id `\0` start id           | the id                           |
//! | `s` scope `\0` name `\0`           | `WorkloadSummary`                |
//! | `m` machine type                   | `MachineSummary`                 |
//!
//! `start` is big-endian milliseconds, so new keys append under their prefix: random keys cost sled
//! several times the memory. Names never hold `\0`.
//!
//! Format 1 had no `c`, and the id under `w`. Such entries are still read, and compacting replaces them.

use anyhow::Context;
use snugfit_proto::{
    Bytes, MachineSummary, Profile, ProfileId, Selector, ShortName, Workload, WorkloadSummary,
};

use crate::store::{
    changes::{Changes, Contents},
    record::{self, Record},
};

pub(super) const FORMAT: u8 = 2;
pub(super) const FORMAT_KEY: &[u8] = b"format";
pub(super) const COMMITS_KEY: &[u8] = b"c";
pub(super) const PROFILES: &[u8] = b"p";
pub(super) const WORKLOAD_SUMMARIES: &[u8] = b"s";
pub(super) const MACHINE_SUMMARIES: &[u8] = b"m";

pub(super) fn profile_key(id: &ProfileId) -> Vec<u8> {
    [PROFILES, id.as_str().as_bytes()].concat()
}

fn summary_key(workload: &Workload) -> Vec<u8> {
    format!("s{}\0{}\0", workload.scope, workload.name).into()
}

fn machine_key(machine_type: &ShortName) -> Vec<u8> {
    format!("m{machine_type}").into()
}

pub(super) fn index_prefix(selector: &Selector) -> Vec<u8> {
    match selector {
        Selector::All => "w".into(),
        Selector::Workload(workload) => format!("w{}\0{}\0", workload.scope, workload.name).into(),
        Selector::Job(id) => format!("j{id}\0").into(),
    }
}

/// By workload, then by job if it has one.
pub(super) fn index_keys(profile: &Profile) -> Vec<Vec<u8>> {
    let start = profile.started_at.as_millisecond().to_be_bytes();
    let selectors = [
        Some(Selector::Workload(profile.workload.clone())),
        profile.job_id.clone().map(Selector::Job),
    ];
    let key = |selector| {
        [
            &index_prefix(&selector),
            &start[..],
            profile.id.as_str().as_bytes(),
        ]
        .concat()
    };
    selectors.into_iter().flatten().map(key).collect()
}

/// With the bytes of its values.
pub(super) fn batch(changes: Changes) -> (sled::Batch, Bytes) {
    let (mut batch, mut size) = (sled::Batch::default(), 0);
    for old in changes.removed {
        index_keys(&old)
            .into_iter()
            .chain([profile_key(&old.id)])
            .for_each(|key| batch.remove(key));
    }
    for new in changes.added {
        let (keys, key, id) = (index_keys(&new), profile_key(&new.id), new.id.to_string());
        let (brief, timeline) = record::split(new);
        size += 2 * brief.len() + timeline.len();
        batch.insert(key, [&brief[..], &timeline].concat());
        keys.into_iter()
            .zip([brief, id.into()])
            .for_each(|(key, value)| batch.insert(key, value));
    }
    for summary in changes.summaries {
        match summary.runs {
            0 => batch.remove(summary_key(&summary.workload)),
            _ => batch.insert(summary_key(&summary.workload), summary.encode()),
        }
    }
    changes
        .machines
        .into_iter()
        .for_each(|own| batch.insert(machine_key(&own.machine_type), own.encode()));
    (batch, Bytes(size as u64))
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub(super) &'a sled::Tree);

impl Reader<'_> {
    pub(super) fn get<T: Record>(self, key: &[u8]) -> anyhow::Result<Option<T>> {
        self.0.get(key)?.as_deref().map(T::decode).transpose()
    }

    /// From an index's value, maybe without its timeline. `None` if it was dropped a moment ago.
    pub(super) fn indexed(self, value: &[u8]) -> anyhow::Result<Option<Profile>> {
        match value {
            // No id starts with a control character.
            [record::VERSION, ..] => Profile::decode(value).map(Some),
            id => self.get(&[PROFILES, id].concat()),
        }
    }

    pub(super) fn oldest_first(
        self,
        workload: &Workload,
    ) -> impl Iterator<Item = anyhow::Result<Profile>> {
        let entries = self
            .0
            .scan_prefix(index_prefix(&Selector::Workload(workload.clone())));
        entries.map(move |entry| {
            self.indexed(&entry?.1)?
                .context("an index names a missing profile")
        })
    }

    fn each<T: Record>(self, keys: impl Iterator<Item = Vec<u8>>) -> anyhow::Result<Vec<T>> {
        keys.filter_map(|key| self.get(&key).transpose()).collect()
    }
}

impl Contents for Reader<'_> {
    fn profiles(&mut self, ids: Vec<&ProfileId>) -> anyhow::Result<Vec<Profile>> {
        self.each(ids.into_iter().map(profile_key))
    }

    fn summaries(&mut self, workloads: Vec<&Workload>) -> anyhow::Result<Vec<WorkloadSummary>> {
        self.each(workloads.into_iter().map(summary_key))
    }

    fn machines(&mut self, types: Vec<&ShortName>) -> anyhow::Result<Vec<MachineSummary>> {
        self.each(types.into_iter().map(machine_key))
    }

    fn oldest(&mut self, workload: &Workload, count: usize) -> anyhow::Result<Vec<Profile>> {
        self.oldest_first(workload).take(count).collect()
    }

    fn highest_peak(
        &mut self,
        workload: &Workload,
        skipped: usize,
        bound: Option<Bytes>,
    ) -> anyhow::Result<Option<Bytes>> {
        let (mut highest, mut runs) = (None, self.oldest_first(workload).skip(skipped));
        while let Some(run) = runs.next().filter(|_| highest < bound) {
            highest = highest.max(run?.memory.peak);
        }
        Ok(highest)
    }
}
