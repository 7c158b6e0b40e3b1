//! The folder of a sled database: locking it, making sled's writes durable, and replacing its
//! contents with a compacted copy.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    panic,
    path::{Path, PathBuf},
    sync::{PoisonError, RwLock, mpsc},
    thread,
    time::{Duration, Instant},
};

use nix::sys::statvfs::fstatvfs;
use snugfit_proto::{Bytes, create_durable_folder};

use super::{
    batch::Commit,
    error::Cause,
    format::{self, COMMITS_KEY, FORMAT, FORMAT_KEY},
    owner,
    reader::Reader,
    record_files::{RECORDS_FOLDER, RecordFiles},
};

const CACHE_SIZE: Bytes = Bytes::mib(16);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(10);
const FIRST_FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
pub(super) const LOCK_FILE: &str = "lock";
/// The subfolder in which a compaction writes its copy of the store.
pub(super) const UNFINISHED_COPY: &str = "compacting";
/// The subfolder of a complete copy, which has to replace the store's files.
const FINISHED_COPY: &str = "compacted";

/// Returns whether sled has created a database in a folder.
pub(super) fn holds_database(path: &Path) -> bool {
    path.join("conf").exists()
}

/// Creates and locks the folder, and returns the file that holds the lock. sled has a lock too, but
/// it writes its first files before it takes that lock, so two processes could race to create them.
pub(super) fn lock(path: &Path, timeout: Duration) -> Result<File, Cause> {
    create_durable_folder(path)?;
    let file = File::create(path.join(LOCK_FILE))?;
    retry_while_locked(timeout, || match file.try_lock() {
        Ok(()) => Ok(()),
        Err(TryLockError::WouldBlock) => Err(Cause::InUse),
        Err(TryLockError::Error(error)) => Err(error.into()),
    })?;
    Ok(file)
}

/// An open sled database, with the files that make its writes durable.
pub(super) struct Folder {
    tree: sled::Db,
    files: RecordFiles,
    /// A commit holds this lock while it changes the tree, but not while it waits for the disk.
    view_lock: RwLock<()>,
    /// The file `db`, in which sled keeps its log.
    log: File,
    /// The file `commits`, which holds a number of commits that the log is known to have reached.
    /// sled mistakes damage for the end of its log, and without this check would open with records
    /// missing.
    commits_file: File,
}

