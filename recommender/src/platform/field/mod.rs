//! This module walks a YAML or JSON file as its platform reads it. A single value stands for a list
//! of one item, and null means that a value is not set.

mod spelling;
mod values;

use std::collections::HashSet;

pub(super) use self::spelling::{Dialect, is_spelling_of, to_snake_case};
use crate::document::{Node, Path, Problem, Step};

/// An error message quotes at most this many characters of a wrong value.
const MAX_QUOTED_CHARACTERS: usize = 40;

/// A place in a job file, whether or not the file has anything there.
#[derive(Clone)]
pub(super) struct Field<'a> {
    node: Option<&'a Node>,
    pub(super) path: Path,
    /// The line of the value or, if the file has no such value, of the nearest thing around it.
    pub(super) line: usize,
    /// The name of the CloudFormation parameter whose default this field is, if it is one.
    pub(super) parameter: Option<&'a str>,
    dialect: Dialect<'a>,
}

impl<'a> Field<'a> {
    pub(super) fn root(node: &'a Node, dialect: Dialect<'a>) -> Self {
        Self {
            node: Some(node),
            path: Path::default(),
            line: node.line,
            parameter: None,
            dialect,
        }
    }

    pub(super) fn is_set(&self) -> bool {
        self.node.is_some()
    }

    /// Returns the field only if the file has a value there.
    pub(super) fn if_set(self) -> Option<Self> {
        self.is_set().then_some(self)
    }

    /// Follows `keys`, which are in camelCase and separated by dots. It is an error if a key is
    /// misspelt in the file, or if a value on the way is not a mapping.
    pub(super) fn at(&self, keys: &str) -> Result<Self, Problem> {
        let mut field = self.clone();
        for key in keys.split('.') {
            field = field.get(key)?;
        }
        Ok(field)
    }

    /// Follows `keys` as [`Self::at`] does, but returns an unset field in place of an error.
    pub(super) fn peek(&self, keys: &str) -> Self {
        self.at(keys).unwrap_or_else(|_| Self {
            node: None,
            ..self.clone()
        })
    }

    fn get(&self, camel: &str) -> Result<Self, Problem> {
        if self.node.is_some_and(|node| !node.is_mapping()) || self.is_placeholder() {
            return Err(self.expected("keys and values"));
        }
        let lookup = self.dialect.look_up(self.node, camel)?;
        Ok(Self {
            dialect: lookup.dialect,
            ..self.child(Step::Key(lookup.key), lookup.value)
        })
    }

    /// Returns the value of `key` in a map whose keys the user chooses, so that spelling is exact.
    pub(super) fn entry(&self, key: &str) -> Self {
        let value = self.node.and_then(|node| node.get(key));
        self.child(Step::Key(key.into()), value)
    }

    /// Returns the keys and values of a map whose keys the user chooses, in the file's order.
    pub(super) fn entries(&self) -> Vec<(&'a str, Self)> {
        let mut seen = HashSet::new();
        let mut entries = Vec::new();
        // A node lists its entries from last to first, so the first one for a key is in force.
        for (key, value) in self.node.map(Node::entries).unwrap_or_default() {
            if let Some(name) = key.text()
                && seen.insert(name)
            {
                let mut field = self.child(Step::Key(name.into()), Some(value));
                field.line = key.line;
                entries.push((name, field));
            }
        }
        entries.reverse();
        entries
    }

    pub(super) fn is_list(&self) -> bool {
        self.node.and_then(Node::items).is_some() && !self.is_placeholder()
    }

    /// Returns the items of a list. A single value or a placeholder is its own only item.
    pub(super) fn items(&self) -> Vec<Self> {
        let Some(node) = self.node else {
            return Vec::new();
        };
        match node.items() {
            Some(items) if !self.is_placeholder() => items
                .iter()
                .enumerate()
                .map(|(index, item)| self.child(Step::Index(index), Some(item)))
                .collect(),
            _ => vec![self.clone()],
        }
    }

