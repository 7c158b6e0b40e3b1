//! Follows what a process prints, where its standard output is a file.

use std::{
    fs::{self, File},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::PathBuf,
};

use nix::fcntl::OFlag;

use super::{file::decode, process::ProcessReader};

/// One call reads at most this many bytes, so that a talkative process cannot hold up the samples.
const MAX_READ: u64 = 256 * 1024;
/// A read that stops before the end is continued from this many bytes earlier, so that a phrase at
/// its edge is seen whole.
const OVERLAP: u64 = 128;

pub(crate) struct OutputLog {
    path: PathBuf,
    offset: u64,
}

impl ProcessReader<'_> {
    pub(crate) fn output_log(self) -> OutputLog {
        OutputLog {
            path: self.path("fd/1"),
            offset: 0,
        }
    }
}

impl OutputLog {
    /// Returns the file's length, or `None` if the output is no ordinary file. Reading from a pipe
    /// or a terminal would take the text away from its real reader.
    fn length(&self) -> Option<u64> {
        let metadata = fs::metadata(&self.path).ok()?;
        metadata.is_file().then_some(metadata.len())
    }

    pub(crate) fn skip_to_end(&mut self) {
        self.offset = self.length().unwrap_or(0);
    }

    /// Returns whether any of the `phrases` has been printed since the previous call.
    pub(crate) fn has_printed(&mut self, phrases: &[&str]) -> bool {
        self.read_more()
            .is_some_and(|text| phrases.iter().any(|phrase| text.contains(phrase)))
    }

    fn read_more(&mut self) -> Option<String> {
        let length = self.length().filter(|&length| length != self.offset)?;
        let has_been_replaced = length < self.offset;
        let start = if has_been_replaced { 0 } else { self.offset };
        let end = length.min(start + MAX_READ);
        let file = File::options()
            .read(true)
            .custom_flags(OFlag::O_NONBLOCK.bits())
            .open(&self.path)
            .ok()?;
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start).ok()?;
        self.offset = if end < length { end - OVERLAP } else { end };
        Some(decode(&bytes))
    }
}
