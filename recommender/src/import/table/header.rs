//! This module reads the line that names a table's columns.

/// The characters that may separate cells. A table uses the one that its header has most often.
const SEPARATORS: [u8; 4] = *b"\t;,|";

pub(super) struct Header {
    /// The titles of the columns, in lower case and with `_` between words.
    pub(super) titles: Vec<String>,
    pub(super) separator: u8,
}

impl Header {
    pub(super) fn parse(line: &str) -> Self {
        let count = |separator: &u8| line.bytes().filter(|byte| byte == separator).count();
        let separator = SEPARATORS.into_iter().max_by_key(count).unwrap_or(b',');
        let normalize = |title: &str| {
            title
                .trim_matches([' ', '"'])
                .to_lowercase()
                .replace([' ', '-'], "_")
        };
        Self {
            titles: line.split(char::from(separator)).map(normalize).collect(),
            separator,
        }
    }

    /// Returns the index of the first column with this title.
    pub(super) fn column(&self, title: &str) -> Option<usize> {
        self.titles.iter().position(|other| other == title)
    }

    pub(super) fn has(&self, title: &str) -> bool {
        self.column(title).is_some()
    }

    pub(super) fn repeats(&self, title: &str) -> bool {
        self.titles.iter().filter(|other| *other == title).count() > 1
    }
}

/// Returns whether at least two of `titles` are among the line's cells.
pub(crate) fn is_header_with(line: &str, titles: &[&str]) -> bool {
    let header = Header::parse(line);
    titles.iter().filter(|title| header.has(title)).count() >= 2
}
