//! Slurm. The daemon `slurmstepd` starts a job's script and each task of its steps, and describes
//! the job to them in environment variables.

mod arrays;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use nix::unistd::Pid;
use snugfit_proto::{Allowance, Bytes, ClusterTask, MilliCpu, Name, Scheduler};

use self::arrays::{ARRAY_JOB_ID, ARRAY_TASK_ID, ArrayCheck, Claim};
use super::{
    cluster::{ClusterJob, JobMark, JobStep, MarkKind, is_daemon},
    definition::{Daemon, Platform},
    variables::Variables,
};
use crate::kernel::{Kernel, process::Process};

const STEP_DAEMON: &str = "slurmstepd";
/// On cgroup v2 each cgroup directly below this one holds a job, apart from the daemons' own.
const STEP_DAEMON_SCOPE: &str = "slurmstepd.scope";
const DAEMONS_OWN_CGROUP: &str = "system";

const CLUSTER_NAME: &str = "SLURM_CLUSTER_NAME";
const JOB_ID: &str = "SLURM_JOB_ID";
const JOB_NAME: &str = "SLURM_JOB_NAME";
const JOB_USER: &str = "SLURM_JOB_USER";
const ACCOUNT: &str = "SLURM_JOB_ACCOUNT";
const PARTITION: &str = "SLURM_JOB_PARTITION";
const GPUS_ON_NODE: &str = "SLURM_GPUS_ON_NODE";
const NODE_COUNT: &str = "SLURM_JOB_NUM_NODES";
const CPUS_PER_NODE: &str = "SLURM_JOB_CPUS_PER_NODE";
const CPUS_ON_NODE: &str = "SLURM_CPUS_ON_NODE";
const MEMORY_PER_NODE: &str = "SLURM_MEM_PER_NODE";
const MEMORY_PER_CPU: &str = "SLURM_MEM_PER_CPU";
const STEP_ID: &str = "SLURM_STEP_ID";
const STEP_TASK_COUNT: &str = "SLURM_STEP_NUM_TASKS";
const TASK_PID: &str = "SLURM_TASK_PID";

/// A job's processes carry its number in their environment, and that or another name of the job in
/// the path of their cgroup. Each task of an array has a job number of its own.
static JOB_NUMBER: MarkKind = MarkKind {
    name: "slurm",
    read: |kernel, pid, variables| Vec::from_iter(job_number(kernel, pid, variables)),
    recognise_step_task: Some(recognise_step_task),
};

#[derive(Default)]
pub(super) struct Slurm {
    arrays: ArrayCheck,
}

impl Platform for Slurm {
    fn variables(&self) -> &'static [&'static str] {
        &[
            CLUSTER_NAME,
            JOB_ID,
            JOB_NAME,
            JOB_USER,
            ACCOUNT,
            PARTITION,
            GPUS_ON_NODE,
            NODE_COUNT,
            CPUS_PER_NODE,
            CPUS_ON_NODE,
            MEMORY_PER_NODE,
            MEMORY_PER_CPU,
            ARRAY_JOB_ID,
            ARRAY_TASK_ID,
            STEP_ID,
            STEP_TASK_COUNT,
            TASK_PID,
        ]
    }

    fn daemon(&self) -> Option<Daemon> {
        Some(Daemon {
            title: "Slurm",
            program: "slurmd",
            job_variable: JOB_ID,
        })
    }

    fn enclosing_job(
        &self,
        kernel: &Kernel,
        pid: Pid,
        variables: &Variables,
    ) -> Option<ClusterJob> {
        let number = variables.parse(JOB_ID)?;
        let nodes = variables.parse(NODE_COUNT).unwrap_or(1);
        let cpus = variables.get(CPUS_PER_NODE).and_then(total_cpus);
        let cpus = cpus.or(variables.parse(CPUS_ON_NODE));
        let main = variables.parse(TASK_PID).map(Pid::from_raw);
        let claim = variables
            .parse(ARRAY_JOB_ID)
            .zip(variables.parse(ARRAY_TASK_ID));
        let array_task = claim.filter(|&(array, index)| {
            self.arrays.is_task(
                kernel,
                &Claim {
                    number,
                    array,
                    index,
                    main,
                },
            )
        });
        Some(ClusterJob {
            identity: Box::new(ClusterTask {
                scheduler: Scheduler::Slurm,
                job: array_task.map_or(number, |(array, _)| array),
                array_index: array_task.and(variables.parse(ARRAY_TASK_ID)),
                submitted_at_s: None,
                name: variables.get(JOB_NAME)?.into(),
                owner: variables.get(JOB_USER).unwrap_or_default().into(),
            }),
            cluster: variables.get(CLUSTER_NAME).map(String::from),
            account: variables.get(ACCOUNT).map(Name::fit),
            partition: variables.get(PARTITION).map(Name::fit),
            allowance: Allowance {
                requested_memory: requested_memory(variables, nodes, cpus),
                requested_cpus: cpus.map(MilliCpu::cpus),
                requested_gpus: variables.parse(GPUS_ON_NODE),
                ..Allowance::default()
            },
            spans_hosts: nodes > 1,
            mark: JobMark {
                kind: &JOB_NUMBER,
                number: match job_cgroup(kernel, pid) {
                    Some(JobCgroup::Unique(digest)) => digest,
                    Some(JobCgroup::Numbered(_)) | None => number,
                },
            },
            main,
        })
    }

    fn recognise_job(
        &self,
        kernel: &Kernel,
        process: &Process,
        variables: &Variables,
    ) -> Option<ClusterJob> {
        if !variables.contains(JOB_ID) {
            return None;
        }
        let mark = job_number(kernel, process.pid, variables)?;
        let was_started_by_slurm = is_daemon(kernel, process.parent, STEP_DAEMON)
            || is_topmost_in_job_cgroup(kernel, process, mark);
        if !was_started_by_slurm {
            return None;
        }
        self.enclosing_job(kernel, process.pid, variables)
    }

    fn job_step(&self, variables: &Variables) -> Option<JobStep> {
        if !variables.contains(STEP_ID) {
            return None;
        }
        Some(JobStep {
            has_several_tasks: variables
                .get(STEP_TASK_COUNT)
                .is_some_and(|count| count != "1"),
        })
    }
}

