//! This module reads YAML, JSON and plain text, and edits them without disturbing any other byte.
//! It knows no platform.
//!
//! A [`Document`] holds the text of one file, and an [`Edit`] describes a change to one value in
//! it. The `yaml` module applies edits to YAML and JSON, and [`lines`] applies them to plain text.

pub(crate) mod diff;
mod edit;
pub(crate) mod file;
mod line_anchor;
pub(crate) mod lines;
mod path;
mod problem;
pub(crate) mod save;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::ops::Range;

use self::{edit::Action, text::without_bom};
pub(crate) use self::{
    edit::{Content, Edit},
    path::{Path, Step},
    problem::Problem,
    yaml::Node,
};

/// The bytes of a text that some edits have changed, and the bytes that stand there afterwards.
pub(crate) struct Patch {
    old: Range<usize>,
    new: Range<usize>,
}

/// The text of one file, together with its parsed tree if the file is YAML or JSON.
#[derive(Clone)]
pub(crate) struct Document {
    text: String,
    root: Node,
    /// Whether the file is plain text, such as a script or a command's output. Plain text has no
    /// tree, so its `root` is an empty node.
    is_plain: bool,
}

impl Document {
    /// Parses `text` as YAML or JSON.
    pub(crate) fn parse(text: String) -> Result<Self, Problem> {
        Ok(Self {
            root: yaml::parse(&text)?,
            text,
            is_plain: false,
        })
    }

    /// Wraps `text` without parsing it, so that it can only be edited line by line.
    pub(crate) fn plain(text: String) -> Self {
        Self {
            root: Node::empty(),
            text,
            is_plain: true,
        }
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.is_plain
    }

    pub(crate) fn root(&self) -> &Node {
        &self.root
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// Returns `edit` in the form that [`Self::with_edits`] accepts. An edit made by
    /// [`Edit::include`] gets the index at the end of its list, or gives `None` if the list already
    /// holds the item. Any other edit is returned unchanged.
    pub(crate) fn resolve(&self, edit: &Edit) -> Option<Edit> {
        if edit.action != Action::Include {
            return Some(edit.clone());
        }
        let list = self.root.at(&edit.path);
        let items = list.and_then(Node::items).unwrap_or_default();
        let new_item = edit.to.to_string();
        if items.iter().any(|item| item.text() == Some(&new_item)) {
            return None;
        }
        Some(edit.at_index(items.len()))
    }

    /// Returns a copy of the document with all of `edits` applied. YAML and JSON are parsed again
    /// after each edit, and the edit is refused unless the intended value is all that changed.
    pub(crate) fn with_edits(&self, edits: &[Edit]) -> Result<Self, Problem> {
        if self.is_plain {
            return lines::with_edits(&self.text, edits).map(Self::plain);
        }
        let mut document = self.clone();
        for edit in edits {
            document = match document.with_tree_edit(edit) {
                Ok(edited) => edited,
                Err(problem) => {
                    // Earlier edits may have moved lines. If the original document refuses this
                    // edit too, report that refusal, because its line is the one the user sees.
                    self.with_tree_edit(edit)?;
                    return Err(problem);
                }
            };
        }
        Ok(document)
    }

    /// Does the same as calling [`Self::with_edits`] for each group in turn, in much less time, and
    /// also returns each group's patch. Returns `None` if the groups have to be applied one by one.
    pub(crate) fn with_groups(&self, groups: &[Vec<Edit>]) -> Option<(Self, Vec<Patch>)> {
        if self.is_plain {
            return None;
        }
        let (text, root, patches) = yaml::apply_together(&self.text, &self.root, groups)?;
        let document = Self {
            text,
            root,
            is_plain: false,
        };
        Some((document, patches))
    }

    fn with_tree_edit(&self, edit: &Edit) -> Result<Self, Problem> {
        let (text, root) = yaml::apply(&self.text, &self.root, edit)?;
        Ok(Self {
            text,
            root,
            is_plain: false,
        })
    }

    /// Returns the line number of the value that `edit` changes, if a comment follows the value on
    /// that line. Such a comment may describe the old value, so the user should check it.
    pub(crate) fn line_with_trailing_comment(&self, edit: &Edit) -> Option<usize> {
        if let Action::ReplaceInLine(anchor, range) = &edit.action {
            return anchor.has_comment_after(range.end).then_some(anchor.number);
        }
        let node = self.root.at(&edit.path)?;
        let has_comment = node.is_followed_by_comment(without_bom(&self.text));
        has_comment.then_some(node.line)
    }
}
