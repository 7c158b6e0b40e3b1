//! The operations that read a whole sled store: dumping, verifying and compacting.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::atomic::Ordering::Relaxed,
};

use snugfit_proto::{
    Cursor, Page, Profile, ProfileId, Removed, Selector, ShortName, StoreError, Upkeep,
    Verification, Workload, WorkloadSummary,
};

use super::{
    error::{Cause, SledError},
    folder::{self, Folder, LOCK_FILE, UNFINISHED_COPY},
    format,
    reader::Reader,
    store::{MIN_FREE_SPACE, REOPEN_TIMEOUT, SledStore},
};
use crate::store::{
    changes::{Changes, Contents, run_count},
    record::Record,
    summaries::workload_summaries,
};

impl Upkeep for SledStore {
    fn dump(&self, cursor: &Cursor) -> Result<Page<Profile>, StoreError> {
        let Scanned { page, damaged } = self.scan_page(cursor)?;
        match damaged.first() {
            Some(&(_, file)) => Err(self.error(Cause::DamagedRecordFile(file)).into()),
            None => Ok(page),
        }
    }

    /// Checks the indexes and the run counts. Writers are kept out only while one page or one
    /// workload is being checked.
    fn verify(&self) -> Result<Verification, StoreError> {
        let mut result = Verification::default();
        self.verify_indexes(&mut result)?;
        self.verify_run_counts(&mut result)?;
        Ok(result)
    }

    /// Rebuilds the store from its profiles. Meanwhile reads work, and reports have to wait.
    fn compact(&self) -> Result<(), StoreError> {
        if self.is_compacting.swap(true, Relaxed) {
            return Err(SledError::AlreadyCompacting.into());
        }
        let result = self.with_write_lock(|| {
            let replaced = self.replace_with_copy();
            // A failure may have left a partial copy behind.
            folder::remove_folder(&self.path.join(UNFINISHED_COPY))?;
            replaced
        });
        self.is_compacting.store(false, Relaxed);
        Ok(result?)
    }

    fn remove(
        &self,
        ids: &[ProfileId],
        machine_types: &[ShortName],
    ) -> Result<Removed, StoreError> {
        Ok(self.delete(|store| Changes::from_removal(store, ids, machine_types))?)
    }
}

/// A page of the profiles in ascending order of id.
struct Scanned {
    page: Page<Profile>,
    /// The id and the record file of each profile that is left out because its record is damaged.
    damaged: Vec<(String, u32)>,
}

impl SledStore {
    /// Reads one page of profiles in ascending order of id, so that a store which is filled from
    /// the pages only appends.
    fn scan_page(&self, cursor: &Cursor) -> Result<Scanned, SledError> {
        let mut range = format::keys_under(format::PROFILES);
        range.start = [format::PROFILES, cursor.token(), &[0]].concat();
        self.read(|reader| {
            let (mut items, mut damaged, mut next_token) = (Vec::new(), Vec::new(), Vec::new());
            for entry in reader.tables().range(range)?.take(cursor.size()) {
                let (key, value) = entry?;
                let id = &key[format::PROFILES.len()..];
                match reader.whole_profile(&value) {
                    Ok(profile) => items.push(profile),
                    Err(Cause::DamagedRecordFile(file)) => {
                        damaged.push((String::from_utf8_lossy(id).into(), file));
                    }
                    Err(error) => return Err(error),
                }
                if items.len() + damaged.len() == cursor.size() {
                    next_token = id.into();
                }
            }
            let page = Page { items, next_token };
            Ok(Scanned { page, damaged })
        })
    }

    /// Reads all records under `prefix`.
    fn all_records<T: Record>(&self, prefix: &[u8]) -> Result<Vec<T>, SledError> {
        let mut records = Vec::new();
        let mut next = Some(Cursor::default());
        while let Some(cursor) = next {
            let page = self.record_page(prefix, &cursor)?;
            next = cursor.after(&page);
            records.extend(page.items);
        }
        Ok(records)
    }

    fn verify_indexes(&self, result: &mut Verification) -> Result<(), SledError> {
        let mut next = Some(Cursor::default());
        while let Some(cursor) = next {
            next = self.with_write_lock(|| {
                let Scanned { page, damaged } = self.scan_page(&cursor)?;
                for (id, file) in damaged {
                    result.report(format!("{id} cannot be read from records/{file:08}"));
                }
                result.profiles += page.items.len() as u64;
                for id in self.read(|reader| unindexed(reader, &page.items))? {
                    result.report(format!("{id} is missing from an index"));
                }
                Ok(cursor.after(&page))
            })?;
        }
        Ok(())
    }

