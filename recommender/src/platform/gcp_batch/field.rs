//! Walks a job as gcloud and the Batch API read it: a key may be camelCase or snake_case, a lone
//! value stands for a list of one, and null means unset.

use crate::{
    document::{Node, Path, Problem, Step},
    platform::{Setting, Value},
};

/// The longest name that Compute Engine gives anything.
const MAX_NAME: usize = 63;

/// A place in the job, whether or not the file has anything there.
#[derive(Clone)]
pub(super) struct Field<'a> {
    node: Option<&'a Node>,
    pub(super) path: Path,
    pub(super) line: usize,
    /// How the nearest keys are spelt, for those that have to be added.
    snake_case: bool,
}

impl<'a> Field<'a> {
    pub(super) fn root(node: &'a Node) -> Self {
        Self { node: Some(node), path: Path::default(), line: node.line, snake_case: false }
    }

    pub(super) fn is_set(&self) -> bool {
        self.node.is_some()
    }

    /// Follows keys given in camelCase and separated by dots.
    pub(super) fn at(&self, keys: &str) -> Result<Self, Problem> {
        keys.split('.').try_fold(self.clone(), |field, key| field.get(key))
    }

    fn get(&self, camel: &str) -> Result<Self, Problem> {
        if self.node.is_some_and(|node| !node.is_mapping() || node.is_placeholder()) {
            return Err(self.expected("keys and values"));
        }
        let snake = snake_case(camel);
        let entries = self.node.map(Node::entries).unwrap_or_default();
        let names =
            || entries.iter().filter_map(|&(key, value)| Some((key.text()?, key.line, value)));
        let mut found: Option<(&str, &Node)> = None;
        for (name, line, value) in names().filter(|(name, ..)| is_spelling_of(camel, name)) {
            if name != camel && name != snake {
                return Err(Problem::at(
                    line,
                    format!("Batch does not know {name}; write {camel}"),
                ));
            }
            if found.get_or_insert((name, value)).0 != name {
                return Err(Problem::at(
                    line,
                    format!("both {camel} and {snake} are set; keep one"),
                ));
            }
        }
        let has_snake = names().any(|(name, ..)| name.contains('_'));
        let has_camel = names().any(|(name, ..)| name.contains(char::is_uppercase));
        let snake_case = !has_camel && (has_snake || self.snake_case);
        let key = found.map_or(if snake_case { &snake } else { camel }, |(name, _)| name);
        let child = self.child(Step::Key(key.into()), found.map(|(_, value)| value));
        Ok(Self { snake_case: key.contains('_') || snake_case, ..child })
    }

    fn child(&self, step: Step, node: Option<&'a Node>) -> Self {
        Self {
            node: node.filter(|node| !node.is_null()),
            path: self.path.then(step),
            line: node.map_or(self.line, |node| node.line),
            snake_case: self.snake_case,
        }
    }

    pub(super) fn items(&self) -> Vec<Self> {
        match self.node.map(Node::items) {
            None => Vec::new(),
            Some(None) => vec![self.clone()],
            Some(Some(items)) => items
                .iter()
                .enumerate()
                .map(|(i, item)| self.child(Step::Index(i), Some(item)))
                .collect(),
        }
    }

    pub(super) fn first(&self) -> Self {
        self.items().into_iter().next().unwrap_or_else(|| self.child(Step::Index(0), None))
    }

    pub(super) fn is_placeholder(&self) -> bool {
        self.node.is_some_and(Node::is_placeholder)
    }

    pub(super) fn text(&self) -> Option<&'a str> {
        self.node?.text().filter(|text| !text.is_empty())
    }

    /// A key of a map whose keys are the user's own, so that their spelling is exact.
    pub(super) fn entry(&self, key: &str) -> Self {
        self.child(Step::Key(key.into()), self.node.and_then(|node| node.get(key)))
    }

    /// Anything but an explicit false counts, since a placeholder may turn out true.
    pub(super) fn may_be_true(&self) -> bool {
        let is_false = |text: &str| ["false", "no", "off"].contains(&&*text.to_lowercase());
        self.is_set() && !self.text().is_some_and(is_false)
    }

    /// Zero means unset, as it does to the API.
    pub(super) fn count(&self) -> Result<Setting<u32>, Problem> {
        let value = match self.node.map(Node::whole_number) {
            _ if self.stands_in() => Value::Placeholder,
            None | Some(Some(0)) => Value::Unset,
            Some(number) => {
                let number = number.and_then(|number| number.try_into().ok());
                Value::Written(
                    number
                        .ok_or_else(|| self.expected("a whole number below 2^32, with no unit"))?,
                )
            }
        };
        Ok(Setting { value, line: self.line })
    }

    /// For names that are all in lower case.
    pub(super) fn name(&self) -> Result<Setting<String>, Problem> {
        let value = match self.node.map(Node::text) {
            _ if self.stands_in() => Value::Placeholder,
            None | Some(Some("")) => Value::Unset,
            Some(text) => {
                let name = text.filter(|text| text.len() <= MAX_NAME);
                Value::Written(name.ok_or_else(|| self.expected("a short name"))?.into())
            }
        };
        Ok(Setting { value, line: self.line })
    }

    /// Also true of a bare word in capitals, which `sed` is meant to replace.
    fn stands_in(&self) -> bool {
        let is_marker = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_uppercase() || c == '_')
                && text.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
        };
        self.is_placeholder() || self.text().is_some_and(is_marker)
    }

    fn expected(&self, what: &str) -> Problem {
        let found = match self.text() {
            _ if self.is_placeholder() => "a placeholder; fill that in first".into(),
            Some(text) => format!("{:?}", text.chars().take(40).collect::<String>()),
            None if self.node.is_some_and(Node::is_mapping) => "a mapping".into(),
            None => "a list or nothing".into(),
        };
        Problem::at(self.line, format!("{} should hold {what}, not {found}", self.path))
    }
}

/// Whatever the letter case and the separators.
pub(super) fn is_spelling_of(camel: &str, name: &str) -> bool {
    let letters = name.chars().filter(|c| !matches!(c, '_' | '-')).map(|c| c.to_ascii_lowercase());
    letters.eq(camel.chars().map(|c| c.to_ascii_lowercase()))
}

fn snake_case(camel: &str) -> String {
    let spell = |c: char| {
        if c.is_ascii_uppercase() { format!("_{}", c.to_ascii_lowercase()) } else { c.into() }
    };
    camel.chars().map(spell).collect()
}
