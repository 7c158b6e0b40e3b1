//! The reasons why a cgroup cannot be used.

use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub(crate) enum CgroupError {
    #[error("no memory cgroup is mounted")]
    NotMounted,
    #[error("a cgroup below {} would escape its limit", .0.display())]
    NotHierarchical(PathBuf),
    #[error("cgroups below {} have no memory controller", .0.display())]
    NoMemoryController(PathBuf),
    #[error("cannot create {}: {}", .0.display(), .1)]
    Create(PathBuf, io::Error),
    #[error(transparent)]
    OpenJoinFile(io::Error),
    #[error("{} has no memory counters", .0.display())]
    NoMemoryCounters(PathBuf),
    #[error("the kernel refused to move the task")]
    JoinRefused,
    #[error("cannot use inotify: {0}")]
    Inotify(nix::Error),
    #[error("cannot watch {}", .0.display())]
    Watch(PathBuf),
}
