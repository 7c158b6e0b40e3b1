//! `terraform show -json`, of a state or a plan. Each of Batch's resources becomes a document in
//! the API's form, which is read like any other and never written.

use serde_json::{Map, Value};

use crate::document::{Document, Problem, file::TERRAFORM_ADVICE};

/// Attributes that hold JSON in a string.
const ENCODED: [&str; 3] = ["container_properties", "ecs_properties", "node_properties"];
/// Blocks, which Terraform prints as lists of one.
const BLOCKS: [&str; 5] = [
    "compute_resources",
    "eks_configuration",
    "eks_properties",
    "pod_properties",
    "resources",
];

pub(super) struct Resource {
    pub(super) address: String,
    pub(super) is_environment: bool,
    pub(super) document: Document,
}

pub(super) fn resources(file: &Document) -> Result<Vec<Resource>, Problem> {
    let text = file.text().trim_start_matches('\u{feff}');
    let root: Value = serde_json::from_str(text)
        .map_err(|error| Problem::at(error.line(), format!("not valid JSON: {error}")))?;
    let values = root
        .get("planned_values")
        .or(root.get("values"))
        .ok_or(Problem::at(1, TERRAFORM_ADVICE))?;
    let (mut modules, mut resources) = (vec![&values["root_module"]], Vec::new());
    while let Some(module) = modules.pop() {
        modules.extend(
            module["child_modules"]
                .as_array()
                .into_iter()
                .flatten()
                .rev(),
        );
        for resource in module["resources"].as_array().into_iter().flatten() {
            let is_environment = resource["type"] == "aws_batch_compute_environment";
            if is_environment
                || (resource["type"] == "aws_batch_job_definition" && resource["mode"] != "data")
            {
                // Blank lines in front give every value the line of the resource's address.
                let position = text
                    .find(&resource["address"].to_string())
                    .unwrap_or_default();
                let padding = "\n".repeat(text[..position].matches('\n').count());
                let document = Document::parse(
                    padding + &in_api_form("", &resource["values"], is_environment).to_string(),
                )?;
                let address = resource["address"].as_str().unwrap_or_default().into();
                resources.push(Resource {
                    address,
                    is_environment,
                    document,
                });
            }
        }
    }
    if resources.is_empty() {
        return Err(Problem::at(
            1,
            "no job found; this has no aws_batch_job_definition",
        ));
    }
    Ok(resources)
}

fn in_api_form(key: &str, value: &Value, is_environment: bool) -> Value {
    let inner = |key: &str, value| in_api_form(key, value, is_environment);
    match value {
        Value::String(text) if ENCODED.contains(&key) => {
            serde_json::from_str(text).unwrap_or_default()
        }
        Value::Array(items) if BLOCKS.contains(&key) => items
            .first()
            .map_or(Value::Null, |block| inner("block", block)),
        Value::Array(items) => items.iter().map(|item| inner("item", item)).collect(),
        Value::Object(entries) => {
            let is_top = key.is_empty();
            let renamed = |key: &str| match key {
                "name" if is_top && is_environment => "computeEnvironmentName".into(),
                "name" if is_top => "jobDefinitionName".into(),
                "instance_type" => "instanceTypes".into(),
                "max_vcpus" => "maxvCpus".into(),
                other => other.to_owned(),
            };
            let set = entries
                .iter()
                .filter(|(_, value)| !value.is_null() && **value != "");
            Value::Object(
                set.map(|(key, value)| (renamed(key), inner(key, value)))
                    .collect::<Map<_, _>>(),
            )
        }
        other => other.clone(),
    }
}
