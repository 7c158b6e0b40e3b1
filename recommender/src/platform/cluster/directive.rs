//! The words of a directive, and the values that win.

use std::{collections::BTreeMap, ops::Range, sync::LazyLock};

use regex_lite::{Captures, Regex};
use snugfit_engine::{
    finding::Finding,
    resource::{Setting, Value},
};

use crate::document::lines::numbered;

/// Those of Ruby, the shell, Jinja, ERB, Python and plain documentation.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{\{[^{}]*\}\}|[#$]?\{[^{}]*\}|<%[^<>]*%>|<[^<>]*>").expect("the pattern is valid")
});

/// A stretch of one line. In `text`, a placeholder has become dollar signs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Written {
    pub(crate) line: usize,
    pub(crate) start: usize,
    pub(crate) text: String,
}

impl Written {
    pub(crate) fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// From `start` on, without quotes around it.
    pub(crate) fn from(&self, start: usize) -> Self {
        let rest = self.text[start..].trim_start_matches(['"', '\'']);
        let start = self.start + self.text.len() - rest.len();
        Self {
            line: self.line,
            start,
            text: rest.trim_end_matches(['"', '\'']).into(),
        }
    }

    /// The `NAME=VALUE` items of a list. One with no value is left out.
    pub(crate) fn pairs(&self) -> Vec<(String, Self)> {
        let mut next = self.start;
        let items = self.text.split([',', ' ', '\t']).filter_map(|item| {
            let whole = Self {
                line: self.line,
                start: next,
                text: item.into(),
            };
            next += item.len() + 1;
            let (name, _) = item.split_once('=')?;
            Some((
                name.trim_matches(['"', '\'']).to_owned(),
                whole.from(name.len() + 1),
            ))
        });
        items.collect()
    }

    pub(crate) fn is_placeholder(&self) -> bool {
        let is_name = self
            .text
            .starts_with(|c: char| c.is_ascii_uppercase() || c == '_')
            && !self.text.contains(|c: char| c.is_ascii_lowercase())
            && self.text.len() > 2
            && self.text != "INFINITY";
        self.text.contains(['$', '@', '%']) || is_name
    }

    /// As a name, unless it is empty or some other tool fills it in.
    pub(crate) fn literal(&self) -> Option<String> {
        (!self.text.is_empty() && !self.text.contains('$')).then(|| self.text.clone())
    }

    /// What `parse` refuses reads as unset, so that advice replaces it.
    pub(crate) fn setting<T>(&self, parse: impl FnOnce(&str) -> Option<T>) -> Setting<T> {
        let value = match parse(&self.text) {
            Some(value) => Value::Written(value),
            None if self.is_placeholder() => Value::Placeholder,
            None => Value::Unset,
        };
        Setting {
            value,
            line: self.line,
        }
    }
}

/// The words of `line` from `start` to any comment. Quotes hold a word together, and stay in it.
pub(crate) fn words(
    number: usize,
    line: &str,
    start: usize,
    quotes_hide_comments: bool,
) -> Vec<Written> {
    let masked = PLACEHOLDER.replace_all(&line[start..], |found: &Captures<'_>| {
        "$".repeat(found[0].len())
    });
    let (mut words, mut quote, mut is_in_word) = (Vec::<Written>::new(), None, false);
    for (offset, c) in masked.char_indices() {
        if c == '#' && !(quote.is_some() && quotes_hide_comments) {
            break;
        } else if c.is_ascii_whitespace() && quote.is_none() {
            is_in_word = false;
            continue;
        } else if matches!(c, '"' | '\'') && quote.is_none_or(|open| open == c) {
            quote = quote.xor(Some(c));
        }
        match words.last_mut().filter(|_| is_in_word) {
            Some(word) => word.text.push(c),
            None => words.push(Written {
                line: number,
                start: start + offset,
                text: c.into(),
            }),
        }
        is_in_word = true;
    }
    words
}

/// The number of the first line that is neither blank nor a comment, or of the one after the last.
pub(crate) fn first_command(text: &str) -> usize {
    let is_header =
        |(_, line): &(_, &str)| line.trim_ascii().chars().next().is_none_or(|c| c == '#');
    numbered(text).take_while(is_header).count() + 1
}

#[derive(Debug, Default)]
pub(crate) struct Directives {
    /// The winning value of each option that matters to us, under its usual name.
    pub(crate) values: BTreeMap<String, Written>,
    /// The last directive above the first command.
    pub(crate) last_in_header: Option<usize>,
    pub(crate) faults: Vec<Finding>,
}

impl Directives {
    pub(crate) fn get(&self, name: &str) -> Option<&Written> {
        self.values.get(name)
    }

    /// Enough to show the kind, however long the script.
    pub(crate) fn report(&mut self, fault: Finding) {
        const MOST: usize = 20;
        if self.faults.len() < MOST {
            self.faults.push(fault);
        }
    }
}