impl Folder {
    pub(super) fn open(path: &Path, timeout: Duration) -> Result<Self, Cause> {
        if holds_database(path) {
            adopt_finished_copy(path)?;
            remove_folder(&path.join(UNFINISHED_COPY))?;
            remove_unfinished_snapshots(path)?;
            remove_lone_settings(path)?;
        }
        let tree = retry_while_locked(timeout, || open_sled(path))?;
        let commits_file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path.join("commits"))?;
        let folder = Self {
            tree,
            files: RecordFiles::new(path),
            view_lock: RwLock::default(),
            log: File::open(path.join("db"))?,
            commits_file,
        };
        owner::hand_over(path, list_folder(path)?)?;
        folder.check_format()?;
        let mut known_commits = [0; 8];
        folder.commits_file.read_at(&mut known_commits, 0)?;
        if folder.commit_count()? < u64::from_be_bytes(known_commits) {
            return Err(Cause::LostCommits);
        }
        // A writer that died before its sync may have left records that are not durable. They are
        // synced here, because a repeated report of them is acknowledged as a duplicate.
        flush(&folder.tree)?;
        sync_all_in(path)?;
        let mut record_files = BTreeSet::new();
        for key in folder.tree.scan_prefix(format::RECORD_FILES).keys() {
            record_files.insert(format::file_from_key(&key?)?);
        }
        folder.files.remove_leftovers(&record_files)?;
        Ok(folder)
    }

    /// Runs `query` on the store as it stands between two commits.
    pub(super) fn read<T>(&self, query: impl FnOnce(Reader<'_>) -> T) -> T {
        let _view = self
            .view_lock
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        query(Reader {
            tree: &self.tree,
            files: &self.files,
        })
    }

    fn check_format(&self) -> Result<(), Cause> {
        // sled can panic on the first read of a damaged database.
        let read_format = panic::AssertUnwindSafe(|| self.tree.get(FORMAT_KEY));
        let format = match panic::catch_unwind(read_format) {
            Ok(Ok(format)) => format,
            Ok(Err(error)) => return Err(Cause::UnreadableFormat(error)),
            Err(_) => return Err(Cause::Damaged),
        };
        match format.as_deref() {
            Some([1..=FORMAT]) => Ok(()),
            Some(_) => Err(Cause::NewerFormat),
            None if self.tree.is_empty() => Ok(()),
            None => Err(Cause::ForeignDatabase),
        }
    }

    fn commit_count(&self) -> Result<u64, Cause> {
        match self.tree.get(COMMITS_KEY)? {
            Some(count) => Ok(u64::from_be_bytes((*count).try_into()?)),
            None => Ok(0),
        }
    }

    /// Carries out a commit, and returns once it would survive a power cut.
    pub(super) fn commit(&self, commit: Commit) -> Result<(), Cause> {
        self.files.append(&commit.appendix)?;
        let mut batch = commit.keys;
        let commits = (self.commit_count()? + 1).to_be_bytes();
        batch.insert(COMMITS_KEY, &commits);
        // The format is raised on writing and not on opening, so that a store which was only read
        // still opens in the release that wrote it.
        batch.insert(FORMAT_KEY, &[FORMAT]);
        let view = self
            .view_lock
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        self.tree.apply_batch(batch)?;
        drop(view);
        // sled's flush calls `sync_file_range`, which commits no file metadata, so the log needs a
        // real sync as well.
        flush(&self.tree)?;
        self.log.sync_data()?;
        if self.log.metadata()?.nlink() == 0 {
            return Err(Cause::FilesDeleted);
        }
        for file in commit.emptied_files {
            self.files.remove(file)?;
        }
        // The file `commits` needs no sync, because an older count is still a valid lower bound.
        Ok(self.commits_file.write_all_at(&commits, 0)?)
    }

    pub(super) fn free_space(&self) -> Result<Bytes, Cause> {
        let disk = fstatvfs(&self.log)?;
        Ok(Bytes(
            disk.blocks_available().saturating_mul(disk.fragment_size()),
        ))
    }
}

/// The file `conf` is the first that sled writes for a new database, and it takes several writes. If
/// the folder has nothing else, the file may be cut short, and no data is lost by starting again.
fn remove_lone_settings(path: &Path) -> io::Result<()> {
    for file in list_folder(path)? {
        // sled creates the folder `blobs` before it writes any file.
        let is_empty_blobs = file.ends_with("blobs") && list_folder(&file)?.is_empty();
        if !is_empty_blobs && !file.ends_with("conf") && !file.ends_with(LOCK_FILE) {
            return Ok(());
        }
    }
    // A file with that name and other contents belongs to someone else.
    let settings = fs::read(path.join("conf"))?;
    if settings.is_empty() || settings.starts_with(b"segment_size:") {
        fs::remove_file(path.join("conf"))?;
    }
    Ok(())
}

/// Waits until sled has written its log. If one of sled's background writes fails, it may never wake
/// a thread that is waiting for that write. A further flush sees the error and wakes all the others,
/// so one is started whenever the earlier ones take long.
fn flush(tree: &sled::Tree) -> Result<(), Cause> {
    let (sender, results) = mpsc::channel();
    thread::scope(|scope| {
        let mut timeout = FIRST_FLUSH_TIMEOUT;
        loop {
            thread::Builder::new().spawn_scoped(scope, || drop(sender.send(tree.flush())))?;
            match results.recv_timeout(timeout) {
                Ok(result) => return Ok(result.map(drop)?),
                Err(_) => timeout *= 2,
            }
        }
    })
}

/// Creates the empty folder of a copy, for the owner of the store.
pub(super) fn start_copy(path: &Path) -> io::Result<PathBuf> {
    let copy = path.join(UNFINISHED_COPY);
    create_durable_folder(&copy)?;
    owner::hand_over(path, [copy.clone()])?;
    Ok(copy)
}

