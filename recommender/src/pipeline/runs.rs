//! Loading the runs that a command sizes from, out of the store or out of history files. Every
//! command loads them here, so that all of them see the same history.

use std::{
    fs::File,
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use ignore::WalkBuilder;
use snugfit_proto::{Profile, RUNS_CONSIDERED, Sample, Store, StoreError, Workload};

use super::error::Error;
use crate::{
    history::{self, History},
    import::{self, Defaults, Row, Source},
    platform::{self, MainPart},
    terminal,
};

/// At most this many bad lines are shown. The rest are only counted.
const BAD_LINES_SHOWN: usize = 20;

/// Returns the runs that a workload is sized from, newest first.
pub(super) fn for_sizing(
    store: &dyn Store,
    workload: &Workload,
) -> Result<Vec<Profile>, StoreError> {
    newest(store, workload, RUNS_CONSIDERED)
}

/// Does the same as [`for_sizing`] for the workload of a job file, which may show that some runs
/// were only stopped because the job's `main_part` had ended.
pub(super) fn for_job(
    store: &dyn Store,
    workload: &Workload,
    main_part: Option<&MainPart>,
) -> Result<Vec<Profile>, StoreError> {
    let mut runs = for_sizing(store, workload)?;
    if let Some(main_part) = main_part {
        let mut candidates = Vec::new();
        for name in &main_part.workloads {
            let main = Workload::named(Some(workload.scope.as_str()), name);
            candidates.extend(for_sizing(store, &main)?);
        }
        main_part.excuse_stops(&mut runs, &candidates);
    }
    Ok(runs)
}

/// Returns the sample of what [`for_job`] returns, which is much quicker to load.
pub(super) fn sample(
    store: &dyn Store,
    workload: &Workload,
    main_part: Option<&MainPart>,
) -> Result<Sample, StoreError> {
    // Each run has to be matched with a run of the main part, which a sample might lack.
    if main_part.is_some() {
        return Ok(Sample::from_runs(&for_job(store, workload, main_part)?));
    }
    let mut sample = store.sample(workload)?;
    sample.runs.iter_mut().for_each(platform::infer_job);
    Ok(sample)
}

/// Returns at most `limit` of a workload's runs, newest first.
pub(super) fn newest(
    store: &dyn Store,
    workload: &Workload,
    limit: usize,
) -> Result<Vec<Profile>, StoreError> {
    let mut runs = history::runs(store, workload, limit)?;
    runs.iter_mut().for_each(platform::infer_job);
    Ok(runs)
}

/// Returns the stored workloads that have the given scope and name. `None` matches any.
pub(super) fn stored_workloads(
    history: &History,
    scope: Option<&str>,
    name: Option<&str>,
) -> Result<Vec<Workload>, Error> {
    let summaries = history.read(history::workloads)?;
    let workloads = summaries.into_iter().map(|summary| summary.workload);
    Ok(workloads
        .filter(|workload| history::matches(workload, scope, name))
        .collect())
}

/// Gives each run in the history files to `take`, in the order of the files. Bad lines are reported
/// and left out. Returns how many there were.
pub(super) fn read_files(
    paths: &[PathBuf],
    scope: Option<&str>,
    mut take: impl FnMut(Profile),
) -> Result<usize, Error> {
    let user = history::user_name().unwrap_or_default();
    let formats = platform::history_formats();
    let mut bad_lines = 0;
    for path in paths {
        let source = open(path)
            .and_then(|file| Source::open(file, &formats))
            .map_err(|source| Error::CannotRead {
                path: path.clone(),
                source,
            })?
            .ok_or_else(|| Error::UnknownHistoryFormat {
                path: path.clone(),
                formats: import::describe_formats(&formats),
            })?;
        let defaults = Defaults {
            scope,
            user: &user,
            path: Some(path),
            includes_running: false,
        };
        for row in source.rows(defaults) {
            match row {
                Row::Run { mut profile, .. } => {
                    platform::infer_job(&mut profile);
                    take(*profile);
                }
                Row::Bad { line, why } => {
                    bad_lines += 1;
                    if bad_lines <= BAD_LINES_SHOWN {
                        terminal::print_to_stderr(format_args!("{}:{line}: {why}", path.display()));
                    }
                }
                Row::NoRun | Row::Remark(_) => {}
            }
        }
    }
    if bad_lines > 0 {
        terminal::print_to_stderr(format_args!("lines left out: {bad_lines}"));
    }
    Ok(bad_lines)
}

/// Replaces each folder among `paths` by the histories in it that hold one task each.
pub(super) fn expand_folders(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let count = files.len();
        let walk = WalkBuilder::new(path)
            .standard_filters(false)
            .hidden(true)
            .build();
        let found = walk.flatten().map(ignore::DirEntry::into_path);
        files.extend(found.filter(|file| open_if_of_one_task(file).is_some()));
        if files.len() == count {
            return Err(Error::NoBenchmarks(path.clone()));
        }
    }
    Ok(files)
}

/// Opens a file that was found in a folder, if it is in one of the formats that hold one task each.
pub(super) fn open_if_of_one_task(path: &Path) -> Option<Source<'static>> {
    /// Such a file can have any name, so only its size keeps a pipeline's data from being read.
    const MAX_BYTES: u64 = 1 << 20;
    path.metadata()
        .ok()
        .filter(|it| it.is_file() && it.len() <= MAX_BYTES)?;
    let formats = platform::formats_in_folders();
    let source = Source::open(File::open(path).ok()?, &formats).ok()??;
    source.is_in(&formats).then_some(source)
}

/// Opens a history file. The path `-` stands for stdin.
pub(super) fn open(path: &Path) -> io::Result<File> {
    if path == "-" {
        // Opening /dev/stdin would fail if the pipe belongs to another user, as it does after sudo.
        return Ok(io::stdin().as_fd().try_clone_to_owned()?.into());
    }
    File::open(path)
}
