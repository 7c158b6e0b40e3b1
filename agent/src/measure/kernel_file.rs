//! Reading /proc and cgroup files. What cannot be read is absent: processes and cgroups vanish.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
};

use nix::unistd::Pid;

/// A file of counters that stays open, which makes a reading several times cheaper.
pub(crate) struct KernelFile(File);

impl KernelFile {
    pub(crate) fn open(path: impl AsRef<Path>) -> Option<Self> {
        File::open(path).ok().map(Self)
    }

    pub(crate) fn open_writable(path: impl AsRef<Path>) -> Option<Self> {
        File::options()
            .read(true)
            .write(true)
            .open(path)
            .ok()
            .map(Self)
    }

    pub(crate) fn text(&self) -> Option<String> {
        // One read gives all of a cgroup file, and the longest holds a few KiB.
        let mut buffer = [0; 8192];
        let length = self.0.read_at(&mut buffer, 0).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
    }

    pub(crate) fn number(&self) -> Option<u64> {
        self.text()?.trim().parse().ok()
    }

    /// True if the kernel took it.
    pub(crate) fn write(&self, text: &str) -> bool {
        self.0.write_at(text.as_bytes(), 0).is_ok()
    }
}

/// Lossy, since a process may have any bytes in its name.
pub(crate) fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

pub(crate) fn read_number(path: impl AsRef<Path>) -> Option<u64> {
    read(path)?.trim().parse().ok()
}

/// The numbers on the lines `KEY 123` or `KEY: 123 kB`, found in one pass.
pub(crate) fn fields<const N: usize>(text: &str, keys: [&str; N]) -> [Option<u64>; N] {
    let mut values = [None; N];
    for (key, rest) in text.lines().filter_map(|line| line.split_once([' ', ':'])) {
        if let Some(index) = keys.iter().position(|&wanted| wanted == key) {
            values[index] = rest
                .split_ascii_whitespace()
                .next()
                .and_then(|word| word.parse().ok());
        }
    }
    values
}

pub(crate) fn read_field(path: impl AsRef<Path>, key: &str) -> Option<u64> {
    let [value] = fields(&read(path)?, [key]);
    value
}

pub(crate) fn read_pids(path: impl AsRef<Path>) -> Vec<Pid> {
    let text = read(path).unwrap_or_default();
    text.split_ascii_whitespace()
        .filter_map(|word| word.parse().ok().map(Pid::from_raw))
        .collect()
}