    /// Returns the first item of a list or, if the list has none, the place for it.
    pub(super) fn first(&self) -> Self {
        match self.items().into_iter().next() {
            Some(item) => item,
            None => self.child(Step::Index(0), None),
        }
    }

    /// Returns the place of an item that would be appended after `skipped` other new items.
    pub(super) fn appended_item(&self, skipped: usize) -> Self {
        self.child(Step::Index(self.items().len() + skipped), None)
    }

    /// Returns the field one `step` further in, where the file has `node`. If `node` refers to a
    /// CloudFormation parameter that has a default, the field is that default.
    fn child(&self, step: Step, node: Option<&'a Node>) -> Self {
        let Some((name, default)) = node.and_then(|node| self.parameter_default(node)) else {
            return self.field_at(self.path.then(step), node);
        };
        let mut path = Path::default();
        for key in ["Parameters", name, "Default"] {
            path = path.then(Step::Key(key.into()));
        }
        Self {
            parameter: Some(name),
            ..self.field_at(path, Some(default))
        }
    }

    fn field_at(&self, path: Path, node: Option<&'a Node>) -> Self {
        let has_value = |node: &&Node| !node.is_null() && node.reference() != Some("AWS::NoValue");
        Self {
            node: node.filter(has_value),
            path,
            line: node.map_or(self.line, |node| node.line),
            parameter: None,
            dialect: self.dialect,
        }
    }

    /// Returns the name and the default of the CloudFormation parameter that `node` refers to.
    fn parameter_default(&self, node: &'a Node) -> Option<(&'a str, &'a Node)> {
        let Dialect::CloudFormation { parameters } = self.dialect else {
            return None;
        };
        let name = node.reference()?;
        let parameter = parameters?.get(name)?;
        // The default of an SSM parameter is only the name of a value that is stored elsewhere.
        if parameter.get("Type")?.text()?.starts_with("AWS::SSM::") {
            return None;
        }
        Some((name, parameter.get("Default")?))
    }

    /// Returns whether another tool, or a CloudFormation function, supplies the value.
    pub(super) fn is_placeholder(&self) -> bool {
        let Some(node) = self.node else {
            return false;
        };
        let has_functions = matches!(self.dialect, Dialect::CloudFormation { .. });
        node.is_placeholder() || (has_functions && is_function_call(node))
    }

    /// Returns the value's text, unless the value is empty, a list or a mapping.
    pub(super) fn text(&self) -> Option<&'a str> {
        self.node?.text().filter(|text| !text.is_empty())
    }

    /// Returns the error for a value that does not have the given `form`.
    /// Returns the resource that CloudFormation's `Ref` or `GetAtt` names, in its short or long form.
    pub(super) fn referenced_id(&self) -> Option<&'a str> {
        let node = self.node?;
        let argument = node.get("Ref").or(node.get("Fn::GetAtt")).unwrap_or(node);
        let text = argument
            .items()
            .and_then(<[Node]>::first)
            .unwrap_or(argument)
            .text()?;
        text.split('.').next()
    }

    fn expected(&self, form: &str) -> Problem {
        let found = if self.is_placeholder() {
            "a placeholder; fill that in first".into()
        } else if let Some(text) = self.text() {
            let start: String = text.chars().take(MAX_QUOTED_CHARACTERS).collect();
            format!("{start:?}")
        } else if self.node.is_some_and(Node::is_mapping) {
            "a mapping".into()
        } else {
            "a list or nothing".into()
        };
        let message = format!("{} should hold {form}, not {found}", self.path);
        Problem::at(self.line, message)
    }
}

/// Returns whether the node is a mapping whose only key names a CloudFormation function.
fn is_function_call(node: &Node) -> bool {
    let [(key, _)] = node.entries()[..] else {
        return false;
    };
    key.text()
        .is_some_and(|name| name == "Ref" || name.starts_with("Fn::"))
}
