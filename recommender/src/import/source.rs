//! This module recognises the format of a history from its first lines.

use std::io::{self, BufReader, Read};

use snugfit_proto::text;

use super::{
    format::{Defaults, HistoryFormat},
    lines::{Lines, mask_non_ascii},
    profiles,
    row::Rows,
    trace,
};

/// A title or a banner may take up this many bytes above the first record.
const HEAD_BYTES: u64 = 64 * 1024;

/// The formats that snugfit itself defines.
const NATIVE_FORMATS: [&HistoryFormat; 2] = [&profiles::FORMAT, &trace::FORMAT];

/// Names snugfit's formats and those of the platforms, as a list that ends with "or".
pub(crate) fn describe_formats(platform_formats: &[&'static HistoryFormat]) -> String {
    let formats = NATIVE_FORMATS.iter().chain(platform_formats);
    let mut descriptions: Vec<_> = formats.map(|format| format.description).collect();
    let last = descriptions.pop().unwrap_or_default();
    format!("{} or {last}", descriptions.join(", "))
}

/// A history whose format has been recognised.
pub(crate) struct Source<'a> {
    format: &'static HistoryFormat,
    lines: Lines<'a>,
}

impl<'a> Source<'a> {
    /// Recognises the format of a stream. Returns `None` if the stream is in none of snugfit's
    /// formats and none of `platform_formats`.
    pub(crate) fn open(
        bytes: impl Read + 'a,
        platform_formats: &[&'static HistoryFormat],
    ) -> io::Result<Option<Self>> {
        let mut stream = text::decode(bytes);
        let mut head = Vec::new();
        stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let Some((lines_above, format)) = detect_format(&head, platform_formats) else {
            return Ok(None);
        };
        let mut lines = Lines::new(BufReader::new(io::Cursor::new(head).chain(stream)));
        if format.has_header {
            lines.discard(lines_above);
        }
        Ok(Some(Self { format, lines }))
    }

    /// Returns whether the history holds whole profiles, which already have their scopes.
    pub(crate) fn holds_profiles(&self) -> bool {
        self.format.description == profiles::FORMAT.description
    }

    /// Returns whether the history is in one of the `formats`.
    pub(crate) fn is_in(&self, formats: &[&'static HistoryFormat]) -> bool {
        let is_own = |format: &&HistoryFormat| format.description == self.format.description;
        formats.iter().any(is_own)
    }

    pub(crate) fn rows(self, defaults: Defaults<'a>) -> Rows<'a> {
        (self.format.rows)(self.lines, defaults)
    }
}

/// Returns the index of the first line at which some format starts, and that format.
fn detect_format(
    head: &[u8],
    platform_formats: &[&'static HistoryFormat],
) -> Option<(usize, &'static HistoryFormat)> {
    let is_binary = head.contains(&0);
    for (index, bytes) in head.split(|&byte| byte == b'\n').enumerate() {
        let line = match text::validate(bytes.to_vec()) {
            Ok(line) => line,
            // A line of an archive could look like a record by chance.
            Err(_) if is_binary => continue,
            // A line in another encoding still shows the format. Reading it then tells the user
            // about the encoding, which helps more than calling the format unknown.
            Err(_) => mask_non_ascii(bytes),
        };
        // Profiles come last, because any line of JSON could be one.
        let others = [&trace::FORMAT]
            .into_iter()
            .chain(platform_formats.iter().copied());
        let mut formats = others.chain([&profiles::FORMAT]);
        if let Some(format) = formats.find(|format| (format.starts_here)(line.trim())) {
            return Some((index, format));
        }
    }
    None
}
