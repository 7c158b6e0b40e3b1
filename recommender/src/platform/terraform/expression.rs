//! Evaluates an expression as far as the files show its value. Whatever depends on the cloud's
//! state, or on a function that is not modelled here, is unknown and never guessed.

use std::{collections::BTreeMap, rc::Rc};

use hcl_edit::{
    Span as HasSpan,
    expr::{
        BinaryOp, BinaryOperator, Expression, ForExpr, Object, ObjectKey, Traversal,
        TraversalOperator, UnaryOperator,
    },
};

use super::{
    module::Module,
    value::{Kind, Notation, Origin, Span, Value},
};
use crate::platform::FileId;

/// The place of an expression, which decides what its names stand for.
#[derive(Clone)]
pub(super) struct Scope<'a> {
    pub(super) module: &'a Module<'a>,
    pub(super) file: FileId,
    /// The names that `for`, `for_each`, `count` or a template's caller have given values.
    pub(super) bindings: Vec<(Rc<str>, Value)>,
}

impl Scope<'_> {
    pub(super) fn with(&self, name: &str, value: Value) -> Self {
        let mut scope = self.clone();
        scope.bindings.push((name.into(), value));
        scope
    }

    pub(super) fn span(&self, item: &impl HasSpan) -> Span {
        Span::new(self.file, item.span().unwrap_or_default())
    }

    pub(super) fn evaluate(&self, expression: &Expression) -> Value {
        self.module.budget.spend(|| self.compute(expression))
    }

    /// Evaluates an item of a list, or the value of a key.
    pub(super) fn evaluate_member(&self, expression: &Expression) -> Value {
        self.evaluate(expression).used_at(self.span(expression))
    }

    fn compute(&self, expression: &Expression) -> Value {
        let origin = Origin::new(self.span(expression), Notation::Hcl);
        let literal = |kind: Kind| Value::from(kind).written_at(origin.clone());
        match expression {
            Expression::Null(_) => literal(Kind::Null),
            Expression::Bool(truth) => literal(Kind::Bool(*truth.value())),
            Expression::Number(number) => {
                literal(Kind::Number(number.value().as_f64().unwrap_or(0.0)))
            }
            Expression::String(text) => literal(Kind::Text(text.as_str().into())),
            Expression::Array(array) => {
                let ranges = Vec::from_iter(array.iter().map(|item| self.span(item).range()));
                let items = array.iter().map(|item| self.evaluate_member(item));
                Value::list(items).written_at(origin.with_items(&ranges))
            }
            Expression::Object(object) => self.object(object, origin),
            Expression::StringTemplate(template) => self.quoted_template(template),
            Expression::HeredocTemplate(heredoc) => self.raw_template(&heredoc.template),
            Expression::Parenthesis(inner) => self.evaluate(inner.inner()),
            Expression::Variable(name) => self.root_name(name.as_str(), &[]).0,
            Expression::Traversal(traversal) => self.traversal(traversal),
            Expression::FuncCall(call) => self.call(call),
            Expression::ForExpr(for_expression) => self.for_expression(for_expression),
            Expression::Conditional(choice) => {
                let condition = self.evaluate(&choice.cond_expr);
                match condition.truth() {
                    Some(true) => self.evaluate(&choice.true_expr).influenced_by(&[condition]),
                    Some(false) => self
                        .evaluate(&choice.false_expr)
                        .influenced_by(&[condition]),
                    None => {
                        let (first, second) = (
                            self.evaluate(&choice.true_expr),
                            self.evaluate(&choice.false_expr),
                        );
                        Value::unknown_from(
                            "its condition is not known",
                            &[condition, first, second],
                        )
                    }
                }
            }
            Expression::UnaryOp(operation) => {
                let operand = self.evaluate(&operation.expr);
                let result = match operation.operator.value() {
                    UnaryOperator::Neg => operand.number().map(|number| Kind::Number(-number)),
                    UnaryOperator::Not => operand.truth().map(|truth| Kind::Bool(!truth)),
                };
                computed(result, &[operand])
            }
            Expression::BinaryOp(operation) => self.binary(operation, origin),
        }
    }

    fn object(&self, object: &Object, origin: Origin) -> Value {
        let (mut entries, mut ranges, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        let mut are_keys_known = true;
        for (key, value) in object.iter() {
            ranges.push(self.span(key).start..self.span(value.expr()).end);
            let name = match key {
                ObjectKey::Ident(name) => Value::text(name.as_str()),
                ObjectKey::Expression(name) => self.evaluate(name),
            };
            are_keys_known &= name.known_text().is_some();
            entries.push((name.partial_text(), self.evaluate_member(value.expr())));
            keys.push(name);
        }
        let object = Value::object(entries).written_at(origin.with_items(&ranges));
        if are_keys_known {
            return object;
        }
        keys.push(object);
        Value::unknown_from("one of its keys is not known", &keys)
    }

    fn binary(&self, operation: &BinaryOp, origin: Origin) -> Value {
        let operands = [
            self.evaluate(&operation.lhs_expr),
            self.evaluate(&operation.rhs_expr),
        ];
        let result = apply_operator(*operation.operator.value(), &operands[0], &operands[1]);
        // Arithmetic on literals alone, such as `32 * 1024`, can be replaced as a whole.
        let is_written_here = |operand: &Value| {
            operand
                .origin
                .as_ref()
                .is_some_and(|it| origin.span.contains(it.span))
                && operand.influences.is_empty()
        };
        match result {
            Some(number @ Kind::Number(_)) if operands.iter().all(is_written_here) => {
                Value::from(number).written_at(origin)
            }
            result => computed(result, &operands),
        }
    }

    /// Returns the value of the name with which a traversal starts, and how many of the `attributes`
    /// that follow it belong to that name.
    fn root_name(&self, name: &str, attributes: &[&str]) -> (Value, usize) {
        if let Some((_, value)) = self.bindings.iter().rfind(|(bound, _)| **bound == *name) {
            return (value.clone(), 0);
        }
        match (name, attributes) {
            ("var", [variable, ..]) => (self.module.variable(variable), 1),
            ("local", [local, ..]) => (self.module.local(local), 1),
            ("path", ["module", ..]) => (Value::text(&self.module.folder.to_string_lossy()), 1),
            ("path", [_, ..]) => (Value::text(&self.module.root.to_string_lossy()), 1),
            ("data", ["template_file", label, "rendered", ..]) => {
                (self.module.template_file(label), 3)
            }
            _ => (
                Kind::Reference(format!("{}{name}", self.module.prefix).into()).into(),
                0,
            ),
        }
    }

    fn traversal(&self, traversal: &Traversal) -> Value {
        let operators = Vec::from_iter(traversal.operators.iter().map(|operator| operator.value()));
        let (start, used) = match &traversal.expr {
            Expression::Variable(name) => {
                let attributes = operators.iter().map_while(|operator| match operator {
                    TraversalOperator::GetAttr(attribute) => Some(attribute.as_str()),
                    _ => None,
                });
                self.root_name(name.as_str(), &Vec::from_iter(attributes))
            }
            other => (self.evaluate(other), 0),
        };
        let mut value = start;
        for operator in &operators[used..] {
            value = match (operator, &value.kind) {
                (TraversalOperator::GetAttr(name), Kind::Reference(address)) => {
                    Kind::Reference(format!("{address}.{}", name.as_str()).into()).into()
                }
                (TraversalOperator::GetAttr(name), _) => index(&value, &Value::text(name.as_str())),
                (TraversalOperator::Index(key), _) => index(&value, &self.evaluate(key)),
                (TraversalOperator::LegacyIndex(position), _) => {
                    index(&value, &Kind::Number(*position.value() as f64).into())
                }
                _ => Value::unknown_from("snugfit does not evaluate [*]", &[value]),
            };
        }
        value
    }

    /// Returns the scope of each round of a loop. If the collection is not known, the error is the
    /// scope of one round whose element is not known either.
    pub(super) fn rounds(
        &self,
        collection: &Value,
        key_name: Option<&str>,
        value_name: &str,
    ) -> Result<Vec<Self>, Self> {
        let round = |(key, value)| match key_name {
            Some(key_name) => self.with(key_name, key).with(value_name, value),
            None => self.with(value_name, value),
        };
        match collection.elements() {
            Some(elements) => Ok(elements.into_iter().map(round).collect()),
            None => {
                let element = Value::unknown_from(
                    "it loops over something else than a collection",
                    std::slice::from_ref(collection),
                );
                Err(round((element.clone(), element)))
            }
        }
    }

    fn for_expression(&self, expression: &ForExpr) -> Value {
        let intro = &expression.intro;
        let collection = self.evaluate(&intro.collection_expr);
        let key_name = intro.key_var.as_ref().map(|name| name.as_str());
        let (rounds, mut is_known) =
            match self.rounds(&collection, key_name, intro.value_var.as_str()) {
                Ok(rounds) => (rounds, !expression.grouping),
                Err(round) => (vec![round], false),
            };
        let (mut entries, mut items, mut choices) = (BTreeMap::new(), Vec::new(), Vec::new());
        for scope in rounds {
            // What has chosen an item goes with that item, or each would carry all the others' causes.
            let mut causes = Vec::new();
            if let Some(filter) = &expression.cond {
                let condition = scope.evaluate(&filter.expr);
                let truth = condition.truth();
                is_known &= truth.is_some();
                if truth == Some(false) {
                    choices.push(condition);
                    continue;
                }
                causes.push(condition);
            }
            let mut value = scope
                .evaluate(&expression.value_expr)
                .influenced_by(&causes);
            if let Some(key) = &expression.key_expr {
                let key = scope.evaluate(key);
                is_known &= key.known_text().is_some();
                value = value.influenced_by(std::slice::from_ref(&key));
                entries.insert(key.partial_text(), value.clone());
            }
            items.push(value);
        }
        if !is_known {
            choices.extend(items);
            choices.push(collection);
            return Value::unknown_from("its loop cannot be evaluated", &choices);
        }
        match expression.key_expr {
            Some(_) => Value::object(entries).influenced_by(&choices),
            None => Value::list(items).influenced_by(&choices),
        }
    }
}

