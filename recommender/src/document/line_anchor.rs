//! This module identifies a line of plain text in a way that survives edits to other lines.

use std::ops::Range;

use super::{
    problem::Problem,
    text::{numbered, split_bom},
};

/// A reference to one line of a file. The line is found by its content and not by its number, so
/// the reference stays valid after other lines have been added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LineAnchor {
    /// The line's number in the original file, which is used only in messages.
    pub(super) number: usize,
    /// The line's text, without its line ending.
    pub(super) content: String,
    /// The number of later lines with the same content, which tells identical lines apart. The
    /// parts of a file are edited from the top down, so the earlier ones may have changed.
    equal_lines_below: usize,
}

impl LineAnchor {
    /// Creates a reference to the line of `text` that has `number`, counted from one.
    pub(super) fn new(text: &str, number: usize) -> Self {
        let index = number.saturating_sub(1);
        let (_, content) = numbered(text).nth(index).unwrap_or_default();
        let lines_below = numbered(text).skip(index + 1);
        Self {
            number,
            content: content.into(),
            equal_lines_below: lines_below.filter(|(_, line)| *line == content).count(),
        }
    }

    /// Returns the byte range of the line in `text`, without its line ending. The search fails if
    /// an earlier edit has changed the line.
    pub(super) fn find(&self, text: &str) -> Result<Range<usize>, Problem> {
        let (bom, source) = split_bom(text);
        let mut start = bom.len();
        let mut equal_lines = Vec::new();
        for line_with_ending in source.split_inclusive('\n') {
            if line_with_ending.lines().next() == Some(&self.content) {
                equal_lines.push(start..start + self.content.len());
            }
            start += line_with_ending.len();
        }
        let line = equal_lines.into_iter().nth_back(self.equal_lines_below);
        line.ok_or_else(|| Problem::at(self.number, "this line is edited twice"))
    }

    /// Returns whether the line holds a `#` at or after the byte `offset`.
    pub(super) fn has_comment_after(&self, offset: usize) -> bool {
        self.content[offset..].contains('#')
    }
}
