//! Places to write to, which outlive the reading of a file.

use crate::document::{Content, Edit, Path};

#[derive(Clone, Debug)]
pub(super) struct EditTarget {
    pub(super) path: Path,
    /// `None` also for a placeholder.
    pub(super) now: Option<Content>,
    pub(super) is_set: bool,
}

impl EditTarget {
    pub(super) fn number(&self, number: impl Into<u64>) -> Edit {
        Edit::set(&self.path, self.now.clone(), Content::Number(number.into()))
    }

    pub(super) fn text(&self, text: &str) -> Edit {
        let from = self.now.as_ref().map(|now| Content::Text(now.to_string()));
        Edit::set(&self.path, from, Content::Text(text.into()))
    }
}

/// A list of names to write to.
#[derive(Clone, Debug)]
pub(super) struct List {
    /// `None` if it is missing, or a lone value.
    pub(super) path: Option<Path>,
    pub(super) first: EditTarget,
    pub(super) items: Vec<String>,
}

impl List {
    pub(super) fn only(&self, item: &str) -> Edit {
        match &self.path {
            Some(path) if self.items.len() > 1 => Edit::keep_only(path, self.items.clone(), item),
            _ => self.first.text(item),
        }
    }
}
