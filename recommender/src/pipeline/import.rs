//! The use case of `recommend import`: store the runs that are in history files, or in folders such
//! as a bucket that tasks wrote their profiles to.

use std::{
    fmt::Display,
    io::{self, Read},
    path::{Path, PathBuf},
};

use ignore::WalkBuilder;
use indicatif::{ProgressBar, ProgressStyle};
use snugfit_proto::{Profile, Receipt};

use super::{error::Error, runs};
use crate::{
    history::{self, History},
    import::{Defaults, Row, Source, describe_formats},
    platform, terminal,
};

/// At most this many problems are shown. The rest are only counted.
const PROBLEMS_SHOWN: u64 = 20;
/// Profiles are stored in batches of this size. A local store is closed after each batch, so that
/// other processes can use it during a long import.
const BATCH_SIZE: usize = 20_000;
/// A profile's first two keys are within this many bytes of the start of its file.
const PROFILE_HEAD_BYTES: u64 = 64;

/// The numbers of runs, files and problems that an import has met.
#[derive(Default)]
pub(crate) struct ImportCounts {
    /// The number of runs that were new to the store.
    pub(crate) stored: u64,
    /// The number of runs that the store had already.
    pub(crate) known: u64,
    /// The number of files and lines that could not be read, and of runs that the store rejected.
    pub(crate) problems: u64,
    /// The number of known runs that gained a figure or an outcome.
    amended: u64,
    /// The number of JSON files in folders that hold no profile.
    unrelated_files: u64,
    /// The number of jobs that never started or have not ended.
    unfinished: u64,
}

/// Stores the runs in `paths`. A bad file or line is reported, and the rest are still stored.
pub(crate) fn import(
    paths: &[PathBuf],
    scope: Option<&str>,
    history: &History,
) -> Result<ImportCounts, Error> {
    let user = history::user_name().unwrap_or_default();
    let mut importer = Importer {
        history,
        defaults: Defaults { scope, user: &user },
        batch: Vec::new(),
        counts: ImportCounts::default(),
        progress: ProgressBar::hidden(),
    };
    for path in paths {
        if path.is_dir() {
            importer.import_folder(path)?;
        } else {
            importer.import_named_file(path)?;
        }
    }
    importer.store_batch()?;
    importer.progress.finish_and_clear();

    let counts = importer.counts;
    counts.warn_of_details();
    if counts.stored + counts.known + counts.unfinished + counts.problems == 0 {
        return Err(Error::NoProfilesFound {
            formats: describe_formats(&platform::history_formats()),
        });
    }
    Ok(counts)
}

impl ImportCounts {
    /// Reports the counts that are not part of the command's result.
    fn warn_of_details(&self) {
        let warn_of = |what: &str, count: u64| {
            if count > 0 {
                terminal::print_to_stderr(format_args!("{what}: {count}"));
            }
        };
        warn_of(
            "known runs that gained a figure or an outcome",
            self.amended,
        );
        warn_of(
            "JSON files left out because they hold no profile",
            self.unrelated_files,
        );
        warn_of(
            "jobs left out because they never started or have not ended",
            self.unfinished,
        );
        if self.problems > PROBLEMS_SHOWN {
            terminal::print_to_stderr(format_args!(
                "only the first {PROBLEMS_SHOWN} problems are shown"
            ));
        }
    }
}

/// An import that is under way.
struct Importer<'a> {
    history: &'a History,
    defaults: Defaults<'a>,
    /// The profiles that are not stored yet, each after its location in the form `FILE:LINE`.
    batch: Vec<(String, Profile)>,
    counts: ImportCounts,
    /// The progress through the current file. It is drawn only if stderr is a terminal.
    progress: ProgressBar,
}

