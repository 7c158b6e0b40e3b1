//! This module finds the reservation that a job uses now, and those that it could move onto.

use snugfit_engine::{
    catalog::{Machine, Tariff},
    finding::{Code, Finding},
    placement::{Candidates, Concurrency, MachineOptions},
};

use super::{
    locations::segment_after,
    reservation::Reservation,
    reservation_mismatch::{self, JobProperties, Mismatch},
    vm_request::VmRequest,
};
use crate::platform::{
    PlacementOptions,
    compute_engine::{MachineSelector, Obstacle, ReservationAffinity, Vm},
};

/// The reason why the advice cannot move a job onto a reservation. In the messages, "it" is the
/// reservation.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Exclusion {
    #[error("it is not for one machine type")]
    NoMachineType,
    #[error("{message}")]
    NotInCatalog { message: String },
    #[error("it has no free VM")]
    Full,
    #[error("it holds GPUs that this job does not use")]
    UnneededGpus,
    #[error("the job says NO_RESERVATION")]
    JobOptsOut,
    #[error("the job's region is not known; --region gives it")]
    UnknownRegion,
    #[error("it is due to be deleted")]
    DueForDeletion,
    #[error("the zone of the job's disk is not known")]
    UnknownDiskZone,
    #[error("the job's VM or zone is decided outside this file")]
    DecidedElsewhere,
    #[error("the job's machine type has to stay")]
    FixedMachineType,
    #[error("--machine or --families rules it out")]
    RuledOutByFlags,
    #[error("it has another architecture")]
    OtherArchitecture,
    #[error("its processor is slower than the job's; --families any allows that")]
    SlowerProcessor,
    #[error("the number of tasks is not known, and too many would fail the job")]
    UnknownTaskCount,
    #[error(transparent)]
    Mismatch(Mismatch),
    #[error(transparent)]
    Obstacle(Obstacle),
}

/// A reservation that was considered for a job that names none.
pub(super) struct ConsideredReservation {
    pub(super) reservation: Reservation,
    /// The reason why the job cannot move onto the reservation, or `None` if it can.
    pub(super) exclusion: Option<Exclusion>,
}

/// Matches one job with the reservations that were given.
pub(super) struct ReservationMatcher<'a> {
    request: &'a VmRequest,
    selector: &'a MachineSelector,
    options: &'a PlacementOptions,
    /// The number of VMs that the job runs at once as its file stands.
    current_vms: u32,
}

impl<'a> ReservationMatcher<'a> {
    pub(super) fn new(
        request: &'a VmRequest,
        selector: &'a MachineSelector,
        options: &'a PlacementOptions,
        current_vms: u32,
    ) -> Self {
        Self {
            request,
            selector,
            options,
            current_vms,
        }
    }

    /// Returns whether the job names a reservation that was not given, so that its size is unknown.
    pub(super) fn names_unknown_reservation(&self) -> bool {
        self.selector.vm.names_reservation() && self.named_reservation().is_none()
    }

    /// Adds the reserved machines that the job uses or could use to `machine_options`. Returns the
    /// reservations that were considered, of which there are none if the job names its reservation.
    pub(super) fn add_reserved_machines(
        &self,
        machine_options: &mut MachineOptions,
    ) -> Vec<ConsideredReservation> {
        let names_reservation = self.selector.vm.names_reservation();
        let candidates = &mut machine_options.candidates;
        if let Some(reserved) = self.current_reserved_machine() {
            // A job that names a reservation cannot start any VM outside it.
            if names_reservation {
                candidates.machines.clear();
            }
            if self.selector.may_stay_on(&reserved, self.options) {
                candidates.machines.push(reserved.clone());
            }
            if let Some(current) = &mut machine_options.current {
                current.placement.machine = reserved;
            }
        }
        if self.names_unknown_reservation() {
            machine_options.restriction = "the job names a reservation, so its type stays, and \
                                           more VMs need --context with the reservations"
                .into();
        }
        if names_reservation {
            return Vec::new();
        }

        let mut considered = Vec::new();
        for reservation in self.request.reservations.iter() {
            let mut exclusion = None;
            match self.machine_after_move(reservation, candidates) {
                Ok(machine) => candidates.machines.push(machine),
                Err(reason) => exclusion = Some(reason),
            }
            considered.push(ConsideredReservation {
                reservation: reservation.clone(),
                exclusion,
            });
        }
        considered
    }

