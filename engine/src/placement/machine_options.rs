//! Where a cloud job runs now, and where it could run.

use super::{Candidates, Placement};
use crate::{
    catalog::{Machine, SpeedClass},
    finding::{Code, Finding},
    resource::Allocation,
    wording::counted,
};

/// A job's present machine, and the machines that it may move to.
#[derive(Clone)]
pub struct MachineOptions {
    pub current: Option<CurrentPlacement>,
    pub candidates: Candidates,
    /// The machines that would be open to the job after some further step, the smallest step first.
    pub wider: Vec<WiderCandidates>,
    /// The end of a sentence that says why there are no more candidates.
    pub restriction: String,
    /// Whether the pool is a guess, because the job's environment was not given. No saving is then
    /// certain, and no machine's memory may be requested in full.
    pub is_assumed: bool,
    /// The real pool of a job for which the user has named one type. That pool still decides where
    /// the job lands.
    pub deciding_pool: Option<Candidates>,
    /// The local SSD that the job may be counting on, and that a smaller request could lose.
    pub local_ssd_gib: u64,
    /// The GPU model that the job may be counting on, and that a smaller request could lose.
    pub gpu_model: Option<String>,
    /// The machines that the job could move to if it may change the model of its GPUs.
    pub with_any_gpu: Option<Candidates>,
    /// Returns the speed of the machine type with the given name, or `None` if the type belongs to
    /// another cloud.
    pub speed_of_type: fn(&str) -> Option<SpeedClass>,
}

/// Machines that are open to a job only after the user takes some step.
#[derive(Clone)]
pub struct WiderCandidates {
    pub candidates: Candidates,
    /// The step, worded to follow the word "with".
    pub step: String,
}

/// Where a job's tasks run as its file stands.
#[derive(Clone)]
pub struct CurrentPlacement {
    pub placement: Placement,
    /// The most tasks that the platform might put on one machine. This is more than the placement
    /// says if the file leaves the number open.
    pub max_tasks_per_machine: u32,
    /// Whether the platform accepts the request on this machine.
    pub is_admitted: bool,
    /// Whether the machine is legal and the user's flags allow it.
    pub may_stay: bool,
}

impl CurrentPlacement {
    /// Describes a placement that the platform accepts and follows exactly.
    pub fn exact(placement: Placement) -> Self {
        Self {
            max_tasks_per_machine: placement.tasks_per_machine,
            placement,
            is_admitted: true,
            may_stay: true,
        }
    }
}

impl MachineOptions {
    pub fn new(
        current: Option<CurrentPlacement>,
        candidates: Candidates,
        speed_of_type: fn(&str) -> Option<SpeedClass>,
    ) -> Self {
        Self {
            current,
            candidates,
            wider: Vec::new(),
            restriction: "only types that keep the job's architecture, GPUs and disks count".into(),
            is_assumed: false,
            deciding_pool: None,
            local_ssd_gib: 0,
            gpu_model: None,
            with_any_gpu: None,
            speed_of_type,
        }
    }

    pub fn current_placement(&self) -> Option<&Placement> {
        self.current.as_ref().map(|current| &current.placement)
    }

    pub fn current_machine(&self) -> Option<&Machine> {
        self.current_placement().map(|placement| &placement.machine)
    }

    /// Describes what the tasks that run at once add up to, as the start of a sentence.
    pub fn describe_totals(&self, task: Allocation) -> Option<String> {
        let placement = self.current_placement()?;
        let concurrency = self.candidates.concurrency;
        let (tasks, _) = placement.tasks(concurrency);
        let machines = placement.machines_at_once(concurrency);
        let price = match placement.machine.hourly() {
            Some(price) => format!(", {} an hour", price.times(machines.into())),
            None => String::new(),
        };
        let total = match (task.memory * tasks).whole_mib() {
            mib @ ..1024 => format!("{mib} MiB"),
            mib => format!("{:.0} GiB", mib as f64 / 1024.0),
        };
        Some(format!(
            "the request is for each task, so it comes to {total} with {} at once. That takes \
             {machines} × {}{price}, and quota for {} vCPUs",
            counted(tasks, "task"),
            placement.machine.name,
            u64::from(placement.machine.vcpus()) * u64::from(machines),
        ))
    }

    /// Says what else than the price changes when the job moves from its present machine to `new`.
    pub fn review_move(&self, new: &Machine) -> Option<Finding> {
        let old = self.current_machine()?;
        let (from, to) = (&old.family, &new.family);
        if old.arch != new.arch {
            let message = format!(
                "{to} has another architecture than {from}; the image must be built for it"
            );
            Some(Finding::new(Code::ArchitectureChanges, message))
        } else if from != to {
            let message = format!(
                "this moves the job from {from} to {to}; check your quota and any reservation, and \
                 code built for one processor. --families {from} stays"
            );
            Some(Finding::new(Code::FamilyChanges, message))
        } else {
            None
        }
    }
}
