//! Reads and parses the small text files of /proc, /sys and cgroups.

use std::{
    ffi::OsStr,
    fs::{self, DirEntry, File},
    io::Read,
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::Path,
};

use nix::unistd::Pid;
use snugfit_proto::Bytes;

/// Nearly every file that the agent reads is shorter than this.
const FIRST_READ_BYTES: usize = 8192;

/// Turns the kernel's bytes into text, and is the only function that does so.
///
/// Invalid UTF-8 is replaced and not rejected, because a process may have any bytes in its name,
/// arguments and environment, and it must still be measured.
pub(crate) fn decode(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Returns the name of a file that the kernel lists as text.
pub(crate) fn name_as_text(name: &OsStr) -> String {
    decode(name.as_bytes())
}

/// A file of counters that stays open between readings, which makes each reading several times
/// cheaper than opening the file again.
pub(super) struct CounterFile(File);

impl CounterFile {
    pub(super) fn open(path: impl AsRef<Path>) -> Option<Self> {
        File::open(path).ok().map(Self)
    }

    pub(super) fn open_writable(path: impl AsRef<Path>) -> Option<Self> {
        let file = File::options().read(true).write(true).open(path).ok()?;
        Some(Self(file))
    }

    pub(super) fn read(&self) -> Option<String> {
        // One read returns the whole of a cgroup file, and the longest such file holds a few KiB.
        let mut buffer = [0; 8192];
        let length = self.0.read_at(&mut buffer, 0).ok()?;
        Some(decode(&buffer[..length]))
    }

    pub(super) fn read_number(&self) -> Option<u64> {
        self.read()?.trim().parse().ok()
    }

    /// Writes `text` to the file, and returns whether the kernel accepted it.
    pub(super) fn write(&self, text: &str) -> bool {
        self.0.write_at(text.as_bytes(), 0).is_ok()
    }
}

/// Returns the whole text of a file, or `None` if the file cannot be read.
pub(crate) fn read(path: impl AsRef<Path>) -> Option<String> {
    let mut file = File::open(path).ok()?;
    // These files report no size, so `fs::read` would begin with several small reads. A process can
    // start another program between two reads, which cuts the text short.
    let mut bytes = Vec::with_capacity(FIRST_READ_BYTES);
    (&mut file).take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(decode(&bytes))
}

/// Does the same as [`read`] for a file that the kernel hands over in one piece, such as a process's
/// `stat`. That saves the second read, which only finds the end.
pub(super) fn read_record(path: impl AsRef<Path>) -> Option<String> {
    let mut buffer = [0; 2048];
    let length = File::open(&path).ok()?.read(&mut buffer).ok()?;
    if length == buffer.len() {
        return read(path);
    }
    Some(decode(&buffer[..length]))
}

/// Returns the number in a file that holds nothing else.
pub(super) fn read_number(path: impl AsRef<Path>) -> Option<u64> {
    read(path)?.trim().parse().ok()
}

/// Returns the number for one key in a file of the form that [`parse_fields`] accepts.
pub(super) fn read_field(path: impl AsRef<Path>, key: &str) -> Option<u64> {
    let [value] = parse_fields(&read(path)?, [key]);
    value
}

/// Returns the number for each key, from lines of the form `KEY 123` or `KEY: 123 kB`. The text is
/// scanned only once.
pub(super) fn parse_fields<const N: usize>(text: &str, keys: [&str; N]) -> [Option<u64>; N] {
    let mut values = [None; N];
    for line in text.lines() {
        let Some((key, rest)) = line.split_once([' ', ':']) else {
            continue;
        };
        if let Some(index) = keys.iter().position(|&wanted| wanted == key) {
            let first_word = rest.split_ascii_whitespace().next();
            values[index] = first_word.and_then(|word| word.parse().ok());
        }
    }
    values
}

/// Converts a count of KiB, which /proc labels `kB`, to bytes.
pub(super) fn from_kib(count: u64) -> Bytes {
    Bytes(count) * 1024
}

/// Returns the process ids in a list that is separated by white space.
pub(super) fn parse_pids(text: &str) -> Vec<Pid> {
    text.split_ascii_whitespace()
        .filter_map(|word| word.parse().ok())
        .map(Pid::from_raw)
        .collect()
}

/// Returns the entries of a folder, or none if the folder cannot be read.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Returns the entries of a folder whose names are numbers, such as the processes in /proc.
pub(super) fn numbered_entries(folder: &Path) -> impl Iterator<Item = i32> + use<> {
    entries(folder).filter_map(|entry| name_as_text(&entry.file_name()).parse().ok())
}
