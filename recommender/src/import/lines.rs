//! A history's lines, each of a bounded length.

use std::io::{BufRead, Read};

use snugfit_proto::{Bytes, Profile};

use super::{LineReader, Row, Rows};

/// Several times the longest valid profile.
const MAX_LINE: Bytes = Bytes::mib(1);

pub(crate) struct Line {
    pub(crate) number: u64,
    /// Not blank, and trimmed of all but tabs, which may separate cells.
    pub(crate) text: String,
}

pub(crate) struct Lines<R> {
    /// `None` once it has ended or failed.
    reader: Option<R>,
    number: u64,
    has_comments: bool,
}

impl<'a, R: BufRead + 'a> Lines<R> {
    pub(crate) fn new(reader: R) -> Self {
        Self {
            reader: Some(reader),
            number: 0,
            has_comments: false,
        }
    }

    pub(crate) fn skip_lines(&mut self, count: usize) {
        (0..count).for_each(|_| drop(self.read()));
    }

    pub(crate) fn without_comments(self) -> Self {
        Self {
            has_comments: true,
            ..self
        }
    }

    /// For a format with one record on each line.
    pub(crate) fn each(
        self,
        read: impl Fn(&str) -> Result<Option<Profile>, String> + 'a,
    ) -> Rows<'a> {
        Box::new(self.map(move |line| {
            line.map_or_else(|bad| bad, |line| Row::of(line.number, read(&line.text)))
        }))
    }

    pub(crate) fn through(self, mut reader: impl LineReader + 'a) -> Rows<'a> {
        Box::new(
            self.map(Some)
                .chain([None])
                .flat_map(move |line| match line {
                    Some(Ok(line)) => reader.take(line),
                    Some(Err(bad)) => vec![bad],
                    None => reader.finish(),
                }),
        )
    }

    fn read(&mut self) -> Option<Result<String, String>> {
        let (mut reader, mut line) = (self.reader.take()?, Vec::new());
        self.number += 1;
        match reader
            .by_ref()
            .take(MAX_LINE.0)
            .read_until(b'\n', &mut line)
        {
            Ok(0) => None,
            Ok(length) if length as u64 == MAX_LINE.0 => {
                let goes_on = line.ends_with(b"\n") || reader.skip_until(b'\n').is_ok();
                self.reader = goes_on.then_some(reader);
                Some(Err(format!("this line is over {MAX_LINE}")))
            }
            Ok(_) => {
                self.reader = Some(reader);
                Some(Ok(String::from_utf8_lossy(&line)
                    .trim_matches([' ', '\r', '\n'])
                    .into()))
            }
            Err(error) => Some(Err(format!("{error}, so the rest is left"))),
        }
    }
}

impl<R: BufRead> Iterator for Lines<R> {
    type Item = Result<Line, Row>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.read()? {
                Ok(text)
                    if text.trim().is_empty() || (self.has_comments && text.starts_with('#')) => {}
                Ok(text) => {
                    return Some(Ok(Line {
                        number: self.number,
                        text,
                    }));
                }
                Err(why) => {
                    return Some(Err(Row::Bad {
                        line: self.number,
                        why,
                    }));
                }
            }
        }
    }
}
