//! Writes a file in two steps. The first makes it visible and whole, and the second, which may take
//! seconds on a busy disk, makes it survive a power cut.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{self, Path, PathBuf},
};

use anyhow::Context;

/// A file that has been written, but perhaps not to the disk.
pub(crate) struct UnsyncedFile {
    path: PathBuf,
    /// The number of folders that were created for the file.
    new_folders: usize,
}

impl UnsyncedFile {
    /// Creates the file and any missing folders above it.
    pub(super) fn create(path: &Path, contents: &str) -> io::Result<Self> {
        let path = path::absolute(path)?;
        let folders = path.ancestors().skip(1);
        let new_folders = folders.take_while(|folder| !folder.is_dir()).count();
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        let temporary = path.with_extension("tmp");
        let written = write_new(&temporary, contents).and_then(|()| fs::rename(&temporary, &path));
        if written.is_err() {
            let _ = fs::remove_file(&temporary);
        }
        written.map(|()| Self { path, new_folders })
    }

    pub(super) fn into_path(self) -> PathBuf {
        self.path
    }

    /// Returns the file's path once the file would survive a power cut.
    pub(crate) fn sync(self) -> anyhow::Result<PathBuf> {
        // The file comes first, then its folder, and then the parent of each new folder.
        for path in self.path.ancestors().take(2 + self.new_folders) {
            match File::open(path).and_then(|file| file.sync_all()) {
                // Another process may have delivered and removed the file already.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result.with_context(|| format!("cannot save {}", self.path.display()))?,
            }
        }
        Ok(self.path)
    }
}

fn write_new(path: &Path, contents: &str) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    file.write_all(contents.as_bytes())?;
    // A network file system reports a failed write only when the file is closed.
    Ok(nix::unistd::close(file)?)
}
