//! This module makes a task group a unit, which can be resolved, checked, edited and reviewed.

use snugfit_engine::{
    catalog::{Machine, Prepaid},
    finding::{Code, Finding},
    placement::Placement,
    request::{Change, Request},
    resource::{Resource, Resources},
};
use snugfit_proto::Bytes;
use snugfit_proto::Millis;

use super::{
    capacity, check, constants::PLATFORM_NAME, container_limits::Resize, edits::SKIP_QUOTA_LABEL,
    reservation::Reservation, reservation_matcher::ConsideredReservation, task_group::TaskGroup,
};
use crate::{
    document::Edit,
    platform::{Context, InstrumentOptions, ResolvedUnit, Rewrite, Unit, UnitInfo},
};

impl Unit for TaskGroup {
    fn info(&self) -> &UnitInfo {
        &self.info
    }

    fn instrument(&self, options: &InstrumentOptions) -> (Rewrite, Vec<Finding>) {
        let workload = self.info.workload.as_deref();
        self.launch.instrument(self.file, workload, options)
    }

    fn resolve(&self, context: Context<'_>) -> Box<dyn ResolvedUnit + '_> {
        let (capacity, details) = capacity::resolve(&self.task, &self.vm_source, context);
        let mut assumptions = details.assumptions;
        assumptions.extend_from_slice(&self.notes);
        let request = Request {
            platform: PLATFORM_NAME,
            resources: Resources::default()
                .with_setting(Resource::Memory, self.task.memory)
                .with_setting(Resource::Cpu, self.task.cpu)
                .with_setting(Resource::Time, self.time_limit.setting),
            machine: self.machine_type.clone(),
            tasks_per_machine: self.task.tasks_per_machine,
            capacity,
            constraints: self.constraints(),
            assumptions,
        };
        Box::new(ResolvedTaskGroup {
            group: self,
            request,
            vm_faults: details.faults,
            reservations: details.reservations,
        })
    }
}

/// A task group whose machines have been looked up in the catalog.
struct ResolvedTaskGroup<'a> {
    group: &'a TaskGroup,
    request: Request,
    /// The faults in the job's VM and in its use of a reservation.
    vm_faults: Vec<Finding>,
    reservations: Vec<ConsideredReservation>,
}

impl ResolvedUnit for ResolvedTaskGroup<'_> {
    fn request(&self) -> &Request {
        &self.request
    }

    fn check(&self) -> Vec<Finding> {
        let mut findings = self.vm_faults.clone();
        findings.extend_from_slice(&self.group.faults);
        findings.extend(check::admission(&self.request));
        findings.extend(check::totals(&self.request));
        findings.extend(self.review_container_limits(&Change::none(&self.request)));
        if let Some(machine) = self.current_machine() {
            for limits in &self.group.container_limits {
                findings.extend(limits.check_on(machine));
            }
        }
        findings.extend(self.note_unused_reservations(
            self.current_reservation(),
            "the job is not aimed at its machine type and zone",
        ));
        findings
    }

    fn rewrite(&self, change: &Change) -> Rewrite {
        let targets = &self.group.edit_targets;
        let mut edits = self.resource_edits(change);
        let mut placeholder_line = self.request.placeholder_line();
        let mut obstacle = None;
        if let Some(placement) = &change.placement {
            // The tasks per VM and the machine type are always written out. If Batch chose them, it
            // might pack by CPU alone and overfill the memory.
            edits.push(
                targets
                    .tasks_per_machine
                    .number(placement.tasks_per_machine),
            );
            let machine = &placement.machine;
            match self.group.vm_source.template_name() {
                None => edits.push(targets.machine_type.text(&machine.name)),
                Some(template) => obstacle = self.require_new_template(template, machine),
            }
            if let Some(old) = self.current_machine() {
                edits.extend(targets.gpus.edits(old, machine));
            }
            if let Some(prepaid) = &machine.prepaid {
                edits.extend(self.reservation_edits(prepaid));
            }
            if placeholder_line.is_none() {
                placeholder_line = self.request.tasks_per_machine.placeholder_line();
            }
        }
        let mut rewrite = Rewrite::in_file(self.group.file, edits);
        rewrite.obstacle = obstacle;
        rewrite.blocked_by_placeholder(placeholder_line)
    }

    fn rewrite_time_limit(&self, limit: Millis) -> Rewrite {
        self.group.time_limit.rewrite(self.group.file, limit)
    }

    fn rewrite_disk(&self, size: Bytes) -> Rewrite {
        let setting = self.group.disk.as_ref();
        setting
            .map(|it| it.rewrite(self.group.file, size))
            .unwrap_or_default()
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let mut findings = self.review_container_limits(change);
        let mut reservation = self.current_reservation();
        if let Some(placement) = &change.placement {
            findings.extend(self.review_placement(placement));
            reservation = placement.machine.prepaid.as_deref();
        }
        findings.extend(self.note_unused_reservations(
            reservation,
            "its free VMs are too small or too few for the tasks, or save nothing",
        ));
        findings
    }
}

