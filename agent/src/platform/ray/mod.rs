//! Ray. A node runs a daemon called the raylet and a pool of workers, and each worker shows in its
//! process title what it is running.

mod drivers;
mod failures;
mod processes;

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::MetadataExt,
    time::Duration,
};

use jiff::Timestamp;
use nix::unistd::Pid;
use snugfit_proto::{Bytes, MilliCpu, Workload, text};

use self::{
    drivers::DriverFinder,
    failures::Question,
    processes::{RAYLET, Workers, is_rays_own, may_be_daemon_or_helper},
};
use super::{
    definition::Platform,
    task::{DefaultIdentity, profile_id_from_process},
    variables::Variables,
    worker_node::{Inquiry, Occupation, WorkerNode},
};
use crate::{
    kernel::{
        Kernel,
        file::read,
        output_log::OutputLog,
        process::{CommandLine, Process},
    },
    log,
};

const NAME: &str = "ray";

const NODE_TYPE: &str = "RAY_NODE_TYPE_NAME";
const RESOURCES: &str = "RAY_OVERRIDE_RESOURCES";
const KILL_THRESHOLD: &str = "RAY_memory_usage_threshold";
const CLUSTER_NAME: &str = "RAY_CLUSTER_NAME";
const HOME: &str = "HOME";

/// The raylet prints one of these at the moment when its memory monitor kills a worker.
const KILL_MESSAGES: [&str; 2] = [
    "worker(s), kill details",
    "killed due to the node running low on memory",
];
const MAX_TOKEN_BYTES: u64 = 8192;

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
    /// Ray's own token, with which the agent may ask the head whether tasks have failed
    #[arg(long, value_name = "FILE", env = "SNUGFIT_RAY_TOKEN_FILE")]
    ray_token_file: Option<String>,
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

    fn may_start_node(&self, program: &str) -> bool {
        may_be_daemon_or_helper(program)
    }

    fn recognise_node(
        &self,
        kernel: &Kernel,
        process: &Process,
        variables: &Variables,
    ) -> Option<Box<dyn WorkerNode>> {
        // The raylet's children are found through it, and may have overwritten their variables.
        let is_raylet = |parent: Process| parent.name == RAYLET;
        if !is_rays_own(kernel, process)
            || kernel
                .process(process.parent)
                .identity()
                .is_some_and(is_raylet)
        {
            return None;
        }
        let reader = kernel.process(process.pid);
        let command_line = reader.command_line();
        let log_folder = command_line
            .option("--log_dir")
            .filter(|folder| folder.starts_with('/'));
        let mut output = reader.output_log();
        output.skip_to_end();
        Some(Box::new(RayNode {
            kernel: kernel.clone(),
            flags: self.flags.clone(),
            process: process.clone(),
            variables: variables.clone(),
            drivers: log_folder.map(|folder| DriverFinder::new(reader.path_in_root(folder))),
            command_line,
            output,
            workers: Workers::default(),
        }))
    }
}

struct RayNode {
    kernel: Kernel,
    flags: RayFlags,
    /// The process by which the node was recognised. The next three fields are also that process's.
    process: Process,
    variables: Variables,
    command_line: CommandLine,
    output: OutputLog,
    drivers: Option<DriverFinder>,
    workers: Workers,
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

    /// Reads the token from `file`, which is a path as the raylet sees it.
    ///
    /// The token goes to an address that the raylet names, and any user can start a program with
    /// that name. So it is read only from a file that belongs to the raylet's own user.
    fn read_token(&self, file: &str) -> Option<String> {
        let raylet = self.kernel.process(self.process.pid);
        let path = raylet.path_in_root(file);
        let is_allowed = |metadata: fs::Metadata| {
            metadata.is_file()
                && raylet
                    .user()
                    .is_some_and(|user| user.as_raw() == metadata.uid())
        };
        if !fs::metadata(&path).is_ok_and(is_allowed) {
            return None;
        }
        // The path may lead elsewhere by now, so the file that was opened is checked again.
        let opened = File::open(path).ok()?;
        if !opened.metadata().is_ok_and(is_allowed) {
            return None;
        }
        text::read_to_string(opened.take(MAX_TOKEN_BYTES)).ok()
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

    fn is_from_launcher(&self) -> bool {
        self.variables.contains(NODE_TYPE) || self.variables.contains(RESOURCES)
    }

    fn occupations(&mut self, processes: &[Pid]) -> Vec<(Pid, Occupation)> {
        self.workers.occupations(&self.kernel, processes)
    }

    fn take_new_drivers(&mut self) -> Vec<Process> {
        match &mut self.drivers {
            Some(drivers) => drivers.take_new(&self.kernel),
            None => Vec::new(),
        }
    }

    fn has_killed_for_memory(&mut self) -> bool {
        self.daemon().is_some() && self.output.has_printed(&KILL_MESSAGES)
    }

    fn inquiry(&self, since: Timestamp) -> Option<Inquiry> {
        // In another network namespace the same address would lead to some other machine.
        if !self
            .kernel
            .process(self.process.pid)
            .shares_agents_network()
        {
            return None;
        }
        let mut token = None;
        if let Some(file) = &self.flags.ray_token_file {
            token = self.read_token(file);
            if token.is_none() {
                log::warn(format_args!(
                    "cannot use {file} as Ray's token; give the absolute path of a file that \
                     belongs to the raylet's user"
                ));
            }
        }
        let question = Question {
            address: self.command_line.option("--gcs-address")?.into(),
            node: self.command_line.option("--node_id")?.into(),
            token,
            since,
        };
        Some(Box::new(move || question.ask()))
    }

    fn idle_timeout(&self) -> Duration {
        Duration::from_secs(self.flags.ray_idle.into())
    }

    fn declared_cpus(&self) -> Option<MilliCpu> {
        if let Some(resources) = self.variables.parse::<serde_json::Value>(RESOURCES)
            && let Some(cpus) = resources["CPU"].as_f64()
        {
            return Some(cpus.into());
        }
        // The raylet's list has each resource's name and then its amount, and leaves out a zero.
        let mut words = self
            .command_line
            .option("--static_resource_list")?
            .split(',');
        match words.find(|&word| word == "CPU") {
            Some(_) => Some(words.next()?.parse::<f64>().ok()?.into()),
            None => Some(MilliCpu(0)),
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::{
        cgroup::Version,
        fake::{FakeKernel, FakeProcess, fake_pid},
    };

    #[test]
    fn a_node_is_at_the_kill_threshold_just_below_rays_own() {
        let fake = FakeKernel::new(Version::V2);
        fake.set_process(&FakeProcess {
            number: 1,
            name: RAYLET,
            ..FakeProcess::default()
        });
        let raylet = fake.kernel.process(fake_pid(1)).identity().unwrap();
        for (setting, first_at_threshold) in [("", 935), ("RAY_memory_usage_threshold=0.5", 485)] {
            let variables = Variables::from_entries([setting], &[KILL_THRESHOLD]);
            let ray = Ray::new(&RayFlags::default());
            let node = ray
                .recognise_node(&fake.kernel, &raylet, &variables)
                .unwrap();
            let is_at = |need| node.is_at_kill_threshold(Bytes(need), Some(Bytes(1000)));
            assert!(
                is_at(first_at_threshold) && !is_at(first_at_threshold - 10),
                "{setting}"
            );
        }
    }
}
