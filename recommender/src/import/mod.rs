//! Reading histories that other programs have written. Each format is recognised by its content, and
//! is read in bounded memory. The formats of the platforms live in the platforms' own folders.

mod lines;
pub(crate) mod table;
mod trace;

use std::io::{self, BufRead, BufReader, Read};

use snugfit_proto::{Profile, text};

pub(crate) use self::lines::{Line, Lines};

/// A title or a banner may take up this many bytes above the first record.
const HEAD_BYTES: u64 = 64 * 1024;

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
    pub(crate) fn of(line: u64, read: Result<Option<Profile>, String>) -> Self {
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

/// A format in which some program keeps a history of tasks.
pub(crate) struct HistoryFormat {
    /// The format's name in messages.
    pub(crate) description: &'static str,
    /// Returns whether a line is the format's header or, if it has none, one of its records.
    pub(crate) starts_here: fn(&str) -> bool,
    /// Whether the format has a header. Lines above a header are a title, and are skipped. Without a
    /// header, they are bad records.
    pub(crate) has_header: bool,
    pub(crate) rows: for<'a> fn(Lines<Box<dyn BufRead + 'a>>, Defaults<'a>) -> Rows<'a>,
}

const PROFILES: HistoryFormat = HistoryFormat {
    description: "the output of `recommend export`",
    starts_here: |line| line.starts_with('{'),
    has_header: false,
    rows: |lines, _| {
        lines.without_comments().each(|text| {
            Profile::from_json(text.as_bytes())
                .map(Some)
                .map_err(|error| format!("{error}; each line holds one profile"))
        })
    },
};

/// The formats that snugfit itself defines.
const OWN_FORMATS: [&HistoryFormat; 2] = [&PROFILES, &trace::FORMAT];

/// Names snugfit's own formats and those of the platforms, as a list that ends with "or".
pub(crate) fn describe_formats(platform_formats: &[&'static HistoryFormat]) -> String {
    let formats = OWN_FORMATS.iter().chain(platform_formats);
    let mut descriptions: Vec<_> = formats.map(|format| format.description).collect();
    let last = descriptions.pop().unwrap_or_default();
    format!("{} or {last}", descriptions.join(", "))
}

/// What a history's own records leave open.
#[derive(Clone, Copy, Default)]
pub(crate) struct Defaults<'a> {
    /// In place of each job's owner.
    pub(crate) scope: Option<&'a str>,
    /// For records that name no owner.
    pub(crate) user: &'a str,
}

/// A history whose format has been recognised.
pub(crate) struct Source<'a> {
    format: &'static HistoryFormat,
    lines: Lines<Box<dyn BufRead + 'a>>,
}

impl<'a> Source<'a> {
    /// Returns `None` if the stream is in none of snugfit's own formats and none of `platform_formats`.
    pub(crate) fn open(
        bytes: impl Read + 'a,
        platform_formats: &[&'static HistoryFormat],
    ) -> io::Result<Option<Self>> {
        let mut stream = text::decode(bytes);
        let mut head = Vec::new();
        stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let format_of = |line: &[u8]| {
            let line = text::validate(line.to_vec()).ok()?;
            let mut formats = OWN_FORMATS.iter().chain(platform_formats);
            formats.find(|format| (format.starts_here)(line.trim()))
        };
        let mut head_lines = head.split(|&byte| byte == b'\n').enumerate();
        let Some((lines_above, &format)) =
            head_lines.find_map(|(index, line)| Some((index, format_of(line)?)))
        else {
            return Ok(None);
        };
        let mut lines =
            Lines::new(Box::new(BufReader::new(io::Cursor::new(head).chain(stream))) as _);
        if format.has_header {
            lines.skip_lines(lines_above);
        }
        Ok(Some(Self { format, lines }))
    }

    /// Returns whether the history holds whole profiles, which already have their scopes.
    pub(crate) fn holds_profiles(&self) -> bool {
        self.format.description == PROFILES.description
    }

    pub(crate) fn rows(self, defaults: Defaults<'a>) -> Rows<'a> {
        (self.format.rows)(self.lines, defaults)
    }
}

/// For a format whose records take several lines.
pub(crate) trait LineReader {
    fn take(&mut self, line: Line) -> Vec<Row>;

    fn finish(&mut self) -> Vec<Row>;
}

pub(crate) fn number<T: std::str::FromStr>(field: &str, text: &str) -> Result<T, String> {
    text.parse().map_err(|_| unreadable(field, text))
}

pub(crate) fn unreadable(field: &str, text: &str) -> String {
    format!(
        "cannot read {:?} as {field}",
        text.chars().take(40).collect::<String>()
    )
}

/// Schedulers print the local time, with no zone.
pub(crate) fn local_time(
    field: &str,
    text: &str,
    forms: &[&str],
) -> Result<jiff::Timestamp, String> {
    let time = forms
        .iter()
        .find_map(|form| jiff::civil::DateTime::strptime(form, text).ok());
    time.and_then(|time| jiff::tz::TimeZone::system().to_timestamp(time).ok())
        .ok_or_else(|| unreadable(field, text))
}
