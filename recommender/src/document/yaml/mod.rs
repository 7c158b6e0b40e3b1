//! This module parses YAML and JSON into a tree, and edits their text in place.
//!
//! One YAML parser reads both formats, as some tools that submit job files do, so JSON may have
//! trailing commas and `#` comments. YAML's terms are used throughout: a *scalar* is a single
//! value, a *flow* collection is written in braces or brackets, as all of JSON is, and a *block*
//! collection is written by indentation.

mod computed;
mod node;
mod parse;
mod placeholder;
mod rounds;
mod splice;
mod style;
mod target;
mod verify;

pub(crate) use self::{node::Node, verify::differs_only_by};
pub(super) use self::{parse::parse, rounds::apply_together};
use self::{splice::Splice, style::Style, target::Target};
use crate::document::{edit::Edit, problem::Problem, text::split_bom};

/// Applies `edit` to `text`, whose tree is `root`, and returns the new text and the new tree. The
/// edit is refused unless the intended value is the only difference between the two trees.
pub(super) fn apply(text: &str, root: &Node, edit: &Edit) -> Result<(String, Node), Problem> {
    let (bom, source) = split_bom(text);
    let target = Target::find(root, edit)?;
    if let Some(Splice { range, text }) = splice::plan(&Style::detect(source), &target, edit) {
        let new_text = [bom, &source[..range.start], &text, &source[range.end..]].concat();
        if let Ok(new_root) = parse(&new_text)
            && verify::differs_only_by(root, &new_root, &[edit])
        {
            return Ok((new_text, new_root));
        }
    }
    let message = format!("cannot set {} without changing something else", edit.path);
    Err(Problem::at(target.node.line, message))
}
