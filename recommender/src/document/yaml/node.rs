//! This module defines the parsed tree, in which each node records its position in the text.

use std::{ops::Range, rc::Rc};

use super::placeholder;
use crate::document::path::{Path, Step};

/// YAML's merge key, which copies the entries of other mappings into the mapping that holds it.
const MERGE_KEY: &str = "<<";

/// A scalar, list or mapping in a parsed file. Clones share their contents, which matters because
/// every YAML alias is a clone of the node that it refers to.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(super) kind: Kind,
    /// The node's byte range in the file's text, not counting a byte order mark.
    pub(crate) span: Range<usize>,
    pub(super) indirection: Option<Indirection>,
    /// The number of the line on which the node starts, counted from one.
    pub(crate) line: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Scalar { text: Rc<str>, quoting: Quoting },
    Sequence { items: Rc<[Node]> },
    Mapping { entries: Rc<[Entry]>, is_flow: bool },
}

impl Kind {
    /// Returns the last item of a list, or the last value of a mapping.
    pub(super) fn last_child(&self) -> Option<&Node> {
        match self {
            Self::Scalar { .. } => None,
            Self::Sequence { items } => items.last(),
            Self::Mapping { entries, .. } => entries.last().map(|entry| &entry.value),
        }
    }
}

/// The way in which a scalar is delimited in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    Plain,
    Single,
    Double,
    /// The scalar is written on indented lines after `|` or `>`.
    Block,
}

/// One key of a mapping, with its value.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) key: Node,
    pub(super) value: Node,
}

/// A YAML feature that ties a node's meaning to something other than its text, and so makes the
/// node unsafe to edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Indirection {
    /// The node is marked `&name`, so aliases elsewhere may share its value.
    Anchor,
    /// The node is written `*name`, and takes its value from an anchor.
    Alias,
    /// The node has a tag other than `!Ref`, so another tool may compute its value.
    Tag,
    /// The node has the tag `!Ref`, so its text is the name of a value that is defined elsewhere.
    RefTag,
}

impl Node {
    /// Returns a null node, which serves as the root of a document that has no tree.
    pub(in crate::document) fn empty() -> Self {
        Self {
            kind: Kind::Scalar {
                text: "".into(),
                quoting: Quoting::Plain,
            },
            span: 0..0,
            indirection: None,
            line: 1,
        }
    }

    /// Returns the value of a scalar without its quotes, or `None` for a list or a mapping.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Returns the items of a list, or `None` for any other node.
    pub(crate) fn items(&self) -> Option<&[Node]> {
        match &self.kind {
            Kind::Sequence { items } => Some(items),
            _ => None,
        }
    }

    /// Returns the items of a list, and treats any other node as a list of one item.
    pub(super) fn items_or_self(&self) -> &[Node] {
        self.items().unwrap_or(std::slice::from_ref(self))
    }

