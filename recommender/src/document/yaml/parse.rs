//! This module builds the tree from the YAML parser's events.

use std::{collections::HashMap, ops::Range};

use granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

use super::{
    node::{Entry, Indirection, Kind, Node, Quoting},
    placeholder,
};
use crate::document::{problem::Problem, text::without_bom};

/// The deepest nesting that is accepted. Aliases count as the values that they refer to, so no
/// recursive walk of the tree can overflow the stack.
const MAX_DEPTH: usize = 64;
/// The largest number of values that is accepted. Aliases count as the values that they refer to,
/// so a small file cannot make a walk of the tree take exponential time.
const MAX_VALUES: usize = 500_000;
/// A long scalar counts as one more value for each this many bytes of its text.
const BYTES_PER_VALUE: usize = 32;

/// Parses `text` as one YAML or JSON document, and returns the root of its tree.
pub(in crate::document) fn parse(text: &str) -> Result<Node, Problem> {
    let source = without_bom(text);
    let masked = placeholder::mask(source);
    let mut builder = Builder {
        source: &masked,
        ..Builder::default()
    };
    for event in Parser::new_from_str(&masked) {
        let (event, span) = event.map_err(|error| {
            let line = error.marker().line().min(source.lines().count());
            syntax_problem(source, line, &error.info())
        })?;
        builder.handle_event(event, span)?;
    }
    builder
        .root
        .ok_or_else(|| Problem::at(1, "the file is empty"))
}

/// Describes a syntax error on `line`. A template statement on or before that line is the likely
/// cause, so it is reported instead.
fn syntax_problem(source: &str, line: usize, cause: &str) -> Problem {
    match placeholder::first_statement_line(source) {
        Some(statement_line) if statement_line <= line => Problem::at(
            statement_line,
            "this is a template; render it, and give the result",
        ),
        _ => Problem::at(line, format!("not valid YAML or JSON: {cause}")),
    }
}

/// A finished node, with the size that it has once its aliases are expanded.
#[derive(Clone)]
struct Subtree {
    node: Node,
    values: usize,
    depth: usize,
}

/// A sequence or mapping whose end the parser has not reached yet.
struct OpenCollection {
    start: Span,
    is_flow: bool,
    anchor: Option<usize>,
    tag: Option<Indirection>,
    /// The items read so far. In a mapping, keys and values alternate.
    children: Vec<Node>,
    /// The number of values that the file held before this collection started.
    values_before: usize,
    /// The number of levels below this collection, among the children read so far.
    depth: usize,
}

/// The state of a tree that is being built, one parser event at a time.
#[derive(Default)]
struct Builder<'a> {
    source: &'a str,
    /// The collections that enclose the current position, with the outermost first.
    open: Vec<OpenCollection>,
    /// The finished nodes that have an anchor, by the parser's id for that anchor.
    anchors: HashMap<usize, Subtree>,
    /// The number of values read so far, with aliases expanded.
    values: usize,
    root: Option<Node>,
}

