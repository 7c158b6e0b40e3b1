//! This module shows the changes to a text as unified diffs.

use similar::{DiffOp, TextDiff, udiff::UnifiedHunkHeader};

use super::Patch;

const CONTEXT_LINES: usize = 2;

pub(crate) fn unified(name: &str, before: &str, after: &str) -> String {
    unified_below(name, before, after, 0)
}

/// Returns the diff of each patch, against the text as the patches before it have left it. `before`
/// has none of the patches, and `after` has them all.
pub(crate) fn of_patches(name: &str, before: &str, after: &str, patches: &[Patch]) -> Vec<String> {
    let mut diffs = Vec::new();
    let (mut counted_to, mut lines_above) = (0, 0);
    for Patch { old, new } in patches {
        // A patch may start and end within a line, and a diff may shift an insertion by a line.
        let lines = CONTEXT_LINES + 2;
        let above = after[..new.start].split_inclusive('\n').rev().take(lines);
        let start = new.start - above.map(str::len).sum::<usize>();
        let below = before[old.end..].split_inclusive('\n').take(lines);
        let end = old.end + below.map(str::len).sum::<usize>();
        lines_above += after[counted_to..start].matches('\n').count();
        counted_to = start;
        let old_window = [&after[start..new.start], &before[old.start..end]].concat();
        let new_window = [&after[start..new.end], &before[old.end..end]].concat();
        diffs.push(unified_below(name, &old_window, &new_window, lines_above));
    }
    diffs
}

/// Returns the diff of two parts of a file that both start below `lines_above` lines.
fn unified_below(name: &str, before: &str, after: &str, lines_above: usize) -> String {
    let diff = TextDiff::from_lines(before, after);
    let mut text = String::new();
    for hunk in diff
        .unified_diff()
        .context_radius(CONTEXT_LINES)
        .iter_hunks()
    {
        if text.is_empty() {
            text = format!("--- {name}\n+++ {name}\n");
        }
        let shifted = hunk.ops().iter().map(|operation| DiffOp::Replace {
            old_index: operation.old_range().start + lines_above,
            old_len: operation.old_range().len(),
            new_index: operation.new_range().start + lines_above,
            new_len: operation.new_range().len(),
        });
        let header = UnifiedHunkHeader::new(&Vec::from_iter(shifted));
        let hunk = hunk.to_string();
        let (_, lines) = hunk.split_once('\n').unwrap_or_default();
        text += &format!("{header}\n{lines}");
    }
    text
}
