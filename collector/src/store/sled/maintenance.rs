//! The operations that read a whole sled store: dumping, verifying and compacting.

use std::{fs, sync::atomic::Ordering::Relaxed};

use snugfit_proto::{
    Bytes, Cursor, Page, Profile, StoreError, Upkeep, Verification, Workload, WorkloadSummary,
};

use super::{
    error::{Cause, SledError},
    folder::{self, Folder, LOCK_FILE, UNFINISHED_COPY},
    format::{self, Reader},
    store::{MIN_FREE_SPACE, REOPEN_TIMEOUT, SledStore},
};
use crate::store::{
    changes::{Changes, Contents, run_count},
    record::Record,
};

impl Upkeep for SledStore {
    fn dump(&self, cursor: &Cursor) -> Result<Page<Profile>, StoreError> {
        Ok(self.dump_page(cursor)?)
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
        let result = self.with_write_lock(|written| {
            let replaced = self.replace_with_copy();
            *written = Bytes(0);
            // A failure may have left a partial copy behind.
            folder::remove_folder(&self.path.join(UNFINISHED_COPY))?;
            replaced
        });
        self.is_compacting.store(false, Relaxed);
        Ok(result?)
    }
}

impl SledStore {
    /// Reads one page of profiles in ascending order of id, so that a store which is filled from
    /// the pages only appends.
    fn dump_page(&self, cursor: &Cursor) -> Result<Page<Profile>, SledError> {
        let start = [format::PROFILES, cursor.token(), &[0]].concat();
        let end = [format::PROFILES, &[0xff]].concat();
        self.read(|reader| {
            let mut profiles = Vec::new();
            for value in reader.0.range(start..end).values().take(cursor.size()) {
                profiles.push(Profile::decode(&value?)?);
            }
            Ok(Page::up_to(cursor, profiles, |last| {
                last.id.to_string().into()
            }))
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
            next = self.with_write_lock(|_| {
                let page = self.dump_page(&cursor)?;
                for profile in &page.items {
                    result.profiles += 1;
                    if !self.with_folder(|folder| is_indexed(Reader(&folder.tree), profile))? {
                        result.report(format!("{} is missing from an index", profile.id));
                    }
                }
                Ok(cursor.after(&page))
            })?;
        }
        Ok(())
    }

    fn verify_run_counts(&self, result: &mut Verification) -> Result<(), SledError> {
        for WorkloadSummary { workload, .. } in self.all_records(format::WORKLOAD_SUMMARIES)? {
            let (listed, counted) = self.with_write_lock(|_| {
                self.with_folder(|folder| {
                    let mut reader = Reader(&folder.tree);
                    Ok((
                        count_indexed_runs(reader, &workload)?,
                        run_count(&mut reader, &workload)?,
                    ))
                })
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

    /// Copies the store's contents into a new store in a subfolder.
    fn write_copy(&self) -> Result<(), Cause> {
        let path = self.path.join(UNFINISHED_COPY);
        let copy = Self::open_folder(&path, REOPEN_TIMEOUT)?;
        let mut next = Some(Cursor::default());
        while let Some(cursor) = next {
            let page = self.dump_page(&cursor)?;
            next = cursor.after(&page);
            if copy.with_folder(Folder::free_space)? < MIN_FREE_SPACE {
                return Err(Cause::NoSpaceForCopy);
            }
            copy.write(|store| Ok((Changes::new(store, Vec::new(), page.items)?, ())))?;
        }
        // Machine summaries outlive the profiles that they came from, so they are copied too.
        let machines = self.all_records(format::MACHINE_SUMMARIES)?;
        let (batch, _) = format::batch(Changes {
            machines,
            ..Changes::default()
        });
        copy.with_folder(|folder| folder.commit(batch))?;
        // Reopening the copy waits until sled's threads have released it, and takes a snapshot.
        copy.reopen(|| Ok(()))?;
        drop(copy);
        fs::remove_file(path.join(LOCK_FILE)).map_err(Cause::UnlockCopy)
    }
}

/// Returns whether a profile has all of its index entries and its workload has a summary.
fn is_indexed(mut reader: Reader<'_>, profile: &Profile) -> Result<bool, Cause> {
    for key in format::index_keys(profile) {
        if !reader.0.contains_key(key)? {
            return Ok(false);
        }
    }
    Ok(!reader.summaries(vec![&profile.workload])?.is_empty())
}

fn count_indexed_runs(reader: Reader<'_>, workload: &Workload) -> Result<u64, Cause> {
    let mut count = 0;
    for run in reader.oldest_first(workload) {
        run?;
        count += 1;
    }
    Ok(count)
}
