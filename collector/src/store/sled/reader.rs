//! Typed read access to a sled store.

use std::{collections::BTreeSet, ops::Range};

use prost::bytes::Bytes as Buffer;
use snugfit_proto::{
    Bytes, MachineSummary, Profile, ProfileId, RUNS_CONSIDERED, Selector, ShortName, Workload,
    WorkloadSummary,
};

use super::{
    blocks::{Entry, Tables},
    error::Cause,
    format::{self, PROFILES},
    packing,
    record_files::{Place, RecordFiles},
};
use crate::store::{
    changes::{Contents, Maxima},
    record::{self, Record},
};

/// A view of a store that does not change while it lives.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) tree: &'a sled::Tree,
    pub(super) files: &'a RecordFiles,
}

impl<'a> Reader<'a> {
    pub(super) fn tables(self) -> Tables<'a> {
        Tables(self.tree)
    }

    /// Returns the whole profile with the given id.
    pub(super) fn profile(self, id: &[u8]) -> Result<Option<Profile>, Cause> {
        match self.tables().get(&[PROFILES, id].concat())? {
            Some(value) => Ok(Some(self.whole_profile(&value)?)),
            None => Ok(None),
        }
    }

    /// Returns the profile for the value of an entry under `p`.
    pub(super) fn whole_profile(self, value: &[u8]) -> Result<Profile, Cause> {
        let Some(place) = Place::decode(value) else {
            return Ok(Profile::decode(value)?);
        };
        match self.files.read(place)?.pop() {
            Some((payload, _)) => Ok(packing::unpack(&payload)?),
            None => Err(Cause::DamagedRecordFile(place.file)),
        }
    }

    /// Returns the profile for the value of an index entry, possibly without its timeline.
    pub(super) fn indexed_profile(self, value: &[u8]) -> Result<Profile, Cause> {
        if is_brief(value) {
            Ok(Profile::decode(value)?)
        } else {
            self.profile(value)?.ok_or(Cause::DanglingIndex)
        }
    }

    /// Returns a workload's index entries, oldest first.
    fn index(
        self,
        workload: &Workload,
    ) -> Result<impl DoubleEndedIterator<Item = Result<Entry, Cause>> + use<>, Cause> {
        let prefix = format::index_prefix(&Selector::Workload(workload.clone()));
        self.tables().range(format::keys_under(&prefix))
    }

    pub(super) fn oldest_first(
        self,
        workload: &Workload,
    ) -> Result<impl DoubleEndedIterator<Item = Result<Profile, Cause>>, Cause> {
        let entries = self.index(workload)?;
        Ok(entries.map(move |entry| self.indexed_profile(&entry?.1)))
    }

    /// Returns the brief records of the runs that advice on a workload considers, newest first.
    pub(super) fn newest_briefs(self, workload: &Workload) -> Result<Vec<Buffer>, Cause> {
        let mut briefs = Vec::new();
        for entry in self.index(workload)?.rev().take(RUNS_CONSIDERED) {
            let (_, value) = entry?;
            briefs.push(if is_brief(&value) {
                value
            } else {
                record::split(self.indexed_profile(&value)?).0.into()
            });
        }
        Ok(briefs)
    }

    /// Returns the records under the given keys, skipping keys that are absent.
    fn get_all<T: Record>(self, keys: impl Iterator<Item = Vec<u8>>) -> Result<Vec<T>, Cause> {
        let mut records = Vec::new();
        for key in keys {
            if let Some(value) = self.tree.get(key)? {
                records.push(T::decode(&value)?);
            }
        }
        Ok(records)
    }
}

/// Returns whether the value of an index entry is a brief record, and not an id. The version byte is
/// a control character, so no id can be mistaken for a record.
fn is_brief(value: &[u8]) -> bool {
    value.starts_with(&[record::VERSION])
}

impl Contents for Reader<'_> {
    type Error = Cause;

    fn profiles(&mut self, ids: Vec<&ProfileId>) -> Result<Vec<Profile>, Cause> {
        let keys = ids.into_iter().map(format::profile_key).collect();
        let entries = self.tables().get_all(keys)?;
        entries
            .iter()
            .map(|(_, value)| self.whole_profile(value))
            .collect()
    }

    fn profiles_within(&mut self, ranges: Vec<Range<String>>) -> Result<Vec<Profile>, Cause> {
        let key = |id: String| [PROFILES, id.as_bytes()].concat();
        let mut profiles = Vec::new();
        for ids in ranges {
            for entry in self.tables().range(key(ids.start)..key(ids.end))? {
                profiles.push(self.whole_profile(&entry?.1)?);
            }
        }
        Ok(profiles)
    }

    fn summaries(&mut self, workloads: Vec<&Workload>) -> Result<Vec<WorkloadSummary>, Cause> {
        self.get_all(workloads.into_iter().map(format::summary_key))
    }

    fn machines(&mut self, types: Vec<&ShortName>) -> Result<Vec<MachineSummary>, Cause> {
        self.get_all(types.into_iter().map(format::machine_key))
    }

    fn oldest(&mut self, workload: &Workload, count: usize) -> Result<Vec<Profile>, Cause> {
        self.oldest_first(workload)?.take(count).collect()
    }

    fn maxima(
        &mut self,
        workload: &Workload,
        ignored: &BTreeSet<&ProfileId>,
        bound: Option<Bytes>,
    ) -> Result<Maxima, Cause> {
        let mut maxima = Maxima::default();
        for run in self.oldest_first(workload)?.rev() {
            let run = run?;
            if ignored.contains(&run.id) {
                continue;
            }
            maxima.peak = maxima.peak.max(run.memory.peak);
            maxima.started_at = maxima.started_at.max(run.started_at);
            if maxima.peak >= bound {
                break;
            }
        }
        Ok(maxima)
    }
}