/// Returns the memory that the job requested on all its nodes together.
fn requested_memory(variables: &Variables, nodes: u32, cpus: Option<u32>) -> Option<Bytes> {
    let total = match variables.parse(MEMORY_PER_NODE) {
        Some(mib) => Bytes::mib(mib) * nodes,
        None => Bytes::mib(variables.parse(MEMORY_PER_CPU)?) * cpus?,
    };
    // A request of zero asks for all of a node's memory, whose size the variables do not give.
    (total > Bytes(0)).then_some(total)
}

/// Adds up a list such as `72(x2),36`, which means two nodes with 72 CPUs and one with 36.
fn total_cpus(list: &str) -> Option<u32> {
    let mut total: u32 = 0;
    for item in list.split(',') {
        let (cpus, nodes) = item
            .trim_end_matches(')')
            .split_once("(x")
            .unwrap_or((item, "1"));
        let cpus: u32 = cpus.parse().ok()?;
        total = total.checked_add(cpus.checked_mul(nodes.parse().ok()?)?)?;
    }
    Some(total)
}

/// Returns whether the process is in the job's cgroup while its parent is not. An orphan does not
/// count, because its real parent may have been in the cgroup.
fn is_topmost_in_job_cgroup(kernel: &Kernel, process: &Process, job: u64) -> bool {
    !process.is_child_of_init()
        && job_number_from_cgroup(kernel, process.pid) == Some(job)
        && job_number_from_cgroup(kernel, process.parent) != Some(job)
}

fn recognise_step_task(kernel: &Kernel, process: &Process) -> Option<u64> {
    if !is_daemon(kernel, process.parent, STEP_DAEMON) {
        return None;
    }
    let variables = Variables::from_process(kernel, process.pid, &[JOB_ID]).unwrap_or_default();
    job_number(kernel, process.pid, &variables)
}

fn job_number(kernel: &Kernel, pid: Pid, variables: &Variables) -> Option<u64> {
    job_number_from_cgroup(kernel, pid).or_else(|| variables.parse(JOB_ID))
}

fn job_number_from_cgroup(kernel: &Kernel, pid: Pid) -> Option<u64> {
    let (JobCgroup::Numbered(number) | JobCgroup::Unique(number)) = job_cgroup(kernel, pid)?;
    Some(number)
}

/// The name of the cgroup that holds a job.
enum JobCgroup {
    /// The cgroup is called `job_NUMBER`.
    Numbered(u64),
    /// The cgroup is named after the job's unique id, as from Slurm 26.05. This is a digest of it.
    Unique(u64),
}

fn job_cgroup(kernel: &Kernel, pid: Pid) -> Option<JobCgroup> {
    let cgroups = kernel.process(pid).cgroups()?;
    for path in cgroups.lines().filter(|line| line.contains("slurm")) {
        let mut parent = "";
        for folder in path.split('/') {
            if let Some(Ok(number)) = folder.strip_prefix("job_").map(str::parse) {
                return Some(JobCgroup::Numbered(number));
            }
            if parent.ends_with(STEP_DAEMON_SCOPE) && folder != DAEMONS_OWN_CGROUP {
                let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(folder);
                return Some(JobCgroup::Unique(digest));
            }
            parent = folder;
        }
    }
    None
}
