//! This module works out where a job's tasks run now, and which machines they may move to.

use std::{cmp::Ordering, mem, ops::RangeInclusive};

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding},
    placement::{
        Candidates, Concurrency, CurrentPlacement, MachineOptions, Placement, WiderCandidates,
    },
    request::Capacity,
    resource::Allocation,
};

use super::{
    constants::{MAX_TASKS_PER_VM, RESERVE},
    reservation_matcher::{ConsideredReservation, ReservationMatcher},
    task_request::TaskRequest,
    vm_request::{VmRequest, VmSource},
};
use crate::{
    platform::{Context, Families, PlacementOptions, compute_engine::MachineSelector},
    prices::Cloud,
};

/// What is learnt about a job while its capacity is worked out.
#[derive(Default)]
pub(super) struct CapacityDetails {
    pub(super) assumptions: Vec<Finding>,
    /// The faults in the job's VM and reservation, which `recommend check` reports.
    pub(super) faults: Vec<Finding>,
    pub(super) reservations: Vec<ConsideredReservation>,
}

/// Returns the machines that the job can run on, or the reason why they are not known.
pub(super) fn resolve(
    task: &TaskRequest,
    source: &VmSource,
    context: Context<'_>,
) -> (Capacity, CapacityDetails) {
    let mut details = CapacityDetails::default();
    let capacity = match source {
        VmSource::Described(request) => {
            match machine_options(task, request, context, &mut details) {
                Ok(machine_options) => machine_options.into(),
                Err(unknown_or_refused) => unknown_or_refused,
            }
        }
        VmSource::MissingTemplate { line, .. } => {
            let reason = "an instance template decides the machine (--context takes the output of \
                          `gcloud compute instance-templates describe`)";
            Capacity::unknown(*line, reason)
        }
        VmSource::FlexibilityPolicy { line } => {
            Capacity::unknown(*line, "instanceFlexibilityPolicy decides the machine")
        }
    };
    (capacity, details)
}

/// Returns the job's current placement and its candidates. If there is nothing to choose from, the
/// error is the capacity that says why, and `details` keeps what was found up to that point.
fn machine_options(
    task: &TaskRequest,
    request: &VmRequest,
    context: Context<'_>,
    details: &mut CapacityDetails,
) -> Result<MachineOptions, Capacity> {
    let options = context.options;
    let CapacityDetails {
        assumptions,
        faults,
        reservations,
    } = details;

    faults.extend(request.vm.check_type_name());
    let place = request.locations.place.as_ref();
    let prices = context.prices(Cloud::Gcp, place, (request.vm.tariff, RESERVE), assumptions);
    let selector = MachineSelector::new(prices, request.vm.clone())?;
    faults.extend(selector.check_named_machine());
    assumptions.extend(selector.fixed_type_note(options));
    assumptions.extend(request.schedule.assumption());

    let concurrency = request.schedule.concurrency();
    let packing = Packing {
        task,
        request,
        selector: &selector,
        concurrency,
    };
    let current = packing.current_placement(options);
    let current_vms = match &current {
        Some(current) => current.placement.machines_at_once(concurrency),
        None => {
            faults.extend(packing.task_too_large());
            1
        }
    };
    let matcher = ReservationMatcher::new(request, &selector, options, current_vms);
    faults.extend(matcher.check_named_reservation());

    if task.is_coupled
        && let Some(current) = &current
        && current.max_tasks_per_machine != current.placement.tasks_per_machine
    {
        let reason = "the job's tasks run as one group, and only taskCountPerNode would say how \
                      many share a VM";
        return Err(Capacity::unknown(task.tasks_per_machine.line, reason));
    }

    let allowed_tasks =
        packing.allowed_tasks_per_machine(current.as_ref(), matcher.names_unknown_reservation());
    let with_task_limits = |candidates| Candidates {
        tasks_per_machine: allowed_tasks.clone(),
        concurrency,
        ..candidates
    };
    let mut machine_options = selector.machine_options(options, with_task_limits)?;
    machine_options.current = current;
    if options.machine.is_none()
        && let Some(template) = &request.template
        && let Some(machine) = &selector.named_machine
    {
        let candidates = with_task_limits(Candidates::among(vec![machine.clone()]));
        restrict_to_template(&mut machine_options, template, candidates);
    }
    *reservations = matcher.add_reserved_machines(&mut machine_options);
    Ok(machine_options)
}

/// Leaves the job only the machine of its instance template. A template cannot be edited, so the
/// other candidates are open to the job only once the user has made a copy of it.
fn restrict_to_template(
    machine_options: &mut MachineOptions,
    template: &str,
    template_candidates: Candidates,
) {
    let others = mem::replace(&mut machine_options.candidates, template_candidates);
    machine_options.wider = vec![WiderCandidates {
        candidates: others,
        step: format!("a copy of instance template {template} that has that machineType"),
    }];
    machine_options.restriction = "the template decides the machine".into();
    machine_options.with_any_gpu = None;
}

/// The facts that decide how Batch packs a job's tasks onto VMs.
struct Packing<'a> {
    task: &'a TaskRequest,
    request: &'a VmRequest,
    selector: &'a MachineSelector,
    concurrency: Concurrency,
}

