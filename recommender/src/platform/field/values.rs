//! This module reads a field's value as text, a number, a setting or a place to write to.

use snugfit_engine::resource::{Setting, Value};
use snugfit_proto::MilliCpu;

use super::Field;
use crate::{
    document::{Content, Node, Problem},
    platform::edit_target::{EditTarget, List},
};

/// No machine type has a name that is longer than this.
const MAX_NAME_LENGTH: usize = 63;
/// A number of CPUs has to be below this.
const CPU_LIMIT: f64 = 1e6;

impl<'a> Field<'a> {
    pub(crate) fn is_quoted(&self) -> bool {
        self.node.is_some_and(Node::is_quoted)
    }

    /// Returns every text in the value, including those inside a list or a function.
    pub(crate) fn texts(&self) -> Vec<&'a str> {
        self.node.map(Node::texts).unwrap_or_default()
    }

    /// Returns the value's text, unless another tool will change it.
    pub(crate) fn literal(&self) -> Option<&'a str> {
        if self.is_placeholder() {
            return None;
        }
        self.text()
    }

    /// Returns the name of a cloud resource, whether it is given alone or at the end of a URL.
    /// Returns `None` if the name holds a placeholder.
    pub(crate) fn last_segment(&self) -> Option<&'a str> {
        let name = self.text()?.rsplit('/').next()?;
        (!name.contains(['$', '(', '<'])).then_some(name)
    }

    pub(crate) fn whole_number(&self) -> Option<u64> {
        self.node?.whole_number()
    }

    /// Returns whether the field is set to anything but false. A placeholder counts, because it may
    /// turn out to be true.
    pub(crate) fn may_be_true(&self) -> bool {
        match self.text() {
            Some(text) => !matches!(text.to_lowercase().as_str(), "false" | "no" | "off"),
            None => self.is_set(),
        }
    }

    /// Reads a number of CPUs, such as `0.25` or `"2.0"`.
    pub(crate) fn cpus(&self) -> Result<Setting<MilliCpu>, Problem> {
        let cpus = match self.text().map(str::parse::<f64>) {
            Some(Ok(count)) if (0.0..CPU_LIMIT).contains(&count) => Some(MilliCpu::from(count)),
            _ => None,
        };
        self.setting(cpus, "a number of CPUs")
    }

    /// Reads a whole number. Zero counts as unset, as it does to the platform's API.
    pub(crate) fn count(&self) -> Result<Setting<u32>, Problem> {
        let number = self.whole_number();
        if number == Some(0) && !self.is_placeholder_or_marker() {
            return Ok(Setting::unset(self.line));
        }
        let count = number.and_then(|number| number.try_into().ok());
        self.setting(count, "a whole number below 2^32, with no unit")
    }

    /// Reads a name such as that of a machine type. This suits only names that are in lower case,
    /// because a word in capitals counts as a placeholder.
    pub(crate) fn name(&self) -> Result<Setting<String>, Problem> {
        if self.node.and_then(Node::text) == Some("") {
            return Ok(Setting::unset(self.line));
        }
        let name = self.text().filter(|text| text.len() <= MAX_NAME_LENGTH);
        self.setting(name.map(String::from), "a short name")
    }

    /// Makes a setting from `parsed`, which is what the caller has understood the value as. If the
    /// field has a value and `parsed` is `None`, the error says that it should hold `form`.
    pub(crate) fn setting<T>(&self, parsed: Option<T>, form: &str) -> Result<Setting<T>, Problem> {
        let value = if self.is_placeholder_or_marker() {
            Value::Placeholder
        } else if !self.is_set() {
            Value::Unset
        } else {
            Value::Written(parsed.ok_or_else(|| self.expected(form))?)
        };
        Ok(Setting {
            value,
            line: self.line,
        })
    }

    /// Returns the field as a list of names that can be written to.
    pub(crate) fn list(&self) -> List {
        let items = self.items();
        let names = items.iter().filter_map(Self::text);
        List {
            path: self.is_list().then(|| self.path.clone()),
            first: self.first().edit_target(),
            items: names.map(String::from).collect(),
        }
    }

    /// Returns the field as a place that can be written to.
    pub(crate) fn edit_target(&self) -> EditTarget {
        EditTarget {
            path: self.path.clone(),
            now: self.content(),
            is_set: self.is_set(),
        }
    }

    fn content(&self) -> Option<Content> {
        let text = self.text()?;
        if self.is_placeholder_or_marker() {
            return None;
        }
        match self.whole_number() {
            Some(number) => Some(Content::Number(number)),
            None => Some(Content::Text(text.into())),
        }
    }

    /// Returns whether the value is a placeholder or a marker. A marker is a bare word in capitals,
    /// which a tool such as `sed` is meant to replace.
    fn is_placeholder_or_marker(&self) -> bool {
        let is_initial = |c: char| c.is_ascii_uppercase() || c == '_';
        let is_marker = |text: &str| {
            text.starts_with(is_initial)
                && text.chars().all(|c| is_initial(c) || c.is_ascii_digit())
        };
        self.is_placeholder() || self.text().is_some_and(is_marker)
    }
}
