//! The functions of Terraform with which jobs are usually put together.

use std::{collections::BTreeMap, path::Path, rc::Rc, slice};

use hcl_edit::expr::FuncCall;

use super::{
    expression::{Scope, are_equal, computed, index},
    json,
    sources::{Source, tidy},
    template::whole_file,
    value::{Kind, Value},
};

/// No name or command is longer than this, so a longer result is not worth computing.
const MAX_COMPUTED_TEXT: usize = 1 << 16;

impl<'a> Scope<'a> {
    pub(super) fn call(&self, call: &FuncCall) -> Value {
        let name = call.name.name.as_str();
        let mut arguments =
            Vec::from_iter(call.args.iter().map(|argument| self.evaluate(argument)));
        let mut is_known = call.name.namespace.is_empty();
        if call.args.expand_final() {
            match arguments.last().and_then(Value::elements) {
                Some(elements) => {
                    arguments.pop();
                    arguments.extend(elements.into_iter().map(|(_, value)| value));
                }
                None => is_known = false,
            }
        }
        let result = match (name, &arguments[..]) {
            _ if !is_known => None,
            ("file" | "filebase64", [path]) => Some(self.with_file(path, whole_file)),
            ("templatefile", [path, variables]) => {
                let filled = self.with_file(path, |source| self.template_file(source, variables));
                // A template that was not found might use any of its variables.
                let lost =
                    matches!(filled.kind, Kind::Unknown(_)).then_some(slice::from_ref(variables));
                Some(filled.influenced_by(lost.unwrap_or_default()))
            }
            _ => select(name, &arguments)
                .or_else(|| Some(computed(Some(compute(name, &arguments)?), &arguments))),
        };
        result.unwrap_or_else(|| {
            Value::unknown_from(
                &format!("snugfit cannot evaluate this call of {name}"),
                &arguments,
            )
        })
    }

