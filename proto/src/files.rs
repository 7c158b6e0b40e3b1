//! File operations that all three programs share.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

/// Creates a folder and its missing ancestors, like [`fs::create_dir_all`], and syncs the parent of
/// each new folder so that it survives a power cut.
pub fn create_durable_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing_count = folder
        .ancestors()
        .take_while(|ancestor| !ancestor.is_dir())
        .count();
    fs::create_dir_all(&folder)?;
    for parent in folder.ancestors().skip(1).take(missing_count) {
        File::open(parent)?.sync_all()?;
    }
    Ok(())
}

/// Opens `path` for appending if it names one of this process's open streams, such as
/// `/dev/stdout`, and returns `None` for any other path. The file behind a stream may be a log that
/// holds other output, so it must be neither truncated nor replaced.
pub fn open_own_stream(path: &Path) -> Option<io::Result<File>> {
    let streams = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    if streams.iter().any(|stream| path.starts_with(stream)) {
        Some(File::options().append(true).open(path))
    } else {
        None
    }
}
