//! sled's folder: taking turns at it, and making what sled wrote durable.

use std::{
    fs::{self, File, TryLockError},
    panic,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, bail};
use nix::sys::statvfs::fstatvfs;
use snugfit_proto::{Bytes, create_durable_folder};

use super::format::{FORMAT, FORMAT_KEY};

const CACHE: Bytes = Bytes::mib(64);
const LOCK_POLL: Duration = Duration::from_millis(10);
const IN_USE: &str = "another process has it open; if that is a collector, use --collector URL";

pub(super) struct Folder {
    pub(super) tree: sled::Db,
    /// sled's file `db`.
    log: File,
    /// Last, so that the next in line gets its turn only after sled has closed.
    _turn: File,
}

impl Folder {
    pub(super) fn open(path: &Path, patience: Duration) -> anyhow::Result<Self> {
        let deadline = Instant::now() + patience;
        create_durable_folder(path)?;
        // sled writes its first files before it locks, so it cannot settle a race to create them.
        let turn = File::create(path.join("lock"))?;
        wait_until(deadline, || match turn.try_lock() {
            Ok(()) => Ok(Some(())),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        })?;
        let tree = wait_until(deadline, || open_sled(path))?;
        let folder = Self { tree, log: File::open(path.join("db"))?, _turn: turn };

        match folder.tree.get(FORMAT_KEY)?.as_deref() {
            Some([FORMAT]) => {}
            None if folder.tree.is_empty() => drop(folder.tree.insert(FORMAT_KEY, &[FORMAT])?),
            None => bail!("it is some other program's sled database; choose another folder"),
            Some(_) => bail!("a later release wrote it; upgrade snugfit"),
        }
        // A writer that died before its sync left records that we would answer as duplicates.
        folder.tree.flush()?;
        for entry in fs::read_dir(path)? {
            File::open(entry?.path()).and_then(|file| file.sync_all()).or_else(ignore_vanished)?;
        }
        File::open(path)?.sync_all()?;
        Ok(folder)
    }

    /// Returns once the batch would survive a power cut.
    pub(super) fn commit(&self, batch: sled::Batch) -> anyhow::Result<()> {
        self.tree.apply_batch(batch)?;
        // sled's flush calls `sync_file_range`, which commits no file metadata.
        self.tree.flush()?;
        Ok(self.log.sync_data()?)
    }

    pub(super) fn free_space(&self) -> anyhow::Result<Bytes> {
        let disk = fstatvfs(&self.log)?;
        Ok(Bytes(disk.blocks_available().saturating_mul(disk.fragment_size())))
    }
}

/// sled removes old snapshots in the background.
fn ignore_vanished(error: std::io::Error) -> std::io::Result<()> {
    if error.kind() == std::io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

/// `None` while sled's own lock is held, which can outlive the previous user's handle.
fn open_sled(path: &Path) -> anyhow::Result<Option<sled::Db>> {
    const DAMAGED: &str = "it is damaged; move the folder aside and put a backup in its place";
    let open = || sled::Config::new().path(path).cache_capacity(CACHE.0).open();
    match panic::catch_unwind(open).map_err(|_| anyhow!(DAMAGED))? {
        Ok(tree) => Ok(Some(tree)),
        Err(sled::Error::Io(error)) if error.to_string().contains("acquire lock") => Ok(None),
        Err(sled::Error::Io(error)) => Err(error.into()),
        Err(error) => Err(error).context(DAMAGED),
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
