//! The edits that a platform proposes for one unit.

use snugfit_engine::finding::{Code, Finding};

use super::file::FileId;
use crate::document::Edit;

/// Edits that are made together or not at all, because the new values fit only together.
#[derive(Clone, Default)]
pub(crate) struct Rewrite {
    pub(crate) edits: Vec<(FileId, Edit)>,
    /// The reason why the edits have to be made by hand. If there is one, none of them is written.
    pub(crate) obstacle: Option<Finding>,
}

impl Rewrite {
    /// Collects the edits of one file, and leaves out those that would change nothing.
    pub(super) fn in_file(file: FileId, edits: impl IntoIterator<Item = Edit>) -> Self {
        let edits = edits.into_iter().filter(Edit::changes_value);
        Self {
            edits: edits.map(|edit| (file, edit)).collect(),
            obstacle: None,
        }
    }

    /// Joins two sets of edits, which are then made together or not at all.
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.edits.extend(other.edits);
        self.obstacle = self.obstacle.or(other.obstacle);
        self
    }

    /// Blocks the edits if a value that they depend on is a placeholder on the given line.
    pub(super) fn blocked_by_placeholder(mut self, line: Option<usize>) -> Self {
        if let Some(line) = line {
            let message = "this is a placeholder, so nothing is edited";
            self.obstacle
                .get_or_insert(Finding::new(Code::Placeholder, message).at(line));
        }
        self
    }
}
