//! Finding the job files in folders.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::Failure;
use crate::{
    document::file,
    platform, render,
    report::{Report, Status},
};

const DATA: [&str; 4] = ["json", "yaml", "yml", "template"];
const SCRIPTS: [&str; 8] = ["", "sh", "bash", "sbatch", "slurm", "sge", "qsub", "job"];
const OTHERS_CODE: [&str; 3] = ["node_modules", "target", "vendor"];
/// A file that has one of these keys, and cannot be parsed, is a broken job.
const TELLTALES: [&str; 6] = [
    "taskGroups",
    "task_groups",
    "ontainerProperties",
    "jobDefinition",
    "computeResources",
    "available_node_types",
];

/// Gives `read` the files that were named, and then those of each folder apart, since one team's
/// environment says nothing of another's jobs.
pub(super) fn reports(
    paths: &[PathBuf],
    mut read: impl FnMut(&[PathBuf]) -> Result<Vec<Report>, Failure>,
) -> Result<Vec<Report>, Failure> {
    let (folders, named): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| path.is_dir());
    let mut reports = if named.is_empty() { Vec::new() } else { read(&named)? };
    let mut found = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    let mut seen: std::collections::BTreeSet<_> =
        named.iter().filter_map(|path| path.canonicalize().ok()).collect();
    for entry in folders.iter().flat_map(|folder| {
        WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_ours)
    }) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && may_be_job(entry.path()) => {
                let path = entry.path().strip_prefix(".").unwrap_or(entry.path());
                if path.canonicalize().is_ok_and(|real| seen.insert(real)) {
                    found
                        .entry(path.parent().unwrap_or(path).into())
                        .or_default()
                        .push(path.into());
                }
            }
            Ok(_) => {}
            Err(error) => render::say(format_args!("warning: {error}")),
        }
    }
    let is_only_context = |report: &Report| {
        report.status == Status::Unreadable
            && report
                .fault
                .as_ref()
                .is_some_and(|fault| fault.message == super::inputs::ONLY_CONTEXT)
    };
    for files in found.values() {
        reports.extend(read(files)?.into_iter().filter(|report| !is_only_context(report)));
    }
    if reports.is_empty() {
        return Err(Failure::Usage("no job found; these folders hold no GCP Batch, AWS Batch, Ray, Grid Engine or Slurm file".into()));
    }
    Ok(reports)
}

fn is_ours(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0
        || !entry.file_type().is_dir()
        || !(name.starts_with('.') || OTHERS_CODE.contains(&&*name))
}

fn may_be_job(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_data = DATA.contains(&&*extension);
    if !is_data && !SCRIPTS.contains(&&*extension) {
        return false;
    }
    let Ok(text) = file::read(path) else { return false };
    let is_key = |key: &&str| ["\":", ":"].iter().any(|end| text.contains(&format!("{key}{end}")));
    let looks_like_one = is_data && TELLTALES.iter().any(is_key);
    (is_data || !extension.is_empty() || text.starts_with("#!"))
        && platform::parse(text).map_or(looks_like_one, |document| platform::is_claimed(&document))
}
