//! This module describes the places in a YAML or JSON file that new values can be written to.
//! Unlike a field, such a place does not borrow the file, so a unit can keep it.

use crate::document::{Content, Edit, Path};

/// The place of one value, whether or not the file has a value there.
#[derive(Clone, Debug)]
pub(super) struct EditTarget {
    pub(super) path: Path,
    /// The value that the file has there, or `None` if it has none or only a placeholder.
    pub(super) now: Option<Content>,
    /// Whether the file has anything there, even a placeholder.
    pub(super) is_set: bool,
}

impl EditTarget {
    /// Returns the edit that writes a number here.
    pub(super) fn number(&self, number: impl Into<u64>) -> Edit {
        Edit::set(&self.path, self.now.clone(), Content::Number(number.into()))
    }

    /// Returns the edit that writes text here. The old value is compared as text too, so that
    /// writing `"2"` over `2` counts as no change.
    pub(super) fn text(&self, text: &str) -> Edit {
        let old = self.now.as_ref().map(|old| Content::Text(old.to_string()));
        Edit::set(&self.path, old, Content::Text(text.into()))
    }
}

/// The place of a list of names.
#[derive(Clone, Debug)]
pub(super) struct List {
    /// The list's path, or `None` if the list is missing or a single value stands for it.
    pub(super) path: Option<Path>,
    /// The place of the first item, or of the single value that stands for the list.
    pub(super) first: EditTarget,
    pub(super) items: Vec<String>,
}

impl List {
    /// Returns the edit that makes `item` the list's only item.
    pub(super) fn only(&self, item: &str) -> Edit {
        match &self.path {
            Some(path) if self.items.len() > 1 => Edit::keep_only(path, self.items.clone(), item),
            _ => self.first.text(item),
        }
    }
}
