//! Finding the job files in folders.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::Failure;
use crate::{document::file, platform, render, report::Report};

const DATA: [&str; 4] = ["json", "yaml", "yml", "template"];
const SCRIPTS: [&str; 9] = [
    "", "sl", "sh", "bash", "sbatch", "slurm", "sge", "qsub", "job",
];
const SNIFFED_BYTES: u64 = 256 << 10;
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
    let mut reports = if named.is_empty() {
        Vec::new()
    } else {
        read(&named)?
    };
    let mut found = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    let mut seen: BTreeSet<_> = named
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    for entry in folders.iter().flat_map(|folder| {
        WalkDir::new(folder)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_ours)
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
            // It is then reported as a file that cannot be read.
            Err(error) => found
                .entry(PathBuf::new())
                .or_default()
                .extend(error.path().map(Path::to_owned)),
        }
    }
    // An environment that was named goes with the jobs of every folder.
    let is_shared = !folders.is_empty() && reports.iter().any(is_only_context);
    let shared = if is_shared { &named[..] } else { &[] };
    reports.retain(|_| !is_shared);
    for files in found.values() {
        let (unused, jobs): (Vec<_>, Vec<_>) = read(&[files, shared].concat())?
            .into_iter()
            .partition(is_only_context);
        for report in unused {
            render::say(format_args!(
                "warning: {} is not used, since no job is beside it; name it too",
                report.file
            ));
        }
        reports.extend(jobs);
    }
    if reports.is_empty() {
        return Err(Failure::Usage("no job found; these folders hold no GCP Batch, AWS Batch, Ray, Grid Engine or Slurm file".into()));
    }
    Ok(reports)
}

fn is_only_context(report: &Report) -> bool {
    report
        .fault
        .as_ref()
        .is_some_and(|fault| fault.message == super::inputs::ONLY_CONTEXT)
}

fn is_ours(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0
        || !entry.file_type().is_dir()
        || !(name.starts_with('.') || OTHERS_CODE.contains(&&*name))
}

fn may_be_job(path: &Path) -> bool {
    let extension = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let is_data = DATA.contains(&&*extension);
    if !is_data && !SCRIPTS.contains(&&*extension) {
        return false;
    }
    let Ok(text) = file::read(path) else {
        // One that is too large or not UTF-8 may still be a job, and a gate must not pass it over.
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut bytes));
        bytes.retain(|&byte| byte != 0);
        let text = String::from_utf8_lossy(&bytes);
        let is_script = !extension.is_empty() || text.starts_with("#!");
        let has_directive = || {
            text.lines()
                .any(|line| line.starts_with("#SBATCH") || line.starts_with("#$ -"))
        };
        return (read.is_err() && !extension.is_empty())
            || if is_data {
                has_telltale(&text)
            } else {
                is_script && has_directive()
            };
    };
    let looks_like_one = is_data && has_telltale(&text);
    (!extension.is_empty() || text.starts_with("#!"))
        && platform::parse(text).map_or(looks_like_one, |document| platform::is_claimed(&document))
}

fn has_telltale(text: &str) -> bool {
    let is_key = |key: &&str| {
        text.split(key)
            .skip(1)
            .any(|rest| rest.trim_start_matches(['"', '\'', ' ']).starts_with(':'))
    };
    TELLTALES.iter().any(is_key)
}
