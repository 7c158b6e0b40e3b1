//! These tests cover the JSON Schemas themselves. `Sandbox::recommend` holds every output to them.

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    jobs::runs,
    manual::assert_generated,
    schemas::{NAMES, mismatch, read},
};

#[test]
fn a_schema_refuses_a_wrong_type_a_missing_field_and_an_undocumented_one() {
    let sandbox = Sandbox::new().with_runs(runs(1000, 1));
    let output = sandbox.recommend("size w --format json").exits(0).json();
    let changes: [fn(&mut Value); 3] = [
        |result| result["recommended"]["memory_mib"] = json!("2G"),
        |result| drop(result.as_object_mut().unwrap().remove("status")),
        |result| result["evidence"]["undocumented"] = json!(1),
    ];
    assert_eq!(mismatch("advice", &output.to_string()), None);
    for change in changes {
        let mut spoilt = output.clone();
        change(&mut spoilt["results"][0]);
        assert!(
            mismatch("advice", &spoilt.to_string()).is_some(),
            "{spoilt}"
        );
    }
}

#[test]
fn the_manual_has_the_fields_of_every_schema() {
    let mut sections = String::new();
    for name in NAMES {
        let schema = read(name);
        sections += &format!(
            "\n## {}\n\n{} Its schema is [`{name}.schema.json`](../../schemas/{name}.schema.json).\n{}",
            schema["title"].as_str().unwrap(),
            schema["description"].as_str().unwrap(),
            table_of_fields(name, &schema)
        );
        for (kind, definition) in schema["$defs"].as_object().into_iter().flatten() {
            let description = definition["description"].as_str().unwrap();
            sections += &format!("\n### `{name}/{kind}`\n\n{description}");
            if let Some(base) = definition["$ref"].as_str() {
                sections += &format!(" It has all the fields of {}.", link(name, base));
            }
            sections += &format!("\n{}", table_of_fields(name, definition));
        }
    }
    assert_generated("docs/reference/json.md", &sections);
}

fn table_of_fields(schema: &str, object: &Value) -> String {
    let Some(fields) = object["properties"].as_object() else {
        return String::new();
    };
    let mut table = String::from("\n| Field | Type | Meaning |\n|---|---|---|\n");
    for (name, field) in fields {
        let meaning = field["description"].as_str().unwrap();
        table += &format!("| `{name}` | {} | {meaning} |\n", type_of(schema, field));
    }
    table
}

fn type_of(schema: &str, field: &Value) -> String {
    if let Some(reference) = field["$ref"].as_str() {
        return link(schema, reference);
    }
    if let Some(choices) = field["anyOf"].as_array() {
        return Vec::from_iter(choices.iter().map(|choice| type_of(schema, choice))).join(" or ");
    }
    let names = match &field["type"] {
        Value::Array(names) => Vec::from_iter(names.iter().filter_map(Value::as_str)).join(" or "),
        Value::String(name) => name.clone(),
        _ => field.get("const").map_or("any".into(), Value::to_string),
    };
    match field.get("items") {
        Some(items) => names.replace("array", &format!("list of {}", type_of(schema, items))),
        None => names,
    }
}

/// Turns a `$ref` in the schema with this name into a link to a heading of the page.
fn link(schema: &str, reference: &str) -> String {
    let (file, kind) = reference.split_once("#/$defs/").unwrap_or((reference, ""));
    let schema = file.strip_suffix(".schema.json").unwrap_or(schema);
    if kind.is_empty() {
        let title = read(schema)["title"].as_str().unwrap().to_lowercase();
        return format!("[{title}](#{})", title.replace(' ', "-"));
    }
    format!("[{kind}](#{schema}{kind})")
}
