//! Job files on disk.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::Path,
};

use snugfit_proto::{Bytes, open_own_stream};

use super::Problem;

/// GCP Batch takes 1 MB, not counting layout and comments.
const MAX_SIZE: Bytes = Bytes::mib(4);

pub(crate) const TERRAFORM_ADVICE: &str =
    "Terraform's own files are not read; run `terraform show -json > state.json`, and give that";

pub(crate) fn read(path: &Path) -> Result<String, Problem> {
    if path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("tf"))
    {
        return Err(Problem::at(1, TERRAFORM_ADVICE));
    }
    read_text(path, MAX_SIZE)
}

pub(crate) fn read_text(path: &Path, limit: Bytes) -> Result<String, Problem> {
    let too_large = || Problem::new(format!("it is over {limit}, the most that is read"));
    if fs::metadata(path).is_ok_and(|metadata| metadata.len() > limit.0) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.0 + 1).read_to_end(&mut bytes))
        .map_err(|error| Problem::new(format!("cannot read it: {error}")))?;
    if Bytes(bytes.len() as u64) > limit {
        return Err(too_large());
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        Problem::at(line, "this is not UTF-8 text; save the file as UTF-8")
    })
}

/// Replaces the file whole or not at all. Follows symbolic links, and keeps the mode and the owner.
pub(crate) fn write(path: &Path, text: &str) -> io::Result<()> {
    if let Some(stream) = open_own_stream(path) {
        return stream?.write_all(text.as_bytes());
    }
    let existing = fs::metadata(path).ok();
    let target = match &existing {
        Some(metadata) if metadata.is_file() => fs::canonicalize(path)?,
        None if !path.is_symlink() => std::path::absolute(path)?,
        // A pipe, a device or a link to nothing yet: there is no text to lose, and it must stay.
        _ => return fs::write(path, text),
    };
    let folder = target.parent().unwrap_or(&target);
    let mode = existing
        .as_ref()
        .map_or(Permissions::from_mode(0o666), fs::Metadata::permissions);
    let mut temporary = tempfile::Builder::new()
        .prefix(".snugfit-")
        .permissions(mode.clone())
        .tempfile_in(folder)
        .map_err(|error| {
            io::Error::other(format!(
                "no new file can be made in its folder: {}",
                error.kind()
            ))
        })?;
    temporary.as_file_mut().write_all(text.as_bytes())?;
    if let Some(metadata) = existing {
        // Only root may give a file away, but anyone may keep a group that they are in.
        let _ = fchown(&temporary, Some(metadata.uid()), Some(metadata.gid()))
            .or_else(|_| fchown(&temporary, None, Some(metadata.gid())));
        temporary.as_file().set_permissions(mode)?;
    }
    temporary.as_file().sync_all()?;
    temporary.persist(&target)?;
    Ok(())
}