    pub(crate) fn is_mapping(&self) -> bool {
        matches!(self.kind, Kind::Mapping { .. })
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.plain_text(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    /// Returns whether another tool fills in this value before the file is used.
    pub(crate) fn is_placeholder(&self) -> bool {
        if matches!(
            self.indirection,
            Some(Indirection::Tag | Indirection::RefTag)
        ) {
            return true;
        }
        match &self.kind {
            Kind::Scalar { text, .. } => placeholder::occurs_in(text),
            // Two kinds of placeholder parse as a key without a value: Python's `{name}`, where
            // the key is the only one, and the `${MORE}` in `{a: 1, ${MORE}}`.
            Kind::Mapping {
                entries,
                is_flow: true,
            } => entries.iter().any(|entry| {
                entry.value.span.is_empty() && (entries.len() == 1 || entry.key.is_placeholder())
            }),
            _ => false,
        }
    }

    /// Returns `NAME` if this node is written as `!Ref NAME` or as `{"Ref": NAME}`.
    pub(crate) fn reference(&self) -> Option<&str> {
        match self.direct_entries() {
            [only] if only.key.text() == Some("Ref") => only.value.text(),
            _ if self.indirection == Some(Indirection::RefTag) => self.text(),
            _ => None,
        }
    }

    /// Returns whether this node is a quoted or block scalar, which YAML always reads as a string.
    pub(crate) fn is_quoted(&self) -> bool {
        matches!(
            self.quoting(),
            Some(Quoting::Single | Quoting::Double | Quoting::Block)
        )
    }

    /// Returns whether a `#` comment follows this node on the line of `source` where it ends.
    pub(in crate::document) fn is_followed_by_comment(&self, source: &str) -> bool {
        let rest_of_line = source[self.span.end..].lines().next().unwrap_or_default();
        let after_punctuation = rest_of_line.trim_start_matches([' ', '\t', ',', '}', ']']);
        after_punctuation.starts_with('#')
    }

    /// Counts the values in this subtree that satisfy `predicate`. The search does not look inside
    /// a value that it has counted.
    pub(crate) fn count_where(&self, predicate: &impl Fn(&Node) -> bool) -> usize {
        if predicate(self) {
            return 1;
        }
        self.children()
            .map(|child| child.count_where(predicate))
            .sum()
    }

    /// Returns the text of every scalar in this subtree, except for the keys of mappings.
    pub(crate) fn texts(&self) -> Vec<&str> {
        match self.text() {
            Some(text) => vec![text],
            None => self.children().flat_map(Self::texts).collect(),
        }
    }

    /// Returns the values of a mapping, or the items of a list.
    fn children(&self) -> impl Iterator<Item = &Node> {
        let values = self.direct_entries().iter().map(|entry| &entry.value);
        values.chain(self.items().unwrap_or_default())
    }

    /// Returns the node that `path` leads to from this one.
    pub(crate) fn at(&self, path: &Path) -> Option<&Node> {
        let mut node = self;
        for step in path.steps() {
            node = node.child(step)?;
        }
        Some(node)
    }

    /// Reads a scalar as a non-negative integer. Unquoted digits follow YAML 1.1, as they do in
    /// tools that submit job files, so `1_000` is 1000 and `010` is 8. Quoted digits are decimal.
    pub(crate) fn whole_number(&self) -> Option<u64> {
        let text = self.text()?;
        // Tools such as pandas write a whole number with a fraction of zeros.
        if let Some((whole, fraction)) = text.split_once('.') {
            return whole
                .parse()
                .ok()
                .filter(|_| fraction.bytes().all(|digit| digit == b'0'));
        }
        if self.is_quoted() {
            return text.parse().ok();
        }
        if text.starts_with('_') {
            return None;
        }
        let digits = text.replace('_', "");
        for (prefix, radix) in [("0x", 16), ("0", 8)] {
            if let Some(rest) = digits.strip_prefix(prefix)
                && let Ok(number) = u64::from_str_radix(rest, radix)
            {
                return Some(number);
            }
        }
        digits.parse().ok()
    }

    /// Returns the keys and values of a mapping, including those merged in with `<<`. They come in
    /// order of precedence, so when a key appears more than once, its first value is in effect.
    pub(crate) fn entries(&self) -> Vec<(&Node, &Node)> {
        // The last of several equal keys in the file wins, so the entries are read backwards. Keys
        // written in the mapping itself win over merged ones, so the merged ones go last.
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        for Entry { key, value } in self.direct_entries().iter().rev() {
            if key.plain_text() == Some(MERGE_KEY) {
                for mapping in value.items_or_self() {
                    merged.extend(mapping.entries());
                }
            } else {
                entries.push((key, value));
            }
        }
        entries.extend(merged);
        entries
    }

    /// Returns the value that is in effect for `key` in a mapping.
    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        // The direct entries are searched first, because that needs no list of all the entries.
        let mut direct = self.direct_entries().iter().rev();
        if key != MERGE_KEY
            && let Some(entry) = direct.find(|entry| entry.key.text() == Some(key))
        {
            return Some(&entry.value);
        }
        let mut all = self.entries().into_iter();
        all.find_map(|(name, value)| (name.text() == Some(key)).then_some(value))
    }

    /// Returns the first key in this subtree that satisfies `predicate`. The keys of a mapping are
    /// tried before those nested in its values.
    pub(crate) fn find_key(&self, predicate: &impl Fn(&str) -> bool) -> Option<&Node> {
        for entry in self.direct_entries() {
            if entry.key.text().is_some_and(predicate) {
                return Some(&entry.key);
            }
        }
        self.children().find_map(|child| child.find_key(predicate))
    }

    pub(super) fn child(&self, step: &Step) -> Option<&Node> {
        match step {
            Step::Key(key) => self.get(key),
            Step::Index(index) => self.items()?.get(*index),
        }
    }

    /// Returns the entries of a mapping as the file writes them, without expanding `<<`.
    pub(super) fn direct_entries(&self) -> &[Entry] {
        match &self.kind {
            Kind::Mapping { entries, .. } => entries,
            _ => &[],
        }
    }

    pub(super) fn quoting(&self) -> Option<Quoting> {
        match self.kind {
            Kind::Scalar { quoting, .. } => Some(quoting),
            _ => None,
        }
    }

    /// Returns the text of an unquoted scalar.
    fn plain_text(&self) -> Option<&str> {
        if self.is_quoted() { None } else { self.text() }
    }
}
