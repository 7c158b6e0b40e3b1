//! Finds the unknown values that matter to a job's size.

use std::{rc::Rc, sync::LazyLock};

use regex_lite::Regex;

use super::value::{Kind, Value};

const SIZE_KEYS: [&str; 5] = [
    "resourceRequirements",
    "memory",
    "vcpus",
    "resources",
    "computeResource",
];
const COMMAND_KEYS: [&str; 5] = ["command", "commands", "args", "text", "options"];
const LIST_KEYS: [&str; 4] = ["environment", "env", "variables", "runnables"];

/// This pattern matches the names of the variables that may hold an option such as `-Xmx`.
static OPTION_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?i)opts|options|mem|heap").expect("the pattern is valid"));

/// Returns why the first unknown value among a job's memory and CPUs is not known.
pub(super) fn size(job: &Value) -> Option<Rc<str>> {
    search(job, &|key, value| {
        SIZE_KEYS.contains(&key).then(|| first_unknown(value))?
    })
}

/// Returns why a command or a variable that may count on some amount of memory is not known.
pub(super) fn memory_setting(job: &Value) -> Option<Rc<str>> {
    search(job, &|key, value| {
        let name = value
            .get("name")
            .map(Value::partial_text)
            .unwrap_or_default();
        let is_option = OPTION_VARIABLE.is_match(&name)
            || key == key.to_uppercase() && OPTION_VARIABLE.is_match(key);
        if is_option || COMMAND_KEYS.contains(&key) {
            return first_unknown(value);
        }
        value.why_unknown().filter(|_| LIST_KEYS.contains(&key))
    })
}

/// An attribute of a resource, such as a bucket's name, is no size, so it does not count. The
/// `value` of a stored parameter may be one.
fn first_unknown(value: &Value) -> Option<Rc<str>> {
    match &value.kind {
        Kind::Unknown(reason) => Some(reason.clone()),
        Kind::Reference(address) if address.ends_with(".value") => value.why_unknown(),
        _ => value.parts().into_iter().find_map(first_unknown),
    }
}

/// Gives `test` each entry at any depth, and each item with an empty key, until it has an answer.
fn search(value: &Value, test: &impl Fn(&str, &Value) -> Option<Rc<str>>) -> Option<Rc<str>> {
    let entries = value
        .entries()
        .unwrap_or_default()
        .iter()
        .map(|(key, entry)| (&**key, entry));
    let items = value
        .items()
        .unwrap_or_default()
        .iter()
        .map(|item| ("", item));
    entries
        .chain(items)
        .find_map(|(key, part)| test(key, part).or_else(|| search(part, test)))
}
