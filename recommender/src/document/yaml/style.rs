//! This module detects how a file is formatted, and formats new text in the same way.

use super::node::{Entry, Quoting};
use crate::document::{edit::Content, path::Step};

/// A view of the source text that describes the line around a byte position.
#[derive(Clone, Copy)]
pub(super) struct Lines<'a>(&'a str);

impl<'a> Lines<'a> {
    pub(super) fn source(self) -> &'a str {
        self.0
    }

    fn line_before(self, position: usize) -> &'a str {
        self.0[..position]
            .rsplit(['\n', '\r'])
            .next()
            .unwrap_or_default()
    }

    /// Returns the number of characters before `position` on its line.
    pub(super) fn column(self, position: usize) -> usize {
        self.line_before(position).chars().count()
    }

    /// Returns the text before `position` on its line, if that text is only white space.
    pub(super) fn indent_before(self, position: usize) -> Option<&'a str> {
        let before = self.line_before(position);
        before.trim().is_empty().then_some(before)
    }

    /// Returns the position at which the line that holds `position` ends, before its line break.
    pub(super) fn line_end(self, position: usize) -> usize {
        position + self.rest_of_line(position).len()
    }

    /// Returns the text from `position` to the end of its line, without the line break.
    pub(super) fn rest_of_line(self, position: usize) -> &'a str {
        self.0[position..]
            .split(['\n', '\r'])
            .next()
            .unwrap_or_default()
    }
}

/// The formatting conventions of a file near the place of an edit.
pub(super) struct Style<'a> {
    pub(super) lines: Lines<'a>,
    pub(super) newline: &'static str,
    /// The white space that makes up one level of indentation.
    indent_unit: String,
    syntax: Syntax,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Syntax {
    /// Strings are quoted only where YAML needs it.
    Yaml,
    /// Strings are always quoted.
    Json,
    /// Strings are always quoted, and no space follows a colon or a comma.
    CompactJson,
}

impl Syntax {
    /// Infers the syntax from one entry. Without an entry it chooses JSON, which is valid YAML too.
    fn detect(example: Option<&Entry>) -> Self {
        let Some(Entry { key, value }) = example else {
            return Self::Json;
        };
        if key.quoting() != Some(Quoting::Double) {
            Self::Yaml
        } else if value.span.start == key.span.end + 1 && !value.span.is_empty() {
            Self::CompactJson
        } else {
            Self::Json
        }
    }
}

impl<'a> Style<'a> {
    /// Infers the style from `source` as a whole.
    pub(super) fn detect(source: &'a str) -> Self {
        let newline = ["\r\n", "\n", "\r"]
            .into_iter()
            .find(|end| source.contains(end));
        Self {
            lines: Lines(source),
            newline: newline.unwrap_or("\n"),
            indent_unit: first_indent(source).unwrap_or("  ").replace('-', " "),
            syntax: Syntax::detect(None),
        }
    }

    /// Returns the style of the file around an `example` entry.
    pub(super) fn near(&self, example: Option<&Entry>) -> Self {
        Self {
            indent_unit: self.indent_unit.clone(),
            syntax: Syntax::detect(example),
            ..*self
        }
    }

    /// Returns the separator between two entries on one line.
    pub(super) fn comma(&self) -> &'static str {
        if self.syntax == Syntax::CompactJson {
            ","
        } else {
            ", "
        }
    }

    /// Formats `value` nested in the mappings and lists that `steps` name, using braces and
    /// brackets. The result is one line, unless `indent` gives the indentation of its first line.
    pub(super) fn flow(&self, steps: &[Step], value: &Content, indent: Option<&str>) -> String {
        let (open, close) = match steps.first() {
            None => return self.scalar(value),
            Some(Step::Key(_)) => ('{', '}'),
            Some(Step::Index(_)) => ('[', ']'),
        };
        let Some(indent) = indent else {
            return format!("{open}{}{close}", self.flow_entry(steps, value, None));
        };
        let newline = self.newline;
        let deeper = format!("{indent}{}", self.indent_unit);
        let entry = self.flow_entry(steps, value, Some(&deeper));
        format!("{open}{newline}{deeper}{entry}{newline}{indent}{close}")
    }

    /// Formats `value` as [`Self::flow`] does, but without the outermost braces or brackets.
    pub(super) fn flow_entry(
        &self,
        steps: &[Step],
        value: &Content,
        indent: Option<&str>,
    ) -> String {
        let inner = self.flow(steps.get(1..).unwrap_or_default(), value, indent);
        match steps.first() {
            Some(Step::Key(key)) if self.syntax == Syntax::CompactJson => {
                format!("{}:{inner}", self.string(key))
            }
            Some(Step::Key(key)) => format!("{}: {inner}", self.string(key)),
            _ => inner,
        }
    }

    /// Formats `value` nested in the mappings and lists that `steps` name, using indentation. The
    /// caller writes `indent` before the first line.
    pub(super) fn block(&self, steps: &[Step], value: &Content, indent: &str) -> String {
        match steps {
            [] => self.scalar(value),
            [Step::Key(key)] => format!("{}: {}", self.string(key), self.scalar(value)),
            [Step::Key(key), rest @ ..] => {
                let deeper = format!("{indent}{}", self.indent_unit.replace('\t', "  "));
                let inner = self.block(rest, value, &deeper);
                format!("{}:{}{deeper}{inner}", self.string(key), self.newline)
            }
            [Step::Index(_), rest @ ..] => {
                format!("- {}", self.block(rest, value, &format!("{indent}  ")))
            }
        }
    }

    fn scalar(&self, value: &Content) -> String {
        match value {
            Content::Number(number) => number.to_string(),
            other => self.string(&other.to_string()),
        }
    }

    fn string(&self, text: &str) -> String {
        if self.syntax == Syntax::Yaml && is_safe_unquoted(text) {
            text.to_owned()
        } else {
            double_quoted(text)
        }
    }
}

/// Returns whether YAML is certain to read `text` as a string when it has no quotes.
fn is_safe_unquoted(text: &str) -> bool {
    const YAML_1_1_KEYWORDS: [&str; 9] =
        ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_safe_character = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let is_keyword = YAML_1_1_KEYWORDS
        .iter()
        .any(|word| word.eq_ignore_ascii_case(text));
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(is_safe_character)
        && !is_keyword
}

/// Returns `text` as a double-quoted string that is valid in both JSON and YAML.
pub(super) fn double_quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Returns the indentation of the first indented line that holds data. The dash of a list item
/// counts as indentation, because it shifts the item's keys to the right.
fn first_indent(source: &str) -> Option<&str> {
    for line in source.lines() {
        let content = line.trim_start_matches([' ', '\t', '-']);
        let indent = &line[..line.len() - content.len()];
        let holds_data =
            !content.is_empty() && !content.starts_with('#') && !line.starts_with("---");
        if holds_data && !indent.is_empty() {
            return Some(indent);
        }
    }
    None
}