impl Importer<'_> {
    fn import_folder(&mut self, folder: &Path) -> Result<(), Error> {
        // Hidden files and files that git ignores are searched too, because a home folder is often
        // both hidden and ignored.
        let walk = WalkBuilder::new(folder)
            .standard_filters(false)
            .sort_by_file_name(Ord::cmp)
            .build();
        for entry in walk {
            match entry {
                Ok(entry) if is_json_file(entry.path()) => self.import_found_file(entry.path())?,
                Ok(_) => {}
                // The inner error names the path already, and the outer one would repeat it.
                Err(error) => match error.io_error() {
                    Some(cause) => self.report_problem(format_args!("cannot read it: {cause}")),
                    None => self.report_problem(format_args!("cannot read it: {error}")),
                },
            }
        }
        Ok(())
    }

    /// Imports a JSON file that was found in a folder. Tasks may keep other JSON files there, so a
    /// file that holds no profile is counted and is not a problem.
    fn import_found_file(&mut self, path: &Path) -> Result<(), Error> {
        match open_if_profiles(path) {
            Ok(Some(source)) => self.import_rows(path, source)?,
            Ok(None) => self.counts.unrelated_files += 1,
            // A file vanishes when a running task replaces its checkpoint.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(source) => self.report_problem(Error::CannotRead {
                path: path.into(),
                source,
            }),
        }
        Ok(())
    }

    /// Imports a file that the user named. It may be in any history format.
    fn import_named_file(&mut self, path: &Path) -> Result<(), Error> {
        match self.open_with_progress(path) {
            Ok(Some(source)) => self.import_rows(path, source)?,
            Ok(None) => self.report_problem(Error::UnknownHistoryFormat {
                path: path.into(),
                formats: describe_formats(&platform::history_formats()),
            }),
            Err(source) => self.report_problem(Error::CannotRead {
                path: path.into(),
                source,
            }),
        }
        Ok(())
    }

    fn open_with_progress(&mut self, path: &Path) -> io::Result<Option<Source<'static>>> {
        let file = runs::open(path)?;
        let (bar, template) = match file.metadata()?.len() {
            // A pipe reports a length of zero.
            0 => (ProgressBar::no_length(), "{spinner} {bytes}"),
            length => (
                ProgressBar::new(length),
                "{wide_bar} {bytes} of {total_bytes}, {eta} left",
            ),
        };
        let style = ProgressStyle::with_template(template).map_err(io::Error::other)?;
        self.progress.finish_and_clear();
        self.progress = bar.with_style(style);
        Source::open(self.progress.wrap_read(file), &platform::history_formats())
    }

    fn import_rows(&mut self, path: &Path, source: Source<'static>) -> Result<(), Error> {
        if source.holds_profiles() && self.defaults.scope.is_some() {
            return Err(Error::ScopeForProfiles(path.into()));
        }
        let name = path.display();
        for row in source.rows(self.defaults) {
            match row {
                Row::Run { line, profile } => self.batch.push((format!("{name}:{line}"), *profile)),
                Row::NoRun => self.counts.unfinished += 1,
                Row::Bad { line, why } => self.report_problem(format_args!("{name}:{line}: {why}")),
                Row::Remark(remark) => self.warn(format_args!("{name}: {remark}")),
            }
            if self.batch.len() == BATCH_SIZE {
                self.history.refuse_bulk_import()?;
                self.store_batch()?;
            }
        }
        Ok(())
    }

    fn store_batch(&mut self) -> Result<(), history::Error> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let (locations, profiles): (Vec<_>, Vec<_>) = self.batch.drain(..).unzip();
        for (location, receipt) in locations.iter().zip(self.history.import(&profiles)?) {
            match receipt {
                Receipt::Stored => self.counts.stored += 1,
                Receipt::Duplicate => self.counts.known += 1,
                Receipt::Merged => {
                    self.counts.known += 1;
                    self.counts.amended += 1;
                }
                Receipt::Rejected(reason) => {
                    self.report_problem(format_args!("{location}: {reason}"))
                }
                Receipt::Retry(reason) => return Err(history::Error::StoreNotReady { reason }),
            }
        }
        Ok(())
    }

    fn report_problem(&mut self, problem: impl Display) {
        self.counts.problems += 1;
        if self.counts.problems <= PROBLEMS_SHOWN {
            self.warn(problem);
        }
    }

    /// Prints a warning without drawing over the progress bar.
    fn warn(&self, message: impl Display) {
        self.progress.suspend(|| terminal::print_to_stderr(message));
    }
}

fn is_json_file(path: &Path) -> bool {
    let Some(extension) = path.extension() else {
        return false;
    };
    // An agent that ends while it is saving a profile leaves a temporary file in its spool.
    let is_in_spool = path
        .parent()
        .is_some_and(|folder| folder.ends_with("spool"));
    let is_unfinished_save = extension == "tmp" && is_in_spool;
    (extension == "json" || extension == "jsonl" || is_unfinished_save) && path.is_file()
}

/// Opens a file if it starts as a profile does, with the keys `schema` and `id`. The keys are
/// ASCII, so the bytes are searched without being decoded.
fn open_if_profiles(path: &Path) -> io::Result<Option<Source<'static>>> {
    let mut file = runs::open(path)?;
    let mut head = Vec::new();
    file.by_ref()
        .take(PROFILE_HEAD_BYTES)
        .read_to_end(&mut head)?;
    let mut compact = head.clone();
    compact.retain(|byte| !byte.is_ascii_whitespace());
    let contains = |part: &[u8]| compact.windows(part.len()).any(|window| window == part);
    if !contains(br#""schema":"#) || !contains(br#","id""#) {
        return Ok(None);
    }
    Source::open(
        io::Cursor::new(head).chain(file),
        &platform::history_formats(),
    )
}
