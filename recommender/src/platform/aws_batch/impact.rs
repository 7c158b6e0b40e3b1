//! What a change to a container on EC2 affects besides the container itself.

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding},
    resource::Allocation,
};

use super::{environment::Environment, reservation::Offer};

/// The environments, jobs and reservations that a change has to take into account. There are none
/// for a container that does not run on EC2, or whose instance types are not known.
#[derive(Default)]
pub(super) struct Ec2Impact<'a> {
    /// The environment that the job is taken to run in.
    pub(super) environment: Option<&'a Environment>,
    /// Whether the `instanceTypes` of `environment` can be edited.
    pub(super) is_environment_editable: bool,
    /// Whether `--pin` asks for the environment to be narrowed to the chosen type.
    pub(super) pin: bool,
    /// Whether the job is only assumed to run on EC2, because nothing in the files says so.
    pub(super) may_be_fargate: bool,
    pub(super) other_environments: Vec<OtherEnvironment<'a>>,
    /// The other given jobs that can run in `environment`. They are collected only for `--pin`.
    pub(super) other_jobs: Vec<OtherJob>,
    pub(super) reservations: Vec<Offer<'a>>,
}

/// A given environment that can run the job as it stands, and that will not be edited.
pub(super) struct OtherEnvironment<'a> {
    pub(super) environment: &'a Environment,
    /// The environment's types that have enough GPUs for the job.
    pub(super) machines: Vec<Machine>,
}

/// A task of another job that may share the environment.
pub(super) struct OtherJob {
    pub(super) name: String,
    /// The task's memory and CPUs, or `None` if they are not known.
    pub(super) task: Option<Allocation>,
    /// The task's GPUs, or `None` if a placeholder hides them.
    pub(super) gpus: Option<u32>,
    pub(super) named_type: Option<String>,
}

impl OtherJob {
    fn is_known_to_run_on(&self, machine: &Machine) -> bool {
        let (Some(task), Some(gpus)) = (self.task, self.gpus) else {
            return false;
        };
        let named_type = self.named_type.as_ref();
        task.times_within(machine.usable, machine.cpus) > 0
            && gpus <= machine.gpu_count
            && named_type.is_none_or(|name| *name == machine.name)
    }
}

impl Ec2Impact<'_> {
    /// Returns a finding if narrowing the environment to `pinned` might stop another job.
    pub(super) fn displaced_job(&self, pinned: &Machine) -> Option<Finding> {
        let mut jobs = self.other_jobs.iter();
        let job = jobs.find(|job| !job.is_known_to_run_on(pinned))?;
        let needs = match (job.task, job.gpus) {
            (Some(task), Some(_)) => format!("which asks for {task}"),
            _ => "whose needs are not known".into(),
        };
        let message = format!(
            "pinned to {}, the environment might no longer run {}, {needs}",
            pinned.name, job.name
        );
        let fix = "leave --pin out, or give this job an environment of its own";
        Some(Finding::new(Code::BreaksJob, message).fix(fix))
    }

    /// Returns a finding if one of the other environments could not run the new `task`. The job's
    /// queue is not known, so that environment may be the only one that the job has.
    pub(super) fn outgrown_environment(&self, task: Allocation) -> Option<Finding> {
        let fits = |machine: &Machine| task.times_within(machine.usable, machine.cpus) > 0;
        let mut others = self.other_environments.iter();
        let outgrown = others.find(|other| !other.machines.iter().any(fits))?;
        let message = format!(
            "{} can run the job now, and could not run {task}",
            outgrown.environment
        );
        let fix = "add a larger type to it, or say with --environment where the job runs";
        Some(Finding::new(Code::BreaksJob, message).fix(fix))
    }

    /// Explains for each given reservation whether a job that lands on `machine` uses it.
    pub(super) fn reservation_notes(&self, machine: Option<&Machine>) -> Vec<Finding> {
        let offers = self.reservations.iter();
        offers.map(|offer| offer.note(machine)).collect()
    }
}
