//! The [`Store`] on sled.

mod batch;
mod folder;
mod format;

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use snugfit_proto::{
    Bytes, Cursor, MachineSummary, Page, Profile, ProfileId, Receipt, Selector, Store, StoreError,
    Timelines, Workload, WorkloadSummary,
};

use self::{batch::Batch, folder::Folder, format::Record};

/// sled cannot even be opened on a full disk, so writing stops short of that.
const FREE_SPACE_FLOOR: Bytes = Bytes::mib(64);

pub struct SledStore {
    path: PathBuf,
    folder: Folder,
    /// Held for a whole write. After a failed one, sled may show records that are not on disk.
    writes_are_sound: Mutex<bool>,
}

impl SledStore {
    /// Opens or creates the store, waiting up to `patience` for another process to close it.
    pub fn open(path: &Path, patience: Duration) -> Result<Self, StoreError> {
        let folder = Folder::open(path, patience).map_err(|error| {
            StoreError(format!("cannot open the store in {}: {error:#}", path.display()))
        })?;
        Ok(Self { path: path.to_owned(), folder, writes_are_sound: Mutex::new(true) })
    }

    fn write<T>(
        &self,
        fill: impl FnOnce(&mut Batch<'_>) -> anyhow::Result<T>,
    ) -> Result<T, StoreError> {
        let write = || {
            let mut sound =
                self.writes_are_sound.lock().map_err(|_| anyhow!("a write panicked"))?;
            ensure!(*sound, "an earlier write failed");
            let mut batch = Batch::new(&self.folder.tree);
            let result = fill(&mut batch)?;
            if let Some(batch) = batch.finish() {
                self.folder.commit(batch).inspect_err(|_| *sound = false)?;
            }
            Ok(result)
        };
        write().map_err(|error| self.failure(&error))
    }

    fn read_profile(&self, id: &[u8]) -> anyhow::Result<Option<Profile>> {
        let value = self.folder.tree.get(format::profile_key(id))?;
        value.map(|value| Ok(Profile::decode(&value)?.as_read_at(Timestamp::now()))).transpose()
    }

    /// Reads the values under `prefix` from the highest key down. A token is the rest of the last
    /// key read, so no token can reach outside the prefix.
    fn page<T>(
        &self,
        prefix: &[u8],
        cursor: &Cursor,
        read: impl Fn(&[u8]) -> anyhow::Result<T>,
    ) -> Result<Page<T>, StoreError> {
        // No key goes on with 0xff: neither UTF-8 nor a start time holds it there.
        let end = if cursor.token().is_empty() { &[0xff] } else { cursor.token() };
        let mut entries = self.folder.tree.range(prefix.to_vec()..[prefix, end].concat()).rev();
        let mut page = Page { items: Vec::new(), next_token: Vec::new() };
        for entry in entries.by_ref().take(cursor.size()) {
            let (key, value) = entry.map_err(|error| self.failure(&error.into()))?;
            page.items.push(read(&value).map_err(|error| self.failure(&error))?);
            page.next_token = key[prefix.len()..].to_vec();
        }
        if entries.next().is_none() {
            page.next_token.clear();
        }
        Ok(page)
    }

    fn failure(&self, error: &anyhow::Error) -> StoreError {
        StoreError(format!("the store in {} failed: {error:#}", self.path.display()))
    }
}

impl Store for SledStore {
    fn report(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        self.write(|batch| {
            if self.folder.free_space()? < FREE_SPACE_FLOOR {
                let reason = format!("the store's disk has less than {FREE_SPACE_FLOOR} free");
                return Ok(vec![Receipt::Retry(reason); profiles.len()]);
            }
            profiles.into_iter().map(|profile| batch.add(profile)).collect()
        })
    }

    fn forget(&self, workload: &Workload, before: Option<Timestamp>) -> Result<u64, StoreError> {
        self.write(|batch| batch.forget(workload, before))
    }

    fn profile(&self, id: &ProfileId) -> Result<Option<Profile>, StoreError> {
        self.read_profile(format::id_bytes(id)).map_err(|error| self.failure(&error))
    }

    fn profiles(
        &self,
        selector: &Selector,
        timelines: Timelines,
        cursor: &Cursor,
    ) -> Result<Page<Profile>, StoreError> {
        self.page(&format::index_prefix(selector), cursor, |id| {
            let mut profile = self.read_profile(id)?.context("an index names a missing profile")?;
            profile.timeline.take_if(|_| timelines == Timelines::Omit);
            Ok(profile)
        })
    }

    fn workloads(&self, cursor: &Cursor) -> Result<Page<WorkloadSummary>, StoreError> {
        self.page(format::WORKLOAD_SUMMARIES, cursor, Record::decode)
    }

    fn machines(&self, cursor: &Cursor) -> Result<Page<MachineSummary>, StoreError> {
        self.page(format::MACHINE_SUMMARIES, cursor, Record::decode)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open_after_writing(key: &[u8], value: &[u8]) -> String {
        let folder = tempfile::tempdir().unwrap();
        let tree = sled::open(folder.path()).unwrap();
        tree.insert(key, value).unwrap();
        tree.flush().unwrap();
        drop(tree);
        SledStore::open(folder.path(), Duration::from_secs(30)).err().unwrap().to_string()
    }

    #[test]
    fn a_newer_or_foreign_store_is_refused() {
        assert!(open_after_writing(format::FORMAT_KEY, &[2]).ends_with("upgrade snugfit"));
        assert!(open_after_writing(b"theirs", b"").ends_with("choose another folder"));
    }
}
