//! The reads and writes of the [`Store`] trait on sled.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{
        Mutex, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, Cursor, MachineSummary, Name, Page, Profile, ProfileId, Receipt, Sample, Selector,
    Store, StoreError, Timelines, Workload, WorkloadSummary,
};

use super::{
    batch::Batch,
    error::{Cause, Pause, SledError},
    folder::{self, Folder},
    format,
    reader::Reader,
};
use crate::error::describe;
use crate::store::{
    backend::Backend,
    changes::Changes,
    record::{self, Record},
    reports::{self, Answer, Submission},
    summaries::{machine_summaries, workload_summaries},
    trust::Trust,
};

/// The free disk space below which reports are refused. sled cannot even be opened on a full disk,
/// so writing has to stop before that.
pub(super) const MIN_FREE_SPACE: Bytes = Bytes::mib(64);
/// The free disk space that deleting profiles needs. sled writes a deletion to its log, and frees
/// the space only later.
const MIN_FREE_SPACE_TO_TRIM: Bytes = Bytes(MIN_FREE_SPACE.0 / 4);
/// The time to wait for sled's background threads to release a database that was just closed.
pub(super) const REOPEN_TIMEOUT: Duration = Duration::from_secs(30);

/// A store of profiles in a local folder. Only one process can have the folder open at a time.
pub struct SledStore {
    pub(super) path: PathBuf,
    /// The open database. It is `None` after a failed write, because sled may then return records
    /// that are not on disk.
    folder: RwLock<Option<Folder>>,
    /// The lock that a writer holds for its whole write.
    write_lock: Mutex<()>,
    pub(super) is_compacting: AtomicBool,
    /// The folder's lock file. Fields are dropped in order, so this one must be last in order that
    /// a waiting process gets the lock only after sled has closed.
    _lock_file: File,
}

impl SledStore {
    /// Opens or creates the store, waiting up to `timeout` for another process to close it.
    pub fn open(path: &Path, timeout: Duration) -> Result<Self, StoreError> {
        Ok(Self::open_folder(path, timeout)?)
    }

    /// Opens or creates the store like [`Self::open`], but keeps the cause of a failure typed.
    pub(crate) fn open_folder(path: &Path, timeout: Duration) -> Result<Self, SledError> {
        let open_error = |source| SledError::Open {
            path: path.into(),
            source,
        };
        let lock_file = folder::lock(path, timeout).map_err(open_error)?;
        let folder = Folder::open(path, timeout).map_err(open_error)?;
        Ok(Self {
            path: path.into(),
            folder: RwLock::new(Some(folder)),
            write_lock: Mutex::default(),
            is_compacting: AtomicBool::new(false),
            _lock_file: lock_file,
        })
    }

    /// Returns whether a folder holds a sled database.
    pub(crate) fn exists(path: &Path) -> bool {
        folder::holds_database(path)
    }

    pub(super) fn with_folder<T>(
        &self,
        work: impl FnOnce(&Folder) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        match &*self.folder.read().unwrap_or_else(PoisonError::into_inner) {
            Some(folder) => work(folder),
            None => Err(Cause::EarlierWriteFailed),
        }
    }

