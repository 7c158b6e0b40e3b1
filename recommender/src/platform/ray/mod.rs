//! Ray's cluster files, for GCP and AWS. Each node type is a unit.

mod cloud;
mod cluster;
mod node;
mod resources;

use self::{cluster::Cluster, node::NodeType};
use super::{
    Context, File, PlacementOptions, Platform,
    field::{Dialect, Field},
    interface::Markers,
};
use crate::{
    document::{Node, Problem},
    platform::legacy::{Unit, Units},
    prices::Reserve,
};

/// Ray kills workers once a node has used 95% of its memory.
const RESERVE: Reserve = Reserve::Share(0.05);

const MARKERS: Markers = Markers::of_data("Ray", &["available_node_types"]);

pub(super) struct Ray;

impl Platform for Ray {
    fn name(&self) -> &'static str {
        "ray"
    }

    fn claims(&self, root: &Node) -> bool {
        root.get("available_node_types").is_some()
            || (root.get("cluster_name").is_some() && root.get("provider").is_some())
    }

    fn markers(&self) -> Option<&'static Markers> {
        Some(&MARKERS)
    }

    fn parse(
        &self,
        files: &[&File],
        options: &PlacementOptions,
    ) -> Vec<Result<super::Units, Problem>> {
        super::legacy::parse(read_all, files, options)
    }
}

fn read_all(files: &[&File], context: Context<'_>) -> Vec<Result<Units, Problem>> {
    let units = |file: &&File| {
        let cluster = Cluster::read(&Field::root(file.document.root(), Dialect::Exact))?;
        let unit = |entry| {
            Ok(Box::new(NodeType::read(file.id, entry, &cluster, context)?) as Box<dyn Unit>)
        };
        cluster.node_types.iter().map(unit).collect()
    };
    files.iter().map(units).collect()
}
