//! The check that stands between an edit and the user's file.

use std::rc::Rc;

use super::{
    Edit, Step,
    edit::{Action, reworded},
    node::{Kind, Node},
};

pub(super) fn differs_only_by(before: &Node, after: &Node, edit: &Edit) -> bool {
    let mut expected = Meaning::of(before);
    let text = |text: &str| Meaning::Text(text.into());
    let value = match &edit.action {
        Action::InLine(..) | Action::LineAfter(_) => return false,
        Action::Set | Action::Include => text(&edit.to.to_string()),
        Action::KeepOnly(item) => Meaning::List(vec![text(item)]),
        Action::Prepend(items) => {
            let present = before
                .at(&edit.path)
                .into_iter()
                .flat_map(|node| node.items().unwrap_or(std::slice::from_ref(node)));
            Meaning::List(
                items
                    .iter()
                    .map(|item| text(item))
                    .chain(present.map(Meaning::of))
                    .collect(),
            )
        }
        Action::Reword { old } => {
            let whole = before.at(&edit.path).and_then(Node::text);
            let Some(whole) = whole.and_then(|whole| reworded(whole, old, &edit.to.to_string()))
            else {
                return false;
            };
            text(&whole)
        }
    };
    expected.set(edit.path.steps(), value);
    expected == Meaning::of(after)
}

/// What a tree says, whatever its layout and the order of its keys.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Meaning {
    Null,
    Text(Rc<str>),
    List(Vec<Meaning>),
    /// Sorted, with any duplicates.
    Map(Vec<(Meaning, Meaning)>),
}

impl Meaning {
    fn of(node: &Node) -> Self {
        match &node.kind {
            Kind::Scalar { .. } if node.is_null() => Self::Null,
            Kind::Scalar { text, .. } => Self::Text(text.clone()),
            Kind::Sequence { items } => Self::List(items.iter().map(Self::of).collect()),
            Kind::Mapping { entries, .. } => {
                let mut pairs: Vec<_> = entries
                    .iter()
                    .map(|entry| (Self::of(&entry.key), Self::of(&entry.value)))
                    .collect();
                pairs.sort_by(|a, b| a.0.cmp(&b.0));
                Self::Map(pairs)
            }
        }
    }

    fn set(&mut self, steps: &[Step], value: Self) {
        let [step, rest @ ..] = steps else {
            return *self = value;
        };
        match (step, self) {
            (Step::Key(key), Self::Map(pairs)) => {
                let key = Self::Text(key.as_str().into());
                let index = pairs
                    .binary_search_by(|pair| pair.0.cmp(&key))
                    .unwrap_or_else(|index| {
                        pairs.insert(index, (key, Self::Null));
                        index
                    });
                pairs[index].1.set(rest, value);
            }
            (Step::Index(index), Self::List(items)) => {
                items.resize_with(items.len().max(index + 1), || Self::Null);
                items[*index].set(rest, value);
            }
            (step, empty) => {
                *empty = match step {
                    Step::Key(_) => Self::Map(Vec::new()),
                    Step::Index(_) => Self::List(Vec::new()),
                };
                empty.set(steps, value);
            }
        }
    }
}
