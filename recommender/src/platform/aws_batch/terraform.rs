//! The output of `terraform show -json`, for a state or a plan. Each of Batch's resources becomes a
//! document in the form of Batch's API, which is read like any other and is never written.

use serde_json::{Map, Value};

use crate::{
    document::{Document, Problem},
    platform::terraform_names::{JSON_ATTRIBUTES, irregular_key},
};

/// The attributes that are blocks. Terraform prints a block as a list with one item.
const BLOCKS: [&str; 5] = [
    "compute_resources",
    "eks_configuration",
    "eks_properties",
    "pod_properties",
    "resources",
];

pub(super) struct Resource {
    pub(super) address: String,
    pub(super) kind: Kind,
    pub(super) document: Document,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Definition,
    Environment,
    Queue,
}

impl Kind {
    /// Returns the kind of a resource, or `None` if snugfit has no use for it. A definition that is
    /// only a data source is left out, because this configuration cannot change it.
    fn detect(resource: &Value) -> Option<Self> {
        match resource["type"].as_str()? {
            "aws_batch_compute_environment" => Some(Self::Environment),
            "aws_batch_job_queue" => Some(Self::Queue),
            "aws_batch_job_definition" if resource["mode"] != "data" => Some(Self::Definition),
            _ => None,
        }
    }
}

/// Returns the job definitions, queues and compute environments of all modules, in the file's order.
pub(super) fn resources(file: &Document) -> Result<Vec<Resource>, Problem> {
    let text = file.text().trim_start_matches('\u{feff}');
    let root: Value = serde_json::from_str(text)
        .map_err(|error| Problem::at(error.line(), format!("not valid JSON: {error}")))?;
    let Some(values) = root.get("planned_values").or(root.get("values")) else {
        return Err(Problem::at(
            1,
            "this is not the output of `terraform show -json`; give that, or the .tf files",
        ));
    };
    let mut resources = Vec::new();
    let mut unvisited_modules = vec![&values["root_module"]];
    while let Some(module) = unvisited_modules.pop() {
        unvisited_modules.extend(items(&module["child_modules"]).iter().rev());
        for resource in items(&module["resources"]) {
            if let Some(kind) = Kind::detect(resource) {
                resources.push(convert_resource(resource, kind, text)?);
            }
        }
    }
    if resources.is_empty() {
        let message = "no job found; this has no aws_batch_job_definition";
        return Err(Problem::at(1, message));
    }
    Ok(resources)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn convert_resource(resource: &Value, kind: Kind, file_text: &str) -> Result<Resource, Problem> {
    let address = &resource["address"];
    // The new document is a single line. The blank lines in front of it make every finding point at
    // the line of the resource's address in the real file.
    let lines_before = match file_text.split_once(&address.to_string()) {
        Some((before, _)) => before.matches('\n').count(),
        None => 0,
    };
    let values = to_api_form(Position::Resource(kind), &resource["values"]);
    Ok(Resource {
        address: address.as_str().unwrap_or_default().into(),
        kind,
        document: Document::parse("\n".repeat(lines_before) + &values.to_string())?,
    })
}

/// Where a value stands in a resource, which decides how the value is converted.
#[derive(Clone, Copy)]
enum Position<'a> {
    /// The value is the whole resource.
    Resource(Kind),
    /// The value belongs to the attribute with this name.
    Attribute(&'a str),
    /// The value is an item of a list.
    Item,
}

fn to_api_form(position: Position<'_>, value: &Value) -> Value {
    match (position, value) {
        (Position::Attribute(name), Value::String(json)) if JSON_ATTRIBUTES.contains(&name) => {
            serde_json::from_str(json).unwrap_or(Value::Null)
        }
        (Position::Attribute(name), Value::Array(items)) if BLOCKS.contains(&name) => {
            match items.first() {
                Some(block) => to_api_form(Position::Item, block),
                None => Value::Null,
            }
        }
        (_, Value::Array(items)) => items
            .iter()
            .map(|item| to_api_form(Position::Item, item))
            .collect(),
        (_, Value::Object(attributes)) => {
            let mut converted = Map::new();
            for (name, value) in attributes {
                // Terraform prints an attribute that is not set as null or as an empty string.
                if !value.is_null() && *value != "" {
                    let value = to_api_form(Position::Attribute(name), value);
                    converted.insert(api_key(position, name).into(), value);
                }
            }
            Value::Object(converted)
        }
        (_, other) => other.clone(),
    }
}

/// Returns the API's key for an attribute, where the two differ by more than their letter case.
fn api_key<'a>(parent: Position<'_>, attribute: &'a str) -> &'a str {
    match (parent, attribute) {
        (Position::Resource(Kind::Environment), "name") => "computeEnvironmentName",
        (Position::Resource(Kind::Definition), "name") => "jobDefinitionName",
        (Position::Resource(Kind::Queue), "name") => "jobQueueName",
        _ => irregular_key(attribute).unwrap_or(attribute),
    }
}
