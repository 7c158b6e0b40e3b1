//! This module checks that an edit changed only its intended value, before the result may be
//! written to the user's file.

use std::rc::Rc;

use super::node::{Kind, Node};
use crate::document::{
    edit::{Action, Edit},
    path::Step,
    text::replace_last_words,
};

/// Returns whether the tree `after` holds exactly the data of `before` with `edits` applied. The
/// expected data is computed without touching the text, so it exposes any mistake in splicing.
pub(crate) fn differs_only_by(before: &Node, after: &Node, edits: &[&Edit]) -> bool {
    let mut expected = Value::from_node(before);
    for edit in edits {
        let Some(value) = intended_value(before, edit) else {
            return false;
        };
        let place = expected.place_at(edit.path.steps());
        match place {
            Value::List(items) if edit.action == Action::Include => {
                if !items.contains(&value) {
                    items.push(value);
                }
            }
            _ => *place = value,
        }
    }
    expected == Value::from_node(after)
}

/// Returns the value that `edit` should leave at its path, or `None` if the edit does not apply to
/// the tree `before`.
fn intended_value(before: &Node, edit: &Edit) -> Option<Value> {
    let text = |text: &str| Value::Text(text.into());
    match &edit.action {
        Action::ReplaceInLine(..) | Action::InsertLineAfter(_) => None,
        Action::Set | Action::Include => Some(text(&edit.to.to_string())),
        Action::KeepOnly(item) => Some(Value::List(vec![text(item)])),
        Action::Prepend(items) => {
            let mut list: Vec<_> = items.iter().map(|item| text(item)).collect();
            if let Some(existing) = before.at(&edit.path) {
                list.extend(existing.items_or_self().iter().map(Value::from_node));
            }
            Some(Value::List(list))
        }
        Action::ReplaceWords { old } => {
            let old_text = before.at(&edit.path)?.text()?;
            let new_text = replace_last_words(old_text, old, &edit.to.to_string())?;
            Some(text(&new_text))
        }
    }
}

/// The data that a tree holds, independent of its layout and of the order of its keys.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Value {
    Null,
    Text(Rc<str>),
    List(Vec<Value>),
    /// The entries are sorted by key, and duplicate keys are kept.
    Map(Vec<(Value, Value)>),
}

impl Value {
    fn from_node(node: &Node) -> Self {
        match &node.kind {
            Kind::Scalar { .. } if node.is_null() => Self::Null,
            Kind::Scalar { text, .. } => Self::Text(text.clone()),
            Kind::Sequence { items } => Self::List(items.iter().map(Self::from_node).collect()),
            Kind::Mapping { entries, .. } => {
                let mut pairs: Vec<_> = entries
                    .iter()
                    .map(|entry| (Self::from_node(&entry.key), Self::from_node(&entry.value)))
                    .collect();
                pairs.sort_by(|a, b| a.0.cmp(&b.0));
                Self::Map(pairs)
            }
        }
    }

    /// Returns the value at the end of `steps`, and creates any missing maps and lists on the way.
    fn place_at(&mut self, steps: &[Step]) -> &mut Self {
        let [step, rest @ ..] = steps else {
            return self;
        };
        match (step, self) {
            (Step::Key(key), Self::Map(pairs)) => {
                let key = Self::Text(key.as_str().into());
                let index = match pairs.binary_search_by(|pair| pair.0.cmp(&key)) {
                    Ok(index) => index,
                    Err(index) => {
                        pairs.insert(index, (key, Self::Null));
                        index
                    }
                };
                pairs[index].1.place_at(rest)
            }
            (Step::Index(index), Self::List(items)) => {
                if *index >= items.len() {
                    items.resize_with(index + 1, || Self::Null);
                }
                items[*index].place_at(rest)
            }
            (step, other) => {
                *other = match step {
                    Step::Key(_) => Self::Map(Vec::new()),
                    Step::Index(_) => Self::List(Vec::new()),
                };
                other.place_at(steps)
            }
        }
    }
}
