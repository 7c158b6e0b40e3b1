//! What Grid Engine and Slurm tell an execution host about a job.

mod grid_engine;
mod slurm;

use snugfit_proto::{Allowance, ClusterTask};

pub(crate) use self::{grid_engine::from_spool, slurm::from_variables};
use crate::task::Variables;

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub(crate) task: ClusterTask,
    pub(crate) allowance: Allowance,
    /// Some of its processes are on other hosts, so what is seen here is a lower bound.
    pub(crate) spans_hosts: bool,
    pub(crate) mark: Mark,
    /// The id of the process that the scheduler started, as the job's host knows it.
    pub(crate) main: Option<i32>,
}

/// What a job's processes keep when they detach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    /// Grid Engine's extra group.
    Group(u32),
    /// In their cgroup's path or their environment. An array task has a number of its own.
    SlurmJob(u64),
}

impl Job {
    /// Of the process that has these variables. Grid Engine's are tried first, since its folder
    /// exists only while the job runs, whereas Slurm's may have been handed down by `qsub -V`.
    pub(crate) fn around(variables: &Variables) -> Option<Self> {
        let spool = variables.get("SGE_JOB_SPOOL_DIR");
        spool
            .and_then(|folder| from_spool(folder.as_ref()))
            .or_else(|| from_variables(variables))
    }
}
