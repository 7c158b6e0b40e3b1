//! This module describes a change to one value of a document, without applying it.

use std::{fmt, ops::Range};

use serde::Serialize;

use super::{
    line_anchor::LineAnchor,
    path::{Path, Step},
    splices::Splice,
};

/// A value that an edit writes or replaces.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(crate) enum Content {
    Number(u64),
    Text(String),
    List(Vec<String>),
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::List(items) => write!(f, "[{}]", items.join(", ")),
        }
    }
}

/// A change to one value of a document. The JSON output shows its `path`, `from` and `to`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Edit {
    /// The location of the value. Plain text has no tree, so there the path only names the value.
    pub(crate) path: Path,
    /// The value that the edit replaces, or `None` if the edit only adds something.
    pub(crate) from: Option<Content>,
    /// The value that the edit writes.
    pub(crate) to: Content,
    #[serde(skip)]
    pub(crate) action: Action,
    /// The bytes to change, if the file does not hold the value at `path` itself.
    #[serde(skip)]
    pub(crate) splice: Option<Splice>,
}

/// The way in which an edit writes its new value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// The edit replaces or creates the value at its path.
    Set,
    /// The edit replaces the words `old` inside a string, and keeps the rest of the string.
    ReplaceWords { old: String },
    /// The edit replaces all the items of a list with this one item.
    KeepOnly(String),
    /// The edit inserts these items at the start of a list.
    Prepend(Vec<String>),
    /// The edit appends an item to a list, unless the list already holds it.
    Include,
    /// The edit replaces a byte range within one line of plain text.
    ReplaceInLine(LineAnchor, Range<usize>),
    /// The edit inserts a new line after one line of plain text.
    InsertLineAfter(LineAnchor),
}

impl Edit {
    /// Returns an edit that sets the value at `path`, and creates any missing mappings and lists on
    /// the way to it. An index just past the end of a list appends an item.
    pub(crate) fn set(path: &Path, from: Option<Content>, to: Content) -> Self {
        Self {
            path: path.clone(),
            from,
            to,
            action: Action::Set,
            splice: None,
        }
    }

    /// Returns an edit that replaces `old` with `new` inside the string at `path`. Only the last
    /// occurrence of `old` that is not part of a longer word is replaced.
    pub(crate) fn replace_words(path: &Path, old: &str, new: String) -> Self {
        Self {
            path: path.clone(),
            from: Some(Content::Text(old.into())),
            to: Content::Text(new),
            action: Action::ReplaceWords { old: old.into() },
            splice: None,
        }
    }

    /// Returns an edit that replaces the items `old` of the list at `path` with the single `item`.
    pub(crate) fn keep_only(path: &Path, old: Vec<String>, item: &str) -> Self {
        Self {
            path: path.clone(),
            from: Some(Content::List(old)),
            to: Content::List(vec![item.into()]),
            action: Action::KeepOnly(item.into()),
            splice: None,
        }
    }

    /// Returns the edits that insert `items` at the start of the list at `path`. A single value at
    /// `path` becomes the last item of a new list. The caller sets `is_empty` if the list is
    /// missing or has no items, and then gets one edit for each item.
    pub(crate) fn prepend(path: &Path, items: &[&str], is_empty: bool) -> Vec<Self> {
        let items: Vec<String> = items.iter().map(|&item| item.into()).collect();
        if is_empty {
            let mut edits = Vec::new();
            for (index, item) in items.into_iter().enumerate() {
                let item_path = path.then(Step::Index(index));
                edits.push(Self::set(&item_path, None, Content::Text(item)));
            }
            return edits;
        }
        vec![Self {
            path: path.clone(),
            from: None,
            to: Content::List(items.clone()),
            action: Action::Prepend(items),
            splice: None,
        }]
    }

    /// Returns an edit that appends `item` to the list at `path`, unless the item is already there,
    /// as it may be after an earlier edit. Pass the edit through `Document::resolve` to apply it.
    pub(crate) fn append_if_absent(path: &Path, item: &str) -> Self {
        Self {
            path: path.clone(),
            from: None,
            to: Content::Text(item.into()),
            action: Action::Include,
            splice: None,
        }
    }

    /// Returns an edit that replaces the byte `range` within line number `line` of the plain `text`
    /// with `new`. The output calls the value `name`.
    pub(crate) fn replace_in_line(
        text: &str,
        line: usize,
        range: Range<usize>,
        name: &str,
        new: String,
    ) -> Self {
        let anchor = LineAnchor::new(text, line);
        Self {
            path: Path::from_key(name),
            from: Some(Content::Text(anchor.content[range.clone()].into())),
            to: Content::Text(new),
            action: Action::ReplaceInLine(anchor, range),
            splice: None,
        }
    }

    /// Returns an edit that inserts the line `new` after line number `line` of the plain `text`.
    /// The output calls the value `name`.
    pub(crate) fn insert_line_after(text: &str, line: usize, name: &str, new: String) -> Self {
        Self {
            path: Path::from_key(name),
            from: None,
            to: Content::Text(new),
            action: Action::InsertLineAfter(LineAnchor::new(text, line)),
            splice: None,
        }
    }

    /// Returns whether the new value differs from the old one.
    pub(crate) fn changes_value(&self) -> bool {
        self.from.as_ref() != Some(&self.to)
    }

    /// Returns an edit that writes the same value as item `index` of the list at this edit's path.
    pub(super) fn at_index(&self, index: usize) -> Self {
        Self::set(&self.path.then(Step::Index(index)), None, self.to.clone())
    }
}

/// An edit is displayed as an instruction that the user could follow by hand.
impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, to, .. } = self;
        match &self.action {
            Action::InsertLineAfter(_) => write!(f, "add the line `{to}`"),
            Action::Set | Action::KeepOnly(_) | Action::ReplaceInLine(..) => {
                write!(f, "set {path} to {to}")
            }
            Action::ReplaceWords { old } => write!(f, "change {old} to {to} in {path}"),
            Action::Prepend(_) => write!(f, "put {to} at the start of {path}"),
            Action::Include => write!(f, "add {to} to {path}"),
        }
    }
}
