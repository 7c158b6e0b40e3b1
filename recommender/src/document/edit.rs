//! A change to one value of a document.

use std::{fmt, ops::Range};

use serde::Serialize;

use super::{Path, Step, lines::Anchor};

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

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Edit {
    pub(crate) path: Path,
    pub(crate) from: Option<Content>,
    pub(crate) to: Content,
    #[serde(skip)]
    pub(super) action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Set,
    Reword { old: String },
    KeepOnly(String),
    Prepend(Vec<String>),
    Include,
    InLine(Anchor, Range<usize>),
    LineAfter(Anchor),
}

impl Edit {
    /// Creates whatever leads to `path`. An index just past a list's end adds an item.
    pub(crate) fn set(path: &Path, from: Option<Content>, to: Content) -> Self {
        Self {
            path: path.clone(),
            from,
            to,
            action: Action::Set,
        }
    }

    /// Replaces the last `old` that stands as words of its own in a text, and leaves the rest.
    pub(crate) fn reword(path: &Path, old: &str, new: String) -> Self {
        let set = Self::set(path, Some(Content::Text(old.into())), Content::Text(new));
        Self {
            action: Action::Reword { old: old.into() },
            ..set
        }
    }

    /// Replaces a list's items with one.
    pub(crate) fn keep_only(path: &Path, old: Vec<String>, item: &str) -> Self {
        let set = Self::set(
            path,
            Some(Content::List(old)),
            Content::List(vec![item.into()]),
        );
        Self {
            action: Action::KeepOnly(item.into()),
            ..set
        }
    }

    /// Puts `items` before those of a list, or before a lone value, which becomes a list.
    pub(crate) fn prepend(path: &Path, items: &[&str], is_empty: bool) -> Vec<Self> {
        let items: Vec<String> = items.iter().map(|&item| item.into()).collect();
        if is_empty {
            return items
                .into_iter()
                .enumerate()
                .map(|(index, item)| Self::set(path, None, Content::Text(item)).at_index(index))
                .collect();
        }
        vec![Self {
            action: Action::Prepend(items.clone()),
            ..Self::set(path, None, Content::List(items))
        }]
    }

    /// Adds to the end of a list, unless an earlier edit has put the item there.
    pub(crate) fn include(path: &Path, item: &str) -> Self {
        Self {
            action: Action::Include,
            ..Self::set(path, None, Content::Text(item.into()))
        }
    }

    pub(crate) fn changes_something(&self) -> bool {
        self.from.as_ref() != Some(&self.to)
    }

    pub(super) fn at_index(&self, index: usize) -> Self {
        Self::set(&self.path.then(Step::Index(index)), None, self.to.clone())
    }
}

/// As an instruction.
impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, to, .. } = self;
        match &self.action {
            Action::LineAfter(_) => write!(f, "add the line `{to}`"),
            Action::Set | Action::KeepOnly(_) | Action::InLine(..) => {
                write!(f, "set {path} to {to}")
            }
            Action::Reword { old } => write!(f, "change {old} to {to} in {path}"),
            Action::Prepend(_) => write!(f, "put {to} at the start of {path}"),
            Action::Include => write!(f, "add {to} to {path}"),
        }
    }
}

/// `text` is a value, or the source of one.
pub(super) fn reworded(text: &str, old: &str, new: &str) -> Option<String> {
    let joins = |c: char| c.is_alphanumeric() || c == '-';
    let (start, _) = text.rmatch_indices(old).find(|&(start, _)| {
        !text[..start].ends_with(joins) && !text[start + old.len()..].starts_with(joins)
    })?;
    Some([&text[..start], new, &text[start + old.len()..]].concat())
}
