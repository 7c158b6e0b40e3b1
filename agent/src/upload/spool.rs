//! The spool is a folder of profiles that are on their way to a store. Each profile is one JSON
//! file, named so that newer files sort later.
//!
//! - `<uuid>.json` was written while no collector was set, and only `flush` sends it to one.
//! - `<uuid>.outbound.json` was meant for a collector, and only a collector's receipt removes it.
//! - `*.tmp` is being written. After a minute its writer is assumed dead and it counts as written.
//! - `rejected/` holds damaged and refused files, so that they neither block the rest nor vanish.

use std::{
    fs::{self, DirEntry, File},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use snugfit_proto::{Home, JsonError, Profile, Receipt, Store, StoreError, fresh_uuid};

use super::{error::UploadError, unsynced_file::UnsyncedFile};

/// Batches are small, so that a backlog shrinks even when every delivery is cut short.
const BATCH_SIZE: usize = 100;
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
/// No more than this is read from a file. It is several times the size of the largest profile.
const MAX_FILE_BYTES: u64 = 256 * 1024;
/// The spool keeps this many outbound profiles, which take about 100 MB. Profiles that were written
/// without a collector do not count, and are never dropped.
const MAX_OUTBOUND: usize = 20_000;
const OUTBOUND_SUFFIX: &str = ".outbound";

/// Where a profile was meant to go when it was written.
#[derive(Clone, Copy, Debug)]
pub enum Destination {
    ThisMachine,
    Collector,
}

impl Destination {
    /// Returns the destination that applies when `collector` is the configured collector.
    pub fn given(collector: Option<&str>) -> Self {
        match collector {
            Some(_) => Self::Collector,
            None => Self::ThisMachine,
        }
    }
}

/// Which files leave the spool once the store has acknowledged them.
#[derive(Clone, Copy, Debug)]
pub enum Removal {
    All,
    ExceptOutbound,
    Nothing,
}

impl Removal {
    fn applies_to(self, path: &Path) -> bool {
        match self {
            Self::All => true,
            Self::ExceptOutbound => !is_outbound(path),
            Self::Nothing => false,
        }
    }
}

/// The result of sending the spool's profiles to a store.
#[derive(Debug, Default)]
pub struct Delivery {
    /// The number of profiles that the store accepted.
    pub acknowledged: usize,
    /// A message for the user about each profile that did not reach the store.
    pub problems: Vec<String>,
}

/// The folder in which profiles wait until a store has accepted them.
pub struct Spool(PathBuf);

impl Spool {
    /// Returns the spool in `home`. Its folder is created when the first profile is saved.
    pub fn of(home: &Home) -> Self {
        Self(home.spool())
    }

    /// Returns the spool in the home folder that the environment names.
    pub(crate) fn from_env() -> Result<Self, UploadError> {
        Ok(Self::of(&Home::from_env().map_err(UploadError::NoHome)?))
    }

    /// Saves a profile, and returns its file once that file would survive a power cut.
    pub fn put(&self, profile: &Profile, destination: Destination) -> anyhow::Result<PathBuf> {
        self.write(profile, destination)?.sync()
    }

    /// Saves a profile without waiting for the disk. Readers see the file from then on.
    pub(crate) fn write(
        &self,
        profile: &Profile,
        destination: Destination,
    ) -> anyhow::Result<UnsyncedFile> {
        let suffix = match destination {
            Destination::ThisMachine => "",
            Destination::Collector => OUTBOUND_SUFFIX,
        };
        let path = self.0.join(format!("{}{suffix}.json", fresh_uuid()));
        UnsyncedFile::create(&path, &profile.to_json_line())
            .with_context(|| format!("cannot save the profile in {}", self.0.display()))
    }

    /// Sends the profiles to `store`, newest first. Several processes may do so at once, because a
    /// report that is sent twice is stored once.
    pub fn deliver(&self, store: &dyn Store, removal: Removal) -> Result<Delivery, StoreError> {
        self.deliver_where(store, removal, |_| true)
    }

    /// Sends only the profiles that were meant for a collector. The others may be the only record of
    /// this machine's own history, so they stay where they are.
    pub fn deliver_outbound(&self, collector: &dyn Store) -> Result<Delivery, StoreError> {
        self.deliver_where(collector, Removal::All, is_outbound)
    }

    /// Sends only the file that [`Self::put`] has returned.
    pub fn deliver_file(&self, file: &Path, collector: &dyn Store) -> Result<Delivery, StoreError> {
        self.deliver_where(collector, Removal::All, |path| path == file)
    }

    fn deliver_where(
        &self,
        store: &dyn Store,
        removal: Removal,
        is_selected: impl Fn(&Path) -> bool,
    ) -> Result<Delivery, StoreError> {
        let mut files = self.waiting_files().map_err(|error| {
            StoreError(format!(
                "cannot read the spool in {}: {error}",
                self.0.display()
            ))
        })?;
        files.retain(|path| is_selected(path));
        let error = match self.send(&files, store, removal) {
            Ok(delivery) => return Ok(delivery),
            Err(error) => error,
        };
        let dropped = match removal {
            Removal::All => self.drop_excess_outbound(),
            Removal::ExceptOutbound | Removal::Nothing => 0,
        };
        if dropped == 0 {
            return Err(error);
        }
        Err(StoreError(format!(
            "{error}; the spool is full, so its {dropped} oldest profiles were dropped"
        )))
    }

    /// Removes every profile for which `unwanted` returns true.
    pub fn discard(&self, unwanted: impl Fn(&Profile) -> bool) -> Result<(), StoreError> {
        let cannot_clear = |error: io::Error| {
            StoreError(format!(
                "cannot clear the spool in {}: {error}",
                self.0.display()
            ))
        };
        for path in self.waiting_files().map_err(cannot_clear)? {
            if let Some(profile) = self.load(&path, &mut Vec::new())
                && unwanted(&profile)
            {
                fs::remove_file(&path).map_err(cannot_clear)?;
            }
        }
        Ok(())
    }

    /// Removes the oldest outbound profiles beyond [`MAX_OUTBOUND`], and returns how many.
    fn drop_excess_outbound(&self) -> usize {
        let mut outbound = self.waiting_files().unwrap_or_default();
        outbound.retain(|path| is_outbound(path));
        let mut dropped = 0;
        for path in outbound.iter().rev().skip(MAX_OUTBOUND) {
            if fs::remove_file(path).is_ok() {
                dropped += 1;
            }
        }
        dropped
    }

    fn send(
        &self,
        files: &[PathBuf],
        store: &dyn Store,
        removal: Removal,
    ) -> Result<Delivery, StoreError> {
        let mut delivery = Delivery::default();
        for batch in files.rchunks(BATCH_SIZE) {
            let mut paths = Vec::new();
            let mut profiles = Vec::new();
            for path in batch {
                if let Some(profile) = self.load(path, &mut delivery.problems) {
                    paths.push(path);
                    profiles.push(profile);
                }
            }
            let mut retry_reason = None;
            for (path, receipt) in paths.into_iter().zip(store.report(profiles)?) {
                match receipt {
                    Receipt::Stored | Receipt::Merged | Receipt::Duplicate => {
                        delivery.acknowledged += 1;
                        if removal.applies_to(path) {
                            // A file that cannot be removed is merely sent again.
                            let _ = fs::remove_file(path);
                        }
                    }
                    Receipt::Rejected(reason) => {
                        delivery.problems.push(self.set_aside(path, &reason))
                    }
                    Receipt::Retry(reason) => retry_reason = Some(reason),
                }
            }
            if let Some(reason) = retry_reason {
                return Err(StoreError(UploadError::StoreBusy(reason).to_string()));
            }
        }
        Ok(delivery)
    }

    /// Returns the files that are ready to be sent, oldest first.
    fn waiting_files(&self) -> io::Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(&self.0) {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            Err(error) => return Err(error),
        };
        let mut paths = Vec::new();
        for entry in entries {
            let entry = entry?;
            if is_written(&entry) {
                paths.push(entry.path());
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// Returns the profile in a file. If it cannot be loaded, the reason is added to `problems`.
    fn load(&self, path: &Path, problems: &mut Vec<String>) -> Option<Profile> {
        let json = match read_limited(path) {
            Ok(json) => json,
            // Another process has just delivered the file.
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => {
                problems.push(format!("cannot read {}: {error}", path.display()));
                return None;
            }
        };
        problems.push(match Profile::from_json(&json) {
            Ok(profile) => return Some(profile),
            Err(error @ JsonError::Malformed(_)) => self.set_aside(path, &error.to_string()),
            Err(error @ JsonError::Newer(_)) => format!("left {}: {error}", path.display()),
        });
        None
    }

    /// Moves a file to `rejected/`, and returns a message that tells the user about it.
    fn set_aside(&self, path: &Path, reason: &str) -> String {
        let folder = self.0.join("rejected");
        let target = folder.join(path.file_name().unwrap_or_default());
        if fs::create_dir_all(&folder).is_ok() && fs::rename(path, &target).is_ok() {
            format!("set aside {}: {reason}", target.display())
        } else {
            format!("skipped {}: {reason}", path.display())
        }
    }
}

fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns whether a file holds a profile that nobody is still writing.
fn is_written(entry: &DirEntry) -> bool {
    match entry.path().extension() {
        Some(extension) if extension == "json" => true,
        Some(extension) if extension == "tmp" => {
            age(entry).is_some_and(|age| age > ABANDONED_AFTER)
        }
        _ => false,
    }
}

fn age(entry: &DirEntry) -> Option<Duration> {
    let modified = entry.metadata().ok()?.modified().ok()?;
    modified.elapsed().ok()
}

fn is_outbound(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default();
    stem.as_encoded_bytes()
        .ends_with(OUTBOUND_SUFFIX.as_bytes())
}
