//! Finds a node's drivers. Any program may be one, but each keeps a log open in the node's folder of
//! logs, under a name such as `python-core-driver-ID_PID.log`.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs, mem,
    path::PathBuf,
    time::{Duration, Instant, SystemTime},
};

use nix::unistd::Pid;

use super::processes::is_rays_own;
use crate::kernel::{
    Kernel,
    file::{entries, name_as_text},
    process::Process,
};

/// An old node has many thousands of logs, so the pause after a listing is this many times its length.
const PAUSE_FACTOR: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct DriverFinder {
    folder: PathBuf,
    /// The time at which the folder had last changed when it was listed.
    listed_version: Option<SystemTime>,
    next_listing: Instant,
    known_logs: BTreeSet<OsString>,
}

impl DriverFinder {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            listed_version: None,
            next_listing: Instant::now(),
            known_logs: BTreeSet::new(),
        }
    }

    pub(super) fn take_new(&mut self, kernel: &Kernel) -> Vec<Process> {
        let logs = self.take_new_logs();
        if logs.is_empty() {
            return Vec::new();
        }
        // A log may be that of a driver which has ended, and whose id another process now has.
        let is_driver = |process: &Process| {
            let reader = kernel.process(process.pid);
            let log = reader.own_id().and_then(|id| logs.get(&id));
            log.is_some_and(|log| reader.has_file_open(log)) && !is_rays_own(kernel, process)
        };
        kernel.processes().filter(is_driver).collect()
    }

    /// Returns the names of the new logs, by the id that their driver has in its own container.
    fn take_new_logs(&mut self) -> BTreeMap<Pid, OsString> {
        let mut logs = BTreeMap::new();
        if Instant::now() < self.next_listing {
            return logs;
        }
        let version = fs::metadata(&self.folder)
            .and_then(|folder| folder.modified())
            .ok();
        if version == self.listed_version {
            return logs;
        }
        self.listed_version = version;
        let started = Instant::now();
        let earlier = mem::take(&mut self.known_logs);
        for entry in entries(&self.folder) {
            let name = entry.file_name();
            if let Some(id) = driver_id(&name_as_text(&name)) {
                if !earlier.contains(&name) {
                    logs.insert(id, name.clone());
                }
                self.known_logs.insert(name);
            }
        }
        self.next_listing = started + (started.elapsed() * PAUSE_FACTOR).min(LONGEST_PAUSE);
        logs
    }
}

fn driver_id(log_name: &str) -> Option<Pid> {
    let (_language, rest) = log_name.split_once("-core-driver-")?;
    let (_job, id) = rest.strip_suffix(".log")?.rsplit_once('_')?;
    Some(Pid::from_raw(id.parse().ok()?))
}
