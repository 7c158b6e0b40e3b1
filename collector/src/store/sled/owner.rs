//! The ownership of a store's files. An administrator may run a command as root on the store of a
//! service that has its own user, and the service must still be able to open the store afterwards.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, lchown},
    path::{Path, PathBuf},
};

use nix::unistd::geteuid;

/// If this process runs as root, gives the files that it has created among `paths` to the owner of
/// the folder `store`.
pub(super) fn hand_over(store: &Path, paths: impl IntoIterator<Item = PathBuf>) -> io::Result<()> {
    if !geteuid().is_root() {
        return Ok(());
    }
    let owner = fs::metadata(store)?;
    if owner.uid() == 0 {
        return Ok(());
    }
    for path in paths {
        // sled removes old snapshots in the background, so a listed file may be gone.
        let Ok(file) = fs::symlink_metadata(&path) else {
            continue;
        };
        // The owner could have linked one of root's own files into the folder.
        if file.uid() == 0 && (file.is_dir() || file.nlink() == 1) {
            lchown(path, Some(owner.uid()), Some(owner.gid()))?;
        }
    }
    Ok(())
}
