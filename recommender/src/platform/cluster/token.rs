//! This module splits a directive into words, each of which remembers its place in the script.

use std::{ops::Range, sync::LazyLock};

use regex_lite::{Captures, Regex};
use snugfit_engine::resource::{Setting, Value};

/// This pattern matches the placeholders of Ruby, the shell, Jinja, ERB and Python, and those such
/// as `<size>` that documentation uses.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{\{[^{}]*\}\}|[#$]?\{[^{}]*\}|<%[^<>]*%>|<[^<>]*>").expect("the pattern is valid")
});
const QUOTES: [char; 2] = ['"', '\''];

/// A word of a directive, or a part of such a word.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Token {
    pub(crate) line: usize,
    /// The byte offset of the token within its line.
    pub(crate) start: usize,
    /// The token's text, in which each byte of a placeholder is replaced by a dollar sign.
    pub(crate) text: String,
}

impl Token {
    /// Returns the bytes that the token takes up within its line.
    pub(crate) fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// Returns the token without any quotes around it.
    pub(crate) fn unquoted(&self) -> Self {
        self.unquoted_from(0)
    }

    /// Returns the part of the token from byte `offset` on, without any quotes around it.
    pub(crate) fn unquoted_from(&self, offset: usize) -> Self {
        let rest = self.text[offset..].trim_start_matches(QUOTES);
        Self {
            line: self.line,
            start: self.start + self.text.len() - rest.len(),
            text: rest.trim_end_matches(QUOTES).into(),
        }
    }

    /// Reads the token as a list of `NAME=VALUE` items. An item without `=` is left out.
    pub(crate) fn assignments(&self) -> Vec<(String, Self)> {
        let mut assignments = Vec::new();
        let mut start = self.start;
        for text in self.text.split([',', ' ', '\t']) {
            if let Some((name, _)) = text.split_once('=') {
                let item = Self {
                    line: self.line,
                    start,
                    text: text.into(),
                };
                let value = item.unquoted_from(name.len() + 1);
                assignments.push((name.trim_matches(QUOTES).to_owned(), value));
            }
            start += text.len() + 1;
        }
        assignments
    }

    /// Returns whether another tool is meant to fill the token in. A word in capitals counts,
    /// because `sed` is often used to replace one. `INFINITY` does not, because it is a value.
    pub(crate) fn is_placeholder(&self) -> bool {
        let text = &self.text;
        let is_in_capitals = text.starts_with(|c: char| c.is_ascii_uppercase() || c == '_')
            && !text.contains(|c: char| c.is_ascii_lowercase())
            && text.len() > 2;
        text.contains(['$', '@', '%']) || (is_in_capitals && !self.is_unlimited())
    }

    /// Returns whether the token is one of the schedulers' words for no limit.
    pub(crate) fn is_unlimited(&self) -> bool {
        let words = ["unlimited", "infinite", "infinity", "-1"];
        words.contains(&self.text.to_ascii_lowercase().as_str())
    }

    /// Returns the token as a name, unless it is empty or another tool fills it in.
    pub(crate) fn literal(&self) -> Option<&str> {
        if self.text.is_empty() || self.text.contains('$') {
            return None;
        }
        Some(&self.text)
    }

    /// Parses the token. A value that `parse` refuses counts as unset, so that advice replaces it.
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

/// What quotes and backslashes mean to a scheduler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quoting {
    /// Quotes only hold a word together, so a `#` between them still starts a comment.
    JoinsWords,
    /// A `#` between quotes is text too, and so is a `#` or a quote after a backslash.
    Escapes,
}

/// Returns the words of `line` from byte `start` up to any comment. Quotes hold a word together,
/// and they stay in its text.
pub(crate) fn tokenize(
    line_number: usize,
    line: &str,
    start: usize,
    quoting: Quoting,
) -> Vec<Token> {
    // A placeholder may hold spaces or a `#`. Its mask has the same length, so offsets stay valid.
    let masked = PLACEHOLDER.replace_all(&line[start..], |placeholder: &Captures<'_>| {
        "$".repeat(placeholder[0].len())
    });
    let mut tokens = Vec::new();
    let mut current: Option<Token> = None;
    let mut open_quote = None;
    let mut is_escaped = false;
    for (offset, character) in masked.char_indices() {
        let is_quoted = open_quote.is_some();
        let is_protected = is_quoted || is_escaped;
        if character == '#' && (!is_protected || quoting == Quoting::JoinsWords) {
            break;
        }
        let may_be_quote = !is_escaped;
        is_escaped = character == '\\' && !is_escaped && quoting == Quoting::Escapes;
        if character.is_ascii_whitespace() && !is_quoted {
            tokens.extend(current.take());
            continue;
        }
        if may_be_quote && open_quote == Some(character) {
            open_quote = None;
        } else if may_be_quote && !is_quoted && QUOTES.contains(&character) {
            open_quote = Some(character);
        }
        let token = current.get_or_insert_with(|| Token {
            line: line_number,
            start: start + offset,
            text: String::new(),
        });
        token.text.push(character);
    }
    tokens.extend(current);
    tokens
}
