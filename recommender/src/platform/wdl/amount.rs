//! This module follows a task's `memory` or `cpu` to the literal that decides it.

use std::ops::Range;

use snugfit_engine::resource::{Setting, Value};
use snugfit_proto::{Bytes, MilliCpu};

use super::{
    lexer::{Kind, Token, tokenize},
    syntax::{Call, Task},
};
use crate::platform::step_code;

/// A request is followed through at most this many variables.
const MAX_VARIABLES: usize = 8;

/// A task's memory or CPUs, and the way to change them.
pub(super) struct Amount<T> {
    pub(super) setting: Setting<T>,
    pub(super) place: Place,
}

pub(super) enum Place {
    /// The task does not have the attribute.
    Missing,
    Literal(Literal),
    /// The value has to be set by hand, for this reason.
    Elsewhere(String),
}

pub(super) struct Literal {
    pub(super) line: usize,
    pub(super) range: Range<usize>,
    /// The variable whose value the literal is, or else the attribute.
    pub(super) name: String,
    pub(super) is_in_variable: bool,
    /// The unit of a size, as the file spells it.
    pub(super) unit: String,
    /// Whether the unit is a part of the literal, so that it can be changed.
    pub(super) holds_unit: bool,
    number: f64,
}

impl Literal {
    pub(super) fn whole_number(
        attribute: &str,
        line: usize,
        range: Range<usize>,
        number: u32,
    ) -> Self {
        Self {
            line,
            range,
            name: attribute.into(),
            is_in_variable: false,
            unit: String::new(),
            holds_unit: false,
            number: number.into(),
        }
    }

    /// Returns the size of the unit. The specification's GB is 10⁹ bytes and Cromwell's is 2³⁰, so
    /// the caller chooses the `base` of such a unit.
    pub(super) fn unit_size(&self, base: u64) -> Option<Bytes> {
        let unit = self.unit.to_ascii_uppercase();
        let prefix = unit.strip_suffix('B').unwrap_or(&unit);
        let (prefix, base) = prefix
            .strip_suffix('I')
            .map_or((prefix, base), |it| (it, 1024));
        let power = ["", "K", "M", "G", "T"]
            .iter()
            .position(|it| *it == prefix)?;
        Some(Bytes(base.pow(power as u32)))
    }

    pub(super) fn size(&self, base: u64) -> Option<Bytes> {
        Some(self.unit_size(base)?.scaled(self.number))
    }
}

/// Parses a size such as `3 GB` as Cromwell does.
pub(super) fn cromwell_size(text: &str) -> Option<Bytes> {
    let token = Token {
        kind: Kind::Text,
        text,
        line: 1,
        column: 0,
    };
    literal(&token, "")?.size(1024)
}

/// Returns the task's memory by the specification, which is the least that any engine gives it.
pub(super) fn memory(task: &Task<'_>, calls: &[&Call<'_>]) -> Amount<Bytes> {
    find(task, calls, "memory", false, |literal| literal.size(1000))
}

/// A variable that also gives the command its number of threads may be edited, since the two belong
/// together.
pub(super) fn cpus(task: &Task<'_>, calls: &[&Call<'_>]) -> Amount<MilliCpu> {
    let read = |literal: &Literal| literal.unit.is_empty().then(|| literal.number.into());
    let amount = find(task, calls, "cpu", true, read);
    Amount {
        setting: amount.setting.or_default(MilliCpu::cpus(1)),
        ..amount
    }
}

