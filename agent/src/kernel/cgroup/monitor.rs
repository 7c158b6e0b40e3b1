//! Notices each new cgroup of the memory controller, whichever program creates it.

use std::{
    collections::HashMap,
    mem,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};

use super::{error::CgroupError, location::Membership};
use crate::kernel::{file::entries, root::Kernel};

/// Cgroups below this depth are ignored. The deepest known layout, that of Kubernetes, has its
/// containers at the fourth level.
const MAX_DEPTH: usize = 6;

/// An inotify watch on every folder in the memory controller's hierarchy.
pub(crate) struct CgroupMonitor {
    root: PathBuf,
    inotify: Inotify,
    folders: HashMap<WatchDescriptor, PathBuf>,
    watches: HashMap<PathBuf, WatchDescriptor>,
    unreported: Vec<PathBuf>,
}

impl CgroupMonitor {
    /// Starts watching. The cgroups that already exist are reported as new.
    pub(crate) fn new(kernel: &Kernel) -> Result<Self, CgroupError> {
        let memory = Membership::for_agent(kernel).locate("memory");
        let root = memory.ok_or(CgroupError::NotMounted)?.mount;
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)
            .map_err(CgroupError::Inotify)?;
        let mut monitor = Self {
            root: root.clone(),
            inotify,
            folders: HashMap::new(),
            watches: HashMap::new(),
            unreported: Vec::new(),
        };
        monitor.watch_recursively(&root);
        if monitor.watches.is_empty() {
            return Err(CgroupError::Watch(root));
        }
        Ok(monitor)
    }

    /// Returns a descriptor that becomes readable when a cgroup is created or removed.
    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    /// Returns the folders of the cgroups that have been created since the previous call.
    pub(crate) fn take_new(&mut self) -> Vec<PathBuf> {
        while let Ok(events) = self.inotify.read_events() {
            for event in events {
                self.handle(event);
            }
        }
        mem::take(&mut self.unreported)
    }

    fn handle(&mut self, event: InotifyEvent) {
        if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
            self.rescan();
            return;
        }
        let (Some(parent), Some(name)) = (self.folders.get(&event.wd), event.name) else {
            return;
        };
        let folder = parent.join(name);
        if event.mask.contains(AddWatchFlags::IN_CREATE) {
            self.watch_recursively(&folder);
        } else {
            self.unwatch(&folder);
        }
    }

    fn watch_recursively(&mut self, folder: &Path) {
        let depth = match folder.strip_prefix(&self.root) {
            Ok(relative) => relative.components().count(),
            Err(_) => 0,
        };
        if depth > MAX_DEPTH || self.watches.contains_key(folder) {
            return;
        }
        let events =
            AddWatchFlags::IN_CREATE | AddWatchFlags::IN_DELETE | AddWatchFlags::IN_ONLYDIR;
        if let Ok(watch) = self.inotify.add_watch(folder, events) {
            self.folders.insert(watch, folder.into());
            self.watches.insert(folder.into(), watch);
        }
        if depth > 0 {
            self.unreported.push(folder.into());
        }
        // The children are listed after the watch is set, so that none is created unnoticed.
        for entry in entries(folder) {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.watch_recursively(&entry.path());
            }
        }
    }

    /// Removes the watch on a folder. The kernel does not do so itself when a cgroup is removed.
    fn unwatch(&mut self, folder: &Path) {
        if let Some(watch) = self.watches.remove(folder) {
            self.folders.remove(&watch);
            let _ = self.inotify.rm_watch(watch);
        }
    }

    /// Sets every watch again and reports every cgroup as new, because events have been lost.
    fn rescan(&mut self) {
        for (_, watch) in self.watches.drain() {
            let _ = self.inotify.rm_watch(watch);
        }
        self.folders.clear();
        self.watch_recursively(&self.root.clone());
    }
}
