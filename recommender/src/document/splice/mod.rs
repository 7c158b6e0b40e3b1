//! Finds the place for an edit, and writes the value there in the style of its neighbours.

mod style;

use std::ops::Range;

use self::style::Style;
use super::{
    Content, Edit, Problem, Step,
    edit::{Action, reworded},
    node::{Entry, Indirection, Kind, Node, Quoting},
};

/// The deepest node that exists on an edit's path.
pub(super) struct Target<'a> {
    node: &'a Node,
    /// The rest of the path, which has to be created.
    missing: &'a [Step],
    /// The nearest entry, as a model for new text.
    model: Option<&'a Entry>,
}

impl<'a> Target<'a> {
    pub(super) fn find(root: &'a Node, edit: &'a Edit) -> Result<Self, Problem> {
        let path = &edit.path;
        let refuse = |node: &Node, why| Problem::at(node.line, format!("cannot set {path}: {why}"));
        let mut target = Self {
            node: root,
            missing: path.steps(),
            model: None,
        };
        loop {
            let Self { node, missing, .. } = target;
            match node.indirection {
                Some(Indirection::Anchor) => return Err(refuse(node, "an anchor shares it")),
                Some(Indirection::Alias) => return Err(refuse(node, "it comes from an alias")),
                Some(Indirection::Tag | Indirection::Ref) => {
                    return Err(refuse(node, "it has a tag"));
                }
                None => {}
            }
            target.model = node.own_entries().last().or(target.model);
            let [step, rest @ ..] = missing else { break };
            let Some(child) = node.child(step) else { break };
            if let Step::Key(key) = step {
                let mut own = node
                    .own_entries()
                    .iter()
                    .filter(|e| e.key.text() == Some(key));
                match (own.next(), own.next()) {
                    (None, _) => return Err(refuse(child, "it is merged in with <<")),
                    (_, Some(second)) => return Err(refuse(&second.key, "a key is given twice")),
                    (Some(_), None) => {}
                }
            }
            (target.node, target.missing) = (child, rest);
        }
        let has_room = match (target.missing.first(), &target.node.kind) {
            // A block's first line may hold a comment, and its last ends in a line break.
            (None, Kind::Scalar { style, .. }) => {
                *style != Quoting::Block || matches!(edit.action, Action::Reword { .. })
            }
            (Some(Step::Key(_)), Kind::Mapping { .. }) => true,
            (Some(Step::Index(index)), Kind::Sequence { items }) => *index == items.len(),
            (None, Kind::Sequence { items }) if matches!(edit.action, Action::Prepend(_)) => items
                .first()
                .is_some_and(|first| first.indirection.is_none()),
            (None, Kind::Sequence { items }) => {
                matches!(edit.action, Action::KeepOnly(_))
                    && items.iter().all(|item| item.indirection.is_none())
            }
            _ => target.node.is_null(),
        };
        if has_room {
            Ok(target)
        } else {
            Err(refuse(target.node, "something else stands there"))
        }
    }

    pub(super) fn line(&self) -> usize {
        self.node.line
    }

    /// `source` with the edit made.
    pub(super) fn edited(&self, source: &str, edit: &Edit) -> Option<String> {
        let (style, span) = (Style::of(source, self.model), self.node.span.clone());
        let (replaced, text) = match &edit.action {
            Action::InLine(..) | Action::LineAfter(_) => return None,
            Action::Set | Action::Include => self.set(source, &style, &edit.to),
            Action::Reword { old } => (
                span.clone(),
                reworded(&source[span], old, &edit.to.to_string())?,
            ),
            Action::Prepend(items) => self.prepend(source, &style, items)?,
            Action::KeepOnly(item) => {
                let (first, last) = self
                    .node
                    .items()
                    .and_then(|items| items.first().zip(items.last()))?;
                (
                    first.span.start..last.span.end,
                    self.spelt_like(first, &style, &Content::Text(item.clone())),
                )
            }
        };
        Some([&source[..replaced.start], &text, &source[replaced.end..]].concat())
    }

    fn set(&self, source: &str, style: &Style<'_>, value: &Content) -> (Range<usize>, String) {
        let last_item = self.node.items().and_then(<[_]>::last);
        match (&self.node.kind, self.node.own_entries().last(), last_item) {
            (Kind::Mapping { flow: true, .. }, Some(last), _) => {
                let entry = |indent| style.flow_entry(self.missing, value, indent);
                add_to_flow(style, last.key.span.start..last.value.span.end, entry)
            }
            (Kind::Mapping { flow: false, .. }, Some(last), _) => {
                self.add_to_block(style, last, value)
            }
            (_, _, Some(last)) => self.add_to_list(source, style, last, value),
            (Kind::Mapping { .. } | Kind::Sequence { .. }, ..) => {
                let inside = self.node.span.start + 1;
                (inside..inside, style.flow_entry(self.missing, value, None))
            }
            _ => (
                self.node.span.clone(),
                self.spelt_like(self.node, style, value),
            ),
        }
    }