    pub(super) fn read<T>(
        &self,
        query: impl FnOnce(Reader<'_>) -> Result<T, Cause>,
    ) -> Result<T, SledError> {
        let result = self.with_folder(|folder| folder.read(query));
        result.map_err(|cause| self.error(cause))
    }

    /// Runs `work` while other writers are kept out.
    pub(super) fn with_write_lock<T>(
        &self,
        work: impl FnOnce() -> Result<T, Cause>,
    ) -> Result<T, SledError> {
        let result = match self.write_lock.lock() {
            Ok(_guard) => work(),
            Err(_) => Err(Cause::WritePanicked),
        };
        result.map_err(|cause| self.error(cause))
    }

    /// Commits the changes that `plan` calculates, and returns the other value that it gives.
    fn write<T>(
        &self,
        plan: impl FnOnce(&mut Reader<'_>) -> Result<(Changes, T), Cause>,
    ) -> Result<T, SledError> {
        self.with_write_lock(|| {
            let (changes, result) =
                self.with_folder(|folder| folder.read(|mut reader| plan(&mut reader)))?;
            if changes.is_empty() {
                return Ok(result);
            }
            self.commit(|reader, batch| {
                batch.save_workloads(workload_summaries(reader, &changes)?);
                batch.save_machines(machine_summaries(reader, &changes.added)?);
                for machine_type in &changes.cleared_machines {
                    batch.clear_machine(machine_type);
                }
                batch.remove_profiles(changes.removed())?;
                for profile in changes.added {
                    batch.add_profile(profile);
                }
                Ok(())
            })?;
            Ok(result)
        })
    }

    /// Does the same as [`Self::write`] for changes that delete, which need less free disk space.
    pub(super) fn delete<T>(
        &self,
        plan: impl FnOnce(&mut Reader<'_>) -> Result<(Changes, T), Cause>,
    ) -> Result<T, SledError> {
        if self.free_space()? < MIN_FREE_SPACE_TO_TRIM {
            return Err(self.error(Cause::DiskFull));
        }
        self.write(plan)
    }

    /// Commits the batch that `fill` puts together. The caller must keep other writers out.
    pub(super) fn commit(
        &self,
        fill: impl FnOnce(&mut Reader<'_>, &mut Batch<'_>) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let prepare = |mut reader: Reader<'_>| {
            let mut batch = Batch::new(reader)?;
            fill(&mut reader, &mut batch)?;
            batch.finish()
        };
        let commit = self.with_folder(|folder| folder.read(prepare))?;
        let result = self.with_folder(|folder| folder.commit(commit));
        if result.is_err() {
            *self.folder.write().unwrap_or_else(PoisonError::into_inner) = None;
        }
        result
    }

    /// Closes the database, runs `while_closed`, and opens the database again.
    pub(super) fn reopen(
        &self,
        while_closed: impl FnOnce() -> io::Result<()>,
    ) -> Result<(), Cause> {
        let mut folder = self.folder.write().unwrap_or_else(PoisonError::into_inner);
        drop(folder.take().ok_or(Cause::EarlierWriteFailed)?);
        while_closed()?;
        *folder = Some(Folder::open(&self.path, REOPEN_TIMEOUT)?);
        Ok(())
    }

    fn free_space(&self) -> Result<Bytes, SledError> {
        self.with_folder(Folder::free_space)
            .map_err(|cause| self.error(cause))
    }

    /// Fails with [`SledError::Paused`] if reports have to wait.
    fn check_accepts_reports(&self) -> Result<(), SledError> {
        if self.is_compacting.load(Relaxed) {
            return Err(Pause::Compacting.into());
        }
        if self.free_space()? < MIN_FREE_SPACE {
            return Err(Pause::LowDiskSpace {
                minimum: MIN_FREE_SPACE,
            }
            .into());
        }
        Ok(())
    }

    /// Reads one page of the values under `prefix`, in descending order of key. A page token is the
    /// last key that was read without its prefix, so no token can reach keys outside the prefix.
    pub(super) fn page<T>(
        &self,
        prefix: &[u8],
        cursor: &Cursor,
        decode: impl Fn(Reader<'_>, &[u8]) -> Result<T, Cause>,
    ) -> Result<Page<T>, SledError> {
        let mut range = format::keys_under(prefix);
        if !cursor.token().is_empty() {
            range.end = [prefix, cursor.token()].concat();
        }
        self.read(|reader| {
            let mut entries = reader.tables().range(range)?.rev();
            let mut items = Vec::with_capacity(cursor.size());
            let mut last_key = None;
            for entry in entries.by_ref().take(cursor.size()) {
                let (key, value) = entry?;
                items.push(decode(reader, &value)?);
                last_key = Some(key);
            }
            let next_token = match last_key {
                Some(key) if entries.next().is_some() => key[prefix.len()..].to_vec(),
                _ => Vec::new(),
            };
            Ok(Page { items, next_token })
        })
    }

    /// Reads one page of the records under `prefix`.
    pub(super) fn record_page<T: Record>(
        &self,
        prefix: &[u8],
        cursor: &Cursor,
    ) -> Result<Page<T>, SledError> {
        self.page(prefix, cursor, |_, value| Ok(T::decode(value)?))
    }

    /// Adds the store's path to the cause of a failure.
    pub(super) fn error(&self, source: Cause) -> SledError {
        SledError::Operation {
            path: self.path.clone(),
            source,
        }
    }
}

impl Store for SledStore {
    fn report(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        self.submit_directly(profiles, Trust::Full)
    }

    fn import(&self, profiles: Vec<Profile>) -> Result<Vec<Receipt>, StoreError> {
        self.submit_directly(profiles, Trust::Exact)
    }

    fn profile(&self, id: &ProfileId) -> Result<Option<Profile>, StoreError> {
        let profile = self.read(|reader| reader.profile(id.as_str().as_bytes()))?;
        Ok(profile.map(|profile| profile.as_read_at(Timestamp::now())))
    }

    fn profiles(
        &self,
        selector: &Selector,
        timelines: Timelines,
        cursor: &Cursor,
    ) -> Result<Page<Profile>, StoreError> {
        let now = Timestamp::now();
        let page = self.page(&format::index_prefix(selector), cursor, |reader, value| {
            let indexed = reader.indexed_profile(value)?;
            let profile = match timelines {
                // The index by workload holds no timelines, so the full record has to be read.
                Timelines::Include if indexed.timeline.is_none() => {
                    let whole = reader.profile(indexed.id.as_str().as_bytes())?;
                    whole.ok_or(Cause::DanglingIndex)?
                }
                Timelines::Include => indexed,
                Timelines::Omit => Profile {
                    timeline: None,
                    ..indexed
                },
            };
            Ok(profile.as_read_at(now))
        })?;
        Ok(page)
    }

    fn sample(&self, workload: &Workload) -> Result<Sample, StoreError> {
        let briefs = self.read(|reader| reader.newest_briefs(workload))?;
        Ok(record::sample(&briefs).map_err(|error| self.error(error.into()))?)
    }

    fn workloads(&self, cursor: &Cursor) -> Result<Page<WorkloadSummary>, StoreError> {
        Ok(self.record_page(format::WORKLOAD_SUMMARIES, cursor)?)
    }

    fn workloads_in(&self, scope: &Name) -> Result<Vec<WorkloadSummary>, StoreError> {
        let prefix = format::summary_prefix(scope);
        Ok(self.record_page(&prefix, &Cursor::default())?.items)
    }

    fn machines(&self, cursor: &Cursor) -> Result<Page<MachineSummary>, StoreError> {
        Ok(self.record_page(format::MACHINE_SUMMARIES, cursor)?)
    }

    fn forget(&self, workload: &Workload, before: Option<Timestamp>) -> Result<u64, StoreError> {
        self.trim(workload, before, 0)
    }
}

impl Backend for SledStore {
    fn submit(&self, submissions: Vec<Submission>) -> Result<Vec<Answer>, StoreError> {
        let count = submissions.len();
        let write = |()| self.write(|store| reports::plan(store, submissions));
        match self.check_accepts_reports().and_then(write) {
            // Nothing has been written in either case, so the store can go on.
            Err(
                error @ (SledError::Paused(_)
                | SledError::Operation {
                    source: Cause::DamagedRecordFile(_),
                    ..
                }),
            ) => Ok(vec![Receipt::Retry(describe(&error)).into(); count]),
            Ok(answers) => Ok(answers),
            Err(error) => Err(error.into()),
        }
    }

    fn concurrent_writes(&self) -> usize {
        1
    }

    fn trim(
        &self,
        workload: &Workload,
        before: Option<Timestamp>,
        keep: u64,
    ) -> Result<u64, StoreError> {
        let dropped = self.delete(|store| {
            let changes = Changes::from_trim(store, workload, before, keep)?;
            let dropped = changes.deleted.len() as u64;
            Ok((changes, dropped))
        })?;
        Ok(dropped)
    }

    fn health(&self) -> Result<(), StoreError> {
        Ok(self.check_accepts_reports()?)
    }
}
