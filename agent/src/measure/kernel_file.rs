//! Reading /proc and cgroup files. What cannot be read is absent: processes and cgroups vanish.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
};

/// A file of counters that stays open, which makes a reading several times cheaper.
pub(super) struct KernelFile(File);

impl KernelFile {
    pub(super) fn open(path: impl AsRef<Path>) -> Option<Self> {
        File::open(path).ok().map(Self)
    }

    pub(super) fn open_writable(path: impl AsRef<Path>) -> Option<Self> {
        File::options().read(true).write(true).open(path).ok().map(Self)
    }

    pub(super) fn text(&self) -> Option<String> {
        // One read gives all of a cgroup file, and the longest holds a few KiB.
        let mut buffer = [0; 8192];
        let length = self.0.read_at(&mut buffer, 0).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
    }

    pub(super) fn number(&self) -> Option<u64> {
        self.text()?.trim().parse().ok()
    }

    /// True if the kernel took it.
    pub(super) fn write(&self, text: &str) -> bool {
        self.0.write_at(text.as_bytes(), 0).is_ok()
    }
}

/// Lossy, since a process may have any bytes in its name.
pub(super) fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

pub(super) fn read_number(path: impl AsRef<Path>) -> Option<u64> {
    read(path)?.trim().parse().ok()
}

/// The numbers on the lines `KEY 123` or `KEY: 123 kB`, found in one pass.
pub(super) fn fields<const N: usize>(text: &str, keys: [&str; N]) -> [Option<u64>; N] {
    let mut values = [None; N];
    for (key, rest) in text.lines().filter_map(|line| line.split_once([' ', ':'])) {
        if let Some(index) = keys.iter().position(|&wanted| wanted == key) {
            values[index] = rest.split_ascii_whitespace().next().and_then(|word| word.parse().ok());
        }
    }
    values
}

pub(super) fn read_field(path: impl AsRef<Path>, key: &str) -> Option<u64> {
    let [value] = fields(&read(path)?, [key]);
    value
}
