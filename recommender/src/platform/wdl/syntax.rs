//! This module finds a file's tasks and calls. It keeps an expression as its tokens, and ignores
//! all that has no bearing on a request.

use super::lexer::{Kind, Token, tokenize};
use crate::document::Problem;

pub(super) struct Outline<'a> {
    pub(super) tasks: Vec<Task<'a>>,
    pub(super) calls: Vec<Call<'a>>,
}

pub(super) struct Task<'a> {
    pub(super) name: &'a str,
    pub(super) line: usize,
    pub(super) command: Option<Token<'a>>,
    /// The brace that opens the section `runtime` or `requirements`.
    pub(super) section: Option<Token<'a>>,
    pub(super) attributes: Vec<Binding<'a>>,
    /// The inputs and private variables that have a value.
    pub(super) declarations: Vec<Binding<'a>>,
    /// The tokens of the task, apart from its command and its descriptions.
    pub(super) code: Vec<Token<'a>>,
}

/// A name, and the expression that is its value.
pub(super) struct Binding<'a> {
    pub(super) name: Token<'a>,
    pub(super) value: Vec<Token<'a>>,
}

pub(super) struct Call<'a> {
    pub(super) workflow: &'a str,
    pub(super) task: &'a str,
    /// Whether the task is named as a part of an imported file.
    pub(super) has_namespace: bool,
    /// The call's alias, or else the task's name.
    pub(super) name: &'a str,
    /// The task's inputs that the call sets.
    pub(super) inputs: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, Problem> {
        let tokens = tokenize(text.trim_start_matches('\u{feff}'), 1, 0)?;
        let (mut tasks, mut calls) = (Vec::new(), Vec::new());
        let mut rest = &tokens[..];
        while let [keyword, after @ ..] = rest {
            rest = after;
            if let [name, brace, ..] = after
                && name.kind == Kind::Word
                && brace.is("{")
            {
                let body;
                (body, rest) = split_group(&after[1..])?;
                if keyword.is("task") {
                    tasks.push(Task::parse(name, body)?);
                } else if keyword.is("workflow") {
                    calls.extend(calls_in(name.text, body)?);
                }
            }
        }
        Ok(Self { tasks, calls })
    }

    pub(super) fn defines(&self, task: &str) -> bool {
        self.tasks.iter().any(|own| own.name == task)
    }
}

impl<'a> Task<'a> {
    fn parse(name: &Token<'a>, mut rest: &[Token<'a>]) -> Result<Self, Problem> {
        let mut task = Self {
            name: name.text,
            line: name.line,
            command: None,
            section: None,
            attributes: Vec::new(),
            declarations: Vec::new(),
            code: Vec::new(),
        };
        let mut private = Vec::new();
        while let [first, after @ ..] = rest {
            let is_section = SECTIONS.iter().any(|name| first.is(name));
            match after.first() {
                Some(command) if first.is("command") && command.kind == Kind::Block => {
                    task.command = Some(*command);
                    rest = &after[1..];
                }
                Some(brace) if is_section && brace.is("{") => {
                    let body;
                    (body, rest) = split_group(after)?;
                    match first.text {
                        "meta" | "parameter_meta" => continue,
                        "input" => task.declarations.extend(bindings(body, "=")),
                        "runtime" | "requirements" => {
                            task.section = Some(*brace);
                            task.attributes.extend(bindings(body, ":"));
                        }
                        _ => {}
                    }
                    task.code.extend(body);
                }
                _ => {
                    private.push(*first);
                    rest = after;
                }
            }
        }
        task.declarations.extend(bindings(&private, "="));
        task.code.extend(private);
        Ok(task)
    }
}

const SECTIONS: [&str; 7] = [
    "input",
    "output",
    "runtime",
    "requirements",
    "hints",
    "meta",
    "parameter_meta",
];

fn depth_change(token: &Token<'_>) -> isize {
    let is_any = |marks: [&str; 3]| isize::from(marks.iter().any(|mark| token.is(mark)));
    is_any(["{", "[", "("]) - is_any(["}", "]", ")"])
}

/// Splits tokens that begin with a bracket into what it encloses and what follows.
fn split_group<'t, 'a>(
    tokens: &'t [Token<'a>],
) -> Result<(&'t [Token<'a>], &'t [Token<'a>]), Problem> {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate() {
        depth += depth_change(token);
        if depth == 0 {
            return Ok((&tokens[1..index], &tokens[index + 1..]));
        }
    }
    Err(Problem::at(tokens[0].line, "this brace is not closed"))
}

/// Returns each `NAME SIGN EXPRESSION` among the tokens.
fn bindings<'a>(mut rest: &[Token<'a>], sign: &str) -> Vec<Binding<'a>> {
    let mut bindings = Vec::new();
    while let [name, next, after @ ..] = rest {
        if name.kind == Kind::Word && next.is(sign) {
            let value;
            (value, rest) = after.split_at(expression_length(after));
            bindings.push(Binding {
                name: *name,
                value: value.into(),
            });
        } else {
            rest = &rest[1..];
        }
    }
    bindings
}

/// WDL has no separators, so an expression ends where a word follows a complete operand.
fn expression_length(tokens: &[Token<'_>]) -> usize {
    let is_keyword = |token: &Token<'_>| ["if", "then", "else"].iter().any(|word| token.is(word));
    let (mut depth, mut is_complete) = (0, false);
    for (index, token) in tokens.iter().enumerate() {
        let is_name = token.kind == Kind::Word && !is_keyword(token);
        if depth == 0 && (is_complete && is_name || token.is(",")) {
            return index;
        }
        depth += depth_change(token);
        is_complete = match token.kind {
            Kind::Symbol => depth_change(token) < 0,
            _ => !is_keyword(token),
        };
    }
    tokens.len()
}

/// Returns each `call [NAMESPACE.]TASK [as ALIAS] [after OTHER] [{ INPUTS }]` of a workflow.
fn calls_in<'a>(workflow: &'a str, mut rest: &[Token<'a>]) -> Result<Vec<Call<'a>>, Problem> {
    let mut calls = Vec::new();
    while let [keyword, task, after @ ..] = rest {
        if !keyword.is("call") || task.kind != Kind::Word {
            rest = &rest[1..];
            continue;
        }
        let (mut task, mut alias, mut inputs) = (task.text, None, Vec::new());
        rest = after;
        let has_namespace = rest.first().is_some_and(|token| token.is("."));
        while let [first, word, after @ ..] = rest {
            match first.text {
                "." => task = word.text,
                "as" => alias = Some(word.text),
                "after" => {}
                _ => break,
            }
            rest = after;
        }
        if rest.first().is_some_and(|brace| brace.is("{")) {
            let body;
            (body, rest) = split_group(rest)?;
            inputs = input_names(body);
        }
        calls.push(Call {
            workflow,
            task,
            has_namespace,
            name: alias.unwrap_or(task),
            inputs,
        });
    }
    Ok(calls)
}

fn input_names<'a>(body: &[Token<'a>]) -> Vec<&'a str> {
    let (mut names, mut depth, mut starts_input) = (Vec::new(), 0, true);
    for token in body {
        if starts_input && token.kind == Kind::Word {
            names.push(token.text);
        }
        depth += depth_change(token);
        starts_input = depth == 0 && (token.is(",") || token.is(":"));
    }
    names
}
