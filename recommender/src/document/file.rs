//! This module reads files up to a size limit.

use std::{
    fs::{self, File},
    io::{self, Read, Take},
    path::Path,
};

use snugfit_proto::{Bytes, text};

use super::Problem;

/// The size limit for job files. It is well above what any platform accepts, to leave room for
/// layout and comments.
const MAX_SIZE: Bytes = Bytes::mib(4);

/// Reads a job file. The text keeps every byte of the file, including a byte order mark, because it
/// may be edited and written back. The file must therefore be UTF-8.
pub(crate) fn read(path: &Path) -> Result<String, Problem> {
    read_with(path, MAX_SIZE, |file, bytes| file.read_to_end(bytes))
}

/// Reads a file that is never written back and has at most `limit` bytes. A byte order mark selects
/// the encoding, and is not part of the text.
pub(crate) fn read_text(path: &Path, limit: Bytes) -> Result<String, Problem> {
    read_with(path, limit, |file, bytes| {
        text::decode(file).read_to_end(bytes)
    })
}

/// Opens the file, lets `read_bytes` read at most `limit` bytes of it, and checks that the result
/// is UTF-8.
fn read_with(
    path: &Path,
    limit: Bytes,
    read_bytes: impl FnOnce(&mut Take<File>, &mut Vec<u8>) -> io::Result<usize>,
) -> Result<String, Problem> {
    let too_large = || Problem::new(format!("it is over {limit}, the most that is read"));
    let unreadable = |error| Problem::new(format!("cannot read it: {error}"));
    if fs::metadata(path).is_ok_and(|metadata| metadata.len() > limit.0) {
        return Err(too_large());
    }
    // A pipe has no length, so reading one byte past the limit is what shows that it is too large.
    let mut file = File::open(path).map_err(unreadable)?.take(limit.0 + 1);
    let mut bytes = Vec::new();
    read_bytes(&mut file, &mut bytes).map_err(unreadable)?;
    if file.limit() == 0 {
        return Err(too_large());
    }
    text::validate(bytes).map_err(|error| Problem::at(error.line, error.to_string()))
}
