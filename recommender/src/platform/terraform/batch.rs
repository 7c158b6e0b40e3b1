//! Recognises the resources of AWS Batch and GCP Batch, and puts each into the form that its
//! platform's API takes. The platforms then read them as they read any other file.

use std::rc::Rc;

use super::{
    configuration::Resource,
    json,
    value::{Kind, Origin, Value},
};
use crate::platform::terraform_names::{JSON_ATTRIBUTES, irregular_key};

/// A configuration that has none of these words has no job.
pub(crate) const SIGNS: [&str; 3] = ["aws_batch_", "batch/aws", "batch.googleapis.com"];
const MODULE_SOURCES: [&str; 2] = ["terraform-aws-modules/batch", "terraform-aws-batch"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Definition,
    Environment,
    Queue,
    /// The resource is a rule of EventBridge that submits a definition to a queue.
    Submission,
    GcpJob,
}

pub(super) struct Declared {
    pub(super) address: String,
    pub(super) role: Role,
    pub(super) value: Value,
    /// The name that the resource is given, which may not be known.
    pub(super) name: Value,
    pub(super) region: Option<String>,
}

impl Declared {
    pub(super) fn is_on_aws(&self) -> bool {
        self.role != Role::GcpJob
    }
}

/// Returns the resource in its API's form, if it is one of Batch's.
pub(super) fn resource(kind: &str, address: &str, arguments: &Value) -> Option<Declared> {
    let role = match kind {
        "aws_batch_job_definition" => Role::Definition,
        "aws_batch_compute_environment" => Role::Environment,
        "aws_batch_job_queue" => Role::Queue,
        "aws_cloudwatch_event_target" => return submission(address, arguments),
        "google_cloud_scheduler_job" => return gcp_job(address, arguments),
        _ => return None,
    };
    Some(aws_resource(role, address.into(), arguments, None))
}

/// Returns the resources that a call of `terraform-aws-modules/batch` declares.
pub(super) fn module(address: &str, arguments: &Value) -> Vec<Declared> {
    let text = |key| {
        arguments
            .get(key)
            .and_then(Value::known_text)
            .unwrap_or_default()
    };
    let is_off = |key| {
        arguments
            .get(key)
            .is_some_and(|it| it.truth() == Some(false))
    };
    if !MODULE_SOURCES.iter().any(|it| text("source").contains(it)) || is_off("create") {
        return Vec::new();
    }
    let entries = |map| {
        arguments
            .get(map)
            .and_then(Value::elements)
            .unwrap_or_default()
    };
    let address_of = |map: &str, key: &Value| format!("{address}.{map}[{:?}]", key.partial_text());
    let mut declared = Vec::new();
    for (key, entry) in entries("compute_environments") {
        declared.push(aws_resource(
            Role::Environment,
            address_of("compute_environments", &key),
            &entry,
            None,
        ));
    }
    for (key, entry) in entries("job_queues")
        .into_iter()
        .filter(|_| !is_off("create_job_queues"))
    {
        // A queue names environments by their keys, and has all of them unless it names some.
        let keys = match (
            entry.get("compute_environments"),
            entry.get("compute_environment_order"),
        ) {
            (Some(list), _) => members(list),
            (_, Some(order)) => members(order)
                .iter()
                .map(|it| it.get("compute_environment_key").unwrap_or(it).clone())
                .collect(),
            _ => entries("compute_environments")
                .into_iter()
                .map(|(key, _)| key)
                .collect(),
        };
        let environments = keys.iter().map(|key| match key.known_text() {
            Some(_) => Value::text(&address_of("compute_environments", key)),
            None => key.clone(),
        });
        let name = entry.get("name").cloned().unwrap_or(key.clone());
        declared.push(queue(
            address_of("job_queues", &key),
            name,
            environments.collect(),
        ));
    }
    // Before its version 3, the module has the time limit directly in a definition.
    let has_flat_timeout = text("version")
        .trim_start_matches(['~', '>', '=', ' ', 'v'])
        .starts_with(['1', '2'])
        && !text("version").starts_with(">=");
    for (key, entry) in entries("job_definitions")
        .into_iter()
        .filter(|_| !is_off("create_job_definitions"))
    {
        let mut definition = aws_resource(
            Role::Definition,
            address_of("job_definitions", &key),
            &entry,
            Some(key),
        );
        if has_flat_timeout || entry.get("attempt_duration_seconds").is_some() {
            definition.value = with_nested_timeout(&definition.value);
        }
        declared.push(definition);
    }
    declared
}

