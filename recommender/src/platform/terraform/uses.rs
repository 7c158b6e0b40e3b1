//! The record of everything that each literal of a configuration goes into.

use std::{collections::BTreeMap, rc::Rc};

use super::value::{Kind, Span, Value};

#[derive(Default)]
pub(super) struct Uses {
    /// For each literal, the address of the resource for every place that has it as its value.
    as_value: BTreeMap<Span, Vec<Rc<str>>>,
    /// The text from which something has been computed, with the address of one such resource.
    as_operand: BTreeMap<Span, Rc<str>>,
}

impl Uses {
    pub(super) fn add(&mut self, address: &str, value: &Value) {
        self.add_value(&address.into(), value);
    }

    fn add_value(&mut self, address: &Rc<str>, value: &Value) {
        let mut operands = value.influences.to_vec();
        if matches!(value.kind, Kind::Template(_) | Kind::Encoded(_)) {
            value.collect_spans(&mut operands);
        } else {
            if let Some(origin) = &value.origin {
                self.as_value
                    .entry(origin.span)
                    .or_default()
                    .push(address.clone());
            }
            for part in value.parts() {
                self.add_value(address, part);
            }
        }
        self.as_operand
            .extend(operands.into_iter().map(|span| (span, address.clone())));
    }

    /// Returns the address of a resource in which an edit of `literal` would change something else
    /// than the `intended` number of places in the resource `own`.
    pub(super) fn other_user(&self, literal: Span, own: &str, intended: usize) -> Option<&str> {
        let users = self
            .as_value
            .get(&literal)
            .map(Vec::as_slice)
            .unwrap_or_default();
        let stranger = users.iter().find(|user| ***user != *own);
        let mut operands = self.as_operand.range(
            Span::new(literal.file, 0..0)..=Span {
                end: usize::MAX,
                ..literal
            },
        );
        let computed = || {
            operands
                .find(|(span, _)| span.contains(literal))
                .map(|(_, user)| user)
        };
        stranger
            .or(users.get(intended))
            .or_else(computed)
            .map(|user| &**user)
    }
}
