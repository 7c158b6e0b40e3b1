//! The use case of `recommend import`: store the runs that are in history files, or in folders such
//! as a bucket that tasks wrote their profiles to.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    mem, panic,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
};

use ignore::WalkBuilder;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use snugfit_proto::{Profile, Receipt};

use super::{engine_tasks::match_with_agents, error::Error, runs};
use crate::{
    history::{self, History},
    import::{Defaults, Row, Source, describe_formats},
    platform, terminal,
};

/// At most this many problems are shown. The rest are only counted.
const PROBLEMS_SHOWN: u64 = 20;
/// One thread stores a batch of this many profiles while another reads the next.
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
    /// The time at which the newest of the runs ended.
    pub(super) newest_end: Option<Timestamp>,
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
    let counts = import_with(scope, history, |importer| importer.read_paths(paths))?;
    if counts.stored + counts.known + counts.unfinished + counts.problems == 0 {
        return Err(Error::NoProfilesFound {
            formats: describe_formats(&platform::history_formats()),
        });
    }
    Ok(counts)
}

/// Stores the runs in the `output` of a scheduler's `program`, which may list no jobs at all.
pub(super) fn import_records(
    program: &str,
    output: File,
    scope: Option<&str>,
    history: &History,
) -> Result<ImportCounts, Error> {
    let path = Path::new(program);
    import_with(scope, history, |importer| {
        match importer.open_with_progress(output) {
            Ok(Some(source)) => importer.import_rows(path, source),
            Ok(None) => Ok(()),
            Err(source) => Err(Error::CannotRead {
                path: path.into(),
                source,
            }),
        }
    })
}