    fn prepend(
        &self,
        source: &str,
        style: &Style<'_>,
        items: &[String],
    ) -> Option<(Range<usize>, String)> {
        let first = self.node.items().map_or(Some(self.node), <[_]>::first)?;
        let spelt: Vec<_> = items
            .iter()
            .map(|item| self.spelt_like(first, style, &Content::Text(item.clone())))
            .collect();
        let (start, Style { lines, newline, .. }) = (first.span.start, style);
        let separator = match lines.indent_before(start) {
            _ if self.node.items().is_none() => {
                let own = if first.is_quoted() {
                    source[first.span.clone()].to_owned()
                } else {
                    style::quoted(&source[first.span.clone()])
                };
                return Some((first.span.clone(), format!("[{}, {own}]", spelt.join(", "))));
            }
            _ if !source[self.node.span.clone()].starts_with('[') => {
                format!(
                    "{newline}{}- ",
                    " ".repeat(lines.column(source[..start].rfind("- ")?))
                )
            }
            Some(indent) => format!(",{newline}{indent}"),
            None => style.comma().into(),
        };
        Some((start..start, spelt.join(&separator) + &separator))
    }

    fn spelt_like(&self, model: &Node, style: &Style<'_>, value: &Content) -> String {
        match model.style() {
            Some(Quoting::Double) => style::quoted(&value.to_string()),
            Some(Quoting::Single) => format!("'{}'", value.to_string().replace('\'', "''")),
            _ if model.span.is_empty() => format!(" {}", style.flow(self.missing, value, None)),
            _ => style.flow(self.missing, value, None),
        }
    }

    fn add_to_list(
        &self,
        source: &str,
        style: &Style<'_>,
        last: &Node,
        value: &Content,
    ) -> (Range<usize>, String) {
        let Style { lines, newline, .. } = style;
        let quoted = (self.missing.len() == 1 && last.is_quoted())
            .then(|| self.spelt_like(last, style, value));
        if source[self.node.span.clone()].starts_with('[') {
            let is_tall = source[last.span.clone()].contains(['\n', '\r']);
            let entry = |indent: Option<_>| {
                quoted.unwrap_or_else(|| {
                    style.flow_entry(self.missing, value, indent.filter(|_| is_tall))
                })
            };
            return add_to_flow(style, last.span.clone(), entry);
        }
        let dash = source[..last.span.start].rfind("- ").unwrap_or_default();
        let indent = " ".repeat(lines.column(dash));
        let item = quoted.map_or_else(
            || style.block(self.missing, value, &indent),
            |text| format!("- {text}"),
        );
        let end = last.span.end + lines.rest_of_line(last.span.end).len();
        (end..end, format!("{newline}{indent}{item}"))
    }

    fn add_to_block(
        &self,
        style: &Style<'_>,
        last: &Entry,
        value: &Content,
    ) -> (Range<usize>, String) {
        let Style { lines, newline, .. } = style;
        let indent = " ".repeat(lines.column(last.key.span.start));
        let entry = style.block(self.missing, value, &indent);
        let end = last.value.span.end;
        let (position, text) = match (ends_in_block_scalar(&last.value), lines.indent_before(end)) {
            (false, _) => (
                end + lines.rest_of_line(end).len(),
                format!("{newline}{indent}{entry}"),
            ),
            (true, Some(blank)) => (end - blank.len(), format!("{indent}{entry}{newline}")),
            // The scalar ends the file without a line break, and adding one would change it.
            (true, None) => (last.key.span.start, format!("{entry}{newline}{indent}")),
        };
        (position..position, text)
    }
}

/// After the entry or item at `last`. `entry` is given the indent, if it gets a line of its own.
fn add_to_flow<'a>(
    style: &Style<'a>,
    last: Range<usize>,
    entry: impl FnOnce(Option<&'a str>) -> String,
) -> (Range<usize>, String) {
    let (Style { lines, newline, .. }, end) = (style, last.end);
    let Some(indent) = lines.indent_before(last.start) else {
        return (end..end, format!("{}{}", style.comma(), entry(None)));
    };
    let entry = format!("{newline}{indent}{}", entry(Some(indent)));
    // A comment stays with the entry that it follows, and a trailing comma stays the habit.
    let rest = lines.rest_of_line(end);
    let after_comma = rest.trim_start().strip_prefix(',');
    let remark = after_comma.unwrap_or(rest).trim_start();
    let line_end = end + rest.len();
    match after_comma {
        _ if !remark.is_empty() && !remark.starts_with('#') => (end..end, format!(",{entry}")),
        Some(_) => (line_end..line_end, format!("{entry},")),
        None => (end..line_end, format!(",{rest}{entry}")),
    }
}

fn ends_in_block_scalar(node: &Node) -> bool {
    let last = node
        .own_entries()
        .last()
        .map(|entry| &entry.value)
        .or(node.items().and_then(<[_]>::last));
    node.indirection != Some(Indirection::Alias)
        && last.map_or(
            matches!(node.style(), Some(Quoting::Block)),
            ends_in_block_scalar,
        )
}
