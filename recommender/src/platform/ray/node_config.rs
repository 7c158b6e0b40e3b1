//! This module reads a node type's `node_config`, and hands it to the module for its cloud.

use snugfit_engine::{finding::Finding, request::Capacity, resource::Setting};

use super::{aws::AwsNode, cluster::Cluster, gcp::GcpNode, resolved_machine::ResolvedMachine};
use crate::{
    document::Problem,
    platform::{Context, field::Field},
    prices::Cloud,
};

/// A node type's VM, as the cluster file describes it.
pub(super) enum NodeConfig {
    Gcp(GcpNode),
    Aws(AwsNode),
    /// The machine cannot be looked up in any catalog, for the given reason.
    Unknown {
        reason: &'static str,
        line: usize,
    },
}

/// Returns the place in `node_config` that holds the name of the machine type.
pub(super) fn machine_type_field<'a>(
    node_config: &Field<'a>,
    cloud: Option<Cloud>,
) -> Result<Field<'a>, Problem> {
    match cloud {
        Some(Cloud::Aws) => node_config.at("InstanceType"),
        Some(Cloud::Gcp) | None => node_config.at("machineType"),
    }
}

impl NodeConfig {
    /// Reads the VM's settings. If the node names no machine type, its other settings are not read,
    /// so a mistake in them does not make the file unreadable.
    pub(super) fn parse(node_config: &Field<'_>, cluster: &Cluster) -> Result<Self, Problem> {
        let machine_type = machine_type_field(node_config, cluster.cloud)?;
        let line = node_config.line;
        Ok(match cluster.cloud {
            None => Self::Unknown {
                reason: "the catalog has machines only for the providers gcp and aws",
                line,
            },
            Some(_) if !machine_type.is_set() => Self::Unknown {
                reason: "the node type names no machine type, as a TPU or a template does not",
                line,
            },
            Some(Cloud::Gcp) => Self::Gcp(GcpNode::parse(node_config, cluster)?),
            Some(Cloud::Aws) => Self::Aws(AwsNode::new(machine_type.name()?, node_config)),
        })
    }

    pub(super) fn machine_type(&self) -> Setting<String> {
        match self {
            Self::Gcp(node) => node.vm.machine_type.clone(),
            Self::Aws(node) => node.instance_type.clone(),
            Self::Unknown { line, .. } => Setting::unset(*line),
        }
    }

    /// Looks the machine up in the catalog. Anything that is assumed is added to `assumptions`.
    pub(super) fn resolve(
        &self,
        cluster: &Cluster,
        context: Context<'_>,
        assumptions: &mut Vec<Finding>,
    ) -> ResolvedMachine {
        match self {
            Self::Gcp(node) => node.resolve(cluster, context, assumptions),
            Self::Aws(node) => node.resolve(cluster, context, assumptions),
            Self::Unknown { reason, line } => {
                ResolvedMachine::unknown(Capacity::unknown(*line, *reason))
            }
        }
    }
}
