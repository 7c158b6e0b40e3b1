//! This module lays out plain text as paragraphs, sections and tables.

use comfy_table::{ContentArrangement, Table, presets};

/// Text is wrapped to this number of columns.
const WIDTH: usize = 80;
/// This many spaces separate the columns of a table.
const COLUMN_GAP: u16 = 2;

/// Wraps `text` without indenting it, and ends it with a newline.
pub(super) fn paragraph(text: &str) -> String {
    indented_paragraph("", "", text)
}

/// Wraps `text`, and ends it with a newline. The first line starts with `first_prefix`, and every
/// other line with `other_prefix`. Words are never broken, so that a name or a flag can be copied.
pub(super) fn indented_paragraph(first_prefix: &str, other_prefix: &str, text: &str) -> String {
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(first_prefix)
        .subsequent_indent(other_prefix)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options) + "\n"
}

/// Joins the sections that are not empty, with a blank line between them. Each section must end
/// with a newline.
pub(super) fn join_sections(sections: impl IntoIterator<Item = String>) -> String {
    let mut sections = Vec::from_iter(sections);
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// Aligns `rows` in columns, below a row of `titles`.
pub(super) fn table(titles: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut all_rows = vec![titles.iter().map(ToString::to_string).collect()];
    all_rows.extend(rows);
    columns("", all_rows)
}

/// Aligns `rows` in columns without borders, and starts each line with `indent`.
pub(super) fn columns(indent: &str, rows: Vec<Vec<String>>) -> String {
    // The gap after the last column is trimmed from each line, so it may lie beyond the width.
    let width = (WIDTH - indent.len()) as u16 + COLUMN_GAP;
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .add_rows(rows)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(width);
    for column in table.column_iter_mut() {
        column.set_padding((0, COLUMN_GAP));
    }
    table
        .lines()
        .map(|line| format!("{indent}{}\n", line.trim_end()))
        .collect()
}
