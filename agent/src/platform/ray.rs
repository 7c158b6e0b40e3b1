//! Ray. A node runs a daemon called the raylet and a pool of workers, and each worker shows in its
//! process title what it is running.

use std::time::Duration;

use jiff::Timestamp;
use nix::unistd::Pid;
use snugfit_proto::{Bytes, MilliCpu, Workload};

use super::{
    definition::{Platform, WorkerNode},
    task::{DefaultIdentity, profile_id_from_process},
    variables::Variables,
};
use crate::kernel::{Kernel, file::read, process::Process};

const NAME: &str = "ray";

const NODE_TYPE: &str = "RAY_NODE_TYPE_NAME";
const RESOURCES: &str = "RAY_OVERRIDE_RESOURCES";
const KILL_THRESHOLD: &str = "RAY_memory_usage_threshold";
const CLUSTER_NAME: &str = "RAY_CLUSTER_NAME";
const HOME: &str = "HOME";

const RAYLET: &str = "raylet";
const HEAD_DAEMON: &str = "gcs_server";
const TITLE_PREFIX: &str = "ray::";
/// A title that continues with one of these words belongs to Ray itself. Every other title names a
/// task or an actor of the user's.
const INTERNAL_TITLES: [&str; 6] = [
    "IDLE",
    "SPILL_",
    "RESTORE_",
    "DELETE_",
    "DashboardAgent",
    "RuntimeEnvAgent",
];

/// By default Ray starts to kill workers when this share of the memory is in use.
const DEFAULT_KILL_THRESHOLD: f64 = 0.95;
/// The threshold is lowered by this much, because Ray may have seen a peak that the agent missed.
const THRESHOLD_MARGIN: f64 = 0.02;

#[derive(Clone, Default, clap::Args)]
pub(super) struct RayFlags {
    /// This Ray cluster's name [default: from ~/ray_bootstrap_config.yaml, which only the head has]
    #[arg(long, value_name = "NAME", env = "SNUGFIT_RAY_CLUSTER")]
    ray_cluster: Option<String>,
    /// This Ray node's type [default: the raylet's RAY_NODE_TYPE_NAME]
    #[arg(long, value_name = "NAME", env = "SNUGFIT_RAY_NODE_TYPE")]
    ray_node_type: Option<String>,
    /// Seconds without work that end a Ray node's busy period
    #[arg(long, value_name = "N", default_value_t = 30)]
    ray_idle: u32,
}

pub(super) struct Ray {
    flags: RayFlags,
}

impl Ray {
    pub(super) fn new(flags: &RayFlags) -> Self {
        Self {
            flags: flags.clone(),
        }
    }
}

impl Platform for Ray {
    fn variables(&self) -> &'static [&'static str] {
        &[NODE_TYPE, RESOURCES, KILL_THRESHOLD, CLUSTER_NAME, HOME]
    }

    fn recognise_node(
        &self,
        kernel: &Kernel,
        process: &Process,
        variables: &Variables,
    ) -> Option<Box<dyn WorkerNode>> {
        let is_daemon = process.name == RAYLET || process.name == HEAD_DAEMON;
        if !is_daemon
            && !kernel
                .process(process.pid)
                .command_line()
                .program()
                .starts_with(TITLE_PREFIX)
        {
            return None;
        }
        Some(Box::new(RayNode {
            kernel: kernel.clone(),
            flags: self.flags.clone(),
            process: process.clone(),
            variables: variables.clone(),
        }))
    }
}

struct RayNode {
    kernel: Kernel,
    flags: RayFlags,
    /// The process by which the node was recognised.
    process: Process,
    variables: Variables,
}

impl RayNode {
    fn cluster_name(&self) -> Option<String> {
        let given = self.flags.ray_cluster.as_deref();
        match given.or(self.variables.get(CLUSTER_NAME)) {
            Some(name) => Some(name.into()),
            None => self.cluster_name_from_bootstrap_file(),
        }
    }

    /// Reads the cluster's name from the file that Ray's launcher leaves on the head node. Despite
    /// its extension the launcher writes that file as JSON, so both syntaxes are accepted.
    fn cluster_name_from_bootstrap_file(&self) -> Option<String> {
        let file = format!("{}/ray_bootstrap_config.yaml", self.variables.get(HOME)?);
        let text = read(self.kernel.process(self.process.pid).path_in_root(&file))?;
        let (_, after_key) = text.split_once("cluster_name")?;
        let value = after_key.trim_start_matches(['"', '\'', ':', ' ']);
        let name = value.split(['"', '\'', ',', ' ', '\r', '\n']).next()?;
        (!name.is_empty()).then(|| name.into())
    }
}

impl WorkerNode for RayNode {
    fn pid(&self) -> Pid {
        self.process.pid
    }

    fn daemon(&self) -> Option<Pid> {
        (self.process.name == RAYLET).then_some(self.process.pid)
    }

    fn store_path_prefix(&self) -> &'static str {
        "/dev/shm/plasma"
    }

    fn variables(&self) -> &Variables {
        &self.variables
    }

    fn default_identity(&self, scope: Option<&str>) -> DefaultIdentity {
        let cluster = self.cluster_name().unwrap_or("default".into());
        let node_type = self.flags.ray_node_type.as_deref();
        let node_type = node_type
            .or(self.variables.get(NODE_TYPE))
            .unwrap_or("default");
        // The start time tells apart the busy periods of one node.
        let period = Timestamp::now().as_millisecond().to_string();
        DefaultIdentity {
            platform: NAME,
            workload: Workload::named(scope, &format!("{cluster}/{node_type}")),
            id: profile_id_from_process(&self.kernel, &self.process, NAME, &period),
            part: String::new(),
        }
    }

    fn is_working(&self, pid: Pid) -> bool {
        let command_line = self.kernel.process(pid).command_line();
        let Some(title) = command_line.program().strip_prefix(TITLE_PREFIX) else {
            return false;
        };
        !INTERNAL_TITLES
            .iter()
            .any(|internal| title.starts_with(internal))
    }

    fn idle_timeout(&self) -> Duration {
        Duration::from_secs(self.flags.ray_idle.into())
    }

    fn declared_cpus(&self) -> Option<MilliCpu> {
        let resources: serde_json::Value = self.variables.parse(RESOURCES)?;
        resources["CPU"].as_f64().map(MilliCpu::from)
    }

    fn is_at_kill_threshold(&self, need: Bytes, limit: Option<Bytes>) -> bool {
        let threshold = self
            .variables
            .parse(KILL_THRESHOLD)
            .unwrap_or(DEFAULT_KILL_THRESHOLD);
        let share = threshold - THRESHOLD_MARGIN;
        if limit.is_some_and(|limit| need >= limit.scaled(share)) {
            return true;
        }
        match self.kernel.machine_memory() {
            Some(memory) => memory.total - memory.available >= memory.total.scaled(share),
            None => false,
        }
    }
}
