//! Histories that others have written, as profiles. Each is recognised by its content, and read in
//! bounded memory.

mod accounting;
mod grid_engine;
mod lines;
mod nextflow;
mod qacct;
mod sacct;
mod slurm_job;
mod table;
mod trace;

use std::io::{self, BufReader, Read};

use encoding_rs_io::DecodeReaderBytes;
use snugfit_proto::Profile;

use self::lines::{Line, Lines};
pub(crate) use self::nextflow::PLATFORM as NEXTFLOW;

/// A smaller figure was in some other unit, or no measurement.
pub(crate) const LEAST_PLAUSIBLE_PEAK: snugfit_proto::Bytes = snugfit_proto::Bytes(64 << 10);
/// A title or a banner may take up this much above the first record.
const HEAD_BYTES: u64 = 64 * 1024;

pub(crate) const FORMATS: &str = "the output of `recommend export`, a trace CSV, a Nextflow trace, Grid Engine's accounting file, `qacct -j` or `sacct --parsable2`";

pub(crate) enum Row {
    Run {
        line: u64,
        profile: Box<Profile>,
    },
    /// A job that never started, or has not ended.
    NoRun,
    Bad {
        line: u64,
        why: String,
    },
    /// Something that the user should know of the whole file.
    Remark(String),
}

impl Row {
    fn of(line: u64, read: Result<Option<Profile>, String>) -> Self {
        match read {
            Ok(Some(profile)) => Self::Run {
                line,
                profile: Box::new(profile),
            },
            Ok(None) => Self::NoRun,
            Err(why) => Self::Bad { line, why },
        }
    }
}

pub(crate) type Rows<'a> = Box<dyn Iterator<Item = Row> + 'a>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Profiles,
    Accounting,
    Qacct,
    Sacct,
    Trace,
    Nextflow,
}

impl Format {
    fn of(line: &str) -> Option<Self> {
        type Test = fn(&str) -> bool;
        let tests: [(Test, _); 6] = [
            (|line| line.starts_with('{'), Self::Profiles),
            (accounting::starts_here, Self::Accounting),
            (qacct::starts_here, Self::Qacct),
            (sacct::is_header, Self::Sacct),
            (trace::is_header, Self::Trace),
            (nextflow::is_header, Self::Nextflow),
        ];
        tests
            .into_iter()
            .find(|(test, _)| test(line.trim()))
            .map(|(_, format)| format)
    }
}

/// What a history's own records leave open.
#[derive(Clone, Copy, Default)]
pub(crate) struct Defaults<'a> {
    /// In place of each job's owner.
    pub(crate) scope: Option<&'a str>,
    /// For records that name no owner.
    pub(crate) user: &'a str,
}

pub(crate) struct Source<'a> {
    pub(crate) format: Format,
    lines: Lines<Box<dyn io::BufRead + 'a>>,
}

impl<'a> Source<'a> {
    /// `None` if it is no history that we know.
    pub(crate) fn open(bytes: impl Read + 'a) -> io::Result<Option<Self>> {
        let (mut text, mut head) = (DecodeReaderBytes::new(bytes), Vec::new());
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let found = String::from_utf8_lossy(&head)
            .lines()
            .enumerate()
            .find_map(|(above, line)| Some((above, Format::of(line)?)));
        Ok(found.map(|(above, format)| {
            let mut lines =
                Lines::new(Box::new(BufReader::new(io::Cursor::new(head).chain(text))) as _);
            // Where there is no header, a line above the first record is a bad record.
            let has_header = !matches!(format, Format::Profiles | Format::Accounting);
            lines.skip_lines(if has_header { above } else { 0 });
            Self { format, lines }
        }))
    }

    pub(crate) fn rows(self, defaults: Defaults<'a>) -> Rows<'a> {
        match self.format {
            Format::Profiles => self.lines.without_comments().each(|text| {
                Profile::from_json(text.as_bytes())
                    .map(Some)
                    .map_err(|error| format!("{error}; each line holds one profile"))
            }),
            Format::Accounting => self
                .lines
                .without_comments()
                .each(move |text| accounting::read(text, defaults.scope)),
            Format::Qacct => self.lines.through(qacct::Reader::new(defaults)),
            Format::Sacct => self.lines.through(sacct::Reader::new(defaults)),
            Format::Trace => self
                .lines
                .through(table::Reader::new(&trace::KIND, defaults.scope)),
            Format::Nextflow => self
                .lines
                .through(table::Reader::new(&nextflow::KIND, defaults.scope)),
        }
    }
}

/// For a format whose records take several lines.
trait LineReader {
    fn take(&mut self, line: Line) -> Vec<Row>;

    fn finish(&mut self) -> Vec<Row>;
}

fn number<T: std::str::FromStr>(field: &str, text: &str) -> Result<T, String> {
    text.parse().map_err(|_| unreadable(field, text))
}

fn unreadable(field: &str, text: &str) -> String {
    format!(
        "cannot read {:?} as {field}",
        text.chars().take(40).collect::<String>()
    )
}

/// Schedulers print the local time, with no zone.
fn local_time(field: &str, text: &str, forms: &[&str]) -> Result<jiff::Timestamp, String> {
    let time = forms
        .iter()
        .find_map(|form| jiff::civil::DateTime::strptime(form, text).ok());
    time.and_then(|time| jiff::tz::TimeZone::system().to_timestamp(time).ok())
        .ok_or_else(|| unreadable(field, text))
}
