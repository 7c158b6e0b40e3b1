//! The values of Terraform's expressions. Each remembers where it is written, so that it can be
//! edited there, and what else has gone into it, so that an edit can be shown to affect nothing else.

use std::{cmp::Ordering, ops::Range, rc::Rc};

use crate::platform::FileId;

/// The text that stands for a part of a string which is not known.
const UNKNOWN_TEXT: &str = "$(unknown)";
/// A long string counts as one more value for each this many bytes.
const BYTES_PER_VALUE: usize = 32;

/// A range of bytes in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub(super) file: FileId,
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Span {
    pub(super) fn new(file: FileId, range: Range<usize>) -> Self {
        Self {
            file,
            start: range.start,
            end: range.end,
        }
    }

    pub(super) fn range(self) -> Range<usize> {
        self.start..self.end
    }

    pub(super) fn contains(self, other: Self) -> bool {
        self.file == other.file && self.start <= other.start && other.end <= self.end
    }
}

/// The language in which a value is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    Hcl,
    /// The value is the body of a block, whose keys are attributes and further blocks.
    Block,
    Json,
    /// The value is JSON within a template, in which `${` starts an interpolation.
    JsonTemplate,
}

/// The literal that a value is, unchanged but for its type.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub(super) span: Span,
    pub(super) notation: Notation,
    /// The bytes of the first and of the last item or entry, if the literal has any.
    pub(super) ends: Option<(Range<usize>, Range<usize>)>,
    /// Whether the keys are Terraform's own, which are in snake_case.
    pub(super) has_attributes: bool,
}

impl Origin {
    pub(super) fn new(span: Span, notation: Notation) -> Self {
        Self {
            span,
            notation,
            ends: None,
            has_attributes: false,
        }
    }

    pub(super) fn with_items(self, items: &[Range<usize>]) -> Self {
        Self {
            ends: items.first().cloned().zip(items.last().cloned()),
            ..self
        }
    }
}

#[derive(Clone)]
pub(super) enum Kind {
    Null,
    Bool(bool),
    Number(f64),
    Text(Rc<str>),
    /// The value is a string whose pieces are kept apart, because it may turn out to be JSON.
    Template(Rc<[Piece]>),
    /// The value is the string that `jsonencode` makes of another.
    Encoded(Rc<Value>),
    List(Rc<[Value]>),
    Object(Rc<[(Rc<str>, Value)]>),
    /// The value is an attribute of a resource, such as `aws_batch_job_queue.main.arn`.
    Reference(Rc<str>),
    /// The files do not show the value, for the reason in this clause.
    Unknown(Rc<str>),
    /// The value is a key or an item that does not exist, which `try` passes over.
    Missing,
}

#[derive(Clone)]
pub(super) enum Piece {
    /// Literal text, with its place if the file holds exactly these bytes.
    Literal(Rc<str>, Option<(Span, Notation)>),
    /// An interpolation, with its place.
    Inserted(Value, Span),
}

#[derive(Clone)]
pub(super) struct Value {
    pub(super) kind: Kind,
    pub(super) origin: Option<Rc<Origin>>,
    /// The expression that puts the value into its list or object.
    pub(super) site: Option<Span>,
    /// The literals from which the value was computed, or by which it was chosen.
    pub(super) influences: Rc<[Span]>,
    /// The number of values in this one, with every shared part counted each time that it occurs.
    pub(super) size: usize,
    pub(super) depth: usize,
    /// Whether a list is a set, in which each item is its own key.
    pub(super) is_set: bool,
}

impl From<Kind> for Value {
    fn from(kind: Kind) -> Self {
        let own_text = match &kind {
            Kind::Text(text) | Kind::Reference(text) => text.len(),
            Kind::Template(pieces) => pieces.iter().map(Piece::literal_length).sum(),
            Kind::Object(entries) => entries.iter().map(|(key, _)| key.len()).sum(),
            _ => 0,
        };
        let mut value = Self {
            kind,
            origin: None,
            site: None,
            influences: Rc::default(),
            size: 0,
            depth: 0,
            is_set: false,
        };
        let parts = value.parts();
        let size = parts
            .iter()
            .map(|part| part.size())
            .fold(1, usize::saturating_add);
        let depth = parts.iter().map(|part| part.depth + 1).max();
        value.size = size.saturating_add(own_text / BYTES_PER_VALUE);
        value.depth = depth.unwrap_or_default();
        value
    }
}

