//! Lists the processes in a cgroup.

use std::{fs, path::Path};

use nix::unistd::Pid;

use crate::kernel::file::{parse_pids, read};

/// Returns the processes that are directly in the cgroup at `folder`, or none if it has gone.
pub(crate) fn member_pids(folder: &Path) -> Vec<Pid> {
    parse_pids(&read(folder.join("cgroup.procs")).unwrap_or_default())
}

/// Returns whether the cgroup at `folder` holds the agent, no other process and no child cgroup.
pub(crate) fn holds_only_agent(folder: &Path) -> bool {
    if member_pids(folder) != [Pid::this()] {
        return false;
    }
    let Ok(mut entries) = fs::read_dir(folder) else {
        return false;
    };
    entries.all(|entry| {
        let kind = entry.and_then(|entry| entry.file_type());
        kind.is_ok_and(|kind| !kind.is_dir())
    })
}
