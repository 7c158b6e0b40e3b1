//! A cgroup that we make for the task. It is always below our own, so every limit still binds.

use std::{
    fs::{self, File},
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    process,
};

use anyhow::{Context, ensure};

use super::{Location, Version};
use crate::measure::kernel_file::{KernelFile, read, read_number};

const PREFIX: &str = "snugfit-";
const V1_LIMIT: &str = "memory.limit_in_bytes";

pub(super) struct Enclosure {
    folder: Folder,
    entrance: File,
    limit: Option<MirroredLimit>,
}

impl Enclosure {
    pub(super) fn create(own: &Location) -> anyhow::Result<Self> {
        let parent = &own.folder;
        let entrance = match own.version {
            Version::V1 => {
                let is_nested = read_number(parent.join("memory.use_hierarchy")) == Some(1);
                ensure!(
                    is_nested,
                    "a cgroup below {} would escape its limit",
                    parent.display()
                );
                // Moving one thread skips a lock that costs milliseconds, and a new child has one.
                "tasks"
            }
            Version::V2 => {
                // Switching it on would mean moving every process out of a cgroup that is not ours.
                let enabled = read(parent.join("cgroup.subtree_control")).unwrap_or_default();
                let has_memory = enabled
                    .split_ascii_whitespace()
                    .any(|name| name == "memory");
                ensure!(
                    has_memory,
                    "cgroups below {} have no memory controller",
                    parent.display()
                );
                "cgroup.procs"
            }
        };
        remove_abandoned(parent);
        let path = parent.join(format!("{PREFIX}{}", process::id()));
        fs::create_dir(&path).with_context(|| format!("cannot create {}", path.display()))?;
        let folder = Folder(path);
        let entrance = File::options().write(true).open(folder.0.join(entrance))?;
        let limit = MirroredLimit::between(parent, &folder.0);
        let mut enclosure = Self {
            folder,
            entrance,
            limit,
        };
        enclosure.follow_limit();
        Ok(enclosure)
    }

    pub(super) fn path(&self) -> &Path {
        &self.folder.0
    }

    /// A process that writes `0` here moves in.
    pub(super) fn entrance(&self) -> BorrowedFd<'_> {
        self.entrance.as_fd()
    }

    /// Runtimes size their heaps from the limit on their own cgroup, so ours shows its parent's.
    pub(super) fn follow_limit(&mut self) {
        let Some(MirroredLimit {
            parent,
            own,
            copied,
        }) = &mut self.limit
        else {
            return;
        };
        if let Some(limit) = parent.number().filter(|&limit| *copied != Some(limit)) {
            *copied = own.write(&limit.to_string()).then_some(limit);
        }
    }
}

/// Only for v1. On v2 the parent can only be the root, which has no limit.
struct MirroredLimit {
    parent: KernelFile,
    own: KernelFile,
    copied: Option<u64>,
}

impl MirroredLimit {
    fn between(parent: &Path, own: &Path) -> Option<Self> {
        let own = KernelFile::open_writable(own.join(V1_LIMIT))?;
        Some(Self {
            parent: KernelFile::open(parent.join(V1_LIMIT))?,
            copied: own.number(),
            own,
        })
    }
}

/// Removed on drop. Daemons that the task left behind go back to where they would have been.
struct Folder(PathBuf);

impl Drop for Folder {
    fn drop(&mut self) {
        // More than once, since a daemon may fork while it is being moved.
        for _ in 0..10 {
            if fs::remove_dir(&self.0).is_ok() {
                return;
            }
            for pid in read(self.0.join("cgroup.procs"))
                .unwrap_or_default()
                .lines()
            {
                let _ = fs::write(self.0.with_file_name("cgroup.procs"), pid);
            }
        }
    }
}

/// Clears up after agents that were killed. The kernel refuses to remove a cgroup that is in use.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let owner = name
            .to_str()
            .and_then(|name| name.strip_prefix(PREFIX)?.parse::<u32>().ok());
        if owner
            .is_some_and(|pid| pid == process::id() || !Path::new(&format!("/proc/{pid}")).exists())
        {
            let _ = fs::remove_dir(entry.path());
        }
    }
}
