//! A history with a header and a row for each task, however a spreadsheet has saved it.

use std::collections::HashMap;

use csv_core::{ReadRecordResult, ReaderBuilder};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use snugfit_engine::sizing::LEAST_PLAUSIBLE_PEAK;
use snugfit_proto::{Bytes, Profile, ProfileId};
use uuid::Uuid;

use super::{Line, LineReader, Row, unreadable};

const SEPARATORS: [u8; 4] = *b"\t;,|";
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
const DAYS: [&str; 7] = [
    "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%Y-%m-%d", "%d-%b-%Y", "%d %b %Y",
];

/// What one kind of table holds.
pub(crate) struct Kind {
    /// One of each group has to be there.
    pub(crate) needs: &'static [&'static [&'static str]],
    /// How to get those.
    pub(crate) remedy: &'static str,
    /// With an empty id if the row has none.
    pub(crate) read: fn(&Cells<'_>, Option<&str>) -> Result<Option<Profile>, String>,
}

struct Header {
    /// In small letters, with `_` between words.
    titles: Vec<String>,
    separator: u8,
}

impl Header {
    fn of(line: &str) -> Self {
        let count = |separator: &u8| line.bytes().filter(|byte| byte == separator).count();
        let separator = SEPARATORS.into_iter().max_by_key(count).unwrap_or(b',');
        let title = |text: &str| {
            text.trim_matches([' ', '"'])
                .to_lowercase()
                .replace([' ', '-'], "_")
        };
        Self {
            titles: line.split(char::from(separator)).map(title).collect(),
            separator,
        }
    }

    fn has(&self, title: &str) -> bool {
        self.titles.iter().any(|own| own == title)
    }
}

/// Whether at least two of these are among the line's cells.
pub(crate) fn is_header_with(line: &str, titles: &[&str]) -> bool {
    let header = Header::of(line);
    titles.iter().filter(|title| header.has(title)).count() >= 2
}

pub(crate) struct Reader<'a> {
    kind: &'static Kind,
    scope: Option<&'a str>,
    header: Option<(Header, csv_core::Reader)>,
    is_refused: bool,
    has_told_of_units: bool,
    /// How often each row without an id has come, by its digest.
    occurrences: HashMap<Uuid, u32>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(kind: &'static Kind, scope: Option<&'a str>) -> Self {
        Self {
            kind,
            scope,
            header: None,
            is_refused: false,
            has_told_of_units: false,
            occurrences: HashMap::new(),
        }
    }

    fn take_header(&mut self, line: &str) -> Result<(), String> {
        let header = Header::of(line);
        let lacking = self
            .kind
            .needs
            .iter()
            .find(|group| !group.iter().any(|title| header.has(title)));
        let lacking = lacking.map(|group| {
            format!(
                "it has no column {}; {}",
                group.join(" or "),
                self.kind.remedy
            )
        });
        let is_repeated =
            |title: &&str| header.titles.iter().filter(|own| own == title).count() > 1;
        let repeated = self.kind.needs.concat().into_iter().find(is_repeated);
        let refusal =
            lacking.or(repeated.map(|title| format!("it has the column {title} twice; keep one")));
        let parser = ReaderBuilder::new().delimiter(header.separator).build();
        (self.header, self.is_refused) = (Some((header, parser)), refusal.is_some());
        refusal.map_or(Ok(()), Err)
    }

    fn take_row(&mut self, line: &Line) -> Option<Row> {
        let (header, parser) = self.header.as_mut().filter(|_| !self.is_refused)?;
        let read = match split(parser, &line.text) {
            Some(cells) if cells.iter().all(String::is_empty) => return None,
            Some(cells)
                if cells.len() < header.titles.len()
                    || cells[header.titles.len()..]
                        .iter()
                        .any(|extra| !extra.is_empty()) =>
            {
                Err(format!(
                    "it has {} cells, and the header {}",
                    cells.len(),
                    header.titles.len()
                ))
            }
            Some(cells) => {
                (self.kind.read)(&Cells { header, cells }, self.scope).and_then(|run| match run {
                    Some(run) if run.memory.peak > Some(Bytes::mib(64 << 20)) => {
                        Err("its peak is over 64 TiB".into())
                    }
                    run => Ok(run),
                })
            }
            None => Err("a quote is not closed on this line".into()),
        };
        Some(Row::of(
            line.number,
            read.map(|run| run.map(|run| self.identified(run))),
        ))
    }

    /// Equal rows are different tasks, and are the same ones when the file is imported again.
    fn identified(&mut self, mut run: Profile) -> Profile {
        if run.id.is_empty() {
            let Profile {
                workload,
                job_id,
                task_id,
                started_at,
                duration,
                memory,
                ..
            } = &run;
            let content =
                serde_json::json!([workload, job_id, task_id, started_at, duration, memory.peak]);
            let digest = digest(&content.to_string());
            let occurrence = self
                .occurrences
                .entry(digest)
                .and_modify(|count| *count += 1)
                .or_default();
            // The time comes first, so that ids append in order.
            run.id = ProfileId::fit(&format!(
                "row/{:013}/{}/{occurrence}",
                started_at.as_millisecond(),
                digest.simple()
            ));
        }
        run
    }
}

impl LineReader for Reader<'_> {
    fn take(&mut self, line: Line) -> Vec<Row> {
        // Files that were joined repeat it.
        let starts: Vec<_> = self.kind.needs.concat();
        if self.header.is_none()
            || (!line.text.contains(|c: char| c.is_ascii_digit())
                && is_header_with(line.text.trim_start_matches('\u{feff}'), &starts))
        {
            let refusal = self
                .take_header(line.text.trim_start_matches('\u{feff}'))
                .err();
            return refusal
                .map(|why| Row::Bad {
                    line: line.number,
                    why,
                })
                .into_iter()
                .collect();
        }
        let row = self.take_row(&line);
        let is_tiny = matches!(&row, Some(Row::Run { profile, .. }) if profile.memory.peak.is_some_and(|peak| peak < LEAST_PLAUSIBLE_PEAK));
        let remark = (is_tiny && !std::mem::replace(&mut self.has_told_of_units, true)).then(|| {
            Row::Remark(format!("line {} has a peak under 64 KiB. Peaks are in bytes, and such a one lowers nothing", line.number))
        });
        row.into_iter().chain(remark).collect()
    }