/// Moves a definition's own `attemptDurationSeconds` into a `timeout` that is written in its place.
fn with_nested_timeout(definition: &Value) -> Value {
    let entries = definition.entries().unwrap_or_default().iter().cloned();
    let (limit, mut others): (Vec<_>, Vec<_>) =
        entries.partition(|(key, _)| **key == *"attemptDurationSeconds");
    others.push((
        "timeout".into(),
        definition.with_kind(Kind::Object(limit.into())),
    ));
    Value {
        origin: None,
        ..definition.with_kind(Kind::Object(others.into()))
    }
}

/// Returns the items of a list or the values of a map. Anything else is its own only member.
fn members(collection: &Value) -> Vec<Value> {
    match collection.elements() {
        Some(elements) => elements.into_iter().map(|(_, value)| value).collect(),
        None => vec![collection.clone()],
    }
}

fn aws_resource(
    role: Role,
    address: String,
    arguments: &Value,
    default_name: Option<Value>,
) -> Declared {
    let given = arguments
        .get("name")
        .or(arguments.get("compute_environment_name"))
        .cloned();
    let name = given
        .or(default_name)
        .unwrap_or_else(|| Value::unknown("it has no name"));
    let name_key = match role {
        Role::Queue => return queue(address, name, queue_environments(arguments)),
        Role::Environment => "computeEnvironmentName",
        _ => "jobDefinitionName",
    };
    let converted = to_api_form(arguments);
    let mut entries = converted.entries().unwrap_or_default().to_vec();
    entries.retain(|(key, _)| !matches!(&**key, "name" | "computeEnvironmentName"));
    entries.push((name_key.into(), name.clone()));
    if role == Role::Definition && converted.entries().is_none() {
        entries.push((
            "containerProperties".into(),
            unknown_container(converted.clone()),
        ));
    }
    Declared {
        address,
        role,
        value: converted.with_kind(Kind::Object(entries.into())),
        name,
        region: None,
    }
}

/// Stands for a container that is not known, as one whose requirements are not known.
fn unknown_container(unknown: Value) -> Value {
    Value::object([("resourceRequirements", unknown)])
}

/// Gives every attribute the API's name, and decodes those that hold JSON.
fn to_api_form(value: &Value) -> Value {
    let kind = match &value.kind {
        Kind::List(items) => Kind::List(items.iter().map(to_api_form).collect()),
        Kind::Object(entries) => {
            let mut converted = Vec::new();
            for (key, entry) in entries
                .iter()
                .filter(|(_, entry)| !matches!(entry.kind, Kind::Null))
            {
                if !JSON_ATTRIBUTES.contains(&&**key) {
                    converted.push((api_key(key).into(), to_api_form(entry)));
                    continue;
                }
                let mut decoded = json::decode(entry);
                decoded.site = decoded.site.or(entry.site);
                converted.push(match decoded.entries() {
                    Some(_) => (api_key(key).into(), decoded),
                    None => ("containerProperties".into(), unknown_container(decoded)),
                });
            }
            Kind::Object(converted.into())
        }
        _ => return value.clone(),
    };
    let with_attributes = |origin: &Rc<Origin>| {
        Rc::new(Origin {
            has_attributes: true,
            ..(**origin).clone()
        })
    };
    Value {
        origin: value.origin.as_ref().map(with_attributes),
        ..value.with_kind(kind)
    }
}

fn api_key(attribute: &str) -> String {
    if let Some(key) = irregular_key(attribute) {
        return key.into();
    }
    let mut words = attribute.split('_');
    let mut key = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        key.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        key.extend(letters);
    }
    key
}

/// Returns the address of the resource whose ARN or name a value is, or else the value.
fn referent(value: &Value) -> Value {
    match &value.kind {
        Kind::Reference(attribute)
            if attribute.contains("aws_batch_") && !attribute.contains("data.") =>
        {
            Value::text(
                attribute
                    .rsplit_once('.')
                    .map_or(attribute, |(address, _)| address),
            )
        }
        _ => value.clone(),
    }
}

