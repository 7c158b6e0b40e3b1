//! Profiles on their way to a store: one JSON file each, named so that newer ones sort later.
//!
//! - `<uuid>.json` was written with no collector set.
//! - `<uuid>.outbound.json` was meant for a collector, and only a collector's receipt removes it.
//! - `*.tmp` is being written. One that is a minute old has lost its writer, and counts as written.
//! - `rejected/` holds what is damaged or was refused, so that it neither blocks nor vanishes.

use std::{
    fs::{self, DirEntry, File},
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use snugfit_proto::{
    Home, JsonError, Profile, Receipt, Store, StoreError, create_durable_folder, fresh_uuid,
};

/// Small enough that a backlog shrinks even when each delivery is cut short.
const BATCH: usize = 100;
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
/// Several times the largest valid profile.
const MAX_FILE_BYTES: u64 = 256 * 1024;
/// About 100 MB. Those with no collector to go to do not count, and are never dropped.
const MAX_OUTBOUND: usize = 20_000;
const OUTBOUND: &str = ".outbound";

/// Where a profile was meant to go when it was written.
#[derive(Clone, Copy, Debug)]
pub enum Destination {
    ThisMachine,
    Collector,
}

impl Destination {
    pub fn given(collector: Option<&str>) -> Self {
        if collector.is_some() {
            Self::Collector
        } else {
            Self::ThisMachine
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

#[derive(Debug, Default)]
pub struct Delivery {
    pub acknowledged: usize,
    /// What kept other profiles from the store, ready to print.
    pub problems: Vec<String>,
}

pub struct Spool(PathBuf);

impl Spool {
    pub fn of(home: &Home) -> Self {
        Self(home.spool())
    }

    /// Gives the new file, once it would survive a power cut.
    pub fn put(&self, profile: &Profile, destination: Destination) -> anyhow::Result<PathBuf> {
        let mark = match destination {
            Destination::ThisMachine => "",
            Destination::Collector => OUTBOUND,
        };
        let path = self.0.join(format!("{}{mark}.json", fresh_uuid()));
        let temporary = path.with_extension("tmp");
        let write = || {
            create_durable_folder(&self.0)?;
            let mut file = File::create_new(&temporary)?;
            file.write_all(profile.to_json_line().as_bytes())?;
            file.sync_all()?;
            fs::rename(&temporary, &path)?;
            File::open(&self.0)?.sync_all()
        };
        write()
            .map(|()| path.clone())
            .inspect_err(|_| drop(fs::remove_file(&temporary)))
            .with_context(|| format!("cannot save the profile in {}", self.0.display()))
    }

    /// Sends the profiles to `store`, newest first. Several processes may do so at once, since a
    /// report that is sent twice is stored once.
    pub fn deliver(&self, store: &dyn Store, removal: Removal) -> Result<Delivery, StoreError> {
        let waiting = self.waiting().map_err(|error| {
            StoreError(format!(
                "cannot read the spool in {}: {error}",
                self.0.display()
            ))
        })?;
        self.send(&waiting, store, removal)
            .map_err(|error| match self.drop_beyond_cap(removal) {
                0 => error,
                dropped => StoreError(format!(
                    "{error}; the spool is full, so its {dropped} oldest profiles were dropped"
                )),
            })
    }

    /// Removes the profiles that are `unwanted`.
    pub fn discard(&self, unwanted: impl Fn(&Profile) -> bool) -> Result<(), StoreError> {
        let discard = || {
            let is_unwanted = |path: &PathBuf| {
                self.load(path, &mut Delivery::default())
                    .is_some_and(|own| unwanted(&own))
            };
            self.waiting()?
                .into_iter()
                .filter(is_unwanted)
                .try_for_each(fs::remove_file)
        };
        discard().map_err(|error| {
            StoreError(format!(
                "cannot clear the spool in {}: {error}",
                self.0.display()
            ))
        })
    }

    fn drop_beyond_cap(&self, removal: Removal) -> usize {
        let mut outbound = self.waiting().unwrap_or_default();
        outbound.retain(|path| is_outbound(path) && matches!(removal, Removal::All));
        outbound
            .iter()
            .rev()
            .skip(MAX_OUTBOUND)
            .filter(|path| fs::remove_file(path).is_ok())
            .count()
    }

    fn send(
        &self,
        waiting: &[PathBuf],
        store: &dyn Store,
        removal: Removal,
    ) -> Result<Delivery, StoreError> {
        let mut delivery = Delivery::default();
        for files in waiting.rchunks(BATCH) {
            let (paths, profiles): (Vec<_>, Vec<_>) = files
                .iter()
                .filter_map(|path| Some((path, self.load(path, &mut delivery)?)))
                .unzip();
            let mut retry = None;
            for (path, receipt) in paths.into_iter().zip(store.report(profiles)?) {
                match receipt {
                    Receipt::Stored | Receipt::Merged | Receipt::Duplicate => {
                        delivery.acknowledged += 1;
                        remove(path, removal);
                    }
                    Receipt::Rejected(why) => delivery.problems.push(self.set_aside(path, &why)),
                    Receipt::Retry(why) => retry = Some(why),
                }
            }
            if let Some(why) = retry {
                return Err(StoreError(format!(
                    "the store cannot take profiles now: {why}"
                )));
            }
        }
        Ok(delivery)
    }

    /// Oldest first.
    fn waiting(&self) -> io::Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        let mut paths: Vec<_> = entries
            .into_iter()
            .filter(is_written)
            .map(|e| e.path())
            .collect();
        paths.sort();
        Ok(paths)
    }

    fn load(&self, path: &Path, delivery: &mut Delivery) -> Option<Profile> {
        let mut json = Vec::new();
        let read = File::open(path).and_then(|f| f.take(MAX_FILE_BYTES).read_to_end(&mut json));
        let problem = match read.map(|_| Profile::from_json(&json)) {
            Ok(Ok(profile)) => return Some(profile),
            Ok(Err(error @ JsonError::Malformed(_))) => self.set_aside(path, &error.to_string()),
            Ok(Err(error @ JsonError::Newer(_))) => format!("left {}: {error}", path.display()),
            // Another process has just delivered it.
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => format!("cannot read {}: {error}", path.display()),
        };
        delivery.problems.push(problem);
        None
    }

    fn set_aside(&self, path: &Path, reason: &str) -> String {
        let folder = self.0.join("rejected");
        let target = folder.join(path.file_name().unwrap_or_default());
        match fs::create_dir_all(&folder).and_then(|()| fs::rename(path, &target)) {
            Ok(()) => format!("set aside {}: {reason}", target.display()),
            Err(_) => format!("skipped {}: {reason}", path.display()),
        }
    }
}

fn is_written(entry: &DirEntry) -> bool {
    let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    match entry
        .path()
        .extension()
        .and_then(|extension| extension.to_str())
    {
        Some("json") => true,
        Some("tmp") => age().is_some_and(|age| age > ABANDONED_AFTER),
        _ => false,
    }
}

fn is_outbound(path: &Path) -> bool {
    path.file_stem()
        .is_some_and(|stem| stem.to_string_lossy().ends_with(OUTBOUND))
}

fn remove(path: &Path, removal: Removal) {
    let leaves = match removal {
        Removal::All => true,
        Removal::ExceptOutbound => !is_outbound(path),
        Removal::Nothing => false,
    };
    if leaves {
        // A file that stays is only sent again.
        let _ = fs::remove_file(path);
    }
}
