//! The processes of Grid Engine and Slurm jobs.

use nix::unistd::{Pid, Uid};
use snugfit_proto::ProfileId;

use super::{Newcomers, Process};
use crate::{
    Task,
    cluster::{self, Job, Mark},
    measure::kernel_file::read,
    task::Variables,
};

/// A process that a scheduler started: a job's script, or a task of one of its steps.
pub(crate) struct JobStart {
    pub(crate) task: Task,
    mark: Mark,
    pub(crate) is_script: bool,
}

impl JobStart {
    pub(crate) fn recognise(
        process: &Process,
        variables: &Variables,
        scope: Option<&str>,
    ) -> Option<Self> {
        let job = started_by_shepherd(process).or_else(|| started_by_slurm(process, variables))?;
        let is_script = variables.get("SLURM_STEP_ID").is_none();
        Some(Self {
            mark: job.mark,
            is_script,
            task: Task::on_cluster(&job, variables, scope, None),
        })
    }
}

/// The shepherd also starts the prolog and the epilog, which are not the job.
fn started_by_shepherd(process: &Process) -> Option<Job> {
    let shepherd = daemon(process.parent, "sge_shepherd")?;
    cluster::from_spool(format!("/proc/{shepherd}/cwd").as_ref())
        .filter(|job| job.main == Some(process.pid.as_raw()))
}

fn started_by_slurm(process: &Process, variables: &Variables) -> Option<Job> {
    let job = cluster::from_variables(variables)?;
    let is_in_cgroup = |pid| slurm_cgroup(pid) == Some(job.mark);
    let is_top_of_cgroup = || {
        process.parent.as_raw() != 1 && is_in_cgroup(process.pid) && !is_in_cgroup(process.parent)
    };
    (daemon(process.parent, "slurmstepd").is_some() || is_top_of_cgroup()).then_some(job)
}

/// Any user can give a process such a name, and must not get us to read files for them.
fn daemon(pid: Pid, name: &str) -> Option<Pid> {
    Process::of(pid).filter(|process| process.name == name)?;
    let user = Uid::from_raw(*ids(pid, "Uid:").first()?);
    (user.is_root() || user == Uid::current()).then_some(pid)
}

fn ids(pid: Pid, key: &str) -> Vec<u32> {
    let status = read(format!("/proc/{pid}/status")).unwrap_or_default();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(key))
        .unwrap_or_default();
    line.split_whitespace()
        .filter_map(|id| id.parse().ok())
        .collect()
}

fn slurm_cgroup(pid: Pid) -> Option<Mark> {
    let cgroups = read(format!("/proc/{pid}/cgroup"))?;
    let mut folders = cgroups
        .lines()
        .filter(|line| line.contains("slurm"))
        .flat_map(|line| line.split('/'));
    folders
        .find_map(|name| name.strip_prefix("job_")?.parse().ok())
        .map(Mark::SlurmJob)
}

/// The jobs that run on this host now.
#[derive(Default)]
pub(crate) struct Jobs(Vec<(Mark, ProfileId)>);

impl Jobs {
    pub(crate) fn add(&mut self, start: &JobStart) {
        self.0.retain(|(mark, _)| *mark != start.mark);
        self.0.push((start.mark, start.task.id().clone()));
    }

    /// Grid Engine gives an ended job's group to a later one.
    pub(crate) fn retain(&mut self, is_running: impl Fn(&ProfileId) -> bool) {
        self.0.retain(|(_, id)| is_running(id));
    }

    pub(crate) fn owner_of(&self, pid: Pid, variables: &Variables) -> Option<&ProfileId> {
        let has_groups = self
            .0
            .iter()
            .any(|(mark, _)| matches!(mark, Mark::Group(_)));
        let has_slurm = self
            .0
            .iter()
            .any(|(mark, _)| matches!(mark, Mark::SlurmJob(_)));
        let groups = if has_groups {
            ids(pid, "Groups:")
        } else {
            Vec::new()
        };
        let slurm_job = has_slurm.then(|| slurm_mark(pid, variables)).flatten();
        let is_borne = |mark: Mark| match mark {
            Mark::Group(group) => groups.contains(&group),
            Mark::SlurmJob(_) => slurm_job == Some(mark),
        };
        self.0
            .iter()
            .find(|(mark, _)| is_borne(*mark))
            .map(|(_, id)| id)
    }
}

fn slurm_mark(pid: Pid, variables: &Variables) -> Option<Mark> {
    slurm_cgroup(pid).or_else(|| {
        variables
            .get("SLURM_JOB_ID")?
            .parse()
            .ok()
            .map(Mark::SlurmJob)
    })
}

/// Finds the tasks that `srun` starts for our own job, which are no descendants of its script.
pub(crate) struct Steps {
    mark: Mark,
    newcomers: Newcomers,
}

impl Steps {
    pub(crate) fn of(mark: Mark) -> Self {
        Self {
            mark,
            newcomers: Newcomers::new(),
        }
    }

    pub(crate) fn take_new(&mut self) -> Vec<Pid> {
        let is_task = |process: &Process| {
            daemon(process.parent, "slurmstepd").is_some()
                && slurm_mark(process.pid, &process.variables().unwrap_or_default())
                    == Some(self.mark)
        };
        self.newcomers
            .take()
            .into_iter()
            .filter(is_task)
            .map(|process| process.pid)
            .collect()
    }
}
