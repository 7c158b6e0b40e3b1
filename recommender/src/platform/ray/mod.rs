//! This module reads and edits Ray's cluster files for GCP and AWS.
//!
//! Each node type is a unit. Its request is the whole node, which holds the workers' heaps, the
//! object store and Ray itself. `node_type` parses it from the file, `node_config` finds the
//! machines that it can run on, and `unit` checks and edits it.

mod aws;
mod cluster;
mod disk;
mod entry;
mod functions;
mod gcp;
mod instrument;
mod node_config;
mod node_type;
mod resolved_machine;
mod resources;
mod unit;

use std::rc::Rc;

use self::{cluster::Cluster, node_type::NodeType};
use super::{
    File, PlacementOptions, Platform,
    field::{Dialect, Field},
    interface::{Markers, Units},
};
use crate::document::{Node, Problem};

const MARKERS: Markers = Markers::for_data("Ray", &["available_node_types"]);

pub(super) struct Ray;

impl Platform for Ray {
    fn name(&self) -> &'static str {
        unit::PLATFORM_NAME
    }

    fn claims(&self, root: &Node) -> bool {
        root.get("available_node_types").is_some()
            || (root.get("cluster_name").is_some() && root.get("provider").is_some())
    }

    fn markers(&self) -> Option<&'static Markers> {
        Some(&MARKERS)
    }

    fn parse(&self, files: &[&File], _options: &PlacementOptions) -> Vec<Result<Units, Problem>> {
        files.iter().map(|file| parse_cluster_file(file)).collect()
    }
}

fn parse_cluster_file(file: &File) -> Result<Units, Problem> {
    let root = Field::root(file.document.root(), Dialect::Exact);
    let (cluster, entries) = Cluster::parse(&root)?;
    let cluster = Rc::new(cluster);
    let mut units = Units::new();
    for entry in &entries {
        units.push(Box::new(NodeType::parse(
            file.id, entry, &entries, &cluster,
        )?));
    }
    Ok(units)
}