    pub(super) fn with_file(&self, path: &Value, read: impl FnOnce(&'a Source) -> Value) -> Value {
        let Some(name) = path.known_text() else {
            self.module.sources.has_unnamed_request.set(true);
            return Value::unknown_from("the name of its file is not known", slice::from_ref(path));
        };
        match self
            .module
            .sources
            .request(tidy(&self.module.root.join(&name)))
        {
            Some(source) => read(source),
            None => {
                let name = Path::new(&name).file_name().unwrap_or_default();
                Value::unknown(&format!("its file {} cannot be read", name.display()))
            }
        }
    }
}

/// Evaluates the functions whose result is made of their arguments, which stay editable within it.
fn select(name: &str, arguments: &[Value]) -> Option<Value> {
    let is_missing = |value: &Value| matches!(value.kind, Kind::Missing);
    Some(match (name, arguments) {
        ("jsonencode", [value]) => Kind::Encoded(Rc::new(value.clone())).into(),
        ("jsondecode", [text]) => json::decode(text),
        // A body in Base64 is only ever looked at for the JSON that it holds.
        ("base64encode" | "trimspace" | "chomp", [text])
            if matches!(text.kind, Kind::Encoded(_)) || json::is_document(text) =>
        {
            text.clone()
        }
        ("tolist", [value]) => value.with_kind(value.kind.clone()),
        ("tomap" | "sensitive" | "nonsensitive", [value]) => value.clone(),
        ("tostring", [value]) => value.stringified(),
        ("tonumber", [value]) if value.known_text().is_some() && value.number().is_none() => {
            Value::from(Kind::Missing).influenced_by(arguments)
        }
        ("tonumber", [value]) => value.numeric(),
        ("toset", [list]) => list.to_set()?,
        ("lookup", [map, key, default @ ..]) => match (index(map, key), default) {
            (found, [default]) if is_missing(&found) => {
                default.clone().with_influences(&found.influences)
            }
            (found, [default]) if found.why_unknown().is_some() => {
                found.influenced_by(slice::from_ref(default))
            }
            (found, _) => found,
        },
        ("try", _) => first_that(arguments, |value| !value.has_part(&is_missing))?,
        ("coalesce", _) => first_that(arguments, |value| {
            !matches!(value.kind, Kind::Null) && value.known_text().as_deref() != Some("")
        })?,
        ("merge", _) => merge(arguments)?,
        ("concat", [.., last]) => {
            let lists: Option<Vec<_>> = arguments
                .iter()
                .map(|list| list.items().and(list.elements()))
                .collect();
            let items = lists?.into_iter().flatten().map(|(_, item)| item);
            // A new item can be appended to the last list.
            last.with_kind(Kind::List(items.collect()))
        }
        ("values", [map]) => Value::list(map.elements()?.into_iter().map(|(_, value)| value)),
        _ => return None,
    })
}

/// Returns the first argument that passes a test. If that is not known, any later one may count.
fn first_that(arguments: &[Value], test: impl Fn(&Value) -> bool) -> Option<Value> {
    let position = arguments.iter().position(test)?;
    let chosen = arguments[position].clone();
    let is_open = chosen.has_part(&|part| part.why_unknown().is_some());
    Some(if is_open {
        chosen.influenced_by(&arguments[position + 1..])
    } else {
        chosen
    })
}

fn merge(objects: &[Value]) -> Option<Value> {
    let objects = Vec::from_iter(
        objects
            .iter()
            .filter(|object| !matches!(object.kind, Kind::Null)),
    );
    let mut entries = BTreeMap::new();
    for object in &objects {
        object.entries()?;
        entries.extend(
            object
                .elements()?
                .into_iter()
                .map(|(key, value)| (key.partial_text(), value)),
        );
    }
    // A new key can be added to the last object, which wins over the others.
    Some(objects.last()?.with_kind(Value::object(entries).kind))
}

/// Evaluates the functions that compute a new value.
fn compute(name: &str, arguments: &[Value]) -> Option<Kind> {
    let text = |text: String| (text.len() <= MAX_COMPUTED_TEXT).then(|| Kind::Text(text.into()));
    let numbers = || {
        arguments
            .iter()
            .map(Value::number)
            .collect::<Option<Vec<_>>>()
    };
    match (name, arguments) {
        ("lower", [value]) => text(value.known_text()?.to_lowercase()),
        ("upper", [value]) => text(value.known_text()?.to_uppercase()),
        ("trimspace", [value]) => text(value.known_text()?.trim().into()),
        ("replace", [value, old, new]) => {
            let (value, old, new) = (value.known_text()?, old.known_text()?, new.known_text()?);
            let is_pattern = old.len() > 1 && old.starts_with('/') && old.ends_with('/');
            let is_bounded = value.len().saturating_mul(new.len()) <= MAX_COMPUTED_TEXT;
            (!is_pattern && is_bounded).then(|| Kind::Text(value.replace(&old, &new).into()))
        }
        ("join", [separator, list]) => {
            let parts: Vec<_> = list
                .items()?
                .iter()
                .map(Value::known_text)
                .collect::<Option<_>>()?;
            let separator = separator.known_text()?;
            (parts.len().saturating_mul(separator.len()) <= MAX_COMPUTED_TEXT)
                .then(|| Kind::Text(parts.join(&separator).into()))
        }
        ("format", [pattern, values @ ..]) => text(format(&pattern.known_text()?, values)?),
        ("length", [value]) => Some(Kind::Number(value.elements()?.len() as f64)),
        ("keys", [map]) => Some(Value::list(map.elements()?.into_iter().map(|(key, _)| key)).kind),
        ("can", [value]) if value.has_part(&|part| matches!(part.kind, Kind::Missing)) => {
            Some(Kind::Bool(false))
        }
        ("can", [value]) => {
            (!value.has_part(&|part| part.why_unknown().is_some())).then_some(Kind::Bool(true))
        }
        ("abspath", [path]) => text(path.known_text().filter(|path| path.starts_with('/'))?),
        ("contains", [list, wanted]) => {
            let matches: Vec<_> = list
                .items()?
                .iter()
                .map(|item| are_equal(item, wanted))
                .collect::<Option<_>>()?;
            Some(Kind::Bool(matches.contains(&true)))
        }
        ("min", _) => numbers()?.into_iter().reduce(f64::min).map(Kind::Number),
        ("max", _) => numbers()?.into_iter().reduce(f64::max).map(Kind::Number),
        ("ceil", [value]) => Some(Kind::Number(value.number()?.ceil())),
        ("floor", [value]) => Some(Kind::Number(value.number()?.floor())),
        _ => None,
    }
}

/// Fills in the verbs `%s`, `%d` and `%v`. Any other verb gives `None`.
fn format(pattern: &str, values: &[Value]) -> Option<String> {
    let mut parts = pattern.split('%');
    let mut text = parts.next()?.to_owned();
    let mut values = values.iter();
    for part in parts {
        text += &values.next()?.known_text()?;
        text += part.strip_prefix(['s', 'd', 'v'])?;
    }
    Some(text)
}
