//! What a cluster file says of all its nodes.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_proto::Bytes;

use crate::{
    catalog::Cloud,
    document::Problem,
    finding::Finding,
    platform::{Setting, Value, field::Field, wishes::Place},
};

static STORE_FLAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"--object-store-memory[= ]+["']?([^\s"';]+)"#).expect("the pattern is valid")
});

pub(super) struct Cluster<'a> {
    pub(super) name: Option<&'a str>,
    /// `None` for a provider that the catalog lacks.
    pub(super) cloud: Option<Cloud>,
    pub(super) place: Option<Place>,
    pub(super) zones: Vec<String>,
    pub(super) node_types: Vec<Entry<'a>>,
    pub(super) max_workers: u64,
    pub(super) faults: Vec<Finding>,
}

pub(super) struct Entry<'a> {
    pub(super) name: &'a str,
    pub(super) line: usize,
    pub(super) config: Field<'a>,
    /// `None` in a file from before Ray 2.0.
    pub(super) resources: Option<Field<'a>>,
    pub(super) is_head: bool,
    /// From its start command.
    pub(super) object_store: Setting<Bytes>,
}

impl<'a> Cluster<'a> {
    pub(super) fn read(root: &Field<'a>) -> Result<Self, Problem> {
        let (provider, types, head) =
            (root.at("provider")?, root.at("available_node_types")?, root.at("head_node_type")?);
        let cloud = match provider.at("type")?.text().map(str::to_lowercase).as_deref() {
            Some("gcp") => Some(Cloud::Gcp),
            Some("aws") => Some(Cloud::Aws),
            _ => None,
        };
        let default_head =
            if cloud == Some(Cloud::Gcp) { "ray_head_default" } else { "ray.head.default" };
        let head_name = head.text().unwrap_or(default_head);
        let entry = |name, line, config, resources, is_head| {
            let commands = root.peek(if is_head {
                "head_start_ray_commands"
            } else {
                "worker_start_ray_commands"
            });
            Entry { name, line, config, resources, is_head, object_store: object_store(&commands) }
        };
        let mut node_types = Vec::new();
        for (name, field) in types.entries() {
            node_types.push(entry(
                name,
                field.line,
                field.at("node_config")?,
                Some(field.at("resources")?),
                name == head_name,
            ));
        }
        for (key, is_head) in [("head_node", true), ("worker_nodes", false)] {
            let config = root.at(key)?;
            node_types.extend(
                (!types.is_set() && !config.entries().is_empty())
                    .then(|| entry(key, config.line, config, None, is_head)),
            );
        }
        if node_types.is_empty() {
            return Err(Problem::at(
                types.line,
                "there are no available_node_types, so Ray's defaults apply; add the types to size them",
            ));
        }

        let mut faults = Vec::new();
        if !head.is_placeholder() && types.is_set() && !node_types.iter().any(|entry| entry.is_head)
        {
            let message =
                format!("the head's node type is {head_name}, and available_node_types lacks it");
            faults.push(
                Finding::error("illegal-shape", message)
                    .at(head.line)
                    .fix("set head_node_type to one of them"),
            );
        }
        let most = root.at("max_workers")?;
        let least = types
            .entries()
            .iter()
            .filter_map(|(_, field)| field.peek("min_workers").whole_number())
            .fold(0, u64::saturating_add);
        if most.whole_number().is_some_and(|most| least > most) {
            let message =
                format!("the node types' min_workers add up to {least}, more than max_workers");
            faults.push(
                Finding::error("illegal-shape", message).at(most.line).fix("raise max_workers"),
            );
        }
        let (region, zones) = (provider.at("region")?, provider.at("availability_zone")?);
        Ok(Self {
            name: root.at("cluster_name")?.literal(),
            cloud,
            place: region
                .literal()
                .map(|name| Place { region: name.to_lowercase(), line: region.line }),
            zones: Vec::from_iter(zones.text().map(String::from)),
            node_types,
            max_workers: most.whole_number().unwrap_or(0),
            faults,
        })
    }
}

fn object_store(commands: &Field<'_>) -> Setting<Bytes> {
    let in_command = |command: &Field<'_>| {
        let size = STORE_FLAG.captures(command.text()?)?[1].replace('_', "").parse();
        Some(Setting {
            value: size.map_or(Value::Placeholder, |bytes| Value::Written(Bytes(bytes))),
            line: command.line,
        })
    };
    commands.items().iter().find_map(in_command).unwrap_or(Setting::unset(commands.line))
}
