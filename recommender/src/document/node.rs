//! The parsed tree. Each node knows where it stands in the text.

use std::{ops::Range, rc::Rc};

use super::{Path, Step, placeholder};

const MERGE_KEY: &str = "<<";

/// Cheap to clone, which is what an alias does.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(super) kind: Kind,
    pub(super) span: Range<usize>,
    pub(super) indirection: Option<Indirection>,
    /// Counted from one.
    pub(crate) line: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Scalar { text: Rc<str>, style: Quoting },
    Sequence { items: Rc<[Node]> },
    Mapping { entries: Rc<[Entry]>, flow: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    Plain,
    Single,
    Double,
    /// After `|` or `>`.
    Block,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) key: Node,
    pub(super) value: Node,
}

/// What makes a node's text mean more than it shows, so that editing it is unsafe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Indirection {
    Anchor,
    Alias,
    Tag,
    /// CloudFormation's `!Ref`.
    Ref,
}

impl Node {
    pub(super) fn empty() -> Self {
        Self {
            kind: Kind::Scalar {
                text: "".into(),
                style: Quoting::Plain,
            },
            span: 0..0,
            indirection: None,
            line: 1,
        }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub(crate) fn items(&self) -> Option<&[Node]> {
        match &self.kind {
            Kind::Sequence { items } => Some(items),
            _ => None,
        }
    }

    pub(crate) fn is_mapping(&self) -> bool {
        matches!(self.kind, Kind::Mapping { .. })
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.plain_text(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    /// Whether something else fills this value in before the file is used.
    pub(crate) fn is_placeholder(&self) -> bool {
        // Python's `{name}` parses as a mapping with one key and no value. `{a: 1, ${MORE}}` too has
        // a key with no value.
        let is_flow = matches!(self.kind, Kind::Mapping { flow: true, .. });
        let stands_for_entries = |entry: &Entry| {
            let is_alone = self.own_entries().len() == 1;
            entry.value.span.is_empty() && (is_alone || entry.key.is_placeholder())
        };
        (is_flow && self.own_entries().iter().any(stands_for_entries))
            || matches!(self.indirection, Some(Indirection::Tag | Indirection::Ref))
            || self.text().is_some_and(placeholder::occurs_in)
    }

    /// The name in `!Ref NAME` or `{"Ref": NAME}`.
    pub(crate) fn reference(&self) -> Option<&str> {
        match self.own_entries() {
            [only] if only.key.text() == Some("Ref") => only.value.text(),
            _ => self
                .text()
                .filter(|_| self.indirection == Some(Indirection::Ref)),
        }
    }

    pub(crate) fn is_quoted(&self) -> bool {
        self.style().is_some_and(|style| style != Quoting::Plain)
    }

    /// How many values at any depth `wanted` holds for, not counting those inside such a one.
    pub(crate) fn count_where(&self, wanted: &impl Fn(&Node) -> bool) -> usize {
        if wanted(self) {
            1
        } else {
            self.children().map(|child| child.count_where(wanted)).sum()
        }
    }

    /// Its own text, or those of the values at any depth in it.
    pub(crate) fn texts(&self) -> Vec<&str> {
        self.text()
            .into_iter()
            .chain(self.children().flat_map(Self::texts))
            .collect()
    }

    fn children(&self) -> impl Iterator<Item = &Node> {
        self.own_entries()
            .iter()
            .map(|entry| &entry.value)
            .chain(self.items().unwrap_or_default())
    }

    pub(super) fn at(&self, path: &Path) -> Option<&Node> {
        path.steps()
            .iter()
            .try_fold(self, |node, step| node.child(step))
    }

    /// By YAML 1.1, as gcloud reads it: `1_000` is 1000 and `010` is 8. Quoted digits are decimal.
    pub(crate) fn whole_number(&self) -> Option<u64> {
        let Some(plain) = self.plain_text() else {
            return self.text()?.parse().ok();
        };
        let digits = Some(plain)
            .filter(|text| !text.starts_with('_'))?
            .replace('_', "");
        let in_radix =
            |prefix, radix| u64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok();
        in_radix("0x", 16)
            .or_else(|| in_radix("0", 8))
            .or_else(|| digits.parse().ok())
    }

    /// A mapping's keys and values, those from `<<` included. Of equal keys, the first one counts.
    pub(crate) fn entries(&self) -> Vec<(&Node, &Node)> {
        // Among its own duplicates the last wins, and its own keys win over merged ones.
        let (merges, own): (Vec<_>, Vec<_>) = self
            .own_entries()
            .iter()
            .rev()
            .partition(|e| e.key.plain_text() == Some(MERGE_KEY));
        let sources = merges.into_iter().flat_map(|merge| {
            merge
                .value
                .items()
                .unwrap_or(std::slice::from_ref(&merge.value))
        });
        own.into_iter()
            .map(|e| (&e.key, &e.value))
            .chain(sources.flat_map(Node::entries))
            .collect()
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.entries()
            .into_iter()
            .find(|(name, _)| name.text() == Some(key))
            .map(|(_, value)| value)
    }

    /// The first key at any depth for which `wanted` holds.
    pub(crate) fn find_key(&self, wanted: &impl Fn(&str) -> bool) -> Option<&Node> {
        let in_entry = |entry: &'_ Entry| entry.key.text().is_some_and(wanted);
        let here = self
            .own_entries()
            .iter()
            .find(|entry| in_entry(entry))
            .map(|entry| &entry.key);
        here.or_else(|| self.children().find_map(|child| child.find_key(wanted)))
    }

    pub(super) fn child(&self, step: &Step) -> Option<&Node> {
        match step {
            Step::Key(key) => self.get(key),
            Step::Index(index) => self.items()?.get(*index),
        }
    }

    pub(super) fn own_entries(&self) -> &[Entry] {
        match &self.kind {
            Kind::Mapping { entries, .. } => entries,
            _ => &[],
        }
    }

    pub(super) fn style(&self) -> Option<Quoting> {
        match self.kind {
            Kind::Scalar { style, .. } => Some(style),
            _ => None,
        }
    }

    fn plain_text(&self) -> Option<&str> {
        self.text().filter(|_| self.style() == Some(Quoting::Plain))
    }
}
