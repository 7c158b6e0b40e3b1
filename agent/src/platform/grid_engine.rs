//! Grid Engine. Each job is started by a daemon called the shepherd, which keeps the job's settings
//! in a spool folder that every user may read.

use std::path::Path;

use nix::unistd::Pid;
use snugfit_proto::{
    Allowance, Booked, Bytes, ClusterTask, MilliCpu, Name, Scheduler, grid_engine_account,
    grid_engine_seconds, grid_engine_size,
};

use super::{
    cluster::{ClusterJob, JobMark, MarkKind, is_daemon},
    definition::{Daemon, Platform},
    variables::Variables,
};
use crate::kernel::{Kernel, file::read, process::Process};

const SPOOL_FOLDER: &str = "SGE_JOB_SPOOL_DIR";
const CLUSTER_NAME: &str = "SGE_CLUSTER_NAME";

/// The resources through which a job can request memory, in order of preference.
const MEMORY_REQUESTS: [&str; 3] = ["h_vmem", "h_data", "h_rss"];
const ADDRESS_SPACE_LIMITS: [&str; 2] = ["h_vmem", "s_vmem"];

/// Grid Engine gives the processes of each job an extra supplementary group.
static EXTRA_GROUP: MarkKind = MarkKind {
    name: "grid-engine",
    read: |kernel, pid, _| kernel.process(pid).groups(),
    recognise_step_task: None,
};

pub(super) struct GridEngine;

impl Platform for GridEngine {
    fn variables(&self) -> &'static [&'static str] {
        &[SPOOL_FOLDER, CLUSTER_NAME]
    }

    fn daemon(&self) -> Option<Daemon> {
        Some(Daemon {
            title: "Grid Engine",
            program: "sge_execd",
            job_variable: SPOOL_FOLDER,
        })
    }

    fn enclosing_job(&self, _: &Kernel, _: Pid, variables: &Variables) -> Option<ClusterJob> {
        read_job(Path::new(variables.get(SPOOL_FOLDER)?), variables)
    }

    fn recognise_job(
        &self,
        kernel: &Kernel,
        process: &Process,
        variables: &Variables,
    ) -> Option<ClusterJob> {
        if !is_daemon(kernel, process.parent, "sge_shepherd") {
            return None;
        }
        let job = read_job(&kernel.process(process.parent).working_folder(), variables)?;
        // The shepherd also starts the prolog and the epilog, which are not part of the job.
        (job.main == Some(process.pid)).then_some(job)
    }
}

fn read_job(spool_folder: &Path, variables: &Variables) -> Option<ClusterJob> {
    let config = Config(read(spool_folder.join("config"))?);
    let job_pid = read(spool_folder.join("job_pid")).unwrap_or_default();
    let slots = config.count("pe_slots").unwrap_or(1);
    let slots_on_host = config.count("host_slots").unwrap_or(slots);
    let group: u32 = config.value("add_grp_id")?.parse().ok()?;
    Some(ClusterJob {
        identity: Box::new(config.identity()?),
        cluster: variables.get(CLUSTER_NAME).map(String::from),
        account: grid_engine_account(
            config.value("acct_project").unwrap_or_default(),
            config.value("account").unwrap_or_default(),
        ),
        partition: config.value("queue").map(Name::fit),
        allowance: config.allowance(slots, slots_on_host),
        spans_hosts: slots_on_host < slots,
        mark: JobMark {
            kind: &EXTRA_GROUP,
            number: group.into(),
        },
        main: job_pid.trim().parse().ok().map(Pid::from_raw),
    })
}

/// The text of the shepherd's `config` file, whose lines have the form `KEY=VALUE`.
struct Config(String);

impl Config {
    fn identity(&self) -> Option<ClusterTask> {
        Some(ClusterTask {
            scheduler: Scheduler::GridEngine,
            job: self.value("job_id")?.parse().ok()?,
            array_index: self.count("ja_task_id").map(u64::from),
            submitted_at_s: self.value("submission_time").and_then(grid_engine_seconds),
            name: self.value("job_name")?.into(),
            owner: self.value("job_owner")?.into(),
        })
    }

    fn allowance(&self, slots: u32, slots_on_host: u32) -> Allowance {
        let requested = MEMORY_REQUESTS
            .into_iter()
            .find(|resource| self.total_size(resource, slots).is_some())
            .unwrap_or(MEMORY_REQUESTS[0]);
        Allowance {
            requested_memory: self.total_size(requested, slots),
            booked: self.booking(requested),
            requested_cpus: Some(MilliCpu::cpus(slots)),
            limit_address_space: ADDRESS_SPACE_LIMITS
                .into_iter()
                .filter_map(|resource| self.total_size(resource, slots_on_host))
                .min(),
            ..Allowance::default()
        }
    }

    /// Returns the size of a resource for this many slots, or `None` if it is unlimited or unset.
    fn total_size(&self, resource: &str, slots: u32) -> Option<Bytes> {
        let size = grid_engine_size(self.value(resource)?)?;
        if self.booking(resource) == Booked::PerJob {
            Some(size)
        } else {
            Some(size * slots)
        }
    }

    /// Returns whether the site counts a resource once for each job or once for each slot.
    fn booking(&self, resource: &str) -> Booked {
        match self.value(&format!("{resource}_is_consumable_job")) {
            Some("1") => Booked::PerJob,
            Some("0") => Booked::PerSlot,
            _ => Booked::Unknown,
        }
    }

    /// Returns a positive number. The file holds zero where a count or an index does not apply.
    fn count(&self, key: &str) -> Option<u32> {
        let count = self.value(key)?.parse().ok()?;
        (count > 0).then_some(count)
    }

    fn value(&self, key: &str) -> Option<&str> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }
}
