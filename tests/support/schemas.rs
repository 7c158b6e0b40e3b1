//! These helpers hold every JSON output that a test sees to its published schema.

use std::{collections::BTreeMap, fs, sync::LazyLock};

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::Value;

use super::in_repository;

/// The names of the files in `schemas/`, in the order of the manual.
pub(crate) const NAMES: [&str; 9] = [
    "advice", "verify", "job", "list", "show", "machines", "catalog", "backtest", "profile",
];

pub(crate) fn read(name: &str) -> Value {
    let path = in_repository(&format!("schemas/{name}.schema.json"));
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

static COMPILED: LazyLock<(Schemas, BTreeMap<&str, SchemaIndex>)> = LazyLock::new(|| {
    let url = |name| format!("file:///schemas/{name}.schema.json");
    let mut compiler = Compiler::new();
    for name in NAMES {
        let mut schema = read(name);
        forbid_unknown_fields(&mut schema);
        for definition in schema
            .get_mut("$defs")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            forbid_unknown_fields(definition.1);
        }
        compiler.add_resource(&url(name), schema).unwrap();
    }
    let mut schemas = Schemas::new();
    let indexes = NAMES.map(|name| (name, compiler.compile(&url(name), &mut schemas).unwrap()));
    (schemas, indexes.into())
});

/// The published schemas leave room for the fields of later releases. The tests leave none, so that
/// no field goes undocumented.
fn forbid_unknown_fields(definition: &mut Value) {
    if definition["type"] == "object" {
        definition["unevaluatedProperties"] = false.into();
    }
}

/// Returns why `json` does not match the schema with this `name`, if it does not.
pub(crate) fn mismatch(name: &str, json: &str) -> Option<String> {
    let (schemas, indexes) = &*COMPILED;
    let value: Value = serde_json::from_str(json).unwrap();
    let result = schemas.validate(&value, indexes[name]);
    result.err().map(|error| format!("{error:#}"))
}

/// Asserts that what `recommend` has printed for the arguments in `words` matches its schema.
#[track_caller]
pub(super) fn assert_output_matches(words: &str, stdout: &str) {
    if !stdout.starts_with('{') {
        return;
    }
    let command = words
        .split(' ')
        .find(|word| *word == "export" || NAMES.contains(word));
    let error = match command {
        Some("export") => stdout
            .lines()
            .take(20)
            .find_map(|line| mismatch("profile", line)),
        _ if words.contains("--format json") => mismatch(command.unwrap_or("advice"), stdout),
        _ => None,
    };
    if let Some(error) = error {
        panic!("recommend {words}: {error}");
    }
}
