//! `recommend import`: profiles from files and folders, such as a bucket that tasks wrote to.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use snugfit_proto::{Bytes, JsonError, MAX_BATCH, Profile, Receipt, StoreError};
use walkdir::WalkDir;

use super::{Exit, Failure};
use crate::{history::History, render};

/// Several times the longest valid profile.
const MAX_LINE: Bytes = Bytes::mib(1);
const PROBLEMS_SHOWN: u64 = 20;

pub(super) fn run(paths: &[PathBuf], history: &History) -> Result<Exit, Failure> {
    let mut import = Import { history, batch: Vec::new(), tally: Tally::default() };
    for path in paths {
        for entry in WalkDir::new(path).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.depth() == 0 && !path.is_dir() => {
                    import.file(path, Origin::Named)?
                }
                Ok(entry) if may_hold_profiles(entry.path()) => {
                    import.file(entry.path(), Origin::Found)?
                }
                Ok(_) => {}
                Err(error) => import.tally.complain(&format!("cannot read it: {error}")),
            }
        }
    }
    import.flush()?;
    let Tally { stored, known, strangers, problems } = import.tally;
    if strangers > 0 {
        render::say(format_args!("JSON files left out because they hold no profile: {strangers}"));
    }
    if stored + known + problems == 0 {
        return Err(Failure::Usage(
            "no profiles found; give a SNUGFIT_HOME folder, or the output of `recommend export`"
                .into(),
        ));
    }
    render::print(&format!(
        "Profiles imported: {stored}. Known already: {known}. Problems: {problems}.\n"
    ))?;
    Ok(if problems == 0 { Exit::Done } else { Exit::BadInput })
}

fn may_hold_profiles(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json" || extension == "jsonl")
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
    strangers: u64,
    problems: u64,
}

impl Tally {
    fn complain(&mut self, problem: &str) {
        self.problems += 1;
        if self.problems <= PROBLEMS_SHOWN {
            render::say(problem);
        }
    }
}

struct Import<'a> {
    history: &'a History,
    /// Each with its file and line.
    batch: Vec<(String, Profile)>,
    tally: Tally,
}

impl Import<'_> {
    fn file(&mut self, path: &Path, origin: Origin) -> Result<(), StoreError> {
        let lines = match File::open(path) {
            Ok(file) => lines(BufReader::new(file)),
            // A running task has just replaced its checkpoint.
            Err(error) if error.kind() == io::ErrorKind::NotFound && origin == Origin::Found => {
                return Ok(());
            }
            Err(error) => {
                self.tally.complain(&format!("{}: cannot read it: {error}", path.display()));
                return Ok(());
            }
        };
        let mut may_be_stranger = origin == Origin::Found;
        for (number, line) in (1..).zip(lines) {
            let place = format!("{}:{number}", path.display());
            let line = match line {
                Ok(line) => line,
                Err(_) if may_be_stranger => {
                    self.tally.strangers += 1;
                    return Ok(());
                }
                Err(error) => {
                    self.tally.complain(&format!("{place}: {error}, so the rest is left"));
                    return Ok(());
                }
            };
            let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            match Profile::from_json(json) {
                Ok(profile) => self.batch.push((place, profile)),
                Err(_) if json.is_empty() => continue,
                Err(JsonError::Malformed(_))
                    if may_be_stranger && !json.starts_with(br#"{"schema":1,"id""#) =>
                {
                    self.tally.strangers += 1;
                    return Ok(());
                }
                Err(error) => {
                    self.tally.complain(&format!("{place}: {error}; each line holds one profile"))
                }
            }
            may_be_stranger = false;
            if self.batch.len() == MAX_BATCH {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), StoreError> {
        let (places, profiles): (Vec<_>, Vec<_>) = self.batch.drain(..).unzip();
        let receipts = if profiles.is_empty() { Vec::new() } else { self.history.add(profiles)? };
        for (place, receipt) in places.iter().zip(receipts) {
            match receipt {
                Receipt::Stored => self.tally.stored += 1,
                Receipt::Duplicate => self.tally.known += 1,
                Receipt::Rejected(why) => self.tally.complain(&format!("{place}: {why}")),
                Receipt::Retry(why) => {
                    return Err(StoreError(format!("the store cannot take profiles now: {why}")));
                }
            }
        }
        Ok(())
    }
}

fn lines(mut reader: impl BufRead) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        match reader.by_ref().take(MAX_LINE.0).read_until(b'\n', &mut line) {
            Ok(0) => None,
            Ok(length) if length as u64 == MAX_LINE.0 => {
                Some(Err(io::Error::other(format!("this line is over {MAX_LINE}"))))
            }
            read => Some(read.map(|_| line)),
        }
    })
}