    fn finish(&mut self) -> Vec<Row> {
        Vec::new()
    }
}

pub(crate) fn digest(content: &str) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, content.as_bytes())
}

/// A line at a time, so that a stray quote costs one row and not the rest of the file.
fn split(parser: &mut csv_core::Reader, line: &str) -> Option<Vec<String>> {
    let (mut bytes, mut ends) = (vec![0; line.len() + 1], vec![0; line.len() + 2]);
    parser.reset();
    let (result, _, _, count) =
        parser.read_record(format!("{line}\n").as_bytes(), &mut bytes, &mut ends);
    let ranges = [0].iter().chain(&ends).zip(&ends[..count]);
    let cells =
        ranges.map(|(&start, &end)| String::from_utf8_lossy(&bytes[start..end]).trim().into());
    (result == ReadRecordResult::Record).then(|| cells.collect())
}

pub(crate) struct Cells<'a> {
    header: &'a Header,
    cells: Vec<String>,
}

impl Cells<'_> {
    pub(crate) fn text(&self, title: &str) -> Option<&str> {
        let cell = &self.cells[self.header.titles.iter().position(|own| own == title)?];
        Some(cell.as_str()).filter(|cell| !cell.is_empty() && *cell != "-")
    }

    pub(crate) fn parsed<T>(
        &self,
        title: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let is_missing = |text: &&str| {
            ["na", "n/a", "nan", "null"]
                .iter()
                .any(|word| text.eq_ignore_ascii_case(word))
        };
        let text = self.text(title).filter(|text| !is_missing(text));
        text.map(|text| parse(text).ok_or_else(|| unreadable(title, text)))
            .transpose()
    }

    pub(crate) fn number(&self, title: &str) -> Result<Option<f64>, String> {
        self.parsed(title, |text| self.decimal(text))
    }

    /// A lone comma is a decimal one, unless three digits follow it and the separator is no `;`.
    pub(crate) fn decimal(&self, text: &str) -> Option<f64> {
        let count = |mark| text.matches(mark).count();
        let grouping = match (count(','), count('.')) {
            (0, 2..) => '.',
            (1, 0)
                if self.header.separator == b';'
                    || text.rsplit(',').next()?.len() != 3
                    || text.starts_with("0,") =>
            {
                '.'
            }
            (1, 1..) if text.rfind(',') > text.rfind('.') => '.',
            _ => ',',
        };
        let plain = text
            .replace([grouping, ' ', '\u{a0}', '\u{202f}', '\''], "")
            .replace(',', ".");
        plain
            .parse()
            .ok()
            .filter(|number: &f64| (0.0..1e18).contains(number))
    }

    /// With no offset, it is local. A bare number counts from 1970.
    pub(crate) fn time(&self, title: &str) -> Result<Option<Timestamp>, String> {
        let Some(text) = self.text(title) else {
            return Ok(None);
        };
        let local = |time: DateTime| TimeZone::system().to_timestamp(time).ok();
        let time = if let Some(count) = self
            .decimal(text)
            .filter(|&count| count > 1e8 && !text.contains(' '))
        {
            Timestamp::from_millisecond(if count > 1e11 { count } else { count * 1000.0 } as i64)
                .ok()
        } else if let Some(time) = text.parse().ok().or_else(|| local(text.parse().ok()?)) {
            Some(time)
        } else {
            let on = |day: &str| {
                let timed = CLOCKS
                    .iter()
                    .find_map(|clock| DateTime::strptime(format!("{day} {clock}"), text).ok());
                let time =
                    timed.or_else(|| Some(jiff::civil::Date::strptime(day, text).ok()?.into()));
                time.filter(|time| time.year() >= 1970)
            };
            let mut readings: Vec<_> = DAYS.into_iter().filter_map(on).collect();
            readings.dedup();
            if readings.len() > 1 {
                return Err(format!(
                    "{text:?} may have the day or the month first; write YYYY-MM-DD"
                ));
            }
            readings.pop().and_then(local)
        };
        time.filter(|&time| time >= Timestamp::UNIX_EPOCH)
            .map(Some)
            .ok_or_else(|| unreadable(title, text) + "; write YYYY-MM-DD HH:MM:SS")
    }
}
