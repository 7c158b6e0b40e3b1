//! This module splits WDL into tokens.

use crate::document::Problem;

/// Strings and their placeholders may be nested this deep.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Number,
    /// The token is what lies between the quotes of a string.
    Text,
    /// The token is the body of a command, or a string of several lines.
    Block,
    Symbol,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    /// The number of the line on which the token starts, and its offset in that line.
    pub(super) line: usize,
    pub(super) column: usize,
}

impl Token<'_> {
    /// Returns whether the token is this word or symbol.
    pub(super) fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text == text
    }
}

/// Returns the tokens of a text that begins at the given line and column of its file.
pub(super) fn tokenize(
    text: &str,
    mut line: usize,
    column: usize,
) -> Result<Vec<Token<'_>>, Problem> {
    let mut tokens = Vec::<Token<'_>>::new();
    let (mut position, mut counted_to, mut column) = (0, 0, column);
    while let Some(first) = text[position..].chars().next() {
        let rest = &text[position..];
        let length_while = |keep: fn(char) -> bool| rest.find(|c| !keep(c)).unwrap_or(rest.len());
        let is_command = tokens.last().is_some_and(|last| last.is("command"));
        let (kind, opening, closing) = match first {
            '#' => {
                position += length_while(|c| c != '\n');
                continue;
            }
            _ if first.is_whitespace() => {
                position += first.len_utf8();
                continue;
            }
            '"' => (Kind::Text, 1, "\""),
            '\'' => (Kind::Text, 1, "'"),
            '<' if rest.starts_with("<<<") => (Kind::Block, 3, ">>>"),
            '{' if is_command => (Kind::Block, 1, "}"),
            '0'..='9' => (Kind::Number, 0, ""),
            _ if first.is_alphabetic() || first == '_' => (Kind::Word, 0, ""),
            _ => (Kind::Symbol, 0, ""),
        };
        let start = position + opening;
        for skipped in text[counted_to..start].split_inclusive('\n') {
            let ends_line = skipped.ends_with('\n');
            line += usize::from(ends_line);
            column = if ends_line { 0 } else { column + skipped.len() };
        }
        counted_to = start;
        let length = match kind {
            Kind::Number => length_while(|c| c.is_ascii_alphanumeric() || c == '.'),
            Kind::Word => length_while(|c| c.is_alphanumeric() || c == '_'),
            Kind::Symbol if "=!<>".contains(first) && rest[1..].starts_with('=') => 2,
            Kind::Symbol => first.len_utf8(),
            Kind::Text | Kind::Block => length_until(&text.as_bytes()[start..], closing, 0)
                .ok_or_else(|| {
                    Problem::at(line, format!("no {closing} closes what begins here"))
                })?,
        };
        tokens.push(Token {
            kind,
            text: &text[start..start + length],
            line,
            column,
        });
        position = start + length + closing.len();
    }
    Ok(tokens)
}

/// Returns the length of a string or a command, up to the `closing` mark. A placeholder in it may
/// hold further strings, and so any mark.
fn length_until(text: &[u8], closing: &str, depth: usize) -> Option<usize> {
    let mut position = 0;
    while !text.get(position..)?.starts_with(closing.as_bytes()) {
        position += match text[position..] {
            [] => return None,
            [b'\\', ..] if closing != ">>>" || text[position + 1..].starts_with(b">>>") => 2,
            // Between `<<<` and `>>>`, a dollar sign belongs to the shell.
            [sign @ (b'~' | b'$'), b'{', ..] if sign == b'~' || closing != ">>>" => {
                2 + placeholder_length(&text[position + 2..], depth)? + 1
            }
            _ => 1,
        };
    }
    Some(position)
}

fn placeholder_length(text: &[u8], depth: usize) -> Option<usize> {
    if depth == MAX_DEPTH {
        return None;
    }
    let (mut position, mut braces) = (0, 0_usize);
    loop {
        match text.get(position)? {
            b'}' if braces == 0 => return Some(position),
            b'}' => braces -= 1,
            b'{' => braces += 1,
            b'"' => position += length_until(&text[position + 1..], "\"", depth + 1)? + 1,
            b'\'' => position += length_until(&text[position + 1..], "'", depth + 1)? + 1,
            _ => {}
        }
        position += 1;
    }
}
