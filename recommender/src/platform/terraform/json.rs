//! Reads the JSON that a string holds, and traces each of its values back to the file.
//!
//! The pieces of a template are joined, with a numbered mark in place of each interpolation. The
//! result is parsed, and each mark then gives way to its value.

use std::{ops::Range, slice};

use super::value::{Kind, Origin, Piece, Span, Value};
use crate::document::{Document, Node};

/// These characters enclose a mark's number. Unicode reserves them for private use.
const MARK_START: char = '\u{e000}';
const MARK_END: char = '\u{e001}';

/// Returns whether a string starts as a JSON object does.
pub(super) fn is_document(text: &Value) -> bool {
    text.partial_text()
        .trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n'])
        .starts_with('{')
}

pub(super) fn decode(text: &Value) -> Value {
    let pieces = match &text.kind {
        Kind::Encoded(inner) => return (**inner).clone().with_influences(&text.influences),
        Kind::Template(pieces) => pieces.to_vec(),
        Kind::Text(json) => vec![Piece::Literal(json.clone(), None)],
        _ => return Value::unknown_from("it is no string", slice::from_ref(text)),
    };
    let joined = Joined::new(&pieces);
    match Document::parse(joined.text.clone()) {
        Ok(document) => joined
            .value_of(document.root())
            .with_influences(&text.influences),
        Err(problem) => {
            Value::unknown(&format!("its text is {problem}")).influenced_by(slice::from_ref(text))
        }
    }
}

struct Joined<'a> {
    text: String,
    pieces: &'a [Piece],
    /// The offset in `text` at which each piece starts.
    starts: Vec<usize>,
}

impl<'a> Joined<'a> {
    fn new(pieces: &'a [Piece]) -> Self {
        let (mut text, mut starts) = (String::new(), Vec::new());
        for (number, piece) in pieces.iter().enumerate() {
            starts.push(text.len());
            match piece {
                // Both the byte order mark and its stand-in take three bytes, as does a mark's start.
                Piece::Literal(literal, _) => {
                    text += &literal.replace(['\u{feff}', MARK_START], "   ")
                }
                Piece::Inserted(..) => text += &format!("{MARK_START}{number}{MARK_END}"),
            }
        }
        Self {
            text,
            pieces,
            starts,
        }
    }

    /// Returns the place in a file of the byte at `offset`. All of a mark stands for its interpolation.
    fn place_of_byte(&self, offset: usize) -> Option<Span> {
        let index = self
            .starts
            .partition_point(|&start| start <= offset)
            .checked_sub(1)?;
        match &self.pieces[index] {
            Piece::Inserted(_, span) => Some(*span),
            Piece::Literal(_, place) => {
                let (span, _) = (*place)?;
                let start = span.start + offset - self.starts[index];
                Some(Span::new(span.file, start..start + 1))
            }
        }
    }

    fn place_of(&self, range: Range<usize>) -> Option<Span> {
        let first = self.place_of_byte(range.start)?;
        let last = self.place_of_byte(range.end.checked_sub(1)?)?;
        (first.file == last.file && first.start < last.end)
            .then(|| Span::new(first.file, first.start..last.end))
    }

    fn origin_of(&self, node: &Node, items: &[Range<usize>]) -> Option<Origin> {
        let notation = self.pieces.iter().find_map(|piece| match piece {
            Piece::Literal(_, Some((_, notation))) => Some(*notation),
            _ => None,
        })?;
        let items: Option<Vec<_>> = items
            .iter()
            .map(|item| Some(self.place_of(item.clone())?.range()))
            .collect();
        Some(Origin::new(self.place_of(node.span.clone())?, notation).with_items(&items?))
    }

    fn value_of(&self, node: &Node) -> Value {
        let mut ranges = Vec::new();
        let mut is_literal = true;
        let mut value = if let Some(text) = node.text() {
            is_literal = !text.contains(MARK_START);
            self.scalar(text, node.is_quoted())
        } else if let Some(items) = node.items() {
            ranges.extend(items.iter().map(|item| item.span.clone()));
            Value::list(items.iter().map(|item| self.value_of(item)))
        } else {
            let entries = Vec::from_iter(node.entries().into_iter().rev());
            ranges.extend(
                entries
                    .iter()
                    .map(|(key, value)| key.span.start..value.span.end),
            );
            self.object(&entries)
        };
        if is_literal && let Some(origin) = self.origin_of(node, &ranges) {
            value = value.written_at(origin);
        }
        value.site = self.place_of(node.span.clone());
        value
    }

    fn object(&self, entries: &[(&Node, &Node)]) -> Value {
        let mut keys = Vec::from_iter(entries.iter().map(|(key, _)| self.value_of(key)));
        let values = entries.iter().map(|(_, value)| self.value_of(value));
        let object = Value::object(keys.iter().map(Value::partial_text).zip(values));
        // An unquoted mark in the place of a key may stand for any number of entries.
        let is_plain = entries
            .iter()
            .zip(&keys)
            .all(|((node, _), key)| node.is_quoted() && key.known_text().is_some());
        if is_plain {
            return object;
        }
        keys.push(object);
        Value::unknown_from("one of its keys is not a known string", &keys)
    }

    fn scalar(&self, text: &str, is_quoted: bool) -> Value {
        let mut parts = text.split(MARK_START);
        let mut pieces = vec![Piece::Literal(
            parts.next().unwrap_or_default().into(),
            None,
        )];
        for part in parts {
            let (number, rest) = part.split_once(MARK_END).unwrap_or(("", part));
            pieces.extend(
                number
                    .parse()
                    .ok()
                    .and_then(|number: usize| self.pieces.get(number))
                    .cloned(),
            );
            pieces.push(Piece::Literal(rest.into(), None));
        }
        pieces.retain(|piece| !matches!(piece, Piece::Literal(text, _) if text.is_empty()));
        match (&pieces[..], is_quoted) {
            ([] | [Piece::Literal(..)], true) => Value::text(text),
            ([] | [Piece::Literal(..)], false) => unquoted(&Value::text(text)),
            ([Piece::Inserted(value, _)], true) => value.stringified(),
            ([Piece::Inserted(value, _)], false) => unquoted(value),
            (_, true) => Kind::Template(pieces.into()).into(),
            (_, false) => Value::unknown_from(
                "its JSON is joined from several values",
                &[Kind::Template(pieces.into()).into()],
            ),
        }
    }
}

/// Returns what a value means when it is put into JSON without quotes around it.
fn unquoted(value: &Value) -> Value {
    match (value.known_text().as_deref(), value.number()) {
        (_, Some(_)) => value.numeric(),
        (Some("null"), _) => value.with_kind(Kind::Null),
        (Some(word @ ("true" | "false")), _) => value.with_kind(Kind::Bool(word == "true")),
        _ if matches!(value.kind, Kind::Encoded(_))
            || is_document(value) && matches!(value.kind, Kind::Template(_)) =>
        {
            decode(value)
        }
        _ => Value::unknown_from("it is inserted into JSON as text", slice::from_ref(value)),
    }
}
