//! This module replaces the text of a file, and nothing else about it: the file keeps its owner, its
//! mode, its access control list and its links, and no one's edit of it is lost.

use std::{
    collections::BTreeSet,
    fs::{self, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use snugfit_proto::open_own_stream;
use tempfile::NamedTempFile;
use xattr::FileExt as _;

use crate::signals;

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(2);

/// The reason why a file was left as it is.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SaveError {
    #[error("it was changed after snugfit had read it; run the command again")]
    Changed,
    #[error("it is read-only; allow writing with `chmod u+w`")]
    ReadOnly,
    #[error("another program keeps it locked; run the command again later")]
    Locked,
    #[error("no new file can be made in its folder: {0}")]
    Folder(io::ErrorKind),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Replaces a file's text as a whole, or leaves the file as it is. It follows symbolic links. If
/// `expected` is given, the file must still hold that text.
pub(crate) fn save(path: &Path, text: &str, expected: Option<&str>) -> Result<(), SaveError> {
    if let Some(stream) = open_own_stream(path) {
        return Ok(stream?.write_all(text.as_bytes())?);
    }
    if path.is_file() {
        let file = LockedFile::open(path, expected)?;
        signals::defer_interrupts(|| file.replace(text))?
    } else if expected.is_some() {
        Err(SaveError::Changed)
    } else if path.exists() || path.is_symlink() {
        // The path is a pipe, a device or a link to a file that does not exist yet. It has no text
        // that could be lost, and it must not be replaced.
        Ok(fs::write(path, text)?)
    } else {
        signals::defer_interrupts(|| create(&std::path::absolute(path)?, text))?
    }
}

fn create(path: &Path, text: &str) -> Result<(), SaveError> {
    let temporary = write_beside(path, text, 0o666)?;
    temporary.as_file().sync_all()?;
    temporary.persist(path).map_err(io::Error::from)?;
    Ok(())
}

fn write_beside(path: &Path, text: &str, mode: u32) -> Result<NamedTempFile, SaveError> {
    let mut temporary = tempfile::Builder::new()
        .prefix(".snugfit-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(path.parent().unwrap_or(path))
        .map_err(|error| SaveError::Folder(error.kind()))?;
    temporary.as_file_mut().write_all(text.as_bytes())?;
    Ok(temporary)
}

/// An existing file that no other call of snugfit writes at the moment.
struct LockedFile<'a> {
    file: File,
    /// The file's path, without symbolic links.
    path: PathBuf,
    expected: Option<&'a str>,
}

impl<'a> LockedFile<'a> {
    fn open(path: &Path, expected: Option<&'a str>) -> Result<Self, SaveError> {
        let path = fs::canonicalize(path)?;
        // Root may write any file, but one without any permission to write is meant to stay as it is.
        if fs::metadata(&path)?.permissions().readonly() {
            return Err(SaveError::ReadOnly);
        }
        // Renaming needs no permission on the file itself, so it is opened to check that permission.
        let file = File::options().write(true).open(&path)?;
        let deadline = Instant::now() + LOCK_TIMEOUT;
        // Some cluster file systems have no locks. There, the comparison of the text has to do.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if Instant::now() >= deadline {
                return Err(SaveError::Locked);
            }
            thread::sleep(LOCK_POLL_INTERVAL);
        }
        Ok(Self {
            file,
            path,
            expected,
        })
    }

    fn replace(&self, text: &str) -> Result<(), SaveError> {
        let temporary = write_beside(&self.path, text, 0o600)?;
        // A new file would be cut off from the other links, and only root can give one away.
        if self.file.metadata()?.nlink() > 1 || self.copy_attributes(temporary.as_file()).is_err() {
            drop(temporary);
            self.check_unchanged()?;
            return Ok(self.overwrite(text.as_bytes())?);
        }
        temporary.as_file().sync_all()?;
        // An editor takes no lock, so the text is compared at the last possible moment.
        self.check_unchanged()?;
        temporary.persist(&self.path).map_err(io::Error::from)?;
        Ok(())
    }

    fn check_unchanged(&self) -> Result<(), SaveError> {
        let Some(expected) = self.expected else {
            return Ok(());
        };
        // If the path names another file by now, this process holds the wrong lock.
        let is_same_file = fs::metadata(&self.path)?.ino() == self.file.metadata()?.ino();
        if is_same_file && fs::read(&self.path)? == expected.as_bytes() {
            Ok(())
        } else {
            Err(SaveError::Changed)
        }
    }

    /// Gives `new` this file's owner, mode and extended attributes, which include its access list.
    fn copy_attributes(&self, new: &File) -> io::Result<()> {
        let old = self.file.metadata()?;
        let created = new.metadata()?;
        if (old.uid(), old.gid()) != (created.uid(), created.gid()) {
            fchown(new, Some(old.uid()), Some(old.gid()))?;
        }
        // A file system that cannot list attributes has none. A new file may have inherited some.
        let lists = [self.file.list_xattr(), new.list_xattr()];
        let names: BTreeSet<_> = lists.into_iter().flatten().flatten().collect();
        for name in names {
            match self.file.get_xattr(&name)? {
                value if value == new.get_xattr(&name)? => {}
                Some(value) => new.set_xattr(&name, &value)?,
                None => new.remove_xattr(&name)?,
            }
        }
        new.set_permissions(old.permissions())
    }

    /// Writes into the file itself. The file grows first, so that a full disk leaves it as it was.
    fn overwrite(&self, bytes: &[u8]) -> io::Result<()> {
        let old_length = self.file.metadata()?.len();
        let (head, tail) = bytes.split_at(bytes.len().min(old_length as usize));
        if let Err(error) = self.file.write_all_at(tail, old_length) {
            self.file.set_len(old_length)?;
            return Err(error);
        }
        self.file.write_all_at(head, 0)?;
        self.file.set_len(bytes.len() as u64)?;
        self.file.sync_all()
    }
}
