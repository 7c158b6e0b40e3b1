//! This module compares a job's VM with a reservation. The VM can use the reservation only if every
//! one of their properties is equal.

use std::fmt::Display;

use snugfit_engine::catalog::{Machine, Tariff};

use super::reservation::Reservation;
use crate::{
    platform::compute_engine::{ReservationAffinity, Vm},
    prices::Cloud,
};

/// One reason why Compute Engine would not put a job's VM in a reservation. In the messages, "it"
/// is the reservation.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Mismatch {
    #[error("its {property} is {reserved}, and the job's is {requested}")]
    Property {
        property: &'static str,
        reserved: String,
        requested: String,
    },
    #[error("it is in {zone}, where the job may not run")]
    Zone { zone: String },
    #[error("it is not READY")]
    NotReady,
    #[error("Spot VMs use no reservation")]
    SpotVm,
    #[error("it is automatic, and so must not be named")]
    AutomaticButNamed,
    #[error("the job does not ask for it")]
    NotRequested,
    #[error("Batch allows no compact placement with a reservation")]
    CompactPlacement,
}

/// The properties of a job that have to agree with a reservation.
pub(super) struct JobProperties<'a> {
    pub(super) vm: &'a Vm,
    pub(super) region: Option<&'a str>,
    pub(super) project: Option<&'a str>,
    /// Whether the job asks for its VMs to be placed close together.
    pub(super) is_collocated: bool,
}

/// Returns every mismatch between `reservation` and `job`. The catalog's entry for the reserved
/// type, if it has one, is `reserved_machine`.
pub(super) fn find_all(
    reservation: &Reservation,
    reserved_machine: Option<&Machine>,
    job: &JobProperties<'_>,
) -> Vec<Mismatch> {
    let vm = job.vm;
    let mut mismatches = compare_hardware(&reservation.vm, reserved_machine, vm);
    if !reservation.is_shared && reservation.project.is_some() && job.project.is_some() {
        let owner = reservation.project.as_deref();
        mismatches.extend(compare("project", owner, job.project));
    }

    let zone = &reservation.zone;
    let is_in_region = job.region.is_none_or(|name| name == Cloud::region_of(zone));
    let is_in_zones = vm.zones.is_empty() || vm.zones.contains(zone);
    if !is_in_region || !is_in_zones {
        mismatches.push(Mismatch::Zone { zone: zone.clone() });
    }
    if !reservation.is_ready {
        mismatches.push(Mismatch::NotReady);
    }
    if vm.tariff == Tariff::Spot {
        mismatches.push(Mismatch::SpotVm);
    }
    match (&vm.affinity, reservation.must_be_named) {
        (ReservationAffinity::Named(_), true) | (ReservationAffinity::Any, false) => {}
        (ReservationAffinity::Named(_), false) => mismatches.push(Mismatch::AutomaticButNamed),
        (ReservationAffinity::Any, true) | (ReservationAffinity::None, _) => {
            mismatches.push(Mismatch::NotRequested);
        }
    }
    if reservation.has_placement_policy || job.is_collocated {
        mismatches.push(Mismatch::CompactPlacement);
    }
    mismatches
}

fn compare_hardware(
    reserved: &Vm,
    reserved_machine: Option<&Machine>,
    requested: &Vm,
) -> Vec<Mismatch> {
    let mut mismatches = Vec::new();
    mismatches.extend(compare(
        "machine type",
        canonical_machine_type(reserved),
        canonical_machine_type(requested),
    ));
    mismatches.extend(compare(
        "minimum CPU platform",
        reserved.min_cpu_platform.as_ref(),
        requested.min_cpu_platform.as_ref(),
    ));
    // A reservation lists the GPUs and SSDs that come with its type, while a job leaves them out.
    // They are therefore compared only if the type comes with none.
    if reserved_machine.is_none_or(|machine| machine.gpu_type.is_none()) {
        mismatches.extend(compare(
            "GPU",
            reserved.gpus.as_ref(),
            requested.gpus.as_ref(),
        ));
    }
    if reserved_machine.is_none_or(|machine| machine.local_ssd_gib == 0) {
        mismatches.extend(compare(
            "number of local SSDs",
            Some(reserved.local_ssds),
            Some(requested.local_ssds),
        ));
    }
    if reserved.local_ssds > 0 && requested.local_ssds > 0 {
        let interface = |vm: &Vm| if vm.ssds_use_scsi { "SCSI" } else { "NVME" };
        mismatches.extend(compare(
            "local SSD interface",
            Some(interface(reserved)),
            Some(interface(requested)),
        ));
    }
    mismatches
}

/// Returns the VM's machine type in one spelling. A custom N1 may be named with or without `n1-`.
fn canonical_machine_type(vm: &Vm) -> Option<String> {
    Some(vm.machine_type.get()?.replace("n1-custom-", "custom-"))
}

fn compare<T: PartialEq + Display>(
    property: &'static str,
    reserved: Option<T>,
    requested: Option<T>,
) -> Option<Mismatch> {
    if reserved == requested {
        return None;
    }
    let describe = |value: Option<T>| match value {
        Some(value) => value.to_string(),
        None => "none".into(),
    };
    Some(Mismatch::Property {
        property,
        reserved: describe(reserved),
        requested: describe(requested),
    })
}
