//! Reads YAML, JSON and plain text, and edits them without disturbing any other byte. It knows no platform.
//!
//! One parser reads both, as gcloud's does, so JSON may have trailing commas and `#` comments.

mod edit;
pub(crate) mod file;
pub(crate) mod lines;
mod node;
mod parse;
mod path;
mod placeholder;
mod splice;
#[cfg(test)]
mod tests;
mod verify;

use self::edit::Action;
pub(crate) use self::{
    edit::{Content, Edit},
    node::Node,
    path::{Path, Step},
};

const BOM: &str = "\u{feff}";

/// Why a file cannot be read or edited, and what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Problem {
    pub(crate) line: Option<usize>,
    pub(crate) message: String,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            line: None,
            message: message.into(),
        }
    }

    pub(crate) fn at(line: usize, message: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            message: message.into(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Document {
    text: String,
    root: Node,
    /// It is a script or a listing, and `root` is empty.
    is_plain: bool,
}

impl Document {
    pub(crate) fn parse(text: String) -> Result<Self, Problem> {
        Ok(Self {
            root: parse::parse(without_bom(&text))?,
            text,
            is_plain: false,
        })
    }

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

    /// `edit` as [`Self::edited`] takes it, or `None` if the document has that already.
    pub(crate) fn resolve(&self, edit: &Edit) -> Option<Edit> {
        if edit.action != Action::Include {
            return Some(edit.clone());
        }
        let items = self
            .root
            .at(&edit.path)
            .and_then(Node::items)
            .unwrap_or_default();
        let is_there = items
            .iter()
            .any(|item| item.text() == Some(&edit.to.to_string()));
        (!is_there).then(|| edit.at_index(items.len()))
    }

    /// The document with all of `edits` made. Each result is parsed again, and refused unless the
    /// intended value is all that changed.
    pub(crate) fn edited(&self, edits: &[Edit]) -> Result<Self, Problem> {
        if self.is_plain {
            return lines::edited(&self.text, edits).map(Self::plain);
        }
        edits.iter().try_fold(self.clone(), |document, edit| {
            // The line in a refusal has to be that of the user's file.
            document
                .with(edit)
                .map_err(|problem| self.with(edit).err().unwrap_or(problem))
        })
    }

    fn with(&self, edit: &Edit) -> Result<Self, Problem> {
        let source = without_bom(&self.text);
        let bom = &self.text[..self.text.len() - source.len()];
        let target = splice::Target::find(&self.root, edit)?;
        target
            .edited(source, edit)
            .and_then(|text| Self::parse(format!("{bom}{text}")).ok())
            .filter(|edited| verify::differs_only_by(&self.root, &edited.root, edit))
            .ok_or_else(|| {
                let message = format!("cannot set {} without changing something else", edit.path);
                Problem::at(target.line(), message)
            })
    }

    /// The line of the edited value, if a comment follows it there.
    pub(crate) fn commented_line(&self, edit: &Edit) -> Option<usize> {
        if let Action::InLine(anchor, range) = &edit.action {
            return anchor.number_if_commented(range.end);
        }
        let node = self.root.at(&edit.path)?;
        let rest_of_line = without_bom(&self.text)[node.span.end..].lines().next()?;
        rest_of_line
            .trim_start_matches([' ', '\t', ',', '}', ']'])
            .starts_with('#')
            .then_some(node.line)
    }
}

fn without_bom(text: &str) -> &str {
    text.strip_prefix(BOM).unwrap_or(text)
}
