//! Walks a file as its platform reads it. A lone value stands for a list of one, and null means
//! unset.

use std::collections::HashSet;

use snugfit_engine::resource::{Setting, Value};
use snugfit_proto::MilliCpu;

use super::edit_target::{EditTarget, List};
use crate::document::{Content, Node, Path, Problem, Step};

/// How a file spells the keys that are asked for.
#[derive(Clone, Copy)]
pub(super) enum Dialect<'a> {
    Exact,
    /// camelCase or snake_case. The nearest keys set the habit for those that are added.
    Gcloud {
        snake_case: bool,
    },
    /// With a capital. A reference to one of these parameters stands for its default.
    CloudFormation {
        parameters: Option<&'a Node>,
    },
}

/// The longest name of a machine type.
const MAX_NAME: usize = 63;

/// A place in the job, whether or not the file has anything there.
#[derive(Clone)]
pub(super) struct Field<'a> {
    node: Option<&'a Node>,
    pub(super) path: Path,
    pub(super) line: usize,
    /// The CloudFormation parameter that this is the default of.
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

    pub(super) fn read_as(&self, dialect: Dialect<'a>) -> Self {
        Self {
            dialect,
            ..self.clone()
        }
    }

    pub(super) fn is_set(&self) -> bool {
        self.node.is_some()
    }

    /// Follows keys given in camelCase and separated by dots.
    pub(super) fn at(&self, keys: &str) -> Result<Self, Problem> {
        keys.split('.')
            .try_fold(self.clone(), |field, key| field.get(key))
    }

    /// Like [`Self::at`], where something unreadable on the way is as good as nothing.
    pub(super) fn peek(&self, keys: &str) -> Self {
        self.at(keys).unwrap_or_else(|_| Self {
            node: None,
            ..self.clone()
        })
    }

    pub(super) fn if_set(self) -> Option<Self> {
        Some(self).filter(Self::is_set)
    }

    fn get(&self, camel: &str) -> Result<Self, Problem> {
        if self.node.is_some_and(|node| !node.is_mapping()) || self.is_placeholder() {
            return Err(self.expected("keys and values"));
        }
        let [proper, other] = match self.dialect {
            Dialect::Exact => [camel.into(), camel.into()],
            Dialect::Gcloud { .. } => [camel.into(), snake_case(camel)],
            Dialect::CloudFormation { .. } => {
                [(); 2].map(|()| camel[..1].to_uppercase() + &camel[1..])
            }
        };
        let entries = self.node.map(Node::entries).unwrap_or_default();
        let names = || {
            entries
                .iter()
                .filter_map(|&(key, value)| Some((key.text()?, key.line, value)))
        };
        let mut found: Option<(&str, &Node)> = None;
        for (name, line, value) in names().filter(|(name, ..)| is_spelling_of(camel, name)) {
            if name != proper && name != other {
                return Err(Problem::at(
                    line,
                    format!("{name} is not a known key; write {proper}"),
                ));
            }
            if found.get_or_insert((name, value)).0 != name {
                return Err(Problem::at(
                    line,
                    format!("both {proper} and {other} are set; keep one"),
                ));
            }
        }
        let child = |key: &str| self.child(Step::Key(key.into()), found.map(|(_, value)| value));
        let Dialect::Gcloud { snake_case } = self.dialect else {
            return Ok(child(&proper));
        };
        let has_snake = names().any(|(name, ..)| name.contains('_'));
        let has_camel = names().any(|(name, ..)| name.contains(char::is_uppercase));
        let snake_case = !has_camel && (has_snake || snake_case);
        let key = found.map_or(
            if snake_case { other.as_str() } else { camel },
            |(name, _)| name,
        );
        Ok(child(key).read_as(Dialect::Gcloud {
            snake_case: key.contains('_') || snake_case,
        }))
    }

    fn child(&self, step: Step, node: Option<&'a Node>) -> Self {
        let (path, node, parameter) = match node.and_then(|node| self.default_of(node)) {
            Some((name, default)) => {
                let keys = ["Parameters", name, "Default"].map(|key| Step::Key(key.into()));
                (
                    keys.into_iter()
                        .fold(Path::default(), |path, key| path.then(key)),
                    Some(default),
                    Some(name),
                )
            }
            None => (self.path.then(step), node, None),
        };
        let line = node.map_or(self.line, |node| node.line);
        Self {
            node: node.filter(|node| !node.is_null() && node.reference() != Some("AWS::NoValue")),
            path,
            line,
            parameter,
            dialect: self.dialect,
        }
    }

    fn default_of(&self, node: &'a Node) -> Option<(&'a str, &'a Node)> {
        let Dialect::CloudFormation { parameters } = self.dialect else {
            return None;
        };
        let name = node.reference()?;
        let parameter = parameters?.get(name)?;
        // The default of such a one is the name of a value that is kept elsewhere.
        let is_looked_up = parameter.get("Type")?.text()?.starts_with("AWS::SSM::");
        Some((name, parameter.get("Default").filter(|_| !is_looked_up)?))
    }

    pub(super) fn is_list(&self) -> bool {
        self.node.and_then(Node::items).is_some() && !self.is_placeholder()
    }

    pub(super) fn items(&self) -> Vec<Self> {
        match self.node.map(Node::items) {
            None => Vec::new(),
            _ if self.is_placeholder() => vec![self.clone()],
            Some(None) => vec![self.clone()],
            Some(Some(items)) => items
                .iter()
                .enumerate()
                .map(|(i, item)| self.child(Step::Index(i), Some(item)))
                .collect(),
        }
    }

    pub(super) fn first(&self) -> Self {
        self.items()
            .into_iter()
            .next()
            .unwrap_or_else(|| self.child(Step::Index(0), None))
    }

    /// Where an item would be added.
    pub(super) fn past_end(&self, skipped: usize) -> Self {
        self.child(Step::Index(self.items().len() + skipped), None)
    }

    pub(super) fn is_placeholder(&self) -> bool {
        let is_function = |node: &Node| {
            let is_call = |key: &str| key == "Ref" || key.starts_with("Fn::");
            matches!(node.entries()[..], [(key, _)] if key.text().is_some_and(is_call))
        };
        let has_functions = matches!(self.dialect, Dialect::CloudFormation { .. });
        self.node
            .is_some_and(|node| node.is_placeholder() || (has_functions && is_function(node)))
    }

    pub(super) fn is_quoted(&self) -> bool {
        self.node.is_some_and(Node::is_quoted)
    }

    /// Also those inside a list or a function.
    pub(super) fn texts(&self) -> Vec<&'a str> {
        self.node.map(Node::texts).unwrap_or_default()
    }

    /// Text that no other tool will change.
    pub(super) fn literal(&self) -> Option<&'a str> {
        self.text().filter(|_| !self.is_placeholder())
    }

    /// A resource's name, whether it is given alone or as a URL.
    pub(super) fn last_segment(&self) -> Option<&'a str> {
        self.text()?
            .rsplit('/')
            .next()
            .filter(|name| !name.contains(['$', '(', '<']))
    }

    /// A map whose keys are the user's own, in the file's order.
    pub(super) fn entries(&self) -> Vec<(&'a str, Self)> {
        let mut seen = HashSet::new();
        let entries = self
            .node
            .map(Node::entries)
            .unwrap_or_default()
            .into_iter()
            .filter_map(|(key, value)| {
                let name = key.text().filter(|name| seen.insert(*name))?;
                Some((
                    name,
                    Self {
                        line: key.line,
                        ..self.child(Step::Key(name.into()), Some(value))
                    },
                ))
            });
        let mut entries: Vec<_> = entries.collect();
        entries.reverse();
        entries
    }

    pub(super) fn whole_number(&self) -> Option<u64> {
        self.node?.whole_number()
    }

    /// A number of CPUs, such as `0.25` or `"2.0"`.
    pub(super) fn cpus(&self) -> Result<Setting<MilliCpu>, Problem> {
        let number = self
            .text()
            .and_then(|text| text.parse().ok())
            .filter(|n| (0.0..1e6).contains(n));
        self.setting(
            number.map(|count: f64| MilliCpu::from(count)),
            "a number of CPUs",
        )
    }

    /// `parsed` is what the text was understood as, and `form` what it should have been.
    pub(super) fn setting<T>(&self, parsed: Option<T>, form: &str) -> Result<Setting<T>, Problem> {
        let value = match parsed {
            _ if self.stands_in() => Value::Placeholder,
            _ if !self.is_set() => Value::Unset,
            parsed => Value::Written(parsed.ok_or_else(|| self.expected(form))?),
        };
        Ok(Setting {
            value,
            line: self.line,
        })
    }

    pub(super) fn list(&self) -> List {
        let items = self
            .items()
            .iter()
            .filter_map(Self::text)
            .map(String::from)
            .collect();
        List {
            path: self.is_list().then(|| self.path.clone()),
            first: self.first().edit_target(),
            items,
        }
    }

    pub(super) fn edit_target(&self) -> EditTarget {
        let now = self
            .text()
            .filter(|_| !self.stands_in())
            .map(|text| match self.whole_number() {
                Some(number) => Content::Number(number),
                None => Content::Text(text.into()),
            });
        EditTarget {
            path: self.path.clone(),
            now,
            is_set: self.is_set(),
        }
    }

    pub(super) fn text(&self) -> Option<&'a str> {
        self.node?.text().filter(|text| !text.is_empty())
    }

    /// A key of a map whose keys are the user's own, so that their spelling is exact.
    pub(super) fn entry(&self, key: &str) -> Self {
        self.child(
            Step::Key(key.into()),
            self.node.and_then(|node| node.get(key)),
        )
    }

    /// Anything but an explicit false counts, since a placeholder may turn out true.
    pub(super) fn may_be_true(&self) -> bool {
        let is_false = |text: &str| ["false", "no", "off"].contains(&&*text.to_lowercase());
        self.is_set() && !self.text().is_some_and(is_false)
    }

    /// Zero means unset, as it does to the API.
    pub(super) fn count(&self) -> Result<Setting<u32>, Problem> {
        if self.whole_number() == Some(0) && !self.stands_in() {
            return Ok(Setting::unset(self.line));
        }
        let number = self
            .whole_number()
            .and_then(|number| number.try_into().ok());
        self.setting(number, "a whole number below 2^32, with no unit")
    }

    /// For names that are all in lower case.
    pub(super) fn name(&self) -> Result<Setting<String>, Problem> {
        if self.node.and_then(Node::text) == Some("") {
            return Ok(Setting::unset(self.line));
        }
        self.setting(
            self.text()
                .filter(|text| text.len() <= MAX_NAME)
                .map(String::from),
            "a short name",
        )
    }

    /// Also true of a bare word in capitals, which `sed` is meant to replace.
    fn stands_in(&self) -> bool {
        let is_marker = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_uppercase() || c == '_')
                && text
                    .chars()
                    .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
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
        Problem::at(
            self.line,
            format!("{} should hold {what}, not {found}", self.path),
        )
    }
}

/// Whatever the letter case and the separators.
pub(super) fn is_spelling_of(camel: &str, name: &str) -> bool {
    fn letters(key: &str) -> impl Iterator<Item = char> {
        key.chars()
            .filter(|c| !matches!(c, '_' | '-'))
            .map(|c| c.to_ascii_lowercase())
    }
    letters(camel).eq(letters(name))
}

fn snake_case(camel: &str) -> String {
    let spell = |c: char| {
        if c.is_ascii_uppercase() {
            format!("_{}", c.to_ascii_lowercase())
        } else {
            c.into()
        }
    };
    camel.chars().map(spell).collect()
}