/// Returns the result of an operation, which is unknown if it is `None`.
pub(super) fn computed(result: Option<Kind>, operands: &[Value]) -> Value {
    match result {
        Some(kind) => Value::from(kind).influenced_by(operands),
        None => Value::unknown_from("its operands are not of the expected types", operands),
    }
}

/// Returns the item or the entry of a collection.
pub(super) fn index(collection: &Value, key: &Value) -> Value {
    let found = match (&collection.kind, key.known_text()) {
        (Kind::Object(_), Some(name)) => collection.entry(&name),
        (Kind::List(items), Some(position)) => {
            position.parse().ok().and_then(|at: usize| items.get(at))
        }
        (Kind::Reference(address), Some(_)) => {
            return Kind::Reference(format!("{address}{}", instance_key(key)).into()).into();
        }
        (Kind::Null | Kind::Missing, _) => None,
        _ => {
            return Value::unknown_from(
                "it indexes something else than a collection",
                &[collection.clone(), key.clone()],
            );
        }
    };
    let value = found.cloned().unwrap_or(Kind::Missing.into());
    value
        .with_influences(&collection.influences)
        .influenced_by(std::slice::from_ref(key))
}

/// Returns the part of an address that names one instance of a resource, as in `["a"]` or `[0]`.
pub(super) fn instance_key(key: &Value) -> String {
    match key.kind {
        Kind::Number(number) => format!("[{number}]"),
        _ => format!("[{:?}]", key.partial_text()),
    }
}

