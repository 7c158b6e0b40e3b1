//! This module writes an edit's value into the source text, in the style of the values around it.

use std::ops::Range;

use super::{
    node::{Entry, Indirection, Kind, Node, Quoting},
    style::{Style, double_quoted},
    target::Target,
};
use crate::document::{
    edit::{Action, Content, Edit},
    path::Step,
    text::replace_last_words,
};

/// Returns the splice that writes `edit` at `target`, or `None` if it cannot be written there. The
/// caller must verify the result.
pub(super) fn plan(file: &Style<'_>, target: &Target<'_>, edit: &Edit) -> Option<Splice> {
    let splicer = Splicer {
        source: file.lines.source(),
        style: file.near(target.nearest_entry),
        node: target.node,
        missing_steps: target.missing_steps,
    };
    Some(match &edit.action {
        Action::ReplaceInLine(..) | Action::InsertLineAfter(_) => return None,
        Action::Set | Action::Include => splicer.set(&edit.to),
        Action::ReplaceWords { old } => splicer.replace_words(old, &edit.to)?,
        Action::Prepend(items) => splicer.prepend(items)?,
        Action::KeepOnly(item) => splicer.keep_only(item)?,
    })
}

/// A byte range of the source, and the text that replaces it.
pub(super) struct Splice {
    pub(super) range: Range<usize>,
    pub(super) text: String,
}

impl Splice {
    fn replace(range: Range<usize>, text: String) -> Self {
        Self { range, text }
    }

    fn insert(position: usize, text: String) -> Self {
        Self::replace(position..position, text)
    }
}

/// The source text, its style and the target of one edit, from which the [`Splice`] is computed.
struct Splicer<'a> {
    source: &'a str,
    style: Style<'a>,
    node: &'a Node,
    missing_steps: &'a [Step],
}

impl<'a> Splicer<'a> {
    /// Replaces the target if it is a scalar, and otherwise adds an entry or an item to it.
    fn set(&self, value: &Content) -> Splice {
        match &self.node.kind {
            Kind::Scalar { .. } => {
                Splice::replace(self.node.span.clone(), self.format_like(self.node, value))
            }
            Kind::Mapping { entries, is_flow } => match entries.last() {
                Some(last) if *is_flow => self.append_to_flow_mapping(last, value),
                Some(last) => self.append_to_block_mapping(last, value),
                None => self.insert_into_empty(value),
            },
            Kind::Sequence { items } => match items.last() {
                Some(last) if self.is_flow_list() => self.append_to_flow_list(last, value),
                Some(last) => self.append_to_block_list(last, value),
                None => self.insert_into_empty(value),
            },
        }
    }

    fn replace_words(&self, old: &str, new: &Content) -> Option<Splice> {
        let text = replace_last_words(self.source_text(self.node), old, &new.to_string())?;
        Some(Splice::replace(self.node.span.clone(), text))
    }

    fn keep_only(&self, item: &str) -> Option<Splice> {
        let items = self.node.items()?;
        let first = items.first()?;
        let last = items.last()?;
        let text = self.format_like(first, &Content::Text(item.into()));
        Some(Splice::replace(first.span.start..last.span.end, text))
    }

    /// Inserts `items` at the start of the target list. A scalar target becomes a list.
    fn prepend(&self, items: &[String]) -> Option<Splice> {
        let Style { lines, newline, .. } = self.style;
        let first = self.node.items_or_self().first()?;
        let mut formatted = Vec::new();
        for item in items {
            formatted.push(self.format_like(first, &Content::Text(item.clone())));
        }
        if self.node.items().is_none() {
            let existing = if first.is_quoted() {
                self.source_text(first).to_owned()
            } else {
                double_quoted(self.source_text(first))
            };
            let list = format!("[{}, {existing}]", formatted.join(", "));
            return Some(Splice::replace(first.span.clone(), list));
        }
        let start = first.span.start;
        let separator = if !self.is_flow_list() {
            let dash = self.source[..start].rfind("- ")?;
            format!("{newline}{}- ", " ".repeat(lines.column(dash)))
        } else if let Some(indent) = lines.indent_before(start) {
            format!(",{newline}{indent}")
        } else {
            self.style.comma().into()
        };
        Some(Splice::insert(
            start,
            formatted.join(&separator) + &separator,
        ))
    }

    /// Writes the first entry of `{}` or the first item of `[]`.
    fn insert_into_empty(&self, value: &Content) -> Splice {
        let entry = self.style.flow_entry(self.missing_steps, value, None);
        Splice::insert(self.node.span.start + 1, entry)
    }

    fn append_to_flow_mapping(&self, last: &Entry, value: &Content) -> Splice {
        let indent = self.style.lines.indent_before(last.key.span.start);
        let entry = self.style.flow_entry(self.missing_steps, value, indent);
        self.append_to_flow(last.value.span.end, indent, &entry)
    }

