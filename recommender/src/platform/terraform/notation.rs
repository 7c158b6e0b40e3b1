//! Writes new values into HCL or JSON, in the style of the text around them.

use super::value::{Notation, Origin};
use crate::{
    document::{Content, Replacement, Step},
    platform::field::to_snake_case,
};

/// The values that edits add below a list or an object which the file already has.
#[derive(Default)]
pub(super) struct Addition {
    value: Option<Content>,
    children: Vec<(Step, Addition)>,
}

impl Addition {
    pub(super) fn insert(&mut self, steps: &[Step], value: &Content) {
        let Some((step, rest)) = steps.split_first() else {
            self.value = Some(value.clone());
            return;
        };
        let known = self.children.iter().position(|(other, _)| other == step);
        let index = known.unwrap_or_else(|| {
            self.children.push((step.clone(), Self::default()));
            self.children.len() - 1
        });
        self.children[index].1.insert(rest, value);
    }
}

/// The writer of new text within one literal.
pub(super) struct Writer<'a> {
    /// The text of the whole file.
    pub(super) source: &'a str,
    pub(super) origin: &'a Origin,
    pub(super) name: Option<NameExpression<'a>>,
}

/// A job's name, and the expression that is written wherever that name is.
pub(super) struct NameExpression<'a> {
    pub(super) text: String,
    pub(super) source: &'a str,
}

