//! The [`Store`] on sled.

mod folder;
mod format;
mod upkeep;

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Mutex, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use snugfit_proto::{
    Bytes, Cursor, MachineSummary, Page, Profile, ProfileId, Receipt, Selector, Store, StoreError,
    Timelines, Workload, WorkloadSummary,
};

use self::{folder::Folder, format::Reader};
use super::{Backend, changes::Changes, record::Record};

/// sled cannot even be opened on a full disk, so writing stops short of that.
const FREE_SPACE_FLOOR: Bytes = Bytes::mib(64);
/// sled takes a snapshot only as it opens, and has to read all that was logged since the last.
const REOPEN_AFTER: Bytes = Bytes::mib(160);
const REOPEN_PATIENCE: Duration = Duration::from_secs(30);

pub struct SledStore {
    path: PathBuf,
    /// `None` after a failed write, when sled may show records that are not on disk.
    folder: RwLock<Option<Folder>>,
    /// Held for a whole write. It counts what was written since the folder was opened.
    writing: Mutex<Bytes>,
    is_compacting: AtomicBool,
    /// Last, so that the next in line gets its turn only after sled has closed.
    _turn: File,
}

impl SledStore {
    /// Opens or creates the store, waiting up to `patience` for another process to close it.
    pub fn open(path: &Path, patience: Duration) -> Result<Self, StoreError> {
        let open = || {
            let turn = folder::take_turn(path, patience)?;
            let folder = Some(Folder::open(path, patience)?).into();
            Ok(Self {
                path: path.into(),
                folder,
                writing: Mutex::default(),
                is_compacting: false.into(),
                _turn: turn,
            })
        };
        open().map_err(|error: anyhow::Error| {
            StoreError(format!(
                "cannot open the store in {}: {error:#}",
                path.display()
            ))
        })
    }

    fn with<T>(&self, work: impl FnOnce(&Folder) -> anyhow::Result<T>) -> anyhow::Result<T> {
        work(
            self.folder
                .read()
                .unwrap_or_else(PoisonError::into_inner)
                .as_ref()
                .context("an earlier write failed")?,
        )
    }

