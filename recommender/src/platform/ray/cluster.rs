//! This module reads the settings that apply to a whole cluster, and lists its node types.

use snugfit_engine::finding::{Code, Finding};

use super::entry::{NodeEntry, Role};
use crate::{
    document::Problem,
    platform::{context::Place, field::Field},
    prices::Cloud,
};

/// The settings that all the node types of a cluster share.
pub(super) struct Cluster {
    pub(super) name: Option<String>,
    /// The cluster's cloud, or `None` if the catalog has no machines for its provider.
    pub(super) cloud: Option<Cloud>,
    pub(super) place: Option<Place>,
    pub(super) zone: Option<String>,
    pub(super) max_workers: Option<u64>,
    /// The faults that concern the cluster as a whole.
    pub(super) faults: Vec<Finding>,
}

impl Cluster {
    /// Returns the cluster's settings, and its node types in the file's order.
    pub(super) fn parse<'a>(root: &Field<'a>) -> Result<(Self, Vec<NodeEntry<'a>>), Problem> {
        let provider = root.at("provider")?;
        let node_types = root.at("available_node_types")?;
        let head_type = root.at("head_node_type")?;
        let provider_type = provider.at("type")?.text().map(str::to_lowercase);
        let cloud = match provider_type.as_deref() {
            Some("gcp") => Some(Cloud::Gcp),
            Some("aws") => Some(Cloud::Aws),
            _ => None,
        };
        let head_name = head_type.text().unwrap_or(default_head_name(cloud));
        let entries = node_entries(root, &node_types, head_name)?;

        let mut faults = Vec::new();
        let has_head = entries.iter().any(|entry| entry.role == Role::Head);
        if node_types.is_set() && !has_head && !head_type.is_placeholder() {
            let message =
                format!("the head's node type is {head_name}, and available_node_types lacks it");
            let error = Finding::new(Code::IllegalShape, message).at(head_type.line);
            faults.push(error.fix("set head_node_type to one of them"));
        }
        let max_workers = root.at("max_workers")?;
        faults.extend(check_min_workers(&node_types, &max_workers));

        let region = provider.at("region")?;
        let place = region.literal().map(|name| Place {
            region: name.to_lowercase(),
            line: region.line,
        });
        let cluster = Self {
            zone: provider.at("availability_zone")?.text().map(String::from),
            name: root.at("cluster_name")?.literal().map(String::from),
            cloud,
            place,
            max_workers: max_workers.whole_number(),
            faults,
        };
        Ok((cluster, entries))
    }
}

/// Returns the node type that Ray takes for the head if the file sets no `head_node_type`.
fn default_head_name(cloud: Option<Cloud>) -> &'static str {
    match cloud {
        Some(Cloud::Gcp) => "ray_head_default",
        Some(Cloud::Aws) | None => "ray.head.default",
    }
}

fn node_entries<'a>(
    root: &Field<'a>,
    node_types: &Field<'a>,
    head_name: &str,
) -> Result<Vec<NodeEntry<'a>>, Problem> {
    let mut entries = Vec::new();
    for (name, definition) in node_types.entries() {
        entries.push(NodeEntry {
            name,
            role: if name == head_name {
                Role::Head
            } else {
                Role::Worker
            },
            root: root.clone(),
            node_config: definition.at("node_config")?,
            resources: Some(definition.at("resources")?),
            definition,
        });
    }
    // A file from before Ray 2.0 may describe one head and one kind of worker at its top level.
    for (name, role) in [("head_node", Role::Head), ("worker_nodes", Role::Worker)] {
        let node_config = root.at(name)?;
        if !node_types.is_set() && !node_config.entries().is_empty() {
            entries.push(NodeEntry {
                name,
                role,
                root: root.clone(),
                definition: node_config.clone(),
                node_config,
                resources: None,
            });
        }
    }
    if entries.is_empty() {
        let message = "there are no available_node_types, so Ray's defaults apply; add the types \
                       to size them";
        return Err(Problem::at(node_types.line, message));
    }
    Ok(entries)
}

/// Returns an error if the node types together require more workers than the cluster allows.
fn check_min_workers(node_types: &Field<'_>, max_workers: &Field<'_>) -> Option<Finding> {
    let mut required: u64 = 0;
    for (_, definition) in node_types.entries() {
        if let Some(min_workers) = definition.peek("min_workers").whole_number() {
            required = required.saturating_add(min_workers);
        }
    }
    if required <= max_workers.whole_number()? {
        return None;
    }
    let message =
        format!("the node types' min_workers add up to {required}, more than max_workers");
    let error = Finding::new(Code::IllegalShape, message).at(max_workers.line);
    Some(error.fix("raise max_workers"))
}
