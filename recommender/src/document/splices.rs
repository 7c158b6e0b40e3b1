//! This module applies edits that name their own byte ranges.
//!
//! The ranges are those of the file as it was read. The edits of several jobs are applied one after
//! another, so the earlier replacements are remembered in order to shift the later ones.

use std::ops::Range;

use super::problem::Problem;

/// A range of a file's original text, and the text that takes its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Replacement {
    pub(crate) range: Range<usize>,
    pub(crate) text: String,
}

/// The way in which an edit of a resource is written into one of the files that define it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Splice {
    /// The name of the resource to whose values the edit's path refers.
    pub(crate) resource: String,
    /// The change to the file, or `None` if another edit's replacement makes this edit too.
    pub(crate) replacement: Option<Replacement>,
}

/// Makes a replacement in `text`, which has had the `earlier` ones. Of two insertions at one
/// position, the later one goes behind the earlier one.
pub(super) fn apply(
    text: &mut String,
    earlier: &[Replacement],
    new: &Replacement,
) -> Result<(), Problem> {
    let (mut added, mut removed) = (0, 0);
    for Replacement { range, text } in earlier {
        if range.end <= new.range.start {
            added += text.len();
            removed += range.len();
        } else if range.start < new.range.end {
            return Err(Problem::new("another job's edit changes the same text"));
        }
    }
    let start = new.range.start + added - removed;
    text.replace_range(start..start + new.range.len(), &new.text);
    Ok(())
}
