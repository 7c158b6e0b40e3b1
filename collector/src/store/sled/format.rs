//! The keys and values of a sled store in format 2. They are all in one tree, so that one atomic
//! batch can write a record together with its index entries.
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
//! `start` is the start time in big-endian milliseconds, so that new keys append under their
//! prefix. Random keys would cost sled several times the memory. Names never hold `\0`, so it can
//! separate them.
//!
//! Format 1 had no key `c`, and its `w` entries held the id in place of the profile. Such entries
//! are still read, and a compaction replaces them.

use std::ops::Range;

use snugfit_proto::{
    Bytes, MachineSummary, Profile, ProfileId, Selector, ShortName, Workload, WorkloadSummary,
};

use super::error::Cause;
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

/// Returns a profile's index keys: first the key by workload, then the key by job if it has a job.
pub(super) fn index_keys(profile: &Profile) -> Vec<Vec<u8>> {
    let start = profile.started_at.as_millisecond().to_be_bytes();
    let id = profile.id.as_str().as_bytes();
    let key = |selector| [&index_prefix(&selector), &start[..], id].concat();
    let mut keys = vec![key(Selector::Workload(profile.workload.clone()))];
    if let Some(job_id) = &profile.job_id {
        keys.push(key(Selector::Job(job_id.clone())));
    }
    keys
}

/// Returns the batch that applies `changes`, and the size of the profiles that it writes.
pub(super) fn batch(changes: Changes) -> (sled::Batch, Bytes) {
    let mut batch = sled::Batch::default();
    let mut size = 0;
    for old in changes.removed {
        for key in index_keys(&old) {
            batch.remove(key);
        }
        batch.remove(profile_key(&old.id));
    }
    for new in changes.added {
        let keys = index_keys(&new);
        let id = new.id.clone();
        let (brief, timeline) = record::split(new);
        size += 2 * brief.len() + timeline.len();
        batch.insert(profile_key(&id), [&brief[..], &timeline].concat());
        // The index by workload holds the brief record, and the index by job holds the id.
        let values = [brief, id.as_str().into()];
        for (key, value) in keys.into_iter().zip(values) {
            batch.insert(key, value);
        }
    }
    for summary in changes.summaries {
        match summary.runs {
            0 => batch.remove(summary_key(&summary.workload)),
            _ => batch.insert(summary_key(&summary.workload), summary.encode()),
        }
    }
    for machine in changes.machines {
        batch.insert(machine_key(&machine.machine_type), machine.encode());
    }
    (batch, Bytes(size as u64))
}

/// Typed read access to a sled tree.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub(super) &'a sled::Tree);

impl Reader<'_> {
    pub(super) fn get<T: Record>(self, key: &[u8]) -> Result<Option<T>, Cause> {
        match self.0.get(key)? {
            Some(value) => Ok(Some(T::decode(&value)?)),
            None => Ok(None),
        }
    }

    /// Returns the profile for the value of an index entry, possibly without its timeline. Returns
    /// `None` if the profile was deleted after the entry was read.
    pub(super) fn indexed_profile(self, value: &[u8]) -> Result<Option<Profile>, Cause> {
        match value {
            // The version byte is a control character, so no id can be mistaken for a record.
            [record::VERSION, ..] => Ok(Some(Profile::decode(value)?)),
            id => self.get(&[PROFILES, id].concat()),
        }
    }

    pub(super) fn oldest_first(
        self,
        workload: &Workload,
    ) -> impl Iterator<Item = Result<Profile, Cause>> {
        let prefix = index_prefix(&Selector::Workload(workload.clone()));
        self.0.scan_prefix(prefix).map(move |entry| {
            let (_, value) = entry?;
            self.indexed_profile(&value)?.ok_or(Cause::DanglingIndex)
        })
    }

    /// Returns the records under the given keys, skipping keys that are absent.
    fn get_all<T: Record>(self, keys: impl Iterator<Item = Vec<u8>>) -> Result<Vec<T>, Cause> {
        let mut records = Vec::new();
        for key in keys {
            if let Some(record) = self.get(&key)? {
                records.push(record);
            }
        }
        Ok(records)
    }
}

impl Contents for Reader<'_> {
    type Error = Cause;

    fn profiles(&mut self, ids: Vec<&ProfileId>) -> Result<Vec<Profile>, Cause> {
        self.get_all(ids.into_iter().map(profile_key))
    }

    fn profiles_within(&mut self, ranges: Vec<Range<String>>) -> Result<Vec<Profile>, Cause> {
        let key = |id: String| [PROFILES, id.as_bytes()].concat();
        let mut profiles = Vec::new();
        for ids in ranges {
            for value in self.0.range(key(ids.start)..key(ids.end)).values() {
                profiles.push(Profile::decode(&value?)?);
            }
        }
        Ok(profiles)
    }

    fn summaries(&mut self, workloads: Vec<&Workload>) -> Result<Vec<WorkloadSummary>, Cause> {
        self.get_all(workloads.into_iter().map(summary_key))
    }

    fn machines(&mut self, types: Vec<&ShortName>) -> Result<Vec<MachineSummary>, Cause> {
        self.get_all(types.into_iter().map(machine_key))
    }

    fn oldest(&mut self, workload: &Workload, count: usize) -> Result<Vec<Profile>, Cause> {
        self.oldest_first(workload).take(count).collect()
    }

    fn highest_peak(
        &mut self,
        workload: &Workload,
        skipped: usize,
        bound: Option<Bytes>,
    ) -> Result<Option<Bytes>, Cause> {
        let Some(bound) = bound else {
            return Ok(None);
        };
        let mut highest = None;
        for run in self.oldest_first(workload).skip(skipped) {
            highest = highest.max(run?.memory.peak);
            if highest.is_some_and(|peak| peak >= bound) {
                break;
            }
        }
        Ok(highest)
    }
}
