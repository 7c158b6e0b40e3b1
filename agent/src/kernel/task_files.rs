//! Reads files as a task sees them, in its container and with its user's rights.
//!
//! Any of these calls can hang on a network file system, so they belong on a thread of their own.

use std::{
    fs::File,
    io::Read,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use nix::unistd::{Gid, Pid, Uid, setfsgid, setfsuid};
use rustix::fs::{Dir, FileType, Mode, OFlags, ResolveFlags, fstat, open, openat2};
use snugfit_proto::Bytes;

use super::{
    Kernel,
    file::{decode, read},
};

/// A size is unknown if it would take more files than this to add it up.
const MAX_FILES: usize = 100_000;

pub(crate) struct TaskFiles {
    root: OwnedFd,
    /// The lines of the process's `mountinfo`.
    pub(crate) mounts: String,
}

impl TaskFiles {
    /// Gives the calling thread the file rights of a process's user, for good, if the agent may
    /// change its user. The task chooses the paths, and a file server may refuse root.
    pub(crate) fn enter(kernel: &Kernel, pid: Pid) -> Option<Self> {
        let process = kernel.process(pid);
        let as_folder = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let files = Self {
            root: open(process.path("root"), as_folder, Mode::empty()).ok()?,
            mounts: read(process.path("mountinfo")).unwrap_or_default(),
        };
        let (user, group) = (process.user()?, process.group()?);
        if Uid::effective().is_root() {
            setfsgid(Gid::from_raw(group));
            setfsuid(user);
        }
        Some(files)
    }

    /// Opens a path without reading it. Links lead to the task's files, and not to the agent's.
    fn open(&self, path: &Path, flags: OFlags) -> Option<OwnedFd> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        openat2(
            &self.root,
            path,
            flags | OFlags::CLOEXEC,
            Mode::empty(),
            resolve,
        )
        .ok()
    }

    fn kind_and_size(&self, path: &Path) -> Option<(FileType, Bytes)> {
        let status = fstat(self.open(path, OFlags::PATH)?).ok()?;
        let size = Bytes(status.st_size.unsigned_abs());
        Some((FileType::from_raw_mode(status.st_mode), size))
    }

    pub(crate) fn exists(&self, path: &Path) -> bool {
        self.kind_and_size(path).is_some()
    }

    /// Returns at most the first `limit` bytes of a regular file.
    pub(crate) fn read(&self, path: &Path, limit: Bytes) -> Option<String> {
        if self.kind_and_size(path)?.0 != FileType::RegularFile {
            return None;
        }
        let file = File::from(self.open(path, OFlags::NONBLOCK | OFlags::NOCTTY)?);
        let mut bytes = Vec::new();
        file.take(limit.0).read_to_end(&mut bytes).ok()?;
        Some(decode(&bytes))
    }

    /// Returns the total size of some files and folders, unless any of them cannot be read.
    pub(crate) fn total_size(&self, mut paths: Vec<PathBuf>) -> Option<Bytes> {
        let (mut total, mut found) = (Bytes(0), paths.len());
        while let Some(path) = paths.pop() {
            let (kind, size) = self.kind_and_size(&path)?;
            if kind != FileType::Directory {
                total = total + size;
                continue;
            }
            for entry in Dir::new(self.open(&path, OFlags::DIRECTORY)?).ok()? {
                let name = entry.ok()?.file_name().to_str().ok()?.to_owned();
                if name != "." && name != ".." {
                    paths.push(path.join(name));
                    found += 1;
                }
                if found > MAX_FILES {
                    return None;
                }
            }
        }
        Some(total)
    }
}