impl Packing<'_> {
    /// Returns the most tasks that could share a VM of unlimited size.
    fn max_tasks(&self) -> u32 {
        self.concurrency.cap(MAX_TASKS_PER_VM)
    }

    /// Returns the number of tasks that the file puts on each VM, or one if it gives no number.
    fn stated_tasks(&self) -> u32 {
        let stated = self.task.tasks_per_machine.get();
        stated.unwrap_or(1).min(self.max_tasks())
    }

    /// Returns where the tasks run as the file stands, or `None` if that cannot be told.
    fn current_placement(&self, options: &PlacementOptions) -> Option<CurrentPlacement> {
        let task = self.task.allocation()?;
        if self.task.tasks_per_machine.is_placeholder() {
            return None;
        }
        let machine = self.current_machine(task)?;
        let admitted_tasks = admitted_tasks(task, &machine);
        let stated_tasks = self.task.tasks_per_machine.get();
        let (likely_tasks, most_tasks) =
            match stated_tasks.or(self.request.status.tasks_per_machine) {
                Some(tasks) => (tasks, tasks),
                // Batch's documents disagree on whether it packs by CPU alone or by memory too. The
                // cost assumes that memory counts, and the check of the fit assumes that it does
                // not.
                None => (admitted_tasks, machine.cpus.0 / task.cpu.0),
            };
        let tasks_per_machine = likely_tasks.clamp(1, self.max_tasks());
        Some(CurrentPlacement {
            max_tasks_per_machine: most_tasks.clamp(1, self.max_tasks()),
            is_admitted: admitted_tasks >= tasks_per_machine,
            may_stay: self.selector.may_stay_on(&machine, options),
            placement: Placement {
                machine,
                tasks_per_machine,
            },
        })
    }

    /// Returns the type that the job names, or else the one that it last ran on, or else a guess.
    fn current_machine(&self, task: Allocation) -> Option<Machine> {
        if let Some(named) = &self.selector.named_machine {
            return Some(named.clone());
        }
        if let Some(name) = &self.request.status.machine_type
            && let Some(last_used) = self.selector.find(name)
        {
            return Some(last_used);
        }
        if self.selector.vm.fixed_type_reason.is_some() {
            return None;
        }
        let tasks = self.stated_tasks();
        self.guess_machine(task, tasks, &Families::Usual)
            .or_else(|| self.guess_machine(task, tasks, &Families::Any))
            .or_else(|| self.guess_machine(task, 1, &Families::Any))
    }

    /// Guesses the type in `families` that Batch would pick for this many tasks on each VM. Batch's
    /// choice is not documented, but it has been seen to pick an E2 by its nominal size.
    fn guess_machine(&self, task: Allocation, tasks: u32, families: &Families) -> Option<Machine> {
        let rank = |machine: &Machine| (machine.family != "e2", machine.hourly());
        let machines = self.selector.candidates(families).machines;
        machines
            .into_iter()
            .filter(|machine| admitted_tasks(task, machine) >= tasks)
            .min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(Ordering::Equal))
    }

    /// Explains why the job has no current placement, if the cause is that no type holds one task.
    fn task_too_large(&self) -> Option<Finding> {
        let task = self.task.allocation()?;
        let has_other_cause = self.selector.vm.fixed_type_reason.is_some()
            || self.task.tasks_per_machine.is_placeholder();
        if has_other_cause {
            return None;
        }
        let mut machines = self.selector.prices.known();
        let exceeds_every_type = !machines.any(|machine| admitted_tasks(task, machine) > 0);
        let message = if exceeds_every_type {
            format!("no machine type holds one task of {task}")
        } else {
            format!("no machine type with the job's GPUs and disks holds one task of {task}")
        };
        let refusal = Finding::refusal(Code::NeverScheduled, exceeds_every_type, message);
        let fix = "ask for what one task needs, not the whole job";
        Some(refusal.at(self.task.line).fix(fix))
    }

    /// Returns the numbers of tasks that the advice may put on one VM.
    fn allowed_tasks_per_machine(
        &self,
        current: Option<&CurrentPlacement>,
        names_unknown_reservation: bool,
    ) -> RangeInclusive<u32> {
        let current_tasks = match current {
            Some(current) => current.placement.tasks_per_machine,
            None => self.stated_tasks(),
        };
        if self.task.is_coupled {
            return current_tasks..=current_tasks;
        }
        let most = if self.tasks_share_fixed_resource() {
            current_tasks
        } else {
            self.max_tasks()
        };
        if names_unknown_reservation {
            // Fewer tasks on each VM would take more VMs, and the job would fail if its reservation
            // did not have that many.
            current_tasks..=most.max(current_tasks)
        } else {
            1..=most
        }
    }

    /// Returns whether the tasks on a VM may share a GPU, a port or a disk. Those do not grow with
    /// the VM, so no more tasks may be put on it than it has now.
    fn tasks_share_fixed_resource(&self) -> bool {
        let vm = &self.selector.vm;
        let has_bundled_hardware = match &self.selector.named_machine {
            Some(named) => named.gpu_type.is_some() || named.local_ssd_gib > 0,
            None => false,
        };
        self.task.binds_host_port
            || vm.gpus.is_some()
            || vm.has_fixed_size_disk
            || vm.is_partly_hidden
            || has_bundled_hardware
    }
}

/// Returns the number of tasks that Batch accepts on `machine`, which it judges by nominal size.
fn admitted_tasks(task: Allocation, machine: &Machine) -> u32 {
    task.times_within(machine.admitted, machine.cpus)
}
