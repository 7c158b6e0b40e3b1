//! Results as text, JSON, Markdown, HTML and CSV.

pub(crate) mod advice_json;
pub(crate) mod advice_text;
pub(crate) mod backtest;
pub(crate) mod catalog;
pub(crate) mod check_text;

pub(crate) mod history;
pub(crate) mod machines;
pub(crate) mod markdown;

pub(crate) mod page;
pub(crate) mod summary;

pub(crate) mod trace;

use std::fmt::Display;

use comfy_table::{ContentArrangement, Table, presets};

const WIDTH: usize = 80;
/// Stands for a value that is unknown.
const BLANK: &str = "-";

fn paragraph(first: &str, rest: &str, text: &str) -> String {
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(first)
        .subsequent_indent(rest);
    let options = options
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options) + "\n"
}

/// With a blank line between those that are not empty.
fn joined(sections: impl IntoIterator<Item = String>) -> String {
    sections
        .into_iter()
        .filter(|section| !section.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn or_blank(value: Option<impl Display>) -> String {
    value.map_or(BLANK.into(), |value| value.to_string())
}

/// Aligned columns with no rules, each line starting with `indent`.
fn columns(indent: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    // The last column's padding is trimmed.
    table
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width((WIDTH + 2 - indent.len()) as u16);
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table
        .lines()
        .map(|line| format!("{indent}{}\n", line.trim_end()))
        .collect()
}

fn json_document(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("our results have only string keys") + "\n"
}

/// An enum's value, as JSON spells it.
fn word(value: impl serde::Serialize) -> String {
    serde_json::json!(value)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}
