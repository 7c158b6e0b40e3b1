//! The files in the subfolder `records`, which hold the profiles of finished tasks.
//!
//! sled takes about twice a value's size on disk, and copies the value whenever it rewrites the page
//! around it. Finished profiles hardly ever change, so they are appended to these files, and sled
//! holds only their places. Each record is its length and its CRC-32, as four big-endian bytes each,
//! followed by a packed profile.
//!
//! A file is synced before sled learns of its new records, and sled also holds the file's length.
//! Whatever lies beyond that length is left over from a write that was cut off, and is overwritten.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use snugfit_proto::create_durable_folder;

use super::{error::Cause, owner};

pub(super) const RECORDS_FOLDER: &str = "records";
const HEADER_BYTES: usize = 8;

/// The place of a record, including its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) file: u32,
    pub(super) offset: u32,
    pub(super) length: u32,
}

/// The records that one write adds to the end of a file.
pub(super) struct Appendix {
    pub(super) file: u32,
    /// The length of the file before the write.
    pub(super) offset: u32,
    pub(super) bytes: Vec<u8>,
}

impl Appendix {
    pub(super) fn push(&mut self, payload: &[u8]) -> Place {
        let offset = self.offset + self.bytes.len() as u32;
        self.bytes.extend((payload.len() as u32).to_be_bytes());
        self.bytes.extend(crc32fast::hash(payload).to_be_bytes());
        self.bytes.extend(payload);
        Place {
            file: self.file,
            offset,
            length: (HEADER_BYTES + payload.len()) as u32,
        }
    }
}

pub(super) struct RecordFiles {
    store: PathBuf,
    folder: PathBuf,
}

impl RecordFiles {
    pub(super) fn new(store: &Path) -> Self {
        Self {
            store: store.into(),
            folder: store.join(RECORDS_FOLDER),
        }
    }

    fn path(&self, file: u32) -> PathBuf {
        self.folder.join(format!("{file:08}"))
    }

    /// Returns the payloads and the places of the records that fill a span of a file.
    pub(super) fn read(&self, span: Place) -> Result<Vec<(Vec<u8>, Place)>, Cause> {
        let mut bytes = vec![0; span.length as usize];
        let file = File::open(self.path(span.file));
        match file.and_then(|file| file.read_exact_at(&mut bytes, span.offset.into())) {
            Ok(()) => {}
            Err(error) if error.raw_os_error().is_some() && !is_not_found(&error) => {
                return Err(error.into());
            }
            Err(_) => return Err(Cause::DamagedRecordFile(span.file)),
        }
        let mut records = Vec::new();
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let payload = first_payload(rest).ok_or(Cause::DamagedRecordFile(span.file))?;
            let length = HEADER_BYTES + payload.len();
            let place = Place {
                file: span.file,
                offset: span.offset + (bytes.len() - rest.len()) as u32,
                length: length as u32,
            };
            records.push((payload.to_vec(), place));
            rest = &rest[length..];
        }
        Ok(records)
    }

    /// Writes new records, and returns once they would survive a power cut.
    pub(super) fn append(&self, appendix: &Appendix) -> io::Result<()> {
        if appendix.bytes.is_empty() {
            return Ok(());
        }
        let is_new = appendix.offset == 0;
        if is_new {
            create_durable_folder(&self.folder)?;
        }
        let path = self.path(appendix.file);
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(is_new)
            .open(&path)?;
        if is_new {
            owner::hand_over(&self.store, [self.folder.clone(), path])?;
            File::open(&self.folder)?.sync_all()?;
        }
        file.write_all_at(&appendix.bytes, appendix.offset.into())?;
        file.sync_data()
    }

    pub(super) fn remove(&self, file: u32) -> io::Result<()> {
        fs::remove_file(self.path(file))
    }

    /// Removes the emptied files that a crash has left among the `expected` ones.
    pub(super) fn remove_leftovers(&self, expected: &BTreeSet<u32>) -> io::Result<()> {
        let mut found = BTreeSet::new();
        if self.folder.try_exists()? {
            for entry in fs::read_dir(&self.folder)? {
                found.extend(entry?.file_name().to_string_lossy().parse::<u32>());
            }
        }
        // A file after the last one needs no removal, because the write that reaches it empties it.
        let last = expected.last().copied().unwrap_or(0);
        for &file in found.difference(expected) {
            if file < last {
                self.remove(file)?;
            }
        }
        Ok(())
    }
}

fn is_not_found(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

/// Returns the payload of the record at the start of `bytes`, or `None` if that record is damaged.
fn first_payload(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let payload = rest.get(..u32::from_be_bytes(*length) as usize)?;
    let is_intact = !payload.is_empty() && crc32fast::hash(payload).to_be_bytes() == *checksum;
    is_intact.then_some(payload)
}
