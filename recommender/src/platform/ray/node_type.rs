//! This module parses a node type into values that no longer refer to the file.

use std::rc::Rc;

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding},
    request::{Constraints, Form},
    resource::{MemoryFloor, Value},
};
use snugfit_proto::{Bytes, MilliCpu};

use super::{
    cluster::Cluster,
    disk,
    entry::{NodeEntry, Role},
    instrument::{self, InstrumentError},
    node_config::{NodeConfig, machine_type_field},
    resources::DeclaredResources,
};
use crate::{
    document::{Edit, Path, Problem},
    platform::{FileId, UnitInfo, compute_engine::GpuTargets, disk_setting::DiskSetting},
};

/// A cluster that may have this many workers counts as large.
const LARGE_CLUSTER_WORKERS: u64 = 10;
/// The head of a large cluster needs at least this much memory. Ray's guide starts such a head at
/// 32 GB, and heads of 8 GB have died in large clusters.
const MIN_LARGE_HEAD_MEMORY: Bytes = Bytes::mib(16 * 1024);

/// All that a cluster file says about one of its node types.
pub(super) struct NodeType {
    pub(super) file: FileId,
    pub(super) info: UnitInfo,
    pub(super) cluster: Rc<Cluster>,
    /// Whether this is the file's first node type, which reports the faults of the whole cluster so
    /// that they appear only once.
    pub(super) is_first: bool,
    pub(super) role: Role,
    pub(super) config: NodeConfig,
    pub(super) machine_type_path: Path,
    pub(super) declared: DeclaredResources,
    pub(super) disk: Option<DiskSetting>,
    pub(super) gpu_targets: GpuTargets,
    /// The line of a Docker option that limits the node's memory or CPUs.
    pub(super) docker_limit_line: Option<usize>,
    /// The edit that names the workload in the start command, or `None` if no edit is needed.
    pub(super) naming_edit: Result<Option<Edit>, InstrumentError>,
}

impl NodeType {
    /// Parses `entry`, which is one of the cluster's `all_entries`.
    pub(super) fn parse(
        file: FileId,
        entry: &NodeEntry<'_>,
        all_entries: &[NodeEntry<'_>],
        cluster: &Rc<Cluster>,
    ) -> Result<Self, Problem> {
        let cluster_name = cluster.name.as_deref();
        let workload = format!("{}/{}", cluster_name.unwrap_or("default"), entry.name);
        Ok(Self {
            file,
            info: UnitInfo {
                name: entry.name.into(),
                workload: Some(workload),
                runs_functions: true,
                ..UnitInfo::default()
            },
            cluster: Rc::clone(cluster),
            is_first: all_entries
                .first()
                .is_some_and(|first| first.name == entry.name),
            role: entry.role,
            config: NodeConfig::parse(&entry.node_config, cluster)?,
            machine_type_path: machine_type_field(&entry.node_config, cluster.cloud)?.path,
            declared: DeclaredResources::parse(entry, cluster.cloud),
            disk: cluster
                .cloud
                .and_then(|cloud| disk::read(&entry.node_config, cloud)),
            gpu_targets: GpuTargets::new(
                &entry.node_config.peek("guestAccelerators"),
                "acceleratorType",
                "acceleratorCount",
            ),
            docker_limit_line: entry.docker_limit_line(),
            naming_edit: instrument::naming_edit(entry, all_entries, cluster_name),
        })
    }

    /// Returns the limits on a new request. The node's present machine, if it is known, is
    /// `current`.
    pub(super) fn constraints(&self, current: Option<&Machine>) -> Constraints {
        // A node on an unknown machine gets no advice, so it needs no slots.
        let slots = current.map_or(0, |machine| self.declared.slots_on(machine));
        let slots_follow_cpus =
            current.is_some_and(|machine| self.declared.slots_follow_cpus(machine));
        let is_large_head = self.workers_of_large_head().is_some();

        let mut floors = Vec::new();
        let object_store = &self.declared.object_store;
        if object_store.value != Value::Unset {
            floors.push(MemoryFloor {
                size: object_store.get(),
                settings: "the object store".into(),
                line: object_store.line,
            });
        }
        if is_large_head {
            floors.push(MemoryFloor {
                size: Some(MIN_LARGE_HEAD_MEMORY),
                settings: "max_workers".into(),
                line: self.config.machine_type().line,
            });
        }
        Constraints {
            disk: self.disk.as_ref().map(|setting| setting.disk.clone()),
            form: Form::Node {
                slots,
                slots_follow_cpus,
            },
            // With another number of CPUs, the node would run another number of tasks at once than
            // it did when it was measured.
            cpu_is_fixed: slots > 0 || is_large_head,
            cpu_step: Some(MilliCpu::cpus(1)),
            memory_floor: MemoryFloor::largest(floors),
            ..Constraints::default()
        }
    }

    /// Returns a finding if this node is the head of a large cluster and `machine` is too small.
    pub(super) fn check_head_size(&self, machine: &Machine) -> Option<Finding> {
        let workers = self.workers_of_large_head()?;
        if machine.memory() >= MIN_LARGE_HEAD_MEMORY {
            return None;
        }
        let message = format!(
            "{} has {} for the head of up to {workers} workers, and a cluster dies with its head",
            machine.name,
            machine.memory(),
        );
        let finding = Finding::new(Code::HeadTooSmall, message).at(self.config.machine_type().line);
        Some(finding.fix("start from 8 CPUs and 32 GiB, with CPU: 0"))
    }

    /// Returns the cluster's `max_workers` if the cluster is large and this node is its head.
    fn workers_of_large_head(&self) -> Option<u64> {
        let workers = self.cluster.max_workers?;
        (self.role == Role::Head && workers >= LARGE_CLUSTER_WORKERS).then_some(workers)
    }
}
