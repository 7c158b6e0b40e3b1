//! The processes of a Ray node, and its name.

use std::time::Duration;

use jiff::Timestamp;
use nix::unistd::Pid;
use snugfit_proto::{Bytes, MilliCpu, Workload};

use super::Process;
use crate::{
    Task,
    measure::kernel_file::{fields, read},
    task::{Fallback, Variables},
};

const DEFAULT_THRESHOLD: f64 = 0.95;
/// Ray may have seen a moment that we did not.
const THRESHOLD_SLACK: f64 = 0.02;
/// After `ray::`. The rest are the user's tasks and actors.
const OWN_TITLES: [&str; 6] = [
    "IDLE",
    "SPILL_",
    "RESTORE_",
    "DELETE_",
    "DashboardAgent",
    "RuntimeEnvAgent",
];

#[derive(Clone, clap::Args)]
pub(crate) struct RayFlags {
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

impl RayFlags {
    pub(crate) fn idle(&self) -> Duration {
        Duration::from_secs(self.ray_idle.into())
    }
}

pub(crate) struct RayNode {
    /// The raylet, or until that is found any of Ray's processes.
    pub(crate) main: Process,
    variables: Variables,
}

impl RayNode {
    pub(crate) fn recognise(process: &Process) -> Option<Self> {
        let is_titled = || Process::arguments(process.pid)[0].starts_with("ray::");
        (["raylet", "gcs_server"].contains(&&*process.name) || is_titled()).then(|| Self {
            main: process.clone(),
            variables: process.variables().unwrap_or_default(),
        })
    }

    pub(crate) fn raylet(&self) -> Option<Pid> {
        (self.main.name == "raylet").then_some(self.main.pid)
    }

    pub(crate) fn is_at_work(worker: Pid) -> bool {
        Process::arguments(worker)[0]
            .strip_prefix("ray::")
            .is_some_and(|title| !OWN_TITLES.iter().any(|own| title.starts_with(own)))
    }

    /// Of the busy period that starts now.
    pub(crate) fn task(&self, flags: &RayFlags, scope: Option<&str>) -> Task {
        let cluster = flags
            .ray_cluster
            .clone()
            .or_else(|| self.variables.get("RAY_CLUSTER_NAME"))
            .or_else(|| self.bootstrapped_cluster());
        let node_type = flags
            .ray_node_type
            .clone()
            .or_else(|| self.variables.get("RAY_NODE_TYPE_NAME"));
        let name = [cluster, node_type]
            .map(|part| part.unwrap_or("default".into()))
            .join("/");
        let id = self
            .main
            .profile_id("ray", &Timestamp::now().as_millisecond().to_string());
        Task::identify(
            &self.variables,
            scope,
            Fallback {
                workload: Workload::named(scope, &name),
                part: "",
                id,
                platform: "ray",
            },
        )
    }

    /// The launcher writes it as JSON, whatever its name says.
    fn bootstrapped_cluster(&self) -> Option<String> {
        let text = read(format!(
            "/proc/{}/root{}/ray_bootstrap_config.yaml",
            self.main.pid,
            self.variables.get("HOME")?
        ))?;
        let rest = text
            .split_once("cluster_name")?
            .1
            .trim_start_matches(['"', '\'', ':', ' ']);
        rest.split(['"', '\'', ',', ' ', '\r', '\n'])
            .next()
            .filter(|name| !name.is_empty())
            .map(String::from)
    }

    pub(crate) fn declared_cpus(&self) -> Option<MilliCpu> {
        let resources: serde_json::Value =
            serde_json::from_str(&self.variables.get("RAY_OVERRIDE_RESOURCES")?).ok()?;
        resources["CPU"].as_f64().map(MilliCpu::from)
    }

    /// Ray then kills workers itself, which the kernel never counts.
    pub(crate) fn is_at_kill_threshold(&self, need: Bytes, limit: Option<Bytes>) -> bool {
        let threshold = self
            .variables
            .get("RAY_memory_usage_threshold")
            .and_then(|share| share.parse().ok());
        let reaches = |used: Bytes, all: Bytes| {
            used >= all.scaled(threshold.unwrap_or(DEFAULT_THRESHOLD) - THRESHOLD_SLACK)
        };
        let [total, available] = fields(
            &read("/proc/meminfo").unwrap_or_default(),
            ["MemTotal", "MemAvailable"],
        )
        .map(|kib| kib.map(|kib| Bytes(kib) * 1024));
        limit.is_some_and(|limit| reaches(need, limit))
            || total
                .zip(available)
                .is_some_and(|(total, available)| reaches(total - available, total))
    }
}
