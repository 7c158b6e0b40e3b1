//! Builds the tree from the YAML parser's events.

use std::{collections::HashMap, ops::Range};

use granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

use super::{
    Problem,
    node::{Entry, Indirection, Kind, Node, Quoting},
    placeholder,
};

/// Both limits count what aliases stand for, so that no walk of the tree can blow up.
const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 500_000;
/// A long text counts as one value for each this many bytes.
const BYTES_PER_VALUE: usize = 32;

pub(super) fn parse(source: &str) -> Result<Node, Problem> {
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
        builder.take(event, span)?;
    }
    builder
        .root
        .ok_or_else(|| Problem::at(1, "the file is empty"))
}

fn syntax_problem(source: &str, line: usize, cause: &str) -> Problem {
    match placeholder::first_statement_line(source).filter(|&statement| statement <= line) {
        Some(line) => Problem::at(line, "this is a template; render it, and give the result"),
        None => Problem::at(line, format!("not valid YAML or JSON: {cause}")),
    }
}

/// A node, with its size once aliases are expanded.
#[derive(Clone)]
struct Built {
    node: Node,
    values: usize,
    depth: usize,
}

/// A sequence or mapping whose end has not come yet.
struct Open {
    start: Span,
    flow: bool,
    anchor: usize,
    tag: Option<Indirection>,
    children: Vec<Node>,
    values_before: usize,
    depth: usize,
}

#[derive(Default)]
struct Builder<'a> {
    source: &'a str,
    open: Vec<Open>,
    anchors: HashMap<usize, Built>,
    values: usize,
    root: Option<Node>,
}

impl Builder<'_> {
    fn take(&mut self, event: Event<'_>, span: Span) -> Result<(), Problem> {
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
                let style = quoting(style);
                self.refuse_slash_comment(&value, style, line)?;
                let values = 1 + value.len() / BYTES_PER_VALUE;
                self.values += values;
                let node = leaf(Kind::Scalar {
                    text: value.into(),
                    style,
                });
                self.finish(
                    Built {
                        node,
                        values,
                        depth: 0,
                    },
                    anchor_id,
                    indirection(tag),
                )
            }
            Event::Alias { anchor_id, .. } => {
                let unfinished = || Problem::at(line, "this alias refers to a value that holds it");
                let target = self.anchors.get(&anchor_id).ok_or_else(unfinished)?.clone();
                self.values += target.values;
                let node = Node {
                    indirection: Some(Indirection::Alias),
                    ..leaf(target.node.kind)
                };
                self.finish(Built { node, ..target }, 0, None)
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
                self.open.push(Open {
                    start: span,
                    flow: matches!(style, StructureStyle::Flow),
                    anchor: anchor_id,
                    tag: indirection(tag),
                    children: Vec::new(),
                    values_before: self.values,
                    depth: 0,
                });
                self.values += 1;
                Ok(())
            }
            Event::SequenceEnd { .. } => self.close(span, false),
            Event::MappingEnd { .. } => self.close(span, true),
            _ => Ok(()),
        }
    }

    /// YAML would read `// note` as part of the next key, and so hide that key.
    fn refuse_slash_comment(&self, text: &str, style: Quoting, line: usize) -> Result<(), Problem> {
        let in_json = self.open.first().is_some_and(|root| root.flow) && style == Quoting::Plain;
        if in_json && (text.starts_with("//") || text.starts_with("/*") || text.contains(" //")) {
            return Err(Problem::at(
                line,
                "JSON has no // or /* comments; remove it, or use #",
            ));
        }
        Ok(())
    }

    fn close(&mut self, end: Span, is_mapping: bool) -> Result<(), Problem> {
        let Some(open) = self.open.pop() else {
            return Ok(());
        };
        let Open {
            start,
            flow,
            mut children,
            ..
        } = open;
        let kind = if is_mapping {
            let mut nodes = children.drain(..);
            let entries = std::iter::from_fn(|| Some(self.entry(nodes.next()?, nodes.next()?)));
            Kind::Mapping {
                entries: entries.collect(),
                flow,
            }
        } else {
            Kind::Sequence {
                items: children.into(),
            }
        };
        let last_child = match &kind {
            Kind::Mapping { entries, .. } => entries.last().map(|entry| &entry.value),
            Kind::Sequence { items } => items.last(),
            Kind::Scalar { .. } => None,
        };
        // A block's end event comes only at the next token, after any comments.
        let end = last_child
            .filter(|_| !flow)
            .map_or(range(end).end, |child| child.span.end);
        let node = Node {
            kind,
            span: range(start).start..end,
            indirection: None,
            line: start.start.line(),
        };
        let built = Built {
            node,
            values: self.values - open.values_before,
            depth: open.depth,
        };
        self.finish(built, open.anchor, open.tag)
    }

    /// A value that was left out has no text, so it is placed just after its colon.
    fn entry(&self, key: Node, mut value: Node) -> Entry {
        let is_left_out = value.is_null()
            && value.indirection.is_none()
            && (value.span.is_empty() || self.source.get(value.span.clone()) != value.text());
        if is_left_out {
            let after_key = &self.source[key.span.end..];
            let after_colon = after_key
                .trim_start_matches(' ')
                .strip_prefix(':')
                .unwrap_or(after_key);
            let position = self.source.len() - after_colon.len();
            (value.span, value.line) = (position..position, key.line);
        }
        Entry { key, value }
    }

    fn finish(
        &mut self,
        mut built: Built,
        anchor: usize,
        tag: Option<Indirection>,
    ) -> Result<(), Problem> {
        let line = built.node.line;
        if self.values > MAX_VALUES {
            return Err(Problem::at(
                line,
                format!("the file holds over {MAX_VALUES} values"),
            ));
        }
        if self.open.len() + built.depth > MAX_DEPTH {
            return Err(Problem::at(
                line,
                format!("the file nests over {MAX_DEPTH} levels deep"),
            ));
        }
        built.node.indirection = tag.or(built.node.indirection);
        if anchor != 0 {
            built.node.indirection.get_or_insert(Indirection::Anchor);
            self.anchors.insert(anchor, built.clone());
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.depth = parent.depth.max(built.depth + 1);
                parent.children.push(built.node);
            }
            None if built.node.is_null() => {}
            None if self.root.is_none() => self.root = Some(built.node),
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

fn indirection(tag: Option<impl ToString>) -> Option<Indirection> {
    tag.map(|tag| {
        if tag.to_string() == "!Ref" {
            Indirection::Ref
        } else {
            Indirection::Tag
        }
    })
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