impl Piece {
    fn literal_length(&self) -> usize {
        match self {
            Self::Literal(text, _) => text.len(),
            Self::Inserted(..) => 0,
        }
    }
}

impl Value {
    pub(super) fn text(text: &str) -> Self {
        Kind::Text(text.into()).into()
    }

    pub(super) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Kind::List(items.into_iter().collect()).into()
    }

    pub(super) fn object<K: Into<Rc<str>>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value));
        Kind::Object(entries.collect()).into()
    }

    pub(super) fn unknown(reason: &str) -> Self {
        Kind::Unknown(reason.into()).into()
    }

    /// Returns the unknown result of an operation. Its reason is that of an unknown operand, if
    /// there is one.
    pub(super) fn unknown_from(reason: &str, operands: &[Self]) -> Self {
        let cause = operands.iter().find_map(Self::why_unknown);
        Self::unknown(cause.as_deref().unwrap_or(reason)).influenced_by(operands)
    }

    pub(super) fn size(&self) -> usize {
        self.size.saturating_add(self.influences.len())
    }

    pub(super) fn written_at(self, origin: Origin) -> Self {
        Self {
            origin: Some(Rc::new(origin)),
            ..self
        }
    }

    pub(super) fn used_at(self, site: Span) -> Self {
        Self {
            site: Some(site),
            ..self
        }
    }

    /// Returns the same literal with other contents, as after a conversion of its type.
    pub(super) fn with_kind(&self, kind: Kind) -> Self {
        Self {
            origin: self.origin.clone(),
            site: self.site,
            influences: self.influences.clone(),
            ..kind.into()
        }
    }

    /// Records that everything in `others` has gone into this value.
    pub(super) fn influenced_by(self, others: &[Self]) -> Self {
        let mut spans = Vec::new();
        for other in others {
            other.collect_spans(&mut spans);
        }
        self.with_influences(&spans)
    }

    pub(super) fn with_influences(mut self, more: &[Span]) -> Self {
        if !more.is_empty() {
            let mut spans = [&self.influences, more].concat();
            spans.sort();
            spans.dedup();
            self.influences = spans.into();
        }
        self
    }

    /// Adds the places of all the literals that this value is made of or computed from.
    pub(super) fn collect_spans(&self, spans: &mut Vec<Span>) {
        spans.extend(self.origin.as_ref().map(|origin| origin.span));
        spans.extend(self.influences.iter());
        if let Kind::Template(pieces) = &self.kind {
            for piece in pieces.iter() {
                if let Piece::Literal(_, Some((span, _))) = piece {
                    spans.push(*span);
                }
            }
        }
        for part in self.parts() {
            part.collect_spans(spans);
        }
    }

    /// Returns whether this value, or any at any depth within it, passes a test.
    pub(super) fn has_part(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.has_part(test))
    }

    /// Converts a list to a set, whose strings or numbers are sorted and occur once.
    pub(super) fn to_set(&self) -> Option<Self> {
        let mut items = self.items()?.to_vec();
        if items.iter().all(|item| item.known_text().is_some()) {
            let as_number =
                |item: &Self| matches!(item.kind, Kind::Number(_)).then(|| item.number());
            items.sort_by(|a, b| {
                as_number(a)
                    .partial_cmp(&as_number(b))
                    .unwrap_or(Ordering::Equal)
                    .then_with(|| a.partial_text().cmp(&b.partial_text()))
            });
            items.dedup_by_key(|item| item.partial_text());
        }
        Some(Self {
            is_set: true,
            ..self.with_kind(Kind::List(items.into()))
        })
    }

    /// Returns the values directly within this one.
    pub(super) fn parts(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::Encoded(inner) => vec![inner],
            Kind::List(items) => items.iter().collect(),
            Kind::Object(entries) => entries.iter().map(|(_, value)| value).collect(),
            Kind::Template(pieces) => pieces
                .iter()
                .filter_map(|piece| match piece {
                    Piece::Inserted(value, _) => Some(value),
                    Piece::Literal(..) => None,
                })
                .collect(),
            _ => Vec::new(),
        }
    }

    pub(super) fn items(&self) -> Option<&[Self]> {
        match &self.kind {
            Kind::List(items) => Some(items),
            _ => None,
        }
    }

    pub(super) fn entries(&self) -> Option<&[(Rc<str>, Self)]> {
        match &self.kind {
            Kind::Object(entries) => Some(entries),
            _ => None,
        }
    }

    /// Returns the value of a key, even if that is null.
    pub(super) fn entry(&self, key: &str) -> Option<&Self> {
        let (_, value) = self.entries()?.iter().rfind(|(name, _)| **name == *key)?;
        Some(value)
    }

    /// Returns the value of a key, unless that is null.
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key)
            .filter(|value| !matches!(value.kind, Kind::Null))
    }

    /// Returns the key and the value of each element, as `for` and `for_each` go through them.
    pub(super) fn elements(&self) -> Option<Vec<(Self, Self)>> {
        let inherit = |value: &Self| value.clone().with_influences(&self.influences);
        if let Some(items) = self.items() {
            let index = |index: usize| Kind::Number(index as f64).into();
            return Some(
                items
                    .iter()
                    .enumerate()
                    .map(|(at, item)| {
                        (
                            if self.is_set {
                                inherit(item)
                            } else {
                                index(at)
                            },
                            inherit(item),
                        )
                    })
                    .collect(),
            );
        }
        let mut entries = Vec::from_iter(self.entries()?);
        entries.sort_by_key(|(key, _)| key);
        Some(
            entries
                .into_iter()
                .map(|(key, value)| (Self::text(key), inherit(value)))
                .collect(),
        )
    }

    /// Says why the value is not known, in a clause. A list or an object counts as known, whatever is
    /// in it.
    pub(super) fn why_unknown(&self) -> Option<Rc<str>> {
        match &self.kind {
            Kind::Unknown(reason) => Some(reason.clone()),
            Kind::Reference(address) => {
                Some(format!("{address} is known only once it is applied").into())
            }
            Kind::Missing => Some("it refers to a key that does not exist".into()),
            Kind::Template(_) => self.parts().into_iter().find_map(Self::why_unknown),
            _ => None,
        }
    }

    /// Returns the value as a string, with a mark in place of each part that is not known.
    pub(super) fn partial_text(&self) -> String {
        match &self.kind {
            Kind::Bool(truth) => truth.to_string(),
            Kind::Number(number) => number.to_string(),
            Kind::Text(text) => text.to_string(),
            Kind::Template(pieces) => pieces
                .iter()
                .map(|piece| match piece {
                    Piece::Literal(text, _) => text.to_string(),
                    Piece::Inserted(value, _) => value.partial_text(),
                })
                .collect(),
            _ => UNKNOWN_TEXT.into(),
        }
    }

    /// Returns the value as a string, if it is one or converts to one, and is wholly known.
    pub(super) fn known_text(&self) -> Option<String> {
        Some(self.partial_text()).filter(|text| !text.contains(UNKNOWN_TEXT))
    }

    pub(super) fn number(&self) -> Option<f64> {
        self.known_text()?
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    }

    pub(super) fn truth(&self) -> Option<bool> {
        self.known_text()?.parse().ok()
    }

    /// Converts a number or a truth value to a string, and leaves any other value as it is.
    pub(super) fn stringified(&self) -> Self {
        match self.kind {
            Kind::Number(_) | Kind::Bool(_) => {
                self.with_kind(Kind::Text(self.partial_text().into()))
            }
            _ => self.clone(),
        }
    }

    /// Converts a string to a number if it is one, and leaves any other value as it is.
    pub(super) fn numeric(&self) -> Self {
        match self.number() {
            Some(number) => self.with_kind(Kind::Number(number)),
            None => self.clone(),
        }
    }
}
