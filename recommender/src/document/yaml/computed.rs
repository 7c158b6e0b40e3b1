//! This module builds nodes for values that were computed and not parsed.

use super::node::{Entry, Indirection, Kind, Node, Quoting};

impl Node {
    /// Creates a string.
    pub(crate) fn string(text: &str, line: usize) -> Self {
        Self::scalar(text, Quoting::Double, line)
    }

    /// Creates a number, a truth value or null from its text in JSON.
    pub(crate) fn unquoted(text: &str, line: usize) -> Self {
        Self::scalar(text, Quoting::Plain, line)
    }

    /// Creates a placeholder, whose text holds the parts of it that are known.
    pub(crate) fn unknown(text: &str, line: usize) -> Self {
        Self {
            indirection: Some(Indirection::Tag),
            ..Self::string(text, line)
        }
    }

    pub(crate) fn list(items: Vec<Self>, line: usize) -> Self {
        let items = items.into();
        Self::without_span(Kind::Sequence { items }, line)
    }

    pub(crate) fn mapping(entries: Vec<(&str, Self)>, line: usize) -> Self {
        let entry = |(key, value): (&str, Self)| Entry {
            key: Self::string(key, value.line),
            value,
        };
        let kind = Kind::Mapping {
            entries: entries.into_iter().map(entry).collect(),
            is_flow: false,
        };
        Self::without_span(kind, line)
    }

    fn scalar(text: &str, quoting: Quoting, line: usize) -> Self {
        let text = text.into();
        Self::without_span(Kind::Scalar { text, quoting }, line)
    }

    fn without_span(kind: Kind, line: usize) -> Self {
        Self {
            kind,
            span: 0..0,
            indirection: None,
            line,
        }
    }
}
