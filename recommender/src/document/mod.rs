//! This module reads YAML, JSON, HCL and plain text, and edits them without disturbing any other byte.
//! It knows no platform.
//!
//! A [`Document`] holds the text of one file, and an [`Edit`] describes a change to one value in
//! it. The `yaml` module applies edits to YAML and JSON, and [`lines`] applies them to plain text. An
//! edit of HCL names its own bytes, and `splices` applies it.

pub(crate) mod diff;
mod edit;
pub(crate) mod file;
pub(crate) mod hcl;
mod line_anchor;
pub(crate) mod lines;
mod path;
mod problem;
pub(crate) mod save;
mod splices;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::{ops::Range, rc::Rc};

use hcl_edit::structure::Body;

use self::text::without_bom;
pub(crate) use self::{
    edit::{Action, Content, Edit},
    path::{Path, Step},
    problem::Problem,
    splices::{Replacement, Splice},
    text::replace_last_words,
    yaml::{Node, differs_only_by},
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
    syntax: Syntax,
    /// The replacements that have been made in the text since it was read.
    replacements: Vec<Replacement>,
}

/// The language of a file. Only YAML and JSON have a `root`, which is otherwise an empty node.
#[derive(Clone)]
enum Syntax {
    Tree,
    /// The file is a script, a template or a command's output.
    Plain,
    Hcl(Rc<Body>),
}

impl Document {
    fn new(text: String, root: Node, syntax: Syntax) -> Self {
        Self {
            text,
            root,
            syntax,
            replacements: Vec::new(),
        }
    }

    /// Parses `text` as YAML or JSON.
    pub(crate) fn parse(text: String) -> Result<Self, Problem> {
        let root = yaml::parse(&text)?;
        Ok(Self::new(text, root, Syntax::Tree))
    }

    pub(crate) fn parse_hcl(text: String) -> Result<Self, Problem> {
        let body = hcl::parse(&text)?;
        Ok(Self::new(text, Node::empty(), Syntax::Hcl(Rc::new(body))))
    }

    /// Wraps `text` without parsing it, so that it can only be edited line by line.
    pub(crate) fn plain(text: String) -> Self {
        Self::new(text, Node::empty(), Syntax::Plain)
    }

    /// Wraps a tree that has been computed. It has no text, so it cannot be edited.
    pub(crate) fn computed(root: Node) -> Self {
        Self::new(String::new(), root, Syntax::Tree)
    }

    pub(crate) fn is_plain(&self) -> bool {
        matches!(self.syntax, Syntax::Plain)
    }

    pub(crate) fn hcl(&self) -> Option<&Body> {
        match &self.syntax {
            Syntax::Hcl(body) => Some(body),
            Syntax::Tree | Syntax::Plain => None,
        }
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
        if let Some(splice) = &edit.splice {
            let is_made = splice
                .replacement
                .as_ref()
                .is_some_and(|it| self.replacements.contains(it));
            return (!is_made).then(|| edit.clone());
        }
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
        if edits.is_empty() {
            return Ok(self.clone());
        }
        if edits.iter().all(|edit| edit.splice.is_some()) {
            return self.with_splices(edits);
        }
        if self.is_plain() {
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
        let has_splice = groups.iter().flatten().any(|edit| edit.splice.is_some());
        if self.is_plain() || has_splice {
            return None;
        }
        let (text, root, patches) = yaml::apply_together(&self.text, &self.root, groups)?;
        Some((Self::new(text, root, Syntax::Tree), patches))
    }

    fn with_tree_edit(&self, edit: &Edit) -> Result<Self, Problem> {
        let (text, root) = yaml::apply(&self.text, &self.root, edit)?;
        Ok(Self::new(text, root, Syntax::Tree))
    }

    /// Makes the edits' replacements. The result is plain text until [`Self::parsed_like`] parses it,
    /// which need happen only once for all the edits of a file.
    fn with_splices(&self, edits: &[Edit]) -> Result<Self, Problem> {
        let mut edited = Self {
            replacements: self.replacements.clone(),
            ..Self::plain(self.text.clone())
        };
        for splice in edits.iter().filter_map(|edit| edit.splice.as_ref()) {
            if let Some(replacement) = &splice.replacement {
                splices::apply(&mut edited.text, &edited.replacements, replacement)?;
                edited.replacements.push(replacement.clone());
            }
        }
        Ok(edited)
    }

    /// Parses this document's text in the language of `original`.
    pub(crate) fn parsed_like(&self, original: &Self) -> Result<Self, Problem> {
        let text = self.text.clone();
        match original.syntax {
            Syntax::Tree => Self::parse(text),
            Syntax::Plain => Ok(Self::plain(text)),
            Syntax::Hcl(_) => Self::parse_hcl(text),
        }
    }

    /// Returns the line number of the value that `edit` changes, if a comment follows the value on
    /// that line. Such a comment may describe the old value, so the user should check it.
    pub(crate) fn line_with_trailing_comment(&self, edit: &Edit) -> Option<usize> {
        if let Action::ReplaceInLine(anchor, range) = &edit.action {
            return anchor.has_comment_after(range.end).then_some(anchor.number);
        }
        if let Some(splice) = &edit.splice {
            let range = &splice
                .replacement
                .as_ref()
                .filter(|it| !it.range.is_empty())?
                .range;
            let rest = self.text[range.end..].lines().next()?;
            let rest = rest.trim_start_matches([' ', '\t', ',', '}', ']', ')']);
            let has_comment = rest.starts_with('#') || rest.starts_with("//");
            return has_comment.then(|| self.text[..range.end].matches('\n').count() + 1);
        }
        let node = self.root.at(&edit.path)?;
        let has_comment = node.is_followed_by_comment(without_bom(&self.text));
        has_comment.then_some(node.line)
    }
}
