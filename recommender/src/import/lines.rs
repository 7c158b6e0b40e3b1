//! This module splits a history into lines of bounded length, and hands them to a format's parser.

use std::{
    error::Error,
    io::{self, BufRead, Read},
    iter,
};

use snugfit_proto::{
    Bytes, Profile,
    text::{self, NotUtf8},
};

use super::row::{Row, Rows};

/// The limit on a line's length, which is several times that of the longest valid profile.
const MAX_LINE: Bytes = Bytes::mib(1);

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The character that stands for each byte outside ASCII in the masked copy of an unreadable line.
pub(crate) const MASK: char = '?';

/// The reason why a line cannot be read, whatever the history's format is.
#[derive(Debug, thiserror::Error)]
enum LineError {
    #[error("this line is over {MAX_LINE}")]
    TooLong,
    #[error(transparent)]
    NotUtf8(NotUtf8),
    #[error("{0}, so the rest is left")]
    Io(io::Error),
}

pub(crate) struct Line {
    /// The line's number, counted from one.
    pub(crate) number: u64,
    /// The line without its line end and outer spaces. Outer tabs stay, as they may separate cells.
    pub(crate) text: String,
}

/// A line that is reported as a bad row.
struct UnreadableLine {
    /// As much of the line as was read, with [`MASK`] in place of each byte outside ASCII.
    masked: Line,
    error: LineError,
}

/// A parser for a format in which a line's meaning depends on the lines before it. Each method
/// returns the rows that it has completed.
pub(crate) trait LineReader {
    fn read_line(&mut self, line: &Line) -> Vec<Row>;

    /// Takes note of an unreadable line, which the caller reports. The record that lost the line
    /// must not pass for a complete run. `masked` has [`MASK`] for each byte outside ASCII and may
    /// be cut short, so it can show where the line belongs, but no name or figure may come from it.
    fn skip_line(&mut self, masked: &Line) -> Vec<Row>;

    /// Ends the current record.
    fn finish(&mut self) -> Vec<Row>;
}

/// The lines of a history, other than blank ones.
pub(crate) struct Lines<'a> {
    /// The rest of the history, or `None` once it has ended or failed.
    stream: Option<Box<dyn BufRead + 'a>>,
    lines_read: u64,
    skips_comments: bool,
}

impl<'a> Lines<'a> {
    pub(super) fn new(stream: impl BufRead + 'a) -> Self {
        Self {
            stream: Some(Box::new(stream)),
            lines_read: 0,
            skips_comments: false,
        }
    }

    /// Drops the next `count` lines, counting blank and unreadable ones too.
    pub(super) fn discard(&mut self, count: usize) {
        for _ in 0..count {
            self.read();
        }
    }

    /// Leaves out the lines that start with `#`.
    pub(crate) fn skip_comments(self) -> Self {
        Self {
            skips_comments: true,
            ..self
        }
    }

    /// Returns the rest of the history, for a format that is not made of lines.
    pub(crate) fn into_stream(self) -> Box<dyn BufRead + 'a> {
        self.stream.unwrap_or_else(|| Box::new(io::empty()))
    }

    /// Returns the rows of a format that has one record on each line.
    pub(crate) fn parse_each<E: Error + 'static>(
        mut self,
        parse: impl Fn(&str) -> Result<Option<Profile>, E> + 'a,
    ) -> Rows<'a> {
        Box::new(iter::from_fn(move || {
            Some(match self.next_line()? {
                Ok(line) => Row::from_result(line.number, parse(&line.text)),
                Err(line) => Row::from_error(line.masked.number, line.error),
            })
        }))
    }

    /// Returns the rows that `reader` makes of the lines.
    pub(crate) fn parse_with(mut self, mut reader: impl LineReader + 'a) -> Rows<'a> {
        let mut is_finished = false;
        let batches = iter::from_fn(move || match self.next_line() {
            Some(Ok(line)) => Some(reader.read_line(&line)),
            Some(Err(line)) => {
                let mut rows = reader.skip_line(&line.masked);
                rows.push(Row::from_error(line.masked.number, line.error));
                Some(rows)
            }
            None if is_finished => None,
            None => {
                is_finished = true;
                Some(reader.finish())
            }
        });
        Box::new(batches.flatten())
    }

    /// Returns the next line that is neither blank nor a comment.
    fn next_line(&mut self) -> Option<Result<Line, UnreadableLine>> {
        loop {
            let line = self.read()?;
            let is_skipped = match &line {
                Ok(line) => line.text.trim().is_empty() || self.is_comment(line),
                // A comment holds no data, so its encoding does not matter.
                Err(UnreadableLine {
                    masked,
                    error: LineError::NotUtf8(_),
                }) => self.is_comment(masked),
                Err(_) => false,
            };
            if !is_skipped {
                return Some(line);
            }
        }
    }

    fn is_comment(&self, line: &Line) -> bool {
        self.skips_comments && line.text.starts_with('#')
    }

    /// Returns the next line, whatever it holds.
    fn read(&mut self) -> Option<Result<Line, UnreadableLine>> {
        let mut bytes = Vec::new();
        let result = self.read_bytes(&mut bytes)?;
        self.lines_read += 1;
        // Decoding removed the mark at the start of the stream, but each file that was appended to
        // the first can have brought another.
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
        let to_line = |text: String| Line {
            number: self.lines_read,
            text: text.trim_matches([' ', '\r', '\n']).into(),
        };
        let text = result.and_then(|()| text::validate(bytes.into()).map_err(LineError::NotUtf8));
        Some(match text {
            Ok(text) => Ok(to_line(text)),
            Err(error) => Err(UnreadableLine {
                masked: to_line(mask_non_ascii(bytes)),
                error,
            }),
        })
    }

    /// Consumes a line and puts at most [`MAX_LINE`] of it into `bytes`. Returns `None` at the end.
    fn read_bytes(&mut self, bytes: &mut Vec<u8>) -> Option<Result<(), LineError>> {
        let mut stream = self.stream.take()?;
        match stream.by_ref().take(MAX_LINE.0).read_until(b'\n', bytes) {
            Ok(0) => None,
            Ok(length) if length as u64 == MAX_LINE.0 => {
                if bytes.ends_with(b"\n") || stream.skip_until(b'\n').is_ok() {
                    self.stream = Some(stream);
                }
                Some(Err(LineError::TooLong))
            }
            Ok(_) => {
                self.stream = Some(stream);
                Some(Ok(()))
            }
            Err(error) => {
                // The line may have been cut anywhere, so its start could mislead a reader.
                bytes.clear();
                Some(Err(LineError::Io(error)))
            }
        }
    }
}

/// Returns the ASCII characters of a line, with [`MASK`] in place of every other byte. Separators
/// and column titles are ASCII, so the result shows the line's structure whatever its encoding is.
pub(super) fn mask_non_ascii(bytes: &[u8]) -> String {
    let mask = |&byte: &u8| if byte.is_ascii() { byte.into() } else { MASK };
    bytes.iter().map(mask).collect()
}
