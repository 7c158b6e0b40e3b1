//! This module applies the edits of many units to one file, without parsing it once for each edit.
//!
//! A *group* is the edits of one unit, which have to be made in order. Each *round* makes the next
//! edit of every group, and parses and verifies the file once.

use std::ops::Range;

use super::{
    node::Node,
    parse::parse,
    splice::{self, Splice},
    style::Style,
    target::Target,
    verify,
};
use crate::document::{Patch, edit::Edit, text::split_bom};

/// The part of the current text that holds all of a group's edits so far.
#[derive(Clone, Default)]
struct Region {
    span: Option<Range<usize>>,
    /// The number of bytes that the edits have added, which is negative if they removed some.
    growth: isize,
}

/// Returns the new text, its tree, and the patch of each group. Returns `None` if any edit is refused,
/// or unless each group has edits that all lie after those of the group before it.
pub(in crate::document) fn apply_together(
    text: &str,
    root: &Node,
    groups: &[Vec<Edit>],
) -> Option<(String, Node, Vec<Patch>)> {
    let bom_length = split_bom(text).0.len();
    let (mut text, mut root) = (text.to_owned(), root.clone());
    let mut regions = vec![Region::default(); groups.len()];
    for round in 0..groups.iter().map(Vec::len).max()? {
        let edits = Vec::from_iter(groups.iter().map(|group| group.get(round)));
        text = splice_round(&text, &root, &edits, &mut regions)?;
        let new_root = parse(&text).ok()?;
        let edits = Vec::from_iter(edits.into_iter().flatten());
        if !verify::differs_only_by(&root, &new_root, &edits) {
            return None;
        }
        root = new_root;
    }

    let mut patches = Vec::new();
    let mut shift = 0;
    for Region { span, growth } in regions {
        let span = span?;
        let new = span.start + bom_length..span.end + bom_length;
        let old_start = new.start.checked_add_signed(-shift)?;
        shift += growth;
        let old = old_start..new.end.checked_add_signed(-shift)?;
        patches.push(Patch { old, new });
    }
    Some((text, root, patches))
}

/// Makes at most one edit for each region, and moves the regions to their places in the new text.
fn splice_round(
    text: &str,
    root: &Node,
    edits: &[Option<&Edit>],
    regions: &mut [Region],
) -> Option<String> {
    let (bom, source) = split_bom(text);
    let style = Style::detect(source);
    let mut new_text = String::from(bom);
    let (mut copied_to, mut previous_end, mut shift) = (0, None, 0);
    for (edit, region) in edits.iter().zip(regions) {
        let splice = match edit {
            Some(edit) => Some(splice::plan(&style, &Target::find(root, edit).ok()?, edit)?),
            None => None,
        };
        let parts = region
            .span
            .iter()
            .chain(splice.as_ref().map(|splice| &splice.range));
        let start = parts.clone().map(|part| part.start).min()?;
        let end = parts.map(|part| part.end).max()?;
        if previous_end
            .replace(end)
            .is_some_and(|previous| previous >= start)
        {
            return None;
        }
        let new_start = start.checked_add_signed(shift)?;
        if let Some(Splice { range, text }) = splice {
            new_text.extend([&source[copied_to..range.start], &text]);
            copied_to = range.end;
            let growth = text.len().cast_signed() - range.len().cast_signed();
            region.growth += growth;
            shift += growth;
        }
        region.span = Some(new_start..end.checked_add_signed(shift)?);
    }
    Some(new_text + &source[copied_to..])
}
