//! The folder under which the kernel's files are found.

use std::{
    fmt::{self, Write},
    path::PathBuf,
    sync::Arc,
};

/// The capacity that holds every path in /proc that a sample reads, so that building a path takes
/// one allocation.
const PATH_CAPACITY: usize = 64;

/// A handle to /proc, /sys and the cgroup mounts. It is cheap to clone.
///
/// System calls that take a process id do not go through the root folder. Tests therefore give
/// their processes ids that no real process can have, and those calls fail as they would for a
/// process that has exited.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    /// The text that is put before every absolute path. It is empty for the real kernel.
    root: Arc<str>,
}

impl Kernel {
    /// Returns the kernel that this process runs on.
    pub(crate) fn host() -> Self {
        Self { root: "".into() }
    }

    /// Returns a kernel whose files are read from below `root`.
    #[cfg(test)]
    pub(super) fn with_root(root: &str) -> Self {
        Self { root: root.into() }
    }

    /// Returns the location of an absolute path, such as `/proc/meminfo`, below the root folder.
    pub(super) fn path(&self, absolute: impl fmt::Display) -> PathBuf {
        let mut path = String::with_capacity(self.root.len() + PATH_CAPACITY);
        path.push_str(&self.root);
        // Writing to a string cannot fail.
        let _ = write!(path, "{absolute}");
        path.into()
    }
}