    fn append_to_flow_list(&self, last: &Node, value: &Content) -> Splice {
        let indent = self.style.lines.indent_before(last.span.start);
        let item = if self.should_quote_like(last) {
            self.format_like(last, value)
        } else if self.source_text(last).contains(['\n', '\r']) {
            // The new item spans several lines only if the item before it does.
            self.style.flow_entry(self.missing_steps, value, indent)
        } else {
            self.style.flow_entry(self.missing_steps, value, None)
        };
        self.append_to_flow(last.span.end, indent, &item)
    }

    /// Appends `entry` to a flow collection whose last entry ends at `end`. If that last entry
    /// starts its own line, `indent` is its indentation and the new entry gets a line too.
    fn append_to_flow(&self, end: usize, indent: Option<&str>, entry: &str) -> Splice {
        let Style { lines, newline, .. } = self.style;
        let Some(indent) = indent else {
            return Splice::insert(end, format!("{}{entry}", self.style.comma()));
        };
        let new_line = format!("{newline}{indent}{entry}");
        let rest = lines.rest_of_line(end);
        let line_end = end + rest.len();
        let after_comma = rest.trim_start().strip_prefix(',');
        let trailing_text = after_comma.unwrap_or(rest).trim_start();
        if !trailing_text.is_empty() && !trailing_text.starts_with('#') {
            // The collection closes on this line, so the entry must go before the closing bracket.
            Splice::insert(end, format!(",{new_line}"))
        } else if after_comma.is_some() {
            // The file uses trailing commas, so the new entry gets one too.
            Splice::insert(line_end, format!("{new_line},"))
        } else {
            // The comma goes before any comment, which stays with the entry that it follows.
            Splice::replace(end..line_end, format!(",{rest}{new_line}"))
        }
    }

    fn append_to_block_list(&self, last: &Node, value: &Content) -> Splice {
        let Style { lines, newline, .. } = self.style;
        let dash = self.source[..last.span.start]
            .rfind("- ")
            .unwrap_or_default();
        let indent = " ".repeat(lines.column(dash));
        let item = if self.should_quote_like(last) {
            format!("- {}", self.format_like(last, value))
        } else {
            self.style.block(self.missing_steps, value, &indent)
        };
        Splice::insert(
            lines.line_end(last.span.end),
            format!("{newline}{indent}{item}"),
        )
    }

    fn append_to_block_mapping(&self, last: &Entry, value: &Content) -> Splice {
        let Style { lines, newline, .. } = self.style;
        let indent = " ".repeat(lines.column(last.key.span.start));
        let entry = self.style.block(self.missing_steps, value, &indent);
        let end = last.value.span.end;
        if !ends_in_block_scalar(&last.value) {
            return Splice::insert(lines.line_end(end), format!("{newline}{indent}{entry}"));
        }
        match lines.indent_before(end) {
            // The block scalar's span reaches into the next line, so the entry goes at the start
            // of that line.
            Some(blank) => Splice::insert(end - blank.len(), format!("{indent}{entry}{newline}")),
            // The block scalar ends the file without a line break. Adding one would change its
            // value, so the new entry goes before the last one.
            None => Splice::insert(last.key.span.start, format!("{entry}{newline}{indent}")),
        }
    }

    /// Returns whether a new list item is a scalar that should copy the quotes of the `last` item.
    fn should_quote_like(&self, last: &Node) -> bool {
        self.missing_steps.len() == 1 && last.is_quoted()
    }

    /// Formats `value` with the same kind of quotes as `example`.
    fn format_like(&self, example: &Node, value: &Content) -> String {
        match example.quoting() {
            Some(Quoting::Double) => double_quoted(&value.to_string()),
            Some(Quoting::Single) => format!("'{}'", value.to_string().replace('\'', "''")),
            // An omitted value sits directly after its colon, so the new one needs a space.
            _ if example.span.is_empty() => {
                format!(" {}", self.style.flow(self.missing_steps, value, None))
            }
            _ => self.style.flow(self.missing_steps, value, None),
        }
    }

    fn is_flow_list(&self) -> bool {
        self.source_text(self.node).starts_with('[')
    }

    fn source_text(&self, node: &Node) -> &'a str {
        &self.source[node.span.clone()]
    }
}

/// Returns whether the source text of `node` ends with a scalar introduced by `|` or `>`.
fn ends_in_block_scalar(node: &Node) -> bool {
    if node.indirection == Some(Indirection::Alias) {
        return false;
    }
    match node.kind.last_child() {
        Some(last) => ends_in_block_scalar(last),
        None => node.quoting() == Some(Quoting::Block),
    }
}
