//! Writing results to files.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use snugfit_engine::finding::{Code, Finding};

use super::{
    error::Error, inputs::Inputs, options::Destination, proposal::Proposal,
    staged_edits::StagedEdits,
};
use crate::{
    document::save::{SaveError, save},
    platform::FileId,
    report::{Report, Status},
};

/// A unit's report, and the files that have to be written for its advice to hold.
struct Entry {
    file: FileId,
    report: Report,
    files_to_write: BTreeSet<FileId>,
}

/// The result of writing a group of files.
pub(super) struct Written {
    /// The proposals' reports, which also show their edits and say what was written.
    pub(super) reports: Vec<(FileId, Report)>,
    /// Whether nothing was written because a file had changed, so that the work can start again.
    pub(super) is_stale: bool,
}

/// Writes the staged files to `destination`.
pub(super) fn write(
    staged: StagedEdits,
    proposals: Vec<Proposal>,
    inputs: &Inputs,
    destination: &Destination,
) -> Written {
    let mut entries = Vec::new();
    for (
        Proposal {
            file, mut report, ..
        },
        outcome,
    ) in proposals.into_iter().zip(staged.outcomes)
    {
        let files_to_write = outcome.files();
        outcome.add_to(&mut report);
        entries.push(Entry {
            file,
            report,
            files_to_write,
        });
    }
    // `--output` also gets a file that needs no change, so that a script can rely on the file being
    // there.
    if destination.is_output()
        && entries
            .iter()
            .all(|entry| entry.report.status == Status::Keep)
    {
        for entry in &mut entries {
            entry.files_to_write.insert(entry.file);
        }
    }

    // A Terraform job may take its values from other files than its own, and those have no output.
    if destination.is_output() {
        for entry in &mut entries {
            if let Some(&other) = entry
                .files_to_write
                .iter()
                .find(|&&file| file != entry.file)
            {
                let message = format!(
                    "the edits are in {}, which --output cannot take; use --write",
                    inputs.name(other)
                );
                entry.report.fail(Finding::new(Code::WriteFailed, message));
            }
        }
        if entries
            .iter()
            .any(|entry| entry.files_to_write.iter().any(|&file| file != entry.file))
        {
            entries
                .iter_mut()
                .for_each(|entry| entry.files_to_write.clear());
        }
    }

    let mut failures = BTreeMap::<FileId, String>::new();
    let (mut has_written, mut has_met_change) = (false, false);
    for id in write_order(&entries) {
        let (target, expected) = match destination {
            Destination::Nowhere => break,
            Destination::InPlace => (inputs.path(id), Some(inputs.document(id).text())),
            Destination::Output(path) if is_same_file(path, inputs.path(id)) => {
                (path.as_path(), Some(inputs.document(id).text()))
            }
            Destination::Output(path) => (path.as_path(), None),
        };
        let mut concerned: Vec<_> = entries
            .iter_mut()
            .filter(|entry| entry.files_to_write.contains(&id))
            .collect();
        // A file is not written if one that its edits depend on could not be.
        let mut needed_files = concerned.iter().flat_map(|entry| &entry.files_to_write);
        let result = match needed_files.find_map(|needed| failures.get(needed)) {
            Some(earlier_failure) => Err(earlier_failure.clone()),
            None => {
                let result = save(target, staged.edited.document(id).text(), expected);
                has_written |= result.is_ok();
                has_met_change |= matches!(result, Err(SaveError::Changed));
                result.map_err(|source| cannot_write(target, source).to_string())
            }
        };
        concerned.retain(|entry| entry.report.failure.is_none());
        for Entry { report, .. } in concerned {
            match &result {
                Ok(()) => report.written_to.push(target.display().to_string()),
                Err(reason) => report.fail(Finding::new(Code::WriteFailed, reason)),
            }
        }
        if let Err(reason) = result {
            failures.insert(id, reason);
        }
    }
    let reports = entries.into_iter().map(|entry| (entry.file, entry.report));
    Written {
        reports: reports.collect(),
        is_stale: has_met_change && !has_written,
    }
}

/// Files that hold no unit, such as a compute environment, come first. A job that needs a new
/// machine type would never start if its environment did not have that type yet.
fn write_order(entries: &[Entry]) -> Vec<FileId> {
    let files: BTreeSet<_> = entries
        .iter()
        .flat_map(|entry| &entry.files_to_write)
        .copied()
        .collect();
    let mut files = Vec::from_iter(files);
    files.sort_by_key(|&file| entries.iter().any(|entry| entry.file == file));
    files
}

/// Replaces a file as a whole, or leaves it as it is.
pub(crate) fn write_file(path: &Path, text: &str) -> Result<(), Error> {
    save(path, text, None).map_err(|source| cannot_write(path, source))
}

/// Does the same for a file that still has to hold the `expected` text, or whose folder may be
/// missing.
pub(crate) fn replace_file(path: &Path, text: &str, expected: Option<&str>) -> Result<(), Error> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder).map_err(|error| cannot_write(path, error.into()))?;
    }
    save(path, text, expected).map_err(|source| cannot_write(path, source))
}

fn cannot_write(path: &Path, source: SaveError) -> Error {
    Error::CannotWrite {
        path: path.into(),
        source,
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

/// Refuses an `output` that is the same file as one of the `inputs`.
pub(crate) fn refuse_overwriting(inputs: &[PathBuf], output: &Path) -> Result<(), Error> {
    match inputs.iter().find(|input| is_same_file(input, output)) {
        Some(input) => Err(Error::OutputIsInput(input.clone())),
        None => Ok(()),
    }
}