    fn verify_run_counts(&self, result: &mut Verification) -> Result<(), SledError> {
        for WorkloadSummary { workload, .. } in self.all_records(format::WORKLOAD_SUMMARIES)? {
            let (listed, counted) = self.with_write_lock(|| {
                Ok(self.read(|mut reader| {
                    let listed = count_indexed_runs(reader, &workload)?;
                    Ok((listed, run_count(&mut reader, &workload)?))
                })?)
            })?;
            if listed != counted {
                result.report(format!(
                    "{workload} lists {listed} runs, and counts {counted}"
                ));
            }
        }
        Ok(())
    }

    fn replace_with_copy(&self) -> Result<(), Cause> {
        self.write_copy()?;
        self.reopen(|| folder::finish_copy(&self.path))
    }

    /// Adds profiles to a copy that does not have them yet, and that no one else writes to.
    fn add_copies(&self, added: Vec<Profile>) -> Result<(), Cause> {
        if self.with_folder(Folder::free_space)? < MIN_FREE_SPACE {
            return Err(Cause::NoSpaceForCopy);
        }
        let changes = Changes {
            added,
            ..Changes::default()
        };
        self.commit(|reader, batch| {
            batch.save_workloads(workload_summaries(reader, &changes)?);
            for profile in changes.added {
                batch.add_profile(profile);
            }
            Ok(())
        })
    }

    /// Copies the store's contents into a new store in a subfolder.
    fn write_copy(&self) -> Result<(), Cause> {
        let path = folder::start_copy(&self.path)?;
        let copy = Self::open_folder(&path, REOPEN_TIMEOUT)?;
        let mut lost_ids = BTreeSet::new();
        let mut next = Some(Cursor::default());
        while let Some(cursor) = next {
            let Scanned { page, damaged } = self.scan_page(&cursor)?;
            next = cursor.after(&page);
            lost_ids.extend(damaged.into_iter().map(|(id, _)| id));
            copy.add_copies(page.items)?;
        }
        // The index by workload holds all of a profile but its timeline.
        let mut next = (!lost_ids.is_empty()).then(Cursor::default);
        while let Some(cursor) = next {
            let index = format::index_prefix(&Selector::All);
            let mut page = self.page(&index, &cursor, |reader, value| {
                reader.indexed_profile(value)
            })?;
            next = cursor.after(&page);
            page.items.retain(|run| lost_ids.remove(run.id.as_str()));
            if !page.items.is_empty() {
                copy.add_copies(page.items)?;
            }
        }
        // Machine summaries are copied and not derived again, because they outlive the profiles that
        // they came from, and because an administrator may have cleared one.
        let machines = self.all_records(format::MACHINE_SUMMARIES)?;
        copy.commit(|_, batch| {
            batch.save_machines(machines);
            Ok(())
        })?;
        // Reopening the copy waits until sled's threads have released it, and takes a snapshot.
        copy.reopen(|| Ok(()))?;
        drop(copy);
        fs::remove_file(path.join(LOCK_FILE)).map_err(Cause::UnlockCopy)
    }
}

/// Returns the ids of the profiles that lack an index entry, or whose workload has no summary.
fn unindexed(mut reader: Reader<'_>, profiles: &[Profile]) -> Result<Vec<ProfileId>, Cause> {
    let keys = profiles.iter().flat_map(format::index_keys).collect();
    let entries = BTreeMap::from_iter(reader.tables().get_all(keys)?);
    let mut ids = Vec::new();
    for profile in profiles {
        let is_listed = format::index_keys(profile)
            .iter()
            .all(|key| entries.contains_key(key));
        if !is_listed || reader.summaries(vec![&profile.workload])?.is_empty() {
            ids.push(profile.id.clone());
        }
    }
    Ok(ids)
}

fn count_indexed_runs(reader: Reader<'_>, workload: &Workload) -> Result<u64, Cause> {
    let mut count = 0;
    for run in reader.oldest_first(workload)? {
        run?;
        count += 1;
    }
    Ok(count)
}
