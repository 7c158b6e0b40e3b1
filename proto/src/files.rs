//! The care that all three programs take with files.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

/// Like [`fs::create_dir_all`], but the new folders survive a power cut.
pub fn create_durable_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder
        .ancestors()
        .take_while(|ancestor| !ancestor.is_dir())
        .count();
    fs::create_dir_all(&folder)?;
    folder
        .ancestors()
        .skip(1)
        .take(missing)
        .try_for_each(|parent| File::open(parent)?.sync_all())
}

/// Opens a path such as `/dev/stdout` for appending, and gives `None` for any other. The file behind
/// it may be a log that holds other output, so it must be neither truncated nor replaced.
pub fn open_own_stream(path: &Path) -> Option<io::Result<File>> {
    let streams = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    let is_stream = streams.iter().any(|stream| path.starts_with(stream));
    is_stream.then(|| File::options().append(true).open(path))
}
