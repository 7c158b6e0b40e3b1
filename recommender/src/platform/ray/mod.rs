//! Ray's cluster files, for GCP and AWS. Each node type is a unit.

mod cloud;
mod cluster;
mod node;
mod resources;

use self::{cluster::Cluster, node::NodeType};
use super::{
    File, Platform, Situation, Unit, Units,
    field::{Dialect, Field},
};
use crate::{
    catalog::Reserve,
    document::{Node, Problem},
};

/// Ray kills workers once a node has used 95% of its memory.
const RESERVE: Reserve = Reserve::Share(0.05);

pub(super) struct Ray;

impl Platform for Ray {
    fn name(&self) -> &'static str {
        "ray"
    }

    fn claims(&self, root: &Node) -> bool {
        root.get("available_node_types").is_some()
            || (root.get("cluster_name").is_some() && root.get("provider").is_some())
    }

    fn read(&self, files: &[&File], situation: Situation<'_>) -> Vec<Result<Units, Problem>> {
        let units = |file: &&File| {
            let cluster = Cluster::read(&Field::root(file.document.root(), Dialect::Exact))?;
            let unit = |entry| {
                Ok(Box::new(NodeType::read(file.id, entry, &cluster, situation)?) as Box<dyn Unit>)
            };
            cluster.node_types.iter().map(unit).collect()
        };
        files.iter().map(units).collect()
    }
}