    /// Returns the reasons why the job cannot use the reservation that it names.
    pub(super) fn check_named_reservation(&self) -> Vec<Finding> {
        let vm = &self.selector.vm;
        let ReservationAffinity::Named(name) = &vm.affinity else {
            return Vec::new();
        };
        let line = self.request.reservation_line;
        let refusal = |is_certain: bool, reason: String| {
            let message = format!("the job cannot use reservation {name}: {reason}");
            let is_certain = is_certain && !vm.is_partly_hidden;
            Finding::refusal(Code::ReservationMismatch, is_certain, message).at(line)
        };

        let mut findings = Vec::new();
        let Some(reservation) = self.named_reservation() else {
            if vm.tariff == Tariff::Spot {
                let warning = refusal(false, Mismatch::SpotVm.to_string());
                findings.push(warning.fix("use STANDARD provisioning"));
            }
            let message =
                format!("reservation {name} is not among those given, so the match is not checked");
            let fix = "give --context with the output of \
                       `gcloud compute reservations list --format=json`";
            findings.push(
                Finding::new(Code::ReservationUnknown, message)
                    .at(line)
                    .fix(fix),
            );
            return findings;
        };
        for mismatch in self.mismatches(reservation, vm) {
            let error = refusal(true, mismatch.to_string());
            findings.push(error.fix("make the two equal, or name no reservation"));
        }
        let (free_vms, current_vms) = (reservation.free_vms, self.current_vms);
        if free_vms < current_vms {
            // If the job has been submitted, the VMs that are in use may be the job's.
            let is_certain = free_vms == 0 && !self.request.status.was_submitted;
            let reason = format!("it has {free_vms} free, and the job takes {current_vms} VMs");
            let fix = "lower parallelism, or wait until VMs are free";
            findings.push(refusal(is_certain, reason).fix(fix));
        }
        findings
    }