    fn read<T>(
        &self,
        query: impl FnOnce(Reader<'_>) -> anyhow::Result<T>,
    ) -> Result<T, StoreError> {
        self.with(|folder| query(Reader(&folder.tree)))
            .map_err(|error| self.failure(&error))
    }

    /// Keeps other writers out.
    fn alone<T>(
        &self,
        work: impl FnOnce(&mut Bytes) -> anyhow::Result<T>,
    ) -> Result<T, StoreError> {
        let written = self.writing.lock().map_err(|_| anyhow!("a write panicked"));
        written
            .and_then(|mut written| work(&mut written))
            .map_err(|error| self.failure(&error))
    }

    fn write<T>(
        &self,
        plan: impl FnOnce(&mut Reader<'_>) -> anyhow::Result<(Changes, T)>,
    ) -> Result<T, StoreError> {
        self.alone(|written| {
            if *written >= REOPEN_AFTER {
                *written = Bytes(0);
                self.reopen(|| Ok(()))?;
            }
            let (changes, result) = self.with(|folder| plan(&mut Reader(&folder.tree)))?;
            if !changes.is_empty() {
                let (batch, size) = format::batch(changes);
                *written = *written + size;
                let close =
                    |_: &_| *self.folder.write().unwrap_or_else(PoisonError::into_inner) = None;
                self.with(|folder| folder.commit(batch))
                    .inspect_err(close)?;
            }
            Ok(result)
        })
    }

    fn reopen(&self, while_closed: impl FnOnce() -> std::io::Result<()>) -> anyhow::Result<()> {
        let mut folder = self.folder.write().unwrap_or_else(PoisonError::into_inner);
        drop(folder.take().context("an earlier write failed")?);
        while_closed()?;
        *folder = Some(Folder::open(&self.path, REOPEN_PATIENCE)?);
        Ok(())
    }

    /// Why reports have to wait, if they do.
    fn hindrance(&self) -> Result<Option<String>, StoreError> {
        if self.is_compacting.load(Relaxed) {
            return Ok(Some("the store is being compacted".into()));
        }
        let free = self
            .with(Folder::free_space)
            .map_err(|error| self.failure(&error))?;
        Ok((free < FREE_SPACE_FLOOR)
            .then(|| format!("the store's disk has less than {FREE_SPACE_FLOOR} free")))
    }

    /// Reads the values under `prefix` from the highest key down. A token is the rest of the last
    /// key read, so no token can reach outside the prefix.
    fn page<T>(
        &self,
        prefix: &[u8],
        cursor: &Cursor,
        read: impl Fn(Reader<'_>, &[u8]) -> anyhow::Result<Option<T>>,
    ) -> Result<Page<T>, StoreError> {
        // No key goes on with 0xff: neither UTF-8 nor a start time holds it there.
        let end = if cursor.token().is_empty() {
            &[0xff]
        } else {
            cursor.token()
        };
        self.read(|reader| {
            let mut entries = reader
                .0
                .range(prefix.to_vec()..[prefix, end].concat())
                .rev();
            let (mut items, mut last) = (Vec::with_capacity(cursor.size()), None);
            for entry in entries.by_ref().take(cursor.size()) {
                let (key, value) = entry?;
                items.extend(read(reader, &value)?);
                last = Some(key);
            }
            let next_token = last
                .filter(|_| entries.next().is_some())
                .map(|key| key[prefix.len()..].to_vec());
            Ok(Page {
                items,
                next_token: next_token.unwrap_or_default(),
            })
        })
    }

    fn failure(&self, error: &anyhow::Error) -> StoreError {
        StoreError(format!(
            "the store in {} failed: {error:#}",
            self.path.display()
        ))
    }
}

impl Store for SledStore {
    fn report(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        match self.hindrance()? {
            Some(reason) => Ok(vec![Receipt::Retry(reason); profiles.len()]),
            None => self.write(|store| Changes::merging(store, profiles)),
        }
    }

    fn profile(&self, id: &ProfileId) -> Result<Option<Profile>, StoreError> {
        let profile: Option<Profile> = self.read(|reader| reader.get(&format::profile_key(id)))?;
        Ok(profile.map(|profile| profile.as_read_at(Timestamp::now())))
    }

    fn profiles(
        &self,
        selector: &Selector,
        timelines: Timelines,
        cursor: &Cursor,
    ) -> Result<Page<Profile>, StoreError> {
        let now = Timestamp::now();
        self.page(&format::index_prefix(selector), cursor, |reader, value| {
            let profile = match (reader.indexed(value)?, timelines) {
                (Some(brief), Timelines::Include) if brief.timeline.is_none() => {
                    reader.get(&format::profile_key(&brief.id))?
                }
                (Some(profile), Timelines::Omit) => Some(Profile {
                    timeline: None,
                    ..profile
                }),
                (profile, _) => profile,
            };
            Ok(profile.map(|profile| profile.as_read_at(now)))
        })
    }

    fn workloads(&self, cursor: &Cursor) -> Result<Page<WorkloadSummary>, StoreError> {
        self.page(format::WORKLOAD_SUMMARIES, cursor, |_, value| {
            Record::decode(value).map(Some)
        })
    }

    fn machines(&self, cursor: &Cursor) -> Result<Page<MachineSummary>, StoreError> {
        self.page(format::MACHINE_SUMMARIES, cursor, |_, value| {
            Record::decode(value).map(Some)
        })
    }

    fn forget(&self, workload: &Workload, before: Option<Timestamp>) -> Result<u64, StoreError> {
        self.trim(workload, before, 0)
    }
}

impl Backend for SledStore {
    fn trim(
        &self,
        workload: &Workload,
        before: Option<Timestamp>,
        keep: u64,
    ) -> Result<u64, StoreError> {
        // sled frees nothing at once, so even this needs room.
        let has_room = |folder: &Folder| {
            ensure!(
                folder.free_space()? >= Bytes(FREE_SPACE_FLOOR.0 / 4),
                "its disk is full"
            );
            Ok(())
        };
        self.with(has_room).map_err(|error| self.failure(&error))?;
        self.write(|store| {
            let changes = Changes::trimming(store, workload, before, keep)?;
            let dropped = changes.removed.len() as u64;
            Ok((changes, dropped))
        })
    }

    fn health(&self) -> Result<(), StoreError> {
        self.hindrance()?
            .map_or(Ok(()), |reason| Err(StoreError(reason)))
    }
}

#[cfg(test)]
mod tests;