fn apply_operator(operator: BinaryOperator, left: &Value, right: &Value) -> Option<Kind> {
    let numbers = || left.number().zip(right.number());
    let compare = |test: fn(&f64, &f64) -> bool| numbers().map(|(a, b)| Kind::Bool(test(&a, &b)));
    let calculate = |formula: fn(f64, f64) -> f64| {
        let result = numbers().map(|(a, b)| formula(a, b));
        result.filter(|number| number.is_finite()).map(Kind::Number)
    };
    match operator {
        BinaryOperator::Eq => are_equal(left, right).map(Kind::Bool),
        BinaryOperator::NotEq => are_equal(left, right).map(|equal| Kind::Bool(!equal)),
        BinaryOperator::And => Some(Kind::Bool(left.truth()? && right.truth()?)),
        BinaryOperator::Or => Some(Kind::Bool(left.truth()? || right.truth()?)),
        BinaryOperator::Less => compare(f64::lt),
        BinaryOperator::LessEq => compare(f64::le),
        BinaryOperator::Greater => compare(f64::gt),
        BinaryOperator::GreaterEq => compare(f64::ge),
        BinaryOperator::Plus => calculate(|a, b| a + b),
        BinaryOperator::Minus => calculate(|a, b| a - b),
        BinaryOperator::Mul => calculate(|a, b| a * b),
        BinaryOperator::Div => calculate(|a, b| a / b),
        BinaryOperator::Mod => calculate(|a, b| a % b),
    }
}

/// Compares two values. Returns `None` if the result is not known.
pub(super) fn are_equal(left: &Value, right: &Value) -> Option<bool> {
    if left.why_unknown().is_some() || right.why_unknown().is_some() {
        return None;
    }
    let is_string = |value: &Value| matches!(value.kind, Kind::Text(_) | Kind::Template(_));
    match (&left.kind, &right.kind) {
        (Kind::Null, other) | (other, Kind::Null) => Some(matches!(other, Kind::Null)),
        _ if left.known_text()? != right.known_text()? => Some(false),
        // A type constraint that is not evaluated here may have converted one of the two.
        _ => (is_string(left) == is_string(right)).then_some(true),
    }
}