impl Builder<'_> {
    fn handle_event(&mut self, event: Event<'_>, span: Span) -> Result<(), Problem> {
        let line = span.start.line();
        let leaf = |kind| Node {
            kind,
            span: range(span),
            indirection: None,
            line,
        };
        match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let quoting = quoting(style);
                self.refuse_slash_comment(&value, quoting, line)?;
                let values = 1 + value.len() / BYTES_PER_VALUE;
                self.values += values;
                let node = leaf(Kind::Scalar {
                    text: value.into(),
                    quoting,
                });
                let subtree = Subtree {
                    node,
                    values,
                    depth: 0,
                };
                self.attach(subtree, anchor(anchor_id), indirection(tag))
            }
            Event::Alias { anchor_id, .. } => {
                let Some(target) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(Problem::at(
                        line,
                        "this alias refers to a value that holds it",
                    ));
                };
                self.values += target.values;
                let node = Node {
                    indirection: Some(Indirection::Alias),
                    ..leaf(target.node.kind)
                };
                self.attach(Subtree { node, ..target }, None, None)
            }
            Event::SequenceStart {
                style,
                anchor_id,
                tag,
                ..
            }
            | Event::MappingStart {
                style,
                anchor_id,
                tag,
                ..
            } => {
                self.open.push(OpenCollection {
                    start: span,
                    is_flow: matches!(style, StructureStyle::Flow),
                    anchor: anchor(anchor_id),
                    tag: indirection(tag),
                    children: Vec::new(),
                    values_before: self.values,
                    depth: 0,
                });
                self.values += 1;
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                self.close_collection(span, matches!(event, Event::MappingEnd { .. }))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a `//` or `/*` comment in JSON. YAML would read the comment as part of the next key,
    /// and so hide that key.
    fn refuse_slash_comment(
        &self,
        text: &str,
        quoting: Quoting,
        line: usize,
    ) -> Result<(), Problem> {
        let is_json = self.open.first().is_some_and(|root| root.is_flow);
        let has_comment = text.starts_with("//") || text.starts_with("/*") || text.contains(" //");
        if is_json && quoting == Quoting::Plain && has_comment {
            return Err(Problem::at(
                line,
                "JSON has no // or /* comments; remove it, or use #",
            ));
        }
        Ok(())
    }

    /// Turns the innermost open collection into a node.
    fn close_collection(&mut self, end_event: Span, is_mapping: bool) -> Result<(), Problem> {
        let Some(open) = self.open.pop() else {
            return Ok(());
        };
        let kind = if is_mapping {
            let mut entries = Vec::with_capacity(open.children.len() / 2);
            let mut children = open.children.into_iter();
            while let Some(key) = children.next()
                && let Some(value) = children.next()
            {
                entries.push(self.entry(key, value));
            }
            Kind::Mapping {
                entries: entries.into(),
                is_flow: open.is_flow,
            }
        } else {
            Kind::Sequence {
                items: open.children.into(),
            }
        };
        // The parser reports the end of a block collection only at the next token, after any
        // comments, so the collection is taken to end where its last child does.
        let end = match kind.last_child() {
            Some(child) if !open.is_flow => child.span.end,
            _ => range(end_event).end,
        };
        let node = Node {
            kind,
            span: range(open.start).start..end,
            indirection: None,
            line: open.start.start.line(),
        };
        let subtree = Subtree {
            node,
            values: self.values - open.values_before,
            depth: open.depth,
        };
        self.attach(subtree, open.anchor, open.tag)
    }

    /// Pairs a key with its value. An omitted value has no text, so it is given an empty span just
    /// after the colon, where an edit would write it.
    fn entry(&self, key: Node, mut value: Node) -> Entry {
        let is_omitted = value.is_null()
            && value.indirection.is_none()
            && (value.span.is_empty() || self.source.get(value.span.clone()) != value.text());
        if is_omitted {
            let after_key = &self.source[key.span.end..];
            let after_colon = after_key
                .trim_start_matches(' ')
                .strip_prefix(':')
                .unwrap_or(after_key);
            let position = self.source.len() - after_colon.len();
            value.span = position..position;
            value.line = key.line;
        }
        Entry { key, value }
    }

    /// Checks the size limits, and then adds a finished node to its parent or makes it the root.
    fn attach(
        &mut self,
        mut subtree: Subtree,
        anchor: Option<usize>,
        tag: Option<Indirection>,
    ) -> Result<(), Problem> {
        let line = subtree.node.line;
        if self.values > MAX_VALUES {
            return Err(Problem::at(
                line,
                format!("the file holds over {MAX_VALUES} values"),
            ));
        }
        if self.open.len() + subtree.depth > MAX_DEPTH {
            return Err(Problem::at(
                line,
                format!("the file nests over {MAX_DEPTH} levels deep"),
            ));
        }
        if tag.is_some() {
            subtree.node.indirection = tag;
        }
        if let Some(anchor) = anchor {
            subtree.node.indirection.get_or_insert(Indirection::Anchor);
            self.anchors.insert(anchor, subtree.clone());
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.depth = parent.depth.max(subtree.depth + 1);
                parent.children.push(subtree.node);
            }
            // An empty document, such as the one after a final `---`, is ignored.
            None if subtree.node.is_null() => {}
            None if self.root.is_none() => self.root = Some(subtree.node),
            None => {
                return Err(Problem::at(
                    line,
                    "a second document starts here; keep one per file",
                ));
            }
        }
        Ok(())
    }
}

/// Converts the parser's anchor id, in which zero means that the node has no anchor.
fn anchor(id: usize) -> Option<usize> {
    if id == 0 { None } else { Some(id) }
}

fn indirection(tag: Option<impl ToString>) -> Option<Indirection> {
    match tag?.to_string().as_str() {
        "!Ref" => Some(Indirection::RefTag),
        _ => Some(Indirection::Tag),
    }
}

fn range(span: Span) -> Range<usize> {
    span.byte_range().unwrap_or_default()
}

fn quoting(style: ScalarStyle) -> Quoting {
    match style {
        ScalarStyle::Plain { .. } => Quoting::Plain,
        ScalarStyle::SingleQuoted { .. } => Quoting::Single,
        ScalarStyle::DoubleQuoted { .. } => Quoting::Double,
        _ => Quoting::Block,
    }
}