/// Stores the runs that `read` gives to the importer.
fn import_with(
    scope: Option<&str>,
    history: &History,
    read: impl FnOnce(&mut Importer<'_>) -> Result<(), Error>,
) -> Result<ImportCounts, Error> {
    let user = history::user_name().unwrap_or_default();
    let problems = Problems {
        count: AtomicU64::new(0),
        progress: ProgressBar::no_length(),
    };
    let (sender, batches) = mpsc::sync_channel(0);
    let importer = Importer {
        history,
        defaults: Defaults {
            scope,
            user: &user,
            ..Defaults::default()
        },
        engine_records: Batch::default(),
        batch: Batch::default(),
        sender,
        has_store_failed: false,
        counts: ImportCounts::default(),
        problems: &problems,
    };
    let (read, stored) = thread::scope(|scope| {
        let storing =
            scope.spawn(|| store_batches(batches, history, &problems, ImportCounts::default()));
        (importer.read_all(read), storing.join())
    });
    problems.progress.finish_and_clear();
    let mut stored = stored.unwrap_or_else(|panic| panic::resume_unwind(panic))?;
    let (read, mut engine_records) = read?;
    // These come last, because the agents' profiles of their tasks may have been among the rest.
    if !engine_records.1.is_empty() {
        if engine_records.1.len() >= BATCH_SIZE {
            history.refuse_bulk_import()?;
        }
        let owner = scope.is_none().then_some(user.as_str());
        history.read(|store| match_with_agents(store, &mut engine_records.1, owner))?;
        let (sender, batches) = mpsc::channel();
        let (mut locations, mut records) =
            (engine_records.0.into_iter(), engine_records.1.into_iter());
        while records.len() > 0 {
            let batch = (
                locations.by_ref().take(BATCH_SIZE).collect(),
                records.by_ref().take(BATCH_SIZE).collect(),
            );
            sender.send(batch).expect("the receiver is alive");
        }
        drop(sender);
        stored = store_batches(batches, history, &problems, stored)?;
    }
    let counts = ImportCounts {
        problems: problems.count.into_inner(),
        unrelated_files: read.unrelated_files,
        unfinished: read.unfinished,
        newest_end: read.newest_end,
        ..stored
    };
    counts.warn_of_details();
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

/// The file and the line of each profile in a batch.
type Locations = Vec<(Arc<Path>, u64)>;
type Batch = (Locations, Vec<Profile>);

/// Stores each batch that arrives, and adds the receipts to `counts`.
fn store_batches(
    batches: Receiver<Batch>,
    history: &History,
    problems: &Problems,
    mut counts: ImportCounts,
) -> Result<ImportCounts, history::Error> {
    history.import(&batches, |locations, receipts| {
        for ((path, line), receipt) in locations.into_iter().zip(receipts) {
            match receipt {
                Receipt::Stored => counts.stored += 1,
                Receipt::Duplicate => counts.known += 1,
                Receipt::Merged => {
                    counts.known += 1;
                    counts.amended += 1;
                }
                Receipt::Rejected(reason) => {
                    problems.report(format_args!("{}:{line}: {reason}", path.display()));
                }
                Receipt::Retry(reason) => return Err(history::Error::StoreNotReady { reason }),
            }
        }
        Ok(())
    })?;
    Ok(counts)
}

/// The problems that the reading thread and the storing thread have met.
struct Problems {
    count: AtomicU64,
    /// The progress through the current file. It is drawn only if stderr is a terminal.
    progress: ProgressBar,
}

impl Problems {
    fn report(&self, problem: impl Display) {
        if self.count.fetch_add(1, Relaxed) < PROBLEMS_SHOWN {
            self.warn(problem);
        }
    }

    /// Prints a warning without drawing over the progress bar.
    fn warn(&self, message: impl Display) {
        self.progress.suspend(|| terminal::print_to_stderr(message));
    }
}

/// The reading side of an import that is under way.
struct Importer<'a> {
    history: &'a History,
    defaults: Defaults<'a>,
    /// The profiles that have not been passed on yet.
    batch: Batch,
    /// The records of workflow engines, which are held back.
    engine_records: Batch,
    sender: SyncSender<Batch>,
    /// Whether the storing thread has ended, in which case that thread has the error.
    has_store_failed: bool,
    counts: ImportCounts,
    problems: &'a Problems,
}

impl Importer<'_> {
    fn read_all(
        mut self,
        read: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(ImportCounts, Batch), Error> {
        read(&mut self)?;
        self.send_batch();
        Ok((self.counts, self.engine_records))
    }

    fn read_paths(&mut self, paths: &[PathBuf]) -> Result<(), Error> {
        for path in paths {
            if path.is_dir() {
                self.import_folder(path)?;
            } else {
                self.import_named_file(path)?;
            }
        }
        Ok(())
    }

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
                Ok(entry) => {
                    if let Some(source) = runs::open_if_of_one_task(entry.path()) {
                        self.import_rows(entry.path(), source)?;
                    }
                }
                // The inner error names the path already, and the outer one would repeat it.
                Err(error) => match error.io_error() {
                    Some(cause) => self
                        .problems
                        .report(format_args!("cannot read it: {cause}")),
                    None => self
                        .problems
                        .report(format_args!("cannot read it: {error}")),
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
            Ok(None) => match runs::open_if_of_one_task(path) {
                Some(source) => self.import_rows(path, source)?,
                None => self.counts.unrelated_files += 1,
            },
            // A file vanishes when a running task replaces its checkpoint.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(source) => self.problems.report(Error::CannotRead {
                path: path.into(),
                source,
            }),
        }
        Ok(())
    }

    /// Imports a file that the user named. It may be in any history format.
    fn import_named_file(&mut self, path: &Path) -> Result<(), Error> {
        match runs::open(path).and_then(|file| self.open_with_progress(file)) {
            Ok(Some(source)) => self.import_rows(path, source)?,
            Ok(None) => self.problems.report(Error::UnknownHistoryFormat {
                path: path.into(),
                formats: describe_formats(&platform::history_formats()),
            }),
            Err(source) => self.problems.report(Error::CannotRead {
                path: path.into(),
                source,
            }),
        }
        Ok(())
    }

    fn open_with_progress(&mut self, file: File) -> io::Result<Option<Source<'static>>> {
        let progress = &self.problems.progress;
        let template = match file.metadata()?.len() {
            // A pipe reports a length of zero.
            0 => "{spinner} {bytes}",
            length => {
                progress.set_length(length);
                "{wide_bar} {bytes} of {total_bytes}, {eta} left"
            }
        };
        progress.set_style(ProgressStyle::with_template(template).map_err(io::Error::other)?);
        progress.reset();
        Source::open(progress.wrap_read(file), &platform::history_formats())
    }

    fn import_rows(&mut self, path: &Path, source: Source<'static>) -> Result<(), Error> {
        if source.holds_profiles() && self.defaults.scope.is_some() {
            return Err(Error::ScopeForProfiles(path.into()));
        }
        let (name, shared_path) = (path.display(), Arc::<Path>::from(path));
        let holds_profiles = source.holds_profiles();
        let mut rows = source.rows(Defaults {
            path: Some(path),
            ..self.defaults
        });
        while !self.has_store_failed
            && let Some(row) = rows.next()
        {
            match row {
                // A store takes an import as it is, so its sizes have to be checked here.
                Row::Run { line, profile } => match profile.validate_sizes() {
                    Ok(()) => {
                        self.counts.newest_end =
                            self.counts.newest_end.max(Some(profile.ended_at()));
                        let batch = if !holds_profiles && platform::is_engine_task(&profile) {
                            &mut self.engine_records
                        } else {
                            &mut self.batch
                        };
                        batch.0.push((shared_path.clone(), line));
                        batch.1.push(*profile);
                    }
                    Err(why) => self.problems.report(format_args!("{name}:{line}: {why}")),
                },
                Row::NoRun => self.counts.unfinished += 1,
                Row::Bad { line, why } => {
                    self.problems.report(format_args!("{name}:{line}: {why}"))
                }
                Row::Remark(remark) => self.problems.warn(format_args!("{name}: {remark}")),
            }
            if self.batch.1.len() == BATCH_SIZE {
                self.history.refuse_bulk_import()?;
                self.send_batch();
            }
        }
        Ok(())
    }

    fn send_batch(&mut self) {
        if !self.batch.1.is_empty() {
            self.has_store_failed = self.sender.send(mem::take(&mut self.batch)).is_err();
        }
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
    let is_from_monitor = path.ends_with("monitoring.log");
    (extension == "json" || extension == "jsonl" || is_unfinished_save || is_from_monitor)
        && path.is_file()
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
