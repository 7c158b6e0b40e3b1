//! Evaluates quoted strings, heredocs and template files into their pieces.

use hcl_edit::template::{Directive, Element, StringTemplate, Template};

use super::{
    expression::Scope,
    sources::Source,
    value::{Kind, Notation, Piece, Span, Value},
};
use crate::document::hcl;

/// The pieces of a template so far, and the values that have chosen among its branches.
#[derive(Default)]
struct Rendering {
    pieces: Vec<Piece>,
    choices: Vec<Value>,
    /// Whether an `if` or a `for` could not be evaluated.
    is_uncertain: bool,
}

impl Rendering {
    fn into_value(mut self) -> Value {
        let text = Value::from(Kind::Template(self.pieces.into()));
        if self.is_uncertain {
            self.choices.push(text);
            return Value::unknown_from(
                "a directive in its template cannot be evaluated",
                &self.choices,
            );
        }
        text.influenced_by(&self.choices)
    }
}

impl Scope<'_> {
    pub(super) fn quoted_template(&self, template: &StringTemplate) -> Value {
        // A string that is nothing but one interpolation has that value, with its type.
        if let Some(Element::Interpolation(only)) = template.as_single_element() {
            return self.evaluate(&only.expr);
        }
        let mut rendering = Rendering::default();
        self.render(template.iter(), false, &mut rendering);
        rendering.into_value()
    }

    /// Evaluates a heredoc or a file, whose literal text needs no escapes and so can be edited.
    pub(super) fn raw_template(&self, template: &Template) -> Value {
        let mut rendering = Rendering::default();
        self.render(template.iter(), true, &mut rendering);
        rendering.into_value()
    }

    /// Fills in a template file with `variables`, which are all that it can refer to.
    pub(super) fn template_file(&self, source: &Source, variables: &Value) -> Value {
        let template = match hcl::parse_template(source.text()) {
            Ok(template) => template,
            Err(problem) => {
                return Value::unknown_from(
                    &format!("{} is {problem}", source.file.name),
                    std::slice::from_ref(variables),
                );
            }
        };
        let Some(elements) = variables.elements() else {
            let whole = whole_file(source);
            return Value::unknown_from("its variables are not known", &[variables.clone(), whole]);
        };
        let scope = Scope {
            module: self.module,
            file: source.file.id,
            bindings: elements
                .into_iter()
                .map(|(name, value)| (name.partial_text().into(), value))
                .collect(),
        };
        scope.raw_template(&template)
    }

    fn render<'e>(
        &self,
        elements: impl Iterator<Item = &'e Element>,
        is_raw: bool,
        rendering: &mut Rendering,
    ) {
        for element in elements {
            let span = self.span(element);
            match element {
                Element::Literal(text) => {
                    let raw = self.module.sources.get(self.file).text().get(span.range());
                    let piece = match raw {
                        Some(raw) if is_raw => {
                            Piece::Literal(raw.into(), Some((span, Notation::JsonTemplate)))
                        }
                        _ => Piece::Literal(text.as_str().into(), None),
                    };
                    if !self.module.budget.allows_text(text.len()) {
                        return;
                    }
                    rendering.pieces.push(piece);
                }
                Element::Interpolation(inserted) => {
                    rendering
                        .pieces
                        .push(Piece::Inserted(self.evaluate(&inserted.expr), span));
                }
                Element::Directive(directive) => {
                    self.render_directive(directive, is_raw, rendering)
                }
            }
        }
    }

    fn render_directive(&self, directive: &Directive, is_raw: bool, rendering: &mut Rendering) {
        match directive {
            Directive::If(choice) => {
                let condition = self.evaluate(&choice.if_expr.cond_expr);
                let truth = condition.truth();
                rendering.choices.push(condition);
                rendering.is_uncertain |= truth.is_none();
                if truth != Some(false) {
                    self.render(choice.if_expr.template.iter(), is_raw, rendering);
                }
                if let Some(otherwise) = &choice.else_expr
                    && truth != Some(true)
                {
                    self.render(otherwise.template.iter(), is_raw, rendering);
                }
            }
            Directive::For(repetition) => {
                let head = &repetition.for_expr;
                let collection = self.evaluate(&head.collection_expr);
                let key_name = head.key_var.as_ref().map(|name| name.as_str());
                let rounds = self.rounds(&collection, key_name, head.value_var.as_str());
                if rounds.is_err() {
                    rendering.is_uncertain = true;
                    rendering.choices.push(collection);
                }
                for scope in rounds.unwrap_or_else(|round| vec![round]) {
                    scope.render(head.template.iter(), is_raw, rendering);
                }
            }
        }
    }
}

/// Returns a file's text as `file` reads it, with nothing filled in.
pub(super) fn whole_file(source: &Source) -> Value {
    let place = (
        Span::new(source.file.id, 0..source.text().len()),
        Notation::Json,
    );
    Kind::Template([Piece::Literal(source.text().into(), Some(place))].into()).into()
}