    /// Returns the reservation that the job names, if it was given. A name is unique only within a
    /// zone, so the one that matches the job best is taken.
    fn named_reservation(&self) -> Option<&'a Reservation> {
        let vm = &self.selector.vm;
        let ReservationAffinity::Named(path) = &vm.affinity else {
            return None;
        };
        let name = path.rsplit('/').next()?;
        let named_project = segment_after(path, "projects");
        let is_in_project = |found: &Reservation| match (named_project, &found.project) {
            (Some(named), Some(owner)) => named == owner,
            _ => true,
        };
        self.request
            .reservations
            .iter()
            .filter(|found| found.name == name && is_in_project(found))
            .min_by_key(|found| self.mismatches(found, vm).len())
    }

    /// Returns the job's machine together with its reservation, if the job is sure to use one now.
    fn current_reserved_machine(&self) -> Option<Machine> {
        let machine = self.selector.named_machine.as_ref()?;
        let vm = &self.selector.vm;
        let matches = |reservation: &Reservation| self.mismatches(reservation, vm).is_empty();
        if let Some(named) = self.named_reservation()
            && matches(named)
        {
            // The VMs that are in use may be this job's, so it can keep as many as it has.
            let usable_vms = named.free_vms.max(self.current_vms);
            return Some(machine.reserved(named.prepaid(usable_vms)));
        }
        // A job that may run in several zones might start in one that has no reservation.
        let [only_zone] = &vm.zones[..] else {
            return None;
        };
        let mut reservations = self.request.reservations.iter();
        let automatic = reservations
            .find(|found| found.zone == *only_zone && found.free_vms > 0 && matches(found))?;
        Some(machine.reserved(automatic.prepaid(automatic.free_vms)))
    }

    /// Returns the reserved machine that the job would have if it were moved onto `target`.
    fn machine_after_move(
        &self,
        target: &Reservation,
        candidates: &Candidates,
    ) -> Result<Machine, Exclusion> {
        let selector = self.selector;
        let vm = &selector.vm;
        let Some(type_name) = target.vm.machine_type.get() else {
            return Err(Exclusion::NoMachineType);
        };
        let Some(machine) = selector.find(&type_name) else {
            let message = selector.prices.describe_unknown(&type_name);
            return Err(Exclusion::NotInCatalog { message });
        };
        let changes_type = vm.machine_type.get() != Some(type_name);

        if target.free_vms == 0 {
            return Err(Exclusion::Full);
        }
        if has_gpus(&target.vm, Some(&machine)) && !has_gpus(vm, selector.named_machine.as_ref()) {
            return Err(Exclusion::UnneededGpus);
        }
        if vm.affinity == ReservationAffinity::None {
            return Err(Exclusion::JobOptsOut);
        }
        if self.region().is_none() {
            return Err(Exclusion::UnknownRegion);
        }
        if target.has_deletion_time {
            return Err(Exclusion::DueForDeletion);
        }
        if vm.has_existing_disk && vm.zones.is_empty() {
            return Err(Exclusion::UnknownDiskZone);
        }
        if self.request.template.is_some() || self.request.locations.has_placeholder {
            return Err(Exclusion::DecidedElsewhere);
        }
        if changes_type && vm.fixed_type_reason.is_some() {
            return Err(Exclusion::FixedMachineType);
        }
        if !self.options.accept(&machine.name, &machine.family) {
            return Err(Exclusion::RuledOutByFlags);
        }
        if machine.arch != selector.arch() {
            return Err(Exclusion::OtherArchitecture);
        }
        if !candidates.is_fast_enough(&machine) {
            return Err(Exclusion::SlowerProcessor);
        }
        if target.must_be_named && candidates.concurrency == Concurrency::Unknown {
            return Err(Exclusion::UnknownTaskCount);
        }
        let mismatches = self.mismatches(target, &vm_after_move(vm, target));
        if let Some(mismatch) = mismatches.into_iter().next() {
            return Err(Exclusion::Mismatch(mismatch));
        }
        if changes_type && let Some(obstacle) = selector.obstacle(&machine) {
            return Err(Exclusion::Obstacle(obstacle));
        }
        Ok(machine.reserved(target.prepaid(target.free_vms)))
    }

    /// Returns the region in which the job runs. The file counts before `--region` here, because
    /// that flag may choose the prices but must not move a job that says where it runs.
    fn region(&self) -> Option<&'a str> {
        match &self.request.locations.place {
            Some(place) => Some(&place.region),
            None => self.options.region.as_deref(),
        }
    }

    /// Returns what would keep the job out of `reservation` if the job's VM were `vm`.
    fn mismatches(&self, reservation: &Reservation, vm: &Vm) -> Vec<Mismatch> {
        let reserved_type = reservation.vm.machine_type.get();
        let reserved_machine = reserved_type.and_then(|name| self.selector.find(&name));
        let job = JobProperties {
            vm,
            region: self.region(),
            project: self.request.status.project.as_deref(),
            is_collocated: self.request.is_collocated,
        };
        reservation_mismatch::find_all(reservation, reserved_machine.as_ref(), &job)
    }
}

/// Returns whether `vm` attaches GPUs, or has a `machine` that comes with some.
fn has_gpus(vm: &Vm, machine: Option<&Machine>) -> bool {
    vm.gpus.is_some() || machine.is_some_and(|machine| machine.gpu_type.is_some())
}

/// Returns `vm` as it would be after the edits that move it onto `target`.
fn vm_after_move(vm: &Vm, target: &Reservation) -> Vm {
    let mut moved = vm.clone();
    moved.machine_type = target.vm.machine_type.clone();
    if moved.min_cpu_platform.is_none() {
        moved.min_cpu_platform = target.vm.min_cpu_platform.clone();
    }
    moved.affinity = if target.must_be_named {
        ReservationAffinity::Named(target.name.clone())
    } else {
        ReservationAffinity::Any
    };
    moved
}
