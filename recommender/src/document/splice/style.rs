//! How a file spells things, and new text in that spelling.

use crate::document::{
    Content, Step,
    node::{Entry, Quoting},
};

#[derive(Clone, Copy)]
pub(super) struct Lines<'a>(&'a str);

impl<'a> Lines<'a> {
    fn line_before(self, position: usize) -> &'a str {
        self.0[..position]
            .rsplit(['\n', '\r'])
            .next()
            .unwrap_or_default()
    }

    pub(super) fn column(self, position: usize) -> usize {
        self.line_before(position).chars().count()
    }

    /// `None` unless only white space comes before `position` on its line.
    pub(super) fn indent_before(self, position: usize) -> Option<&'a str> {
        Some(self.line_before(position)).filter(|before| before.trim().is_empty())
    }

    /// Without the line break.
    pub(super) fn rest_of_line(self, position: usize) -> &'a str {
        self.0[position..]
            .split(['\n', '\r'])
            .next()
            .unwrap_or_default()
    }
}

pub(super) struct Style<'a> {
    pub(super) lines: Lines<'a>,
    pub(super) newline: &'static str,
    /// One level of indentation.
    level: String,
    is_json: bool,
    /// No space after a colon or a comma.
    is_compact: bool,
}

impl<'a> Style<'a> {
    pub(super) fn of(source: &'a str, model: Option<&Entry>) -> Self {
        let is_json = model.is_none_or(|entry| entry.key.style() == Some(Quoting::Double));
        let is_tight = |entry: &Entry| entry.value.span.start == entry.key.span.end + 1;
        Self {
            lines: Lines(source),
            newline: ["\r\n", "\n", "\r"]
                .into_iter()
                .find(|end| source.contains(end))
                .unwrap_or("\n"),
            level: first_indent(source).unwrap_or("  ").replace('-', " "),
            is_json,
            is_compact: is_json && model.is_some_and(|e| is_tight(e) && !e.value.span.is_empty()),
        }
    }

    pub(super) fn comma(&self) -> &'static str {
        if self.is_compact { "," } else { ", " }
    }

    /// `value` inside whatever `steps` name, in braces and brackets: on one line, or on several
    /// below a line that has `indent`.
    pub(super) fn flow(&self, steps: &[Step], value: &Content, indent: Option<&str>) -> String {
        let (open, close) = match steps.first() {
            None => return self.scalar(value),
            Some(Step::Key(_)) => ('{', '}'),
            Some(Step::Index(_)) => ('[', ']'),
        };
        let Some(indent) = indent else {
            return format!("{open}{}{close}", self.flow_entry(steps, value, None));
        };
        let (newline, deeper) = (self.newline, format!("{indent}{}", self.level));
        let entry = self.flow_entry(steps, value, Some(&deeper));
        format!("{open}{newline}{deeper}{entry}{newline}{indent}{close}")
    }

    /// Like [`Self::flow`], without the outermost braces or brackets.
    pub(super) fn flow_entry(
        &self,
        steps: &[Step],
        value: &Content,
        indent: Option<&str>,
    ) -> String {
        let inner = self.flow(steps.get(1..).unwrap_or_default(), value, indent);
        match steps.first() {
            Some(Step::Key(key)) if self.is_compact => format!("{}:{inner}", self.text(key)),
            Some(Step::Key(key)) => format!("{}: {inner}", self.text(key)),
            _ => inner,
        }
    }

    /// The same by indentation, for a first line that already has `indent`.
    pub(super) fn block(&self, steps: &[Step], value: &Content, indent: &str) -> String {
        match steps {
            [] => self.scalar(value),
            [Step::Key(key)] => format!("{}: {}", self.text(key), self.scalar(value)),
            [Step::Key(key), rest @ ..] => {
                let deeper = format!("{indent}{}", self.level.replace('\t', "  "));
                let inner = self.block(rest, value, &deeper);
                format!("{}:{}{deeper}{inner}", self.text(key), self.newline)
            }
            [Step::Index(_), rest @ ..] => {
                format!("- {}", self.block(rest, value, &format!("{indent}  ")))
            }
        }
    }

    fn scalar(&self, value: &Content) -> String {
        match value {
            Content::Number(number) => number.to_string(),
            other => self.text(&other.to_string()),
        }
    }

    fn text(&self, text: &str) -> String {
        const YAML_1_1_WORDS: [&str; 9] =
            ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
        let stays_text = text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
            && !YAML_1_1_WORDS
                .iter()
                .any(|word| word.eq_ignore_ascii_case(text));
        if stays_text && !self.is_json {
            text.to_owned()
        } else {
            quoted(text)
        }
    }
}

/// Valid in both JSON and YAML.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The dash of a list item counts, since it moves the item's keys in.
fn first_indent(source: &str) -> Option<&str> {
    source.lines().find_map(|line| {
        let content = line.trim_start_matches([' ', '\t', '-']);
        let indent = &line[..line.len() - content.len()];
        let is_remark = content.is_empty() || content.starts_with('#') || line.starts_with("---");
        (!indent.is_empty() && !is_remark).then_some(indent)
    })
}