impl ResolvedTaskGroup<'_> {
    fn current_machine(&self) -> Option<&Machine> {
        self.request.machine_options()?.current_machine()
    }

    fn current_reservation(&self) -> Option<&Prepaid> {
        self.current_machine()?.prepaid.as_deref()
    }

    /// Returns the edits of a task's memory and CPUs, and of the container limits that follow them.
    fn resource_edits(&self, change: &Change) -> Vec<Edit> {
        let targets = &self.group.edit_targets;
        let mut edits = Vec::new();
        if let Some(cpu) = change.resources.cpu()
            && self.request.cpu().get() != Some(cpu)
        {
            edits.push(targets.cpu_milli.number(cpu.0));
        }
        if let Some(memory) = change.resources.memory()
            && self.request.memory().get() != Some(memory)
        {
            edits.push(targets.memory_mib.number(memory.whole_mib()));
        }
        if let Some(resize) = Resize::new(self.request.allocation(), change) {
            for limits in &self.group.container_limits {
                edits.extend(limits.edits(&resize));
            }
        }
        edits
    }

    /// Returns the finding that blocks the edits, unless `template` already has the new `machine`.
    fn require_new_template(&self, template: &str, machine: &Machine) -> Option<Finding> {
        let (current_type, new_type) = (&self.request.machine, &machine.name);
        if current_type.get().as_ref() == Some(new_type) {
            return None;
        }
        let message = format!(
            "nothing is edited until instanceTemplate names a copy of {template} with machineType \
             {new_type}"
        );
        Some(Finding::new(Code::TemplateNeeded, message).at(current_type.line))
    }

    /// Returns the edits that move the job onto `target`, or none if the job is already there.
    fn reservation_edits(&self, target: &Prepaid) -> Vec<Edit> {
        if let Some(current) = self.current_reservation()
            && current.reservation == target.reservation
            && current.zone == target.zone
        {
            return Vec::new();
        }
        let reservation = self.find_usable_reservation(target);
        self.group.edit_targets.move_onto(target, reservation)
    }

    fn find_usable_reservation(&self, prepaid: &Prepaid) -> Option<&Reservation> {
        self.reservations
            .iter()
            .filter(|considered| considered.exclusion.is_none())
            .map(|considered| &considered.reservation)
            .find(|found| found.name == prepaid.reservation && found.zone == prepaid.zone)
    }

    fn review_container_limits(&self, change: &Change) -> Vec<Finding> {
        let Some(resize) = Resize::new(self.request.allocation(), change) else {
            return Vec::new();
        };
        let containers = self.group.container_limits.iter();
        containers
            .flat_map(|limits| limits.review(&resize))
            .collect()
    }

    /// Returns what changes for the job, other than the price, when it gets `placement`.
    fn review_placement(&self, placement: &Placement) -> Vec<Finding> {
        let Some(machine_options) = self.request.machine_options() else {
            return Vec::new();
        };
        let machine = &placement.machine;
        let named_type = self.request.machine.get();
        let mut findings = Vec::new();

        let names_e2 = named_type
            .as_ref()
            .is_some_and(|name| name.starts_with("e2-"));
        if machine.family == "e2" && !names_e2 {
            let message = "E2 is the slowest class of processor; for CPU-bound work, --families \
                           n2,n2d may cost less per run";
            findings.push(Finding::new(Code::SlowProcessor, message));
        }
        // A job that names no type has not chosen its family, so a new one needs no mention.
        if let Some(finding) = machine_options.review_move(machine)
            && (named_type.is_some() || finding.code != Code::FamilyChanges)
        {
            findings.push(finding);
        }
        let tasks = placement.tasks_per_machine;
        if let Some(current) = &machine_options.current
            && tasks > current.max_tasks_per_machine
        {
            let message = format!("{tasks} tasks will share each machine's disk, ports and /tmp");
            findings.push(Finding::new(Code::DenserPacking, message));
        }
        if machine.name.ends_with("-ext") && named_type.as_ref() != Some(&machine.name) {
            let message = "Batch takes custom types, but is not known to take extended memory; \
                           submit a short job first";
            findings.push(Finding::new(Code::ExtendedMemory, message));
        }
        let leaves_reservation = self.current_reservation().is_some() && machine.prepaid.is_none();
        if leaves_reservation && self.group.edit_targets.has_skip_quota_label() {
            let message = format!(
                "the job no longer uses a reservation, so remove the label {SKIP_QUOTA_LABEL}"
            );
            findings.push(Finding::new(Code::ReservationLeft, message));
        }
        findings
    }

    /// Returns a note on each reservation other than `used` that says why the job does not use it.
    /// The note gives `reason_if_usable` for a reservation that the job could move onto.
    fn note_unused_reservations(
        &self,
        used: Option<&Prepaid>,
        reason_if_usable: &str,
    ) -> Vec<Finding> {
        let mut notes = Vec::new();
        for considered in &self.reservations {
            let name = &considered.reservation.name;
            if used.is_some_and(|used| used.reservation == *name) {
                continue;
            }
            let (reason, fix) = match &considered.exclusion {
                Some(exclusion) => (
                    exclusion.to_string(),
                    "nothing, unless the job was meant to use it",
                ),
                None => (
                    reason_if_usable.into(),
                    "`recommend FILE --context` moves a job onto a reservation if that saves money",
                ),
            };
            let message = format!("reservation {name} is not used: {reason}");
            let note = Finding::new(Code::ReservationUnused, message);
            notes.push(note.at(self.request.machine.line).fix(fix));
        }
        notes
    }
}
