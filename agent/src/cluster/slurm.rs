//! The variables that Slurm gives each of a job's tasks.

use snugfit_proto::{Allowance, Bytes, ClusterTask, MilliCpu, Scheduler};

use super::{Job, Mark};
use crate::task::Variables;

pub(crate) fn from_variables(variables: &Variables) -> Option<Job> {
    let number = |name| variables.get(name)?.parse::<u64>().ok();
    let count = |name| u32::try_from(number(name)?).ok();
    let own_number = number("SLURM_JOB_ID")?;
    let hosts = count("SLURM_JOB_NUM_NODES").unwrap_or(1);
    let cpus = variables
        .get("SLURM_JOB_CPUS_PER_NODE")
        .and_then(|list| all_cpus(&list));
    let cpus = cpus.or(count("SLURM_CPUS_ON_NODE"));
    let memory = |name, times: Option<u32>| Some(Bytes::mib(number(name)?) * times?);
    let requested_memory = memory("SLURM_MEM_PER_NODE", Some(hosts))
        .or(memory("SLURM_MEM_PER_CPU", cpus))
        // Zero asks for the whole node.
        .filter(|&size| size > Bytes(0));
    Some(Job {
        task: ClusterTask {
            scheduler: Scheduler::Slurm,
            job: number("SLURM_ARRAY_JOB_ID").unwrap_or(own_number),
            array_index: number("SLURM_ARRAY_TASK_ID"),
            submitted_at_s: None,
            name: variables.get("SLURM_JOB_NAME")?,
            owner: variables.get("SLURM_JOB_USER").unwrap_or_default(),
        },
        allowance: Allowance {
            requested_memory,
            requested_cpus: cpus.map(MilliCpu::cpus),
            ..Allowance::default()
        },
        spans_hosts: hosts > 1,
        mark: Mark::SlurmJob(own_number),
        main: variables
            .get("SLURM_TASK_PID")
            .and_then(|pid| pid.parse().ok()),
    })
}

/// Of a list such as `72(x2),36`.
fn all_cpus(list: &str) -> Option<u32> {
    list.split(',').try_fold(0u32, |sum, item| {
        let (cpus, hosts) = item
            .trim_end_matches(')')
            .split_once("(x")
            .unwrap_or((item, "1"));
        sum.checked_add(cpus.parse::<u32>().ok()?.checked_mul(hosts.parse().ok()?)?)
    })
}
