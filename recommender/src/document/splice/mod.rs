//! Finds the place for an edit, and writes the value there in the style of its neighbours.

mod style;

use std::ops::Range;

use self::style::Style;
use super::{
    Path, Problem, Scalar, Step,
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
    pub(super) fn find(root: &'a Node, path: &'a Path) -> Result<Self, Problem> {
        let refuse = |node: &Node, why| Problem::at(node.line, format!("cannot set {path}: {why}"));
        let mut target = Self { node: root, missing: path.steps(), model: None };
        loop {
            let Self { node, missing, .. } = target;
            match node.indirection {
                Some(Indirection::Anchor) => return Err(refuse(node, "an anchor shares it")),
                Some(Indirection::Alias) => return Err(refuse(node, "it comes from an alias")),
                Some(Indirection::Tag) => return Err(refuse(node, "it has a tag")),
                None => {}
            }
            target.model = node.own_entries().last().or(target.model);
            let [step, rest @ ..] = missing else { break };
            let Some(child) = node.child(step) else { break };
            if let Step::Key(key) = step {
                let mut own = node.own_entries().iter().filter(|e| e.key.text() == Some(key));
                match (own.next(), own.next()) {
                    (None, _) => return Err(refuse(child, "it is merged in with <<")),
                    (_, Some(second)) => return Err(refuse(&second.key, "a key is given twice")),
                    (Some(_), None) => {}
                }
            }
            (target.node, target.missing) = (child, rest);
        }
        let has_room = match (target.missing.first(), &target.node.kind) {
            (None, Kind::Scalar { .. }) | (Some(Step::Key(_)), Kind::Mapping { .. }) => true,
            (Some(Step::Index(0)), Kind::Sequence { .. }) => true,
            _ => target.node.is_null(),
        };
        if has_room { Ok(target) } else { Err(refuse(target.node, "something else stands there")) }
    }

    pub(super) fn line(&self) -> usize {
        self.node.line
    }

    /// `source` with the edit made.
    pub(super) fn set(&self, source: &str, value: &Scalar) -> String {
        let style = Style::of(source, self.model);
        let (replaced, text) = match (&self.node.kind, self.node.own_entries().last()) {
            (Kind::Mapping { flow: true, .. }, Some(last)) => self.add_to_flow(&style, last, value),
            (Kind::Mapping { flow: false, .. }, Some(last)) => {
                self.add_to_block(&style, last, value)
            }
            (Kind::Mapping { .. } | Kind::Sequence { .. }, None) => {
                let inside = self.node.span.start + 1;
                (inside..inside, style.flow_entry(self.missing, value, None))
            }
            _ => (self.node.span.clone(), self.replacement(&style, value)),
        };
        [&source[..replaced.start], &text, &source[replaced.end..]].concat()
    }

    fn replacement(&self, style: &Style<'_>, value: &Scalar) -> String {
        match self.node.style() {
            Some(Quoting::Double) => style::quoted(&value.to_string()),
            Some(Quoting::Single) => {
                format!("'{}'", value.to_string().replace('\'', "''"))
            }
            _ if self.node.span.is_empty() => format!(" {}", style.flow(self.missing, value, None)),
            _ => style.flow(self.missing, value, None),
        }
    }

    fn add_to_flow(
        &self,
        style: &Style<'_>,
        last: &Entry,
        value: &Scalar,
    ) -> (Range<usize>, String) {
        let Style { lines, newline, .. } = style;
        let end = last.value.span.end;
        let Some(indent) = lines.indent_before(last.key.span.start) else {
            return (
                end..end,
                format!("{}{}", style.comma(), style.flow_entry(self.missing, value, None)),
            );
        };
        let entry =
            format!("{newline}{indent}{}", style.flow_entry(self.missing, value, Some(indent)));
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

    fn add_to_block(
        &self,
        style: &Style<'_>,
        last: &Entry,
        value: &Scalar,
    ) -> (Range<usize>, String) {
        let Style { lines, newline, .. } = style;
        let indent = " ".repeat(lines.column(last.key.span.start));
        let entry = style.block(self.missing, value, &indent);
        let end = last.value.span.end;
        let (position, text) = match (ends_in_block_scalar(&last.value), lines.indent_before(end)) {
            (false, _) => {
                (end + lines.rest_of_line(end).len(), format!("{newline}{indent}{entry}"))
            }
            (true, Some(blank)) => (end - blank.len(), format!("{indent}{entry}{newline}")),
            // The scalar ends the file without a line break, and adding one would change it.
            (true, None) => (last.key.span.start, format!("{entry}{newline}{indent}")),
        };
        (position..position, text)
    }
}

fn ends_in_block_scalar(node: &Node) -> bool {
    let last =
        node.own_entries().last().map(|entry| &entry.value).or(node.items().and_then(<[_]>::last));
    node.indirection != Some(Indirection::Alias)
        && last.map_or(matches!(node.style(), Some(Quoting::Block)), ends_in_block_scalar)
}