/// Marks the copy as complete, so that the next [`Folder::open`] replaces the store with it. Both
/// the store and the copy must be closed.
pub(super) fn finish_copy(path: &Path) -> io::Result<()> {
    let copy = path.join(UNFINISHED_COPY);
    for name in ["db", RECORDS_FOLDER] {
        let keep_mode = |old: fs::Metadata| fs::set_permissions(copy.join(name), old.permissions());
        ignore_not_found(fs::metadata(path.join(name)).and_then(keep_mode))?;
    }
    sync_all_in(&copy)?;
    fs::rename(copy, path.join(FINISHED_COPY))?;
    File::open(path)?.sync_all()
}

/// Replaces the store's files with those of a complete copy, if there is one. The folder may be a
/// mount point, so it cannot be renamed as a whole. Each step is safe to repeat after a crash.
fn adopt_finished_copy(path: &Path) -> io::Result<()> {
    let copy = path.join(FINISHED_COPY);
    if copy.join("db").exists() {
        remove_folder(&path.join("blobs"))?;
        remove_folder(&path.join(RECORDS_FOLDER))?;
        remove_files(path, |name| name.starts_with("snap."))?;
        File::open(path)?.sync_all()?;
        fs::rename(copy.join("db"), path.join("db"))?;
        File::open(&copy)?.sync_all()?;
    }
    if copy.exists() {
        for entry in fs::read_dir(&copy)? {
            let entry = entry?;
            fs::rename(entry.path(), path.join(entry.file_name()))?;
        }
        File::open(path)?.sync_all()?;
        fs::remove_dir(copy)?;
    }
    Ok(())
}

/// Removes a snapshot that sled was writing when it was cut off. sled would take it for a whole one.
fn remove_unfinished_snapshots(path: &Path) -> io::Result<()> {
    remove_files(path, |name| {
        name.starts_with("snap.") && name.ends_with(".generating")
    })
}

fn remove_files(path: &Path, matches: impl Fn(&str) -> bool) -> io::Result<()> {
    for file in list_folder(path)? {
        if matches(&file.file_name().unwrap_or_default().to_string_lossy()) {
            fs::remove_file(file)?;
        }
    }
    Ok(())
}

fn list_folder(path: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect()
}

pub(super) fn remove_folder(path: &Path) -> io::Result<()> {
    ignore_not_found(fs::remove_dir_all(path))
}

fn sync_all_in(path: &Path) -> io::Result<()> {
    for file in list_folder(path)? {
        if file.is_file() {
            // sled removes old snapshots in the background, so a listed file may be gone.
            ignore_not_found(File::open(file).and_then(|file| file.sync_all()))?;
        }
    }
    File::open(path)?.sync_all()
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Opens the database. It fails with [`Cause::InUse`] while sled's internal lock is held, which can
/// outlast the handle of the previous user.
fn open_sled(path: &Path) -> Result<sled::Db, Cause> {
    let open = || {
        sled::Config::new()
            .path(path)
            .cache_capacity(CACHE_SIZE.0)
            .open()
    };
    match panic::catch_unwind(open) {
        Ok(Ok(tree)) => Ok(tree),
        Ok(Err(sled::Error::Io(error))) if error.raw_os_error().is_some() => Err(error.into()),
        // A held lock is the only I/O error of kind `Other` that opening returns in sled 0.34.7.
        Ok(Err(sled::Error::Io(error))) if error.kind() == io::ErrorKind::Other => {
            Err(Cause::InUse)
        }
        Ok(Err(_)) | Err(_) => Err(Cause::Damaged),
    }
}

/// Repeats `attempt` for as long as it fails with [`Cause::InUse`], until `timeout` has passed.
fn retry_while_locked<T>(
    timeout: Duration,
    mut attempt: impl FnMut() -> Result<T, Cause>,
) -> Result<T, Cause> {
    let deadline = Instant::now() + timeout;
    loop {
        match attempt() {
            Err(Cause::InUse) if Instant::now() < deadline => thread::sleep(LOCK_POLL_INTERVAL),
            result => return result,
        }
    }
}
