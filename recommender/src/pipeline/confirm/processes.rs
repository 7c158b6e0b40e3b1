//! Lists and kills the processes of a run. A process may end at any moment, so a file that cannot
//! be read counts as empty.

use std::{
    fs,
    path::{Path, PathBuf},
};

use nix::{
    sys::signal::{self, Signal},
    unistd::Pid,
};

/// Returns the processes below `root`, without `root` itself.
pub(super) fn descendants(root: Pid) -> Vec<Pid> {
    let mut found = Vec::new();
    let mut unvisited = vec![root];
    while let Some(pid) = unvisited.pop() {
        for thread in entries(Path::new(&format!("/proc/{pid}/task"))) {
            let children = read_pids(&thread.join("children"));
            found.extend(&children);
            unvisited.extend(children);
        }
    }
    found
}

pub(super) fn kill(pids: &[Pid]) {
    for &pid in pids {
        let _ = signal::kill(pid, Signal::SIGKILL);
    }
}

/// Reads a kernel file that lists process ids. A process in another namespace is listed as 0, and
/// is left out because a signal to 0 would go to this process's whole group.
pub(super) fn read_pids(path: &Path) -> Vec<Pid> {
    let text = fs::read_to_string(path).unwrap_or_default();
    let ids = text.split_whitespace().filter_map(|id| id.parse().ok());
    ids.filter(|&id| id > 0).map(Pid::from_raw).collect()
}

/// Returns the paths of the entries of a folder in `/proc` or in a cgroup hierarchy.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    entries.flatten().map(|entry| entry.path()).collect()
}
