//! Evicts a command's files from the page cache before a trial.
//!
//! A cached page is charged to the cgroup that read it first. A trial would use the pages of the
//! first run free of charge, and so would not thrash under a limit that is too low for them.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use nix::{
    fcntl::{OFlag, PosixFadviseAdvice, posix_fadvise},
    unistd::Pid,
};
use snugfit_proto::Bytes;

use super::processes;

/// At most this many files are remembered, so that a command which walks a whole disk costs little.
const MAX_FILES: usize = 50_000;
/// The files in these folders are not on a disk, and opening one can have side effects.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

/// The files that a command was seen to use.
#[derive(Default)]
pub(super) struct UsedFiles {
    paths: BTreeSet<PathBuf>,
    /// The programs and libraries among the files. Other processes share them, so they stay cached.
    code: BTreeSet<PathBuf>,
}

impl UsedFiles {
    /// Adds the files that a command's arguments name, which it may open too briefly to be seen.
    pub(super) fn add_arguments(&mut self, arguments: &[impl AsRef<Path>]) {
        for argument in arguments {
            if let Ok(path) = fs::canonicalize(argument) {
                self.add(path);
            }
        }
    }

    /// Adds the files that the processes below `root` have open or mapped at this moment.
    pub(super) fn scan(&mut self, root: Pid) {
        for pid in processes::descendants(root) {
            for descriptor in processes::entries(Path::new(&format!("/proc/{pid}/fd"))) {
                if let Ok(path) = fs::read_link(descriptor) {
                    self.add(path);
                }
            }
            let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
            for line in maps.split(|&byte| byte == b'\n') {
                // No field before the path holds a slash, and only the permissions can hold an `x`.
                let Some(start) = line.iter().position(|&byte| byte == b'/') else {
                    continue;
                };
                let (fields, path) = line.split_at(start);
                let path = PathBuf::from(OsStr::from_bytes(path));
                if fields.contains(&b'x') {
                    self.code.insert(path);
                } else {
                    self.add(path);
                }
            }
        }
    }

    /// Asks the kernel to drop the files from the cache, and returns their total size.
    pub(super) fn evict(&self) -> Bytes {
        let files = self.paths.difference(&self.code);
        files.filter_map(|path| evict_file(path)).sum()
    }

    fn add(&mut self, path: PathBuf) {
        let is_kernel_file = KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder));
        if path.is_absolute() && !is_kernel_file && self.paths.len() < MAX_FILES {
            self.paths.insert(path);
        }
    }
}

/// Returns the file's size, or `None` if it is not a regular file that can be evicted.
fn evict_file(path: &Path) -> Option<Bytes> {
    let metadata = fs::symlink_metadata(path).ok()?;
    if !metadata.is_file() {
        return None;
    }
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW;
    let mut options = File::options();
    let file = options
        .read(true)
        .custom_flags(flags.bits())
        .open(path)
        .ok()?;
    // The kernel drops only the pages that are already on the disk.
    let _ = file.sync_data();
    posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).ok()?;
    Some(Bytes(metadata.len()))
}
