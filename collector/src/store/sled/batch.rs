//! The translation of a write's changes into sled's keys and into new records.

use std::collections::{BTreeMap, btree_map::Entry};

use snugfit_proto::{MachineSummary, Profile, ShortName, WorkloadSummary};

use super::{
    blocks::Updates,
    error::Cause,
    format::{self, Usage},
    packing,
    reader::Reader,
    record_files::{Appendix, Place},
};
use crate::store::record::Record;

/// A record file takes no further writes once it has this many bytes. It is small, so that moving
/// the rest of its records does not hold up a write for long.
const FULL_FILE_BYTES: u32 = 4 << 20;

/// All that one commit does. It has to be carried out in the order of the fields.
pub(super) struct Commit {
    pub(super) appendix: Appendix,
    pub(super) keys: sled::Batch,
    pub(super) emptied_files: Vec<u32>,
}

/// A [`Commit`] that is being put together.
pub(super) struct Batch<'a> {
    reader: Reader<'a>,
    appendix: Appendix,
    keys: sled::Batch,
    /// The changes to the tables that are stored in blocks.
    updates: Updates,
    /// The new usage of each record file that loses or gains a record.
    usages: BTreeMap<u32, Usage>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(reader: Reader<'a>) -> Result<Self, Cause> {
        let (mut file, mut offset) = (1, 0);
        if let Some(entry) = reader.tree.scan_prefix(format::RECORD_FILES).next_back() {
            let (key, value) = entry?;
            (file, offset) = (format::file_from_key(&key)?, Usage::decode(&value)?.length);
        }
        if offset >= FULL_FILE_BYTES {
            (file, offset) = (file + 1, 0);
        }
        Ok(Self {
            reader,
            appendix: Appendix {
                file,
                offset,
                bytes: Vec::new(),
            },
            keys: sled::Batch::default(),
            usages: BTreeMap::new(),
            updates: Updates::new(),
        })
    }

    pub(super) fn remove_profiles<'p>(
        &mut self,
        profiles: impl Iterator<Item = &'p Profile>,
    ) -> Result<(), Cause> {
        let mut keys = Vec::new();
        for profile in profiles {
            keys.push(format::profile_key(&profile.id));
            for key in format::index_keys(profile) {
                self.updates.insert(key, None);
            }
        }
        for (key, value) in self.reader.tables().get_all(keys)? {
            if let Some(place) = Place::decode(&value) {
                let usage = self.usage(place.file)?;
                usage.live = usage.live.saturating_sub(place.length);
            }
            self.updates.insert(key, None);
        }
        Ok(())
    }

    pub(super) fn add_profile(&mut self, mut profile: Profile) {
        let id = profile.id.clone();
        let index_keys = format::index_keys(&profile);
        // A checkpoint is soon replaced, and sled is better than the record files at reusing space.
        let checkpoint = (!profile.is_final()).then(|| profile.clone().encode());
        let timeline = profile.timeline.take();
        let brief = profile.encode();
        // The index by workload holds the brief record, and the index by job holds the id.
        for (key, value) in index_keys.into_iter().zip([&brief, id.as_str().as_bytes()]) {
            self.updates.insert(key, Some(value.into()));
        }
        let value = checkpoint.unwrap_or_else(|| {
            let payload = packing::pack(brief, timeline.as_ref());
            self.appendix.push(&payload).encode()
        });
        self.updates.insert(format::profile_key(&id), Some(value));
    }

    pub(super) fn save_workloads(&mut self, summaries: Vec<WorkloadSummary>) {
        for summary in summaries {
            let key = format::summary_key(&summary.workload);
            match summary.runs {
                0 => self.keys.remove(key),
                _ => self.keys.insert(key, summary.encode()),
            }
        }
    }

    pub(super) fn save_machines(&mut self, summaries: Vec<MachineSummary>) {
        for summary in summaries {
            let key = format::machine_key(&summary.machine_type);
            self.keys.insert(key, summary.encode());
        }
    }

    pub(super) fn clear_machine(&mut self, machine_type: &ShortName) {
        self.keys.remove(format::machine_key(machine_type));
    }

    pub(super) fn finish(mut self) -> Result<Commit, Cause> {
        let emptied_files = self.empty_sparse_files()?;
        let added = self.appendix.bytes.len() as u32;
        if added > 0 {
            let usage = self.usage(self.appendix.file)?;
            usage.length += added;
            usage.live += added;
        }
        for (file, usage) in self.usages {
            if emptied_files.contains(&file) {
                self.keys.remove(format::file_key(file));
            } else {
                self.keys.insert(format::file_key(file), usage.encode());
            }
        }
        self.reader.tables().update(self.updates, &mut self.keys)?;
        Ok(Commit {
            appendix: self.appendix,
            keys: self.keys,
            emptied_files,
        })
    }

    /// Returns the files that can be removed, because the write leaves them empty or has moved the
    /// rest of their records. It moves the records of only one file, so that it stays quick.
    fn empty_sparse_files(&mut self) -> Result<Vec<u32>, Cause> {
        // The last file always stays, so that its number is never used again for other records.
        let is_new = self.appendix.offset == 0;
        let last_file = self.appendix.file - u32::from(is_new);
        let mut emptied = Vec::new();
        let mut sparse = None;
        for (&file, &usage) in self.usages.range(..last_file) {
            if usage.live == 0 {
                emptied.push(file);
            } else if usage.live < usage.length / 2 {
                sparse = Some((file, usage));
            }
        }
        if let Some((file, usage)) = sparse {
            match self.move_records(file, usage.length) {
                Ok(()) => emptied.push(file),
                // A damaged record must not stop an unrelated write. A verification will report it.
                Err(Cause::DamagedRecordFile(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(emptied)
    }

    fn move_records(&mut self, file: u32, length: u32) -> Result<(), Cause> {
        let whole_file = Place {
            file,
            offset: 0,
            length,
        };
        let mut records = BTreeMap::new();
        let mut keys = Vec::new();
        for (payload, place) in self.reader.files.read(whole_file)? {
            keys.push(format::profile_key(&packing::unpack(&payload)?.id));
            records.insert(place.encode(), payload);
        }
        // A record is current if its profile's entry still names its place, and stays as it is.
        for (key, value) in self.reader.tables().get_all(keys)? {
            if let Some(payload) = records.get(&value[..])
                && let Entry::Vacant(update) = self.updates.entry(key)
            {
                update.insert(Some(self.appendix.push(payload).encode()));
            }
        }
        Ok(())
    }

    fn usage(&mut self, file: u32) -> Result<&mut Usage, Cause> {
        Ok(match self.usages.entry(file) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => match self.reader.tree.get(format::file_key(file))? {
                Some(value) => entry.insert(Usage::decode(&value)?),
                None => entry.insert(Usage::default()),
            },
        })
    }
}
