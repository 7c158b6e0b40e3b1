//! This module finds the node that an edit applies to, and refuses edits that are unsafe there.

use super::node::{Entry, Indirection, Kind, Node, Quoting};
use crate::document::{
    edit::{Action, Edit},
    path::Step,
    problem::Problem,
};

/// The place in a tree where an edit will be written.
pub(super) struct Target<'a> {
    /// The deepest node that exists on the edit's path.
    pub(super) node: &'a Node,
    /// The steps of the path below `node`, which the edit has to create.
    pub(super) missing_steps: &'a [Step],
    /// The last entry of the nearest mapping on the path. New text imitates its style.
    pub(super) nearest_entry: Option<&'a Entry>,
}

impl<'a> Target<'a> {
    /// Follows the path of `edit` down from `root` for as long as the nodes exist.
    pub(super) fn find(root: &'a Node, edit: &'a Edit) -> Result<Self, Problem> {
        let refuse = |node: &Node, reason: &str| {
            Problem::at(node.line, format!("cannot set {}: {reason}", edit.path))
        };
        let mut target = Self {
            node: root,
            missing_steps: edit.path.steps(),
            nearest_entry: None,
        };
        loop {
            let node = target.node;
            if let Some(indirection) = node.indirection {
                let reason = match indirection {
                    Indirection::Anchor => "an anchor shares it",
                    Indirection::Alias => "it comes from an alias",
                    Indirection::Tag | Indirection::RefTag => "it has a tag",
                };
                return Err(refuse(node, reason));
            }
            if let Some(last) = node.direct_entries().last() {
                target.nearest_entry = Some(last);
            }
            let [step, rest @ ..] = target.missing_steps else {
                break;
            };
            let Some(child) = node.child(step) else { break };
            if let Step::Key(key) = step {
                let entries = node.direct_entries().iter();
                let mut matching = entries.filter(|entry| entry.key.text() == Some(key));
                if matching.next().is_none() {
                    return Err(refuse(child, "it is merged in with <<"));
                }
                if let Some(duplicate) = matching.next() {
                    return Err(refuse(&duplicate.key, "a key is given twice"));
                }
            }
            target.node = child;
            target.missing_steps = rest;
        }
        if !target.accepts(&edit.action) {
            return Err(refuse(target.node, "something else stands there"));
        }
        Ok(target)
    }

    /// Returns whether the target node has a shape that `action` can be applied to.
    fn accepts(&self, action: &Action) -> bool {
        let is_direct = |item: &Node| item.indirection.is_none();
        match (self.missing_steps.first(), &self.node.kind) {
            // A block scalar cannot be replaced whole, because its first line may hold a comment
            // and its last line ends in a line break.
            (None, Kind::Scalar { quoting, .. }) => {
                *quoting != Quoting::Block || matches!(action, Action::ReplaceWords { .. })
            }
            (None, Kind::Sequence { items }) => match action {
                Action::Prepend(_) => items.first().is_some_and(is_direct),
                Action::KeepOnly(_) => items.iter().all(is_direct),
                _ => false,
            },
            (Some(Step::Key(_)), Kind::Mapping { .. }) => true,
            (Some(Step::Index(index)), Kind::Sequence { items }) => *index == items.len(),
            _ => self.node.is_null(),
        }
    }
}