fn find<T>(
    task: &Task<'_>,
    calls: &[&Call<'_>],
    attribute: &str,
    may_reach_command: bool,
    read: impl Fn(&Literal) -> Option<T>,
) -> Amount<T> {
    let Some(binding) = task.attributes.iter().find(|it| it.name.text == attribute) else {
        return Amount {
            setting: Setting::unset(task.section.map_or(task.line, |brace| brace.line)),
            place: Place::Missing,
        };
    };
    let line = binding.name.line;
    let elsewhere = |value, reason| Amount {
        setting: Setting { value, line },
        place: Place::Elsewhere(reason),
    };
    let mut variables = Vec::new();
    let literal = follow(task, &binding.value, attribute, &mut variables);
    for variable in &variables {
        if let Some(call) = calls
            .iter()
            .find(|call| call.inputs.contains(&variable.as_str()))
        {
            let reason = format!("the call {}.{} sets {variable}", call.workflow, call.name);
            return elsewhere(Value::Placeholder, reason);
        }
    }
    let Some((value, literal)) = literal.and_then(|it| Some((read(&it)?, it))) else {
        return elsewhere(Value::Placeholder, format!("{attribute} is computed"));
    };
    // Cromwell tells a command its memory in a variable, and WDL 1.2 tells it all of its request.
    let from_engine = format!("task.{attribute}");
    let reads_request = |text: &str| {
        text.contains(&from_engine) || attribute == "memory" && text.contains("MEM_SIZE")
    };
    if task
        .command
        .is_some_and(|command| reads_request(command.text))
    {
        return elsewhere(
            Value::Written(value),
            format!("the command reads its {attribute}"),
        );
    }
    for variable in &variables {
        let in_command = task.command.iter().any(|command| {
            let forms = [format!("~{{{variable}}}"), format!("${{{variable}}}")];
            let passed_on: usize = forms
                .iter()
                .map(|it| command.text.matches(it).count())
                .sum();
            let is_only_passed_on = passed_on == uses(command, variable)
                && !forms
                    .iter()
                    .any(|form| step_code::computes_with(command.text, form, &[form]));
            uses(command, variable) > 0 && !(may_reach_command && is_only_passed_on)
        });
        let in_code: usize = task.code.iter().map(|token| uses(token, variable)).sum();
        // The declaration and the request account for two, and an attribute may have the same name.
        let as_key = task
            .attributes
            .iter()
            .filter(|it| it.name.is(variable))
            .count();
        if in_code > 2 + as_key || in_command {
            let reason = format!("{variable} also decides something other than the {attribute}");
            return elsewhere(Value::Written(value), reason);
        }
    }
    Amount {
        setting: Setting {
            value: Value::Written(value),
            line,
        },
        place: Place::Literal(Literal {
            is_in_variable: !variables.is_empty(),
            ..literal
        }),
    }
}

/// Returns how often a token refers to a variable.
fn uses(token: &Token<'_>, variable: &str) -> usize {
    match token.kind {
        Kind::Text | Kind::Block => {
            let placeholders = token
                .text
                .split("~{")
                .skip(1)
                .chain(token.text.split("${").skip(1));
            let expressions = placeholders.filter_map(|rest| rest.split('}').next());
            let words =
                expressions.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_'));
            words.filter(|word| *word == variable).count()
        }
        _ => usize::from(token.is(variable)),
    }
}

/// Returns the literal that an expression passes on, and collects the variables on the way to it.
fn follow(
    task: &Task<'_>,
    expression: &[Token<'_>],
    name: &str,
    variables: &mut Vec<String>,
) -> Option<Literal> {
    let with_unit = |number: Option<Literal>, unit: &str| {
        let number = number.filter(|number| number.unit.is_empty())?;
        Some(Literal {
            unit: unit.trim().into(),
            ..number
        })
    };
    let declaration = |name: &str| task.declarations.iter().find(|it| it.name.text == name);
    match expression {
        _ if variables.len() > MAX_VARIABLES => None,
        [variable] if variable.kind == Kind::Word => {
            variables.push(variable.text.into());
            follow(
                task,
                &declaration(variable.text)?.value,
                variable.text,
                variables,
            )
        }
        [text] if text.text.starts_with("~{") || text.text.starts_with("${") => {
            let (inner, unit) = text.text[2..].split_once('}')?;
            let inner = tokenize(inner, text.line, text.column + 2).ok()?;
            let found = follow(task, &inner, name, variables);
            if unit.is_empty() {
                found
            } else {
                with_unit(found, unit)
            }
        }
        [token] => literal(token, name),
        [number @ .., plus, unit] if plus.is("+") && unit.kind == Kind::Text => {
            // Only one unit is taken off, so that a long sum cannot nest the calls deeply.
            let is_sum = number.iter().any(|token| token.is("+"));
            with_unit(
                if is_sum {
                    None
                } else {
                    follow(task, number, name, variables)
                },
                unit.text,
            )
        }
        // `select_first([INPUT, DEFAULT])` is the usual way to give an optional input a default.
        [function, _, _, input, comma, default, _, _]
            if function.is("select_first") && comma.is(",") =>
        {
            if declaration(input.text).is_some() {
                return follow(task, &[*input], name, variables);
            }
            variables.push(input.text.into());
            follow(task, &[*default], input.text, variables)
        }
        _ => None,
    }
}

fn literal(token: &Token<'_>, name: &str) -> Option<Literal> {
    let unit_start = token
        .text
        .trim_end()
        .trim_end_matches(char::is_alphabetic)
        .len();
    let (number, unit) = token.text.split_at(unit_start);
    let is_literal = matches!(token.kind, Kind::Number | Kind::Text) && !token.text.contains('\n');
    let number = number
        .trim()
        .parse()
        .ok()
        .filter(|it| (0.0..1e18).contains(it))?;
    is_literal.then(|| Literal {
        line: token.line,
        range: token.column..token.column + token.text.len(),
        name: name.into(),
        is_in_variable: false,
        unit: unit.trim().into(),
        holds_unit: !unit.is_empty(),
        number,
    })
}