impl Writer<'_> {
    fn is_json(&self) -> bool {
        matches!(
            self.origin.notation,
            Notation::Json | Notation::JsonTemplate
        )
    }

    fn newline(&self) -> &'static str {
        let line = self.source[self.origin.span.start..]
            .split_inclusive('\n')
            .next();
        if line.is_some_and(|line| line.ends_with("\r\n")) {
            "\r\n"
        } else {
            "\n"
        }
    }

    /// Quotes a text. In HCL and in a template, `${` and `%{` would otherwise be evaluated.
    fn string(&self, text: &str) -> String {
        if let Some(NameExpression { source, .. }) = self.name.as_ref().filter(|it| it.text == text)
        {
            let needs_quotes = self.is_json() && !source.starts_with('"');
            return if needs_quotes {
                format!("\"${{{source}}}\"")
            } else {
                (*source).into()
            };
        }
        let quoted = serde_json::Value::from(text).to_string();
        match self.origin.notation {
            Notation::Json => quoted,
            Notation::JsonTemplate => quoted.replace("${", "\\u0024{").replace("%{", "\\u0025{"),
            Notation::Hcl | Notation::Block => quoted.replace("${", "$${").replace("%{", "%%{"),
        }
    }

    fn key(&self, key: &str) -> String {
        if self.origin.has_attributes {
            return to_snake_case(key);
        }
        let is_name = key.starts_with(char::is_alphabetic)
            && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_name && !self.is_json() {
            key.into()
        } else {
            self.string(key)
        }
    }

    /// Writes an addition on one line.
    fn value(&self, addition: &Addition) -> String {
        let members =
            Vec::from_iter(addition.children.iter().map(|child| self.member(child, 0))).join(", ");
        match (&addition.value, addition.children.first()) {
            (Some(Content::Number(number)), _) => number.to_string(),
            (Some(other), _) => self.string(&other.to_string()),
            (None, Some((Step::Index(_), _))) => format!("[{members}]"),
            (None, _) if self.is_json() => format!("{{{members}}}"),
            (None, _) => format!("{{ {members} }}"),
        }
    }

    /// Writes an item or an entry. In HCL the key is padded to `width`.
    fn member(&self, (step, addition): &(Step, Addition), width: usize) -> String {
        let value = self.value(addition);
        match step {
            Step::Index(_) => value,
            Step::Key(key) if self.is_json() => format!("{}: {value}", self.key(key)),
            Step::Key(key) => format!("{:width$} = {value}", self.key(key)),
        }
    }

    /// Replaces the whole literal. A number stays a number and a string stays a string, because the
    /// literal may be converted on its way.
    pub(super) fn replace(&self, addition: &Addition) -> Replacement {
        let range = self.origin.span.range();
        let was_string = self.source[range.clone()].starts_with('"');
        let text = match &addition.value {
            Some(new) if was_string => self.string(&new.to_string()),
            Some(Content::Text(new))
                if is_decimal(new) && &self.source[range.clone()] != "null" =>
            {
                new.clone()
            }
            _ => self.value(addition),
        };
        Replacement { range, text }
    }

    pub(super) fn keep_only(&self, item: &str) -> Option<Replacement> {
        let (first, last) = self.origin.ends.as_ref()?;
        Some(Replacement {
            range: first.start..last.end,
            text: self.string(item),
        })
    }

    pub(super) fn prepend(&self, items: &[String]) -> Option<Replacement> {
        let (first, _) = self.origin.ends.as_ref()?;
        let separator = match self.indent_before(first.start) {
            Some(indent) => format!(",{}{indent}", self.newline()),
            None => ", ".into(),
        };
        let text = items
            .iter()
            .map(|item| self.string(item) + &separator)
            .collect();
        Some(insertion(first.start, text))
    }

    /// Returns the white space before `offset` on its line, if there is nothing else.
    fn indent_before(&self, offset: usize) -> Option<&str> {
        let before = self.source[..offset].rsplit('\n').next()?;
        before.trim().is_empty().then_some(before)
    }

    /// Adds items or entries after the last one.
    pub(super) fn append(&self, addition: &Addition) -> Option<Replacement> {
        let members = |width| {
            Vec::from_iter(
                addition
                    .children
                    .iter()
                    .map(|child| self.member(child, width)),
            )
        };
        let is_block = self.origin.notation == Notation::Block;
        let Some((_, last)) = &self.origin.ends else {
            return (!is_block)
                .then(|| insertion(self.origin.span.start + 1, members(0).join(", ")));
        };
        let Some(indent) = self.indent_before(last.start) else {
            return (!is_block)
                .then(|| insertion(last.end, format!(", {}", members(0).join(", "))));
        };
        let line_break = format!("{}{indent}", self.newline());
        let rest = self.source[last.end..].lines().next().unwrap_or_default();
        let after_comma = rest.trim_start().strip_prefix(',');
        let trailing = after_comma.unwrap_or(rest).trim_start();
        let ends_line =
            trailing.is_empty() || trailing.starts_with('#') || trailing.starts_with("//");
        let line_end = last.end + rest.len();
        let is_list = matches!(addition.children.first(), Some((Step::Index(_), _)));
        if ends_line && !is_list && !self.is_json() {
            return Some(insertion(
                line_end,
                self.attribute_lines(addition, &self.source[last.clone()], &line_break),
            ));
        }
        Some(if ends_line && after_comma.is_some() {
            insertion(
                line_end,
                members(0)
                    .iter()
                    .map(|member| format!("{line_break}{member},"))
                    .collect(),
            )
        } else {
            insertion(
                last.end,
                members(0)
                    .iter()
                    .map(|member| format!(",{line_break}{member}"))
                    .collect(),
            )
        })
    }

    /// Writes entries on lines of their own below `last`, aligned as `terraform fmt` leaves them.
    fn attribute_lines(&self, addition: &Addition, last: &str, line_break: &str) -> String {
        let key_length = |(step, _): &(Step, Addition)| match step {
            Step::Key(key) => self.key(key).len(),
            Step::Index(_) => 0,
        };
        let is_block = |(_, child): &&(Step, Addition)| {
            self.origin.notation == Notation::Block && child.value.is_none()
        };
        let (blocks, attributes): (Vec<_>, Vec<_>) = addition.children.iter().partition(is_block);
        let longest = attributes
            .iter()
            .copied()
            .map(key_length)
            .max()
            .unwrap_or(0);
        let last_width = last
            .split_once(" =")
            .filter(|_| !last.contains('\n'))
            .map(|(key, _)| key.len());
        let mut text = String::new();
        // An empty line starts a new group, so that the lines above need not be aligned again.
        if last_width.is_some_and(|width| width < longest) {
            text += self.newline();
        }
        for attribute in attributes {
            text += &format!(
                "{line_break}{}",
                self.member(attribute, longest.max(last_width.unwrap_or(0)))
            );
        }
        for (step, block) in blocks {
            let Step::Key(name) = step else { continue };
            let body = self.attribute_lines(block, "", &format!("{line_break}  "));
            text += &format!(
                "{}{line_break}{} {{{body}{line_break}}}",
                self.newline(),
                self.key(name)
            );
        }
        text
    }
}

fn insertion(offset: usize, text: String) -> Replacement {
    Replacement {
        range: offset..offset,
        text,
    }
}

fn is_decimal(text: &str) -> bool {
    text.parse::<f64>()
        .is_ok_and(|number| number.is_finite() && number.to_string() == text)
}
