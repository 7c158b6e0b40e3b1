//! This module edits plain text that has lines but no tree, such as a shell script.

pub(crate) use super::text::numbered;
use super::{
    edit::{Action, Edit},
    problem::Problem,
};

/// Returns `text` with all of `edits` applied. Each edit must come from [`Edit::replace_in_line`]
/// or [`Edit::insert_line_after`], because the other kinds need a tree.
pub(crate) fn with_edits(text: &str, edits: &[Edit]) -> Result<String, Problem> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut replacements = Vec::new();
    for edit in edits {
        match &edit.action {
            Action::ReplaceInLine(anchor, range) => {
                let line_start = anchor.find(text)?.start;
                let range = line_start + range.start..line_start + range.end;
                replacements.push((range, edit.to.to_string()));
            }
            Action::InsertLineAfter(anchor) => {
                let line_end = anchor.find(text)?.end;
                replacements.push((line_end..line_end, format!("{newline}{}", edit.to)));
            }
            _ => return Err(Problem::new(format!("a script has no {}", edit.path))),
        }
    }
    // The replacements are applied from the end of the text, so that none of them shifts the
    // ranges of those that remain.
    replacements.sort_by_key(|(range, _)| range.start);
    let mut text = text.to_owned();
    for (range, replacement) in replacements.into_iter().rev() {
        text.replace_range(range, &replacement);
    }
    Ok(text)
}
