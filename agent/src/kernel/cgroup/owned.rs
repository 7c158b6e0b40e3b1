//! A cgroup that the agent creates for a task. It is always a child of the agent's own cgroup, so
//! every limit that binds the agent still binds the task.

use std::{
    fs::{self, File},
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    process,
};

use super::{
    error::CgroupError,
    location::{Location, Version},
    members::member_pids,
};
use crate::kernel::{
    file::{CounterFile, entries, name_as_text, read, read_number},
    root::Kernel,
};

/// The name of each cgroup is this prefix followed by the process id of the agent that created it.
const NAME_PREFIX: &str = "snugfit-";
const V1_LIMIT_FILE: &str = "memory.limit_in_bytes";
/// Removal is tried several times, because a daemon may fork while it is being moved out.
const REMOVAL_ATTEMPTS: usize = 10;

/// A memory cgroup that is removed when this value is dropped.
pub(crate) struct OwnedCgroup {
    folder: RemovedOnDrop,
    join_file: File,
    limit: Option<MirroredLimit>,
}

impl OwnedCgroup {
    pub(crate) fn create(kernel: &Kernel, parent: &Location) -> Result<Self, CgroupError> {
        check_children_are_accounted(parent)?;
        remove_abandoned(kernel, &parent.folder);
        let path = parent
            .folder
            .join(format!("{NAME_PREFIX}{}", process::id()));
        if let Err(error) = fs::create_dir(&path) {
            return Err(CgroupError::Create(path, error));
        }
        let folder = RemovedOnDrop(path);
        let join_name = match parent.version {
            // Moving a single thread avoids a kernel lock that costs milliseconds, and a newly
            // forked child has only one thread.
            Version::V1 => "tasks",
            Version::V2 => "cgroup.procs",
        };
        let join_file = File::options()
            .write(true)
            .open(folder.0.join(join_name))
            .map_err(CgroupError::OpenJoinFile)?;
        let limit = MirroredLimit::open(&parent.folder, &folder.0);
        let mut cgroup = Self {
            folder,
            join_file,
            limit,
        };
        cgroup.mirror_parent_limit();
        Ok(cgroup)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder.0
    }

    /// Returns the file to which a process writes `0` to move itself into the cgroup.
    pub(crate) fn join_file(&self) -> BorrowedFd<'_> {
        self.join_file.as_fd()
    }

    /// Copies the parent's memory limit to this cgroup. Language runtimes size their heaps from the
    /// limit on their own cgroup, and must see the limit that they would see without the agent.
    pub(crate) fn mirror_parent_limit(&mut self) {
        if let Some(mirror) = &mut self.limit
            && let Some(limit) = mirror.parent.read_number()
            && mirror.copied != Some(limit)
        {
            let is_accepted = mirror.child.write(&limit.to_string());
            mirror.copied = is_accepted.then_some(limit);
        }
    }
}

/// Checks that a child of `parent` would have memory counters and stay under the parent's limit.
fn check_children_are_accounted(parent: &Location) -> Result<(), CgroupError> {
    let folder = &parent.folder;
    match parent.version {
        Version::V1 => {
            if read_number(folder.join("memory.use_hierarchy")) != Some(1) {
                return Err(CgroupError::NotHierarchical(folder.clone()));
            }
        }
        Version::V2 => {
            // The agent does not enable the controller, because it would first have to move every
            // process out of a cgroup that it does not own.
            let enabled = read(folder.join("cgroup.subtree_control")).unwrap_or_default();
            if !enabled
                .split_ascii_whitespace()
                .any(|name| name == "memory")
            {
                return Err(CgroupError::NoMemoryController(folder.clone()));
            }
        }
    }
    Ok(())
}

/// The limit files of a v1 cgroup and of its parent. Cgroup v2 needs no copy of the limit, because
/// there the parent can only be the root cgroup, which has no limit.
struct MirroredLimit {
    parent: CounterFile,
    child: CounterFile,
    /// The limit that the child is known to have.
    copied: Option<u64>,
}

impl MirroredLimit {
    fn open(parent: &Path, child: &Path) -> Option<Self> {
        let child = CounterFile::open_writable(child.join(V1_LIMIT_FILE))?;
        Some(Self {
            parent: CounterFile::open(parent.join(V1_LIMIT_FILE))?,
            copied: child.read_number(),
            child,
        })
    }
}

/// A cgroup's folder that is removed on drop. Any daemons that the task left running are first
/// moved to the parent cgroup, where they would have been without the agent.
struct RemovedOnDrop(PathBuf);

impl Drop for RemovedOnDrop {
    fn drop(&mut self) {
        for _ in 0..REMOVAL_ATTEMPTS {
            if fs::remove_dir(&self.0).is_ok() {
                return;
            }
            let parent_members = self.0.with_file_name("cgroup.procs");
            for pid in member_pids(&self.0) {
                let _ = fs::write(&parent_members, pid.to_string());
            }
        }
    }
}

/// Removes the cgroups that killed agents have left below `parent`. This is safe, because the
/// kernel refuses to remove a cgroup that still holds a process.
fn remove_abandoned(kernel: &Kernel, parent: &Path) {
    for entry in entries(parent) {
        let name = name_as_text(&entry.file_name());
        let Some(Ok(creator)) = name.strip_prefix(NAME_PREFIX).map(str::parse::<u32>) else {
            continue;
        };
        // A cgroup with this agent's id was left by an earlier agent that had the same id.
        if creator == process::id() || !kernel.path(format_args!("/proc/{creator}")).exists() {
            let _ = fs::remove_dir(entry.path());
        }
    }
}
