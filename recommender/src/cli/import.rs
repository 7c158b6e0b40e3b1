//! `recommend import`: histories from files, and from folders such as a bucket that tasks wrote to.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use indicatif::{ProgressBar, ProgressStyle};
use snugfit_proto::{Profile, Receipt, StoreError};
use walkdir::WalkDir;

use super::{Exit, Failure};
use crate::{
    history::{self, History},
    import::{Defaults, Row, Source, describe_formats},
    pipeline::runs,
    platform, terminal,
};

const PROBLEMS_SHOWN: u64 = 20;
/// A local store is opened anew for each this many, so that others get their turn at it.
const AT_ONCE: usize = 20_000;

pub(super) fn run(
    paths: &[PathBuf],
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    let user = history::user_name().unwrap_or_default();
    let mut import = Import {
        history,
        defaults: Defaults { scope, user: &user },
        batch: Vec::new(),
        tally: Tally::default(),
        progress: ProgressBar::hidden(),
    };
    for path in paths {
        if !path.is_dir() {
            import.file(path, Origin::Named)?;
            continue;
        }
        for entry in WalkDir::new(path).sort_by_file_name() {
            match entry {
                Ok(entry) if may_hold_profiles(entry.path()) => {
                    import.file(entry.path(), Origin::Found)?
                }
                Ok(_) => {}
                Err(error) => import.complain(&format!("cannot read it: {error}")),
            }
        }
    }
    import.flush()?;
    import.progress.finish_and_clear();
    let Tally {
        stored,
        known,
        amended,
        strangers,
        unfinished,
        problems,
    } = import.tally;
    if amended > 0 {
        terminal::warn(format_args!(
            "known runs that gained a figure or an outcome: {amended}"
        ));
    }
    if strangers > 0 {
        terminal::warn(format_args!(
            "JSON files left out because they hold no profile: {strangers}"
        ));
    }
    if unfinished > 0 {
        terminal::warn(format_args!(
            "jobs left out because they never started or have not ended: {unfinished}"
        ));
    }
    if problems > PROBLEMS_SHOWN {
        terminal::warn(format_args!(
            "only the first {PROBLEMS_SHOWN} problems are shown"
        ));
    }
    if stored + known + unfinished + problems == 0 {
        return Err(Failure::Usage(format!(
            "no profiles found; give a SNUGFIT_HOME folder, {}",
            describe_formats(&platform::history_formats())
        )));
    }
    terminal::print(&format!(
        "Profiles imported: {stored}. Known already: {known}. Problems: {problems}.\n"
    ))?;
    Ok(if problems == 0 {
        Exit::Done
    } else {
        Exit::BadInput
    })
}

fn may_hold_profiles(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "json" || extension == "jsonl")
        && path.is_file()
}

/// A folder may hold the task's own JSON too, which is no fault.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Named,
    Found,
}

#[derive(Default)]
struct Tally {
    stored: u64,
    known: u64,
    /// Of those known.
    amended: u64,
    strangers: u64,
    unfinished: u64,
    problems: u64,
}

struct Import<'a> {
    history: &'a History,
    defaults: Defaults<'a>,
    /// Each with its file and line.
    batch: Vec<(String, Profile)>,
    tally: Tally,
    progress: ProgressBar,
}

impl Import<'_> {
    fn file(&mut self, path: &Path, origin: Origin) -> Result<(), Failure> {
        let name = path.display();
        let source = match self.open(path, origin) {
            Ok(Some(source)) => source,
            // A running task has just replaced its checkpoint.
            Err(error) if error.kind() == io::ErrorKind::NotFound && origin == Origin::Found => {
                return Ok(());
            }
            Ok(None) if origin == Origin::Found => {
                self.tally.strangers += 1;
                return Ok(());
            }
            failed => {
                let why = failed.err().map_or(
                    format!(
                        "it is not {}",
                        describe_formats(&platform::history_formats())
                    ),
                    |error| format!("cannot read it: {error}"),
                );
                self.complain(&format!("{name}: {why}"));
                return Ok(());
            }
        };
        if source.holds_profiles() && self.defaults.scope.is_some() {
            return Err(Failure::Usage(format!(
                "--scope has no effect on {name}; a profile has the scope that its agent was given"
            )));
        }
        for row in source.rows(self.defaults) {
            match row {
                Row::Run { line, profile } => self.batch.push((format!("{name}:{line}"), *profile)),
                Row::NoRun => self.tally.unfinished += 1,
                Row::Bad { line, why } => self.complain(&format!("{name}:{line}: {why}")),
                Row::Remark(remark) => self
                    .progress
                    .suspend(|| terminal::warn(format_args!("{name}: {remark}"))),
            }
            if self.batch.len() == AT_ONCE {
                self.history.refuse_bulk()?;
                self.flush()?;
            }
        }
        Ok(())
    }

    fn open(&mut self, path: &Path, origin: Origin) -> io::Result<Option<Source<'static>>> {
        let mut file = runs::open(path)?;
        if origin == Origin::Found {
            let mut start = Vec::new();
            file.by_ref().take(64).read_to_end(&mut start)?;
            let text = String::from_utf8_lossy(&start).replace(char::is_whitespace, "");
            let is_ours = text.contains(r#""schema":"#) && text.contains(r#","id""#);
            return if is_ours {
                Source::open(
                    io::Cursor::new(start).chain(file),
                    &platform::history_formats(),
                )
            } else {
                Ok(None)
            };
        }
        // It is drawn only on a terminal.
        let (bar, form) = match file.metadata()?.len() {
            0 => (ProgressBar::no_length(), "{spinner} {bytes}"),
            length => (
                ProgressBar::new(length),
                "{wide_bar} {bytes} of {total_bytes}, {eta} left",
            ),
        };
        self.progress.finish_and_clear();
        self.progress =
            bar.with_style(ProgressStyle::with_template(form).map_err(io::Error::other)?);
        Source::open(self.progress.wrap_read(file), &platform::history_formats())
    }

    fn complain(&mut self, problem: &str) {
        self.tally.problems += 1;
        if self.tally.problems <= PROBLEMS_SHOWN {
            self.progress.suspend(|| terminal::warn(problem));
        }
    }

    fn flush(&mut self) -> Result<(), StoreError> {
        let (places, profiles): (Vec<_>, Vec<_>) = self.batch.drain(..).unzip();
        let receipts = if profiles.is_empty() {
            Vec::new()
        } else {
            self.history.add(&profiles)?
        };
        for (place, receipt) in places.iter().zip(receipts) {
            match receipt {
                Receipt::Stored => self.tally.stored += 1,
                Receipt::Merged | Receipt::Duplicate => {
                    self.tally.known += 1;
                    self.tally.amended += u64::from(receipt == Receipt::Merged);
                }
                Receipt::Rejected(why) => self.complain(&format!("{place}: {why}")),
                Receipt::Retry(why) => {
                    return Err(StoreError(format!(
                        "the store cannot take profiles now: {why}"
                    )));
                }
            }
        }
        Ok(())
    }
}
