//! Writing, checking and restoring backups, which do not depend on the kind of store.
//!
//! A backup in format 1 has a header line that names the format, then one line of JSON for each
//! profile, then a trailer line with the number of profiles and the SHA-256 of all earlier lines.
//! The checksum covers exact bytes, so a backup is read as bytes and never decoded as text.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    mem,
    path::{Path, PathBuf},
};

use ring::digest;
use snugfit_proto::{Cursor, JsonError, MAX_BATCH, Profile, Receipt, Store, StoreError, Upkeep};
use tempfile::{NamedTempFile, PersistError};

use crate::digest::to_hex;

const HEADER_PREFIX: &str = "# snugfit backup, format ";
const HEADER_VERSION: &str = "1\n";
const MAX_LINE_BYTES: u64 = 1 << 20;
const DAMAGED: &str = "it is damaged or cut short; use another backup, \
    or save what is left with `recommend import`";

/// The operation on a backup that failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BackupError {
    #[error("cannot back up to {}", path.display())]
    Write { path: PathBuf, source: Cause },
    #[error("cannot use {}", path.display())]
    Check { path: PathBuf, source: Cause },
    #[error(transparent)]
    Restore(Cause),
}

/// The reason why an operation on a backup failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("it is no plain file")]
    NotRegularFile,
    #[error("it is no file")]
    NoParentFolder,
    #[error("it exists, and is no backup")]
    WouldOverwriteOtherFile,
    #[error("it is no backup; `recommend import` reads other files")]
    NotBackup,
    #[error("its line ends were changed; run dos2unix on it")]
    ChangedLineEnds,
    #[error("a later release wrote it; upgrade snugfit")]
    NewerFormat,
    #[error("{DAMAGED}")]
    InvalidTrailer,
    #[error("{DAMAGED}: line {line}")]
    InvalidProfile { line: u64, source: JsonError },
    #[error("the store did not take a profile: {reason}")]
    ProfileNotStored { reason: String },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Persist(#[from] PersistError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Writes a backup and returns its number of profiles. The backup holds every profile that was
/// stored when the call began. An existing file is replaced only once the new backup is complete.
pub(crate) fn write(store: &dyn Upkeep, path: &Path) -> Result<u64, BackupError> {
    write_file(store, path).map_err(|source| BackupError::Write {
        path: path.into(),
        source,
    })
}

/// Checks that a backup is complete and undamaged, and returns its number of profiles.
pub(crate) fn check(path: &Path) -> Result<u64, BackupError> {
    read_batches(path, |_| Ok(())).map_err(|source| BackupError::Check {
        path: path.into(),
        source,
    })
}

/// Merges a backup's profiles into a store, which makes it safe to repeat, and returns their
/// number. Call [`check`] first, because this function stores profiles before it sees the checksum.
pub(crate) fn restore(path: &Path, store: &dyn Store) -> Result<u64, BackupError> {
    let import = |batch| {
        for receipt in store.import(batch)? {
            if let Receipt::Rejected(reason) | Receipt::Retry(reason) = receipt {
                return Err(Cause::ProfileNotStored { reason });
            }
        }
        Ok(())
    };
    read_batches(path, import).map_err(BackupError::Restore)
}

fn write_file(store: &dyn Upkeep, path: &Path) -> Result<u64, Cause> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    if path.exists() {
        check_replaceable(&path)?;
    }
    let folder = path.parent().ok_or(Cause::NoParentFolder)?;
    let mut file = BufWriter::new(NamedTempFile::new_in(folder)?);
    let mut checksum = digest::Context::new(&digest::SHA256);
    let mut write_line = |line: &str| {
        checksum.update(line.as_bytes());
        file.write_all(line.as_bytes())
    };
    write_line(&[HEADER_PREFIX, HEADER_VERSION].concat())?;
    let mut count = 0;
    let mut next = Some(Cursor::default());
    while let Some(cursor) = next {
        let page = store.dump(&cursor)?;
        for profile in &page.items {
            write_line(&profile.to_json_line())?;
            count += 1;
        }
        next = cursor.after(&page);
    }
    file.write_all(trailer(count, checksum).as_bytes())?;
    let file = file.into_inner().map_err(io::Error::from)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(folder)?.sync_all()?;
    Ok(count)
}

/// Refuses an existing file unless it is empty or starts like a backup, so that a mistyped path
/// destroys nothing.
fn check_replaceable(path: &Path) -> Result<(), Cause> {
    if !path.is_file() {
        return Err(Cause::NotRegularFile);
    }
    let mut start = Vec::new();
    File::open(path)?
        .take(HEADER_PREFIX.len() as u64)
        .read_to_end(&mut start)?;
    if !HEADER_PREFIX.as_bytes().starts_with(&start) {
        return Err(Cause::WouldOverwriteOtherFile);
    }
    Ok(())
}

fn trailer(count: u64, checksum: digest::Context) -> String {
    let hex = to_hex(checksum.finish());
    format!("# {count} profiles, sha256 {hex}\n")
}

/// Passes a backup's profiles to `consume` in batches, and returns their number.
fn read_batches(
    path: &Path,
    mut consume: impl FnMut(Vec<Profile>) -> Result<(), Cause>,
) -> Result<u64, Cause> {
    let mut file = BufReader::new(File::open(path)?);
    let header = read_line(&mut file)?;
    match header.strip_prefix(HEADER_PREFIX.as_bytes()) {
        Some(version) if version == HEADER_VERSION.as_bytes() => {}
        Some(version) if version.ends_with(b"\r\n") => return Err(Cause::ChangedLineEnds),
        Some(_) => return Err(Cause::NewerFormat),
        None => return Err(Cause::NotBackup),
    }
    let mut checksum = digest::Context::new(&digest::SHA256);
    checksum.update(&header);

    let mut count = 0;
    let mut batch = Vec::new();
    let mut line = read_line(&mut file)?;
    while line.starts_with(b"{") {
        checksum.update(&line);
        count += 1;
        match Profile::from_json(&line) {
            Ok(profile) => batch.push(profile),
            // The header is line 1.
            Err(source) => {
                return Err(Cause::InvalidProfile {
                    line: count + 1,
                    source,
                });
            }
        }
        if batch.len() == MAX_BATCH {
            consume(mem::take(&mut batch))?;
        }
        line = read_line(&mut file)?;
    }
    if line != trailer(count, checksum).as_bytes() || !read_line(&mut file)?.is_empty() {
        return Err(Cause::InvalidTrailer);
    }
    consume(batch)?;
    Ok(count)
}

/// Reads one line including its newline. The result is empty at the end of the file.
fn read_line(file: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    file.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    Ok(line)
}
