//! The terms that all cluster schedulers share: a job, its steps, and the mark on its processes.

use std::collections::BTreeMap;

use nix::unistd::{Pid, Uid};
use snugfit_proto::{Allowance, ClusterTask, Profile, ProfileId, ShortName};

use super::variables::Variables;
use crate::kernel::{Kernel, process::Process};

/// What a scheduler tells an execution host about a job.
pub(super) struct ClusterJob {
    pub(super) identity: Box<dyn JobIdentity>,
    /// The cluster's name, if the scheduler tells it.
    pub(super) cluster: Option<String>,
    pub(super) account: Option<ShortName>,
    pub(super) partition: Option<ShortName>,
    /// The resources that the job requested, and the limits that the scheduler set for it.
    pub(super) allowance: Allowance,
    /// Whether some of the job's processes run on other hosts, which makes this host's measurement
    /// a lower bound.
    pub(super) spans_hosts: bool,
    pub(super) mark: JobMark,
    /// The process that the scheduler started, by its id on the job's host.
    pub(super) main: Option<Pid>,
}

/// The names of a job. Schedulers whose accounting can be imported use [`ClusterTask`], so that an
/// imported profile and a measured one have the same id.
pub(super) trait JobIdentity {
    fn job_name(&self) -> &str;

    /// Returns a profile that holds only the names. `part` is empty for the whole job.
    fn blank_profile(&self, scope: Option<&str>, part: &str) -> Profile;
}

impl JobIdentity for ClusterTask {
    fn job_name(&self) -> &str {
        &self.name
    }

    fn blank_profile(&self, scope: Option<&str>, part: &str) -> Profile {
        self.profile(scope, part)
    }
}

/// A group of processes that a job's script has asked the scheduler to start, as `srun` does.
pub(super) struct JobStep {
    /// Whether the step has several tasks, so that no single process represents it.
    pub(super) has_several_tasks: bool,
}

/// A number that a job's processes keep even when they detach from the job's process tree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct JobMark {
    pub(super) kind: &'static MarkKind,
    pub(super) number: u64,
}

/// Returns the mark of the job for which the scheduler started a process as a task of a step.
pub(super) type StepRecogniser = fn(&Kernel, &Process) -> Option<u64>;

/// How one scheduler marks the processes of its jobs.
#[derive(Debug)]
pub(super) struct MarkKind {
    /// A name that differs between schedulers.
    pub(super) name: &'static str,
    /// The function that returns the marks of this kind which a process carries.
    pub(super) read: fn(&Kernel, Pid, &Variables) -> Vec<u64>,
    /// The function that recognises a step's task, if the scheduler starts steps outside the
    /// process tree of the job's script.
    pub(super) recognise_step_task: Option<StepRecogniser>,
}

impl PartialEq for JobMark {
    fn eq(&self, other: &Self) -> bool {
        self.kind.name == other.kind.name && self.number == other.number
    }
}

/// The cluster jobs that are running on this host.
#[derive(Default)]
pub(crate) struct RunningJobs(Vec<(JobMark, ProfileId)>);

impl RunningJobs {
    pub(crate) fn add(&mut self, mark: JobMark, id: ProfileId) {
        self.0.retain(|(known, _)| *known != mark);
        self.0.push((mark, id));
    }

    /// Forgets the jobs that have ended, because a scheduler may give their marks to later jobs.
    pub(crate) fn retain(&mut self, is_running: impl Fn(&ProfileId) -> bool) {
        self.0.retain(|(_, id)| is_running(id));
    }

    /// Returns the job whose mark a process carries.
    pub(crate) fn job_of(
        &self,
        kernel: &Kernel,
        pid: Pid,
        variables: &Variables,
    ) -> Option<&ProfileId> {
        // Reading a process's marks takes a file, so each kind is read at most once.
        let mut carried = BTreeMap::new();
        for (mark, id) in &self.0 {
            let numbers = carried
                .entry(mark.kind.name)
                .or_insert_with(|| (mark.kind.read)(kernel, pid, variables));
            if numbers.contains(&mark.number) {
                return Some(id);
            }
        }
        None
    }
}

/// Returns whether a process is a scheduler's daemon with this name.
///
/// The process must also belong to root or to the agent's user. Any user can give a process such a
/// name, and must not be able to make the agent read files on their behalf.
pub(super) fn is_daemon(kernel: &Kernel, pid: Pid, name: &str) -> bool {
    let process = kernel.process(pid);
    process.identity().is_some_and(|found| found.name == name)
        && process
            .user()
            .is_some_and(|user| user.is_root() || user == Uid::current())
}
