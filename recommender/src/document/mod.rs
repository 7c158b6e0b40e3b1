//! Reads YAML and JSON, and edits them without disturbing any other byte. It knows no platform.
//!
//! One parser reads both, as gcloud's does, so JSON may have trailing commas and `#` comments.

pub(crate) mod file;
mod node;
mod parse;
mod path;
mod placeholder;
mod splice;
#[cfg(test)]
mod tests;
mod verify;

use std::fmt;

use serde::Serialize;

pub(crate) use self::{
    node::Node,
    path::{Path, Step},
};

const BOM: &str = "\u{feff}";

/// Why a file cannot be read or edited, and what to do.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Problem {
    pub(crate) line: Option<usize>,
    pub(crate) message: String,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { line: None, message: message.into() }
    }

    pub(crate) fn at(line: usize, message: impl Into<String>) -> Self {
        Self { line: Some(line), message: message.into() }
    }
}

/// A value to write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(crate) enum Scalar {
    Number(u64),
    Text(String),
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// Sets the value at `path`, creating whatever leads to it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Edit {
    pub(crate) path: Path,
    pub(crate) from: Option<Scalar>,
    pub(crate) to: Scalar,
}

#[derive(Clone)]
pub(crate) struct Document {
    text: String,
    root: Node,
}

impl Document {
    pub(crate) fn parse(text: String) -> Result<Self, Problem> {
        Ok(Self { root: parse::parse(without_bom(&text))?, text })
    }

    pub(crate) fn root(&self) -> &Node {
        &self.root
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The document with all of `edits` made. Each result is parsed again, and refused unless the
    /// intended value is all that changed.
    pub(crate) fn edited(&self, edits: &[Edit]) -> Result<Self, Problem> {
        // Checked up front, so that the lines in a refusal are those of the user's file.
        for edit in edits {
            splice::Target::find(&self.root, &edit.path)?;
        }
        edits.iter().try_fold(self.clone(), |document, edit| document.with(edit))
    }

    fn with(&self, edit: &Edit) -> Result<Self, Problem> {
        let source = without_bom(&self.text);
        let bom = &self.text[..self.text.len() - source.len()];
        let target = splice::Target::find(&self.root, &edit.path)?;
        Self::parse(format!("{bom}{}", target.set(source, &edit.to)))
            .ok()
            .filter(|edited| verify::differs_only_by(&self.root, &edited.root, edit))
            .ok_or_else(|| {
                let message = format!("cannot set {} without changing something else", edit.path);
                Problem::at(target.line(), message)
            })
    }

    /// The line of the value at `path`, if a comment follows it there.
    pub(crate) fn commented_line(&self, path: &Path) -> Option<usize> {
        let node = path.steps().iter().try_fold(&self.root, |node, step| node.child(step))?;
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