fn queue_environments(queue: &Value) -> Vec<Value> {
    if let Some(list) = queue.get("compute_environments") {
        return members(list).iter().map(referent).collect();
    }
    let mut order = match queue.get("compute_environment_order") {
        Some(block) if block.entries().is_some() => vec![block.clone()],
        Some(blocks) => members(blocks),
        None => Vec::new(),
    };
    order.sort_by_key(|it| {
        it.get("order")
            .and_then(Value::number)
            .map(|order| order as i64)
    });
    order
        .iter()
        .map(|it| referent(it.get("compute_environment").unwrap_or(it)))
        .collect()
}

fn queue(address: String, name: Value, environments: Vec<Value>) -> Declared {
    let order = environments
        .into_iter()
        .map(|it| Value::object([("computeEnvironment", it)]));
    Declared {
        address,
        role: Role::Queue,
        value: Value::object([
            ("jobQueueName", name.clone()),
            ("computeEnvironmentOrder", Value::list(order)),
        ]),
        name,
        region: None,
    }
}

fn submission(address: &str, arguments: &Value) -> Option<Declared> {
    let target = arguments.get("batch_target")?;
    let mut entries = vec![("jobQueue", referent(arguments.get("arn")?))];
    entries.extend(
        target
            .get("array_size")
            .map(|size| ("arrayProperties", Value::object([("size", size.clone())]))),
    );
    let transformer = arguments
        .get("input_transformer")
        .and_then(|it| it.get("input_template"));
    if let Some(input) = arguments.get("input").or(transformer)
        && may_override_size(input)
    {
        let reason = "the target's input overrides it, and is not edited";
        entries.push((
            "containerOverrides",
            unknown_container(Value::unknown(reason).used_at(input.site?)),
        ));
    }
    Some(Declared {
        address: address.into(),
        role: Role::Submission,
        value: Value::object(entries).influenced_by(&members(arguments)),
        name: referent(target.get("job_definition")?),
        region: None,
    })
}

fn may_override_size(input: &Value) -> bool {
    let is_size = |text: &str| {
        ["ResourceRequirements", "Memory", "Vcpus"]
            .iter()
            .any(|key| text.contains(key))
    };
    input.has_part(&|part| match part.entries() {
        Some(entries) => entries.iter().any(|(key, _)| is_size(key)),
        None => is_size(&part.partial_text()),
    })
}

/// Gives each submission the name of its definition, and drops those whose definition is not here.
pub(super) fn link_submissions(resources: &mut Vec<Resource>) {
    let definitions = resources
        .iter()
        .map(|it| &it.declared)
        .filter(|it| it.role == Role::Definition);
    let names = Vec::from_iter(
        definitions.filter_map(|it| Some((it.address.clone(), it.name.known_text()?))),
    );
    resources.retain_mut(|Resource { declared, .. }| {
        if declared.role != Role::Submission {
            return true;
        }
        let wanted = declared.name.known_text().unwrap_or_default();
        let Some((_, name)) = names
            .iter()
            .find(|(address, name)| *address == wanted || *name == wanted)
        else {
            return false;
        };
        let mut entries = declared.value.entries().unwrap_or_default().to_vec();
        entries.push(("jobDefinition".into(), Value::text(name)));
        declared.value = Kind::Object(entries.into()).into();
        true
    });
}

fn gcp_job(address: &str, arguments: &Value) -> Option<Declared> {
    let target = arguments.get("http_target")?;
    let uri = target.get("uri")?.partial_text();
    if !uri.contains("batch.googleapis.com") {
        return None;
    }
    let location = uri
        .split_once("/locations/")
        .and_then(|(_, rest)| rest.split('/').next());
    let body = target.get("body")?;
    let mut job = json::decode(body);
    job.site = job.site.or(body.site);
    Some(Declared {
        address: address.into(),
        role: Role::GcpJob,
        value: job,
        name: arguments.get("name")?.clone(),
        region: location
            .filter(|region| !region.contains('$'))
            .map(String::from),
    })
}
