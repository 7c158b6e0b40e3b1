//! Notices each new cgroup of the memory controller, whoever makes it and wherever.

use std::{
    collections::HashMap,
    fs,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
};

use anyhow::Context;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

use crate::measure::Location;

/// The deepest known layout, Kubernetes's, has its containers at the fourth level.
const MAX_DEPTH: usize = 6;

pub(crate) struct Cgroups {
    root: PathBuf,
    inotify: Inotify,
    folders: HashMap<WatchDescriptor, PathBuf>,
    watches: HashMap<PathBuf, WatchDescriptor>,
    new: Vec<PathBuf>,
}

impl Cgroups {
    /// Those that exist already count as new.
    pub(crate) fn watch() -> anyhow::Result<Self> {
        let [memory] = Location::of("/proc/self", ["memory"]);
        let root = memory.context("no memory cgroup is mounted")?.mount;
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)
            .context("cannot use inotify")?;
        let mut cgroups = Self {
            root: root.clone(),
            inotify,
            folders: HashMap::new(),
            watches: HashMap::new(),
            new: Vec::new(),
        };
        cgroups.add(&root);
        anyhow::ensure!(
            !cgroups.watches.is_empty(),
            "cannot watch {}",
            root.display()
        );
        Ok(cgroups)
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    pub(super) fn take_new(&mut self) -> Vec<PathBuf> {
        while let Ok(events) = self.inotify.read_events() {
            for event in events {
                let path = self
                    .folders
                    .get(&event.wd)
                    .zip(event.name)
                    .map(|(folder, name)| folder.join(name));
                match path {
                    _ if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) => self.start_over(),
                    Some(path) if event.mask.contains(AddWatchFlags::IN_CREATE) => self.add(&path),
                    Some(path) => self.forget(&path),
                    None => {}
                }
            }
        }
        std::mem::take(&mut self.new)
    }

    fn add(&mut self, folder: &Path) {
        let depth = folder
            .strip_prefix(&self.root)
            .map_or(0, |below| below.components().count());
        if depth > MAX_DEPTH || self.watches.contains_key(folder) {
            return;
        }
        let events =
            AddWatchFlags::IN_CREATE | AddWatchFlags::IN_DELETE | AddWatchFlags::IN_ONLYDIR;
        if let Ok(watch) = self.inotify.add_watch(folder, events) {
            self.folders.insert(watch, folder.into());
            self.watches.insert(folder.into(), watch);
        }
        self.new.extend((depth > 0).then(|| folder.to_owned()));
        // After the watch is set, so that none made meanwhile is missed.
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| self.add(&entry.path()));
    }

    /// The kernel keeps a watch on a removed cgroup.
    fn forget(&mut self, folder: &Path) {
        if let Some(watch) = self.watches.remove(folder) {
            self.folders.remove(&watch);
            let _ = self.inotify.rm_watch(watch);
        }
    }

    fn start_over(&mut self) {
        Vec::from_iter(self.watches.keys().cloned())
            .iter()
            .for_each(|folder| self.forget(folder));
        self.add(&self.root.clone());
    }
}
