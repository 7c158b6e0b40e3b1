//! This module finds what keeps a VM from moving to another machine type.

use snugfit_engine::catalog::{Machine, Tariff};

use super::vm::Vm;
use crate::prices::PriceList;

/// What a job would lose on a machine type, or why it could not start there. In the messages, "it"
/// is that machine type.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("the job names a reservation, and has to match it")]
    NamedReservation,
    #[error("it has other GPUs than the job has now")]
    OtherGpus,
    #[error("it has less local SSD than the job has now")]
    LessLocalSsd,
    #[error("it may lack the job's minCpuPlatform")]
    MinCpuPlatform,
    #[error("it may not take the job's disks")]
    Disks,
    #[error("E2 does not take onHostMaintenance: TERMINATE")]
    HostMaintenance,
    #[error("the job's zones do not all offer it")]
    NotInEveryZone,
    /// The VM would break one of Compute Engine's hardware rules, which the message states.
    #[error("{message}")]
    HardwareRule { message: String },
}

/// Returns the first obstacle to moving `vm` to `target`. The type that the VM names now, if it
/// names one, is `current`.
pub(super) fn find(
    vm: &Vm,
    current: Option<&Machine>,
    target: &Machine,
    prices: &PriceList,
) -> Option<Obstacle> {
    if vm.names_reservation() {
        return Some(Obstacle::NamedReservation);
    }
    if let Some(current) = current {
        let has_same_gpus =
            current.gpu_type == target.gpu_type && current.gpu_count == target.gpu_count;
        if current.gpu_type.is_some() && !has_same_gpus {
            return Some(Obstacle::OtherGpus);
        }
        if target.local_ssd_gib < current.local_ssd_gib {
            return Some(Obstacle::LessLocalSsd);
        }
    }
    let changes_family = current.is_some_and(|current| current.family != target.family);
    if let Some(platform) = &vm.min_cpu_platform
        && (changes_family || is_too_large_for_platform(target, platform))
    {
        return Some(Obstacle::MinCpuPlatform);
    }
    if changes_family {
        if vm.has_existing_disk || vm.ssds_use_scsi {
            return Some(Obstacle::Disks);
        }
        if target.family == "e2" && vm.stops_for_maintenance && vm.tariff != Tariff::Spot {
            return Some(Obstacle::HostMaintenance);
        }
    }
    let is_missing_from = |zone: &String| prices.zone_offers(zone, target) == Some(false);
    if vm.zones.iter().any(is_missing_from) {
        return Some(Obstacle::NotInEveryZone);
    }
    let first_violation = vm.check_on(target).into_iter().next()?;
    Some(Obstacle::HardwareRule {
        message: first_violation.message,
    })
}

/// Returns whether `machine` is one of its family's largest types, which exist only on the family's
/// newest processor, while `platform` names another processor.
fn is_too_large_for_platform(machine: &Machine, platform: &str) -> bool {
    match machine.family.as_str() {
        "n1" => machine.vcpus() > 64 && !platform.contains("Skylake"),
        "n2" => machine.vcpus() > 80 && !platform.contains("Ice"),
        _ => false,
    }
}
