//! sled's folder: taking turns at it, making what sled wrote durable, and replacing it whole.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    panic,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, bail, ensure};
use nix::sys::statvfs::fstatvfs;
use snugfit_proto::{Bytes, create_durable_folder};

use super::format::{COMMITS_KEY, FORMAT, FORMAT_KEY};

const CACHE: Bytes = Bytes::mib(16);
const LOCK_POLL: Duration = Duration::from_millis(10);
const IN_USE: &str = "another process has it open; if that is a collector, use --collector URL";
const DAMAGED: &str =
    "it is damaged; move the folder aside, and run `snugfit-collector restore` with a backup";
/// A copy that is being made, and one that is complete and has to take the store's place.
pub(super) const UNFINISHED_COPY: &str = "compacting";
const FINISHED_COPY: &str = "compacted";

/// The right to open a folder. sled writes its first files before it locks, so it cannot settle a
/// race to create them.
pub(super) fn take_turn(path: &Path, patience: Duration) -> anyhow::Result<File> {
    create_durable_folder(path)?;
    let turn = File::create(path.join("lock"))?;
    wait_until(Instant::now() + patience, || match turn.try_lock() {
        Ok(()) => Ok(Some(())),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    })?;
    Ok(turn)
}

pub(super) struct Folder {
    pub(super) tree: sled::Db,
    /// sled's file `db`.
    log: File,
    /// Holds a number of commits that the log is known to have had. sled takes damage for the end of
    /// its log, and would otherwise open with records missing.
    witness: File,
}

impl Folder {
    pub(super) fn open(path: &Path, patience: Duration) -> anyhow::Result<Self> {
        if path.join("conf").exists() {
            adopt_finished_copy(path)?;
            remove_folder(&path.join(UNFINISHED_COPY))?;
        }
        let tree = wait_until(Instant::now() + patience, || open_sled(path))?;
        let witness = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path.join("commits"))?;
        let folder = Self {
            tree,
            log: File::open(path.join("db"))?,
            witness,
        };
        let format = panic::catch_unwind(panic::AssertUnwindSafe(|| folder.tree.get(FORMAT_KEY)));
        match format
            .map_err(|_| anyhow!(DAMAGED))?
            .context(DAMAGED)?
            .as_deref()
        {
            Some([1..=FORMAT]) => {}
            None if folder.tree.is_empty() => {}
            None => bail!("it is some other program's sled database; choose another folder"),
            Some(_) => bail!("a later release wrote it; upgrade snugfit"),
        }
        let mut witnessed = [0; 8];
        folder.witness.read_at(&mut witnessed, 0)?;
        ensure!(
            folder.commits()? >= u64::from_be_bytes(witnessed),
            "{DAMAGED}. To go on without its newest profiles, delete its file `commits`"
        );
        // A writer that died before its sync left records that we would answer as duplicates.
        folder.tree.flush()?;
        sync_all_in(path)?;
        Ok(folder)
    }

    fn commits(&self) -> anyhow::Result<u64> {
        self.tree
            .get(COMMITS_KEY)?
            .map_or(Ok(0), |count| Ok(u64::from_be_bytes((*count).try_into()?)))
    }

    /// Returns once the batch would survive a power cut.
    pub(super) fn commit(&self, mut batch: sled::Batch) -> anyhow::Result<()> {
        let commits = (self.commits()? + 1).to_be_bytes();
        batch.insert(COMMITS_KEY, &commits);
        // Only now, so that a store which was just read still opens in the release that wrote it.
        batch.insert(FORMAT_KEY, &[FORMAT]);
        self.tree.apply_batch(batch)?;
        // sled's flush calls `sync_file_range`, which commits no file metadata.
        self.tree.flush()?;
        self.log.sync_data()?;
        ensure!(self.log.metadata()?.nlink() > 0, "its files were deleted");
        // It needs no sync, since an older number is true too.
        Ok(self.witness.write_all_at(&commits, 0)?)
    }

    pub(super) fn free_space(&self) -> anyhow::Result<Bytes> {
        let disk = fstatvfs(&self.log)?;
        Ok(Bytes(
            disk.blocks_available().saturating_mul(disk.fragment_size()),
        ))
    }
}

/// From here on, the next [`Folder::open`] gives the copy. Both have to be closed.
pub(super) fn finish_copy(path: &Path) -> io::Result<()> {
    sync_all_in(&path.join(UNFINISHED_COPY))?;
    fs::rename(path.join(UNFINISHED_COPY), path.join(FINISHED_COPY))?;
    File::open(path)?.sync_all()
}

/// The folder itself may be a mount point, so its files are replaced. Each step can be repeated.
fn adopt_finished_copy(path: &Path) -> io::Result<()> {
    let copy = path.join(FINISHED_COPY);
    if copy.join("db").exists() {
        remove_folder(&path.join("blobs"))?;
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b"snap.") {
                fs::remove_file(entry.path())?;
            }
        }
        File::open(path)?.sync_all()?;
        fs::rename(copy.join("db"), path.join("db"))?;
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

pub(super) fn remove_folder(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path).or_else(ignore_vanished)
}

fn sync_all_in(path: &Path) -> io::Result<()> {
    for entry in fs::read_dir(path)? {
        let file = entry?.path();
        // sled removes old snapshots in the background.
        if file.is_file() {
            File::open(file)
                .and_then(|file| file.sync_all())
                .or_else(ignore_vanished)?;
        }
    }
    File::open(path)?.sync_all()
}

fn ignore_vanished(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::NotFound {
        Ok(())
    } else {
        Err(error)
    }
}

/// `None` while sled's own lock is held, which can outlive the previous user's handle.
fn open_sled(path: &Path) -> anyhow::Result<Option<sled::Db>> {
    let open = || {
        sled::Config::new()
            .path(path)
            .cache_capacity(CACHE.0)
            .open()
    };
    match panic::catch_unwind(open).map_err(|_| anyhow!(DAMAGED))? {
        Ok(tree) => Ok(Some(tree)),
        Err(sled::Error::Io(error)) if error.to_string().contains("acquire lock") => Ok(None),
        Err(sled::Error::Io(error)) if error.raw_os_error().is_some() => Err(error.into()),
        Err(_) => bail!(DAMAGED),
    }
}

fn wait_until<T>(
    deadline: Instant,
    mut attempt: impl FnMut() -> anyhow::Result<Option<T>>,
) -> anyhow::Result<T> {
    loop {
        match attempt()? {
            Some(value) => return Ok(value),
            None if Instant::now() >= deadline => bail!(IN_USE),
            None => thread::sleep(LOCK_POLL),
        }
    }
}
