//! This module holds what a job needs of its VM besides memory and CPUs. A job may move to another
//! machine type only if that type provides all of it.

use std::fmt;

pub(crate) use snugfit_engine::gpu::Gpus;
use snugfit_engine::{catalog::Tariff, resource::Setting};

/// The reservations that a VM is allowed to use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum ReservationAffinity {
    /// The VM uses any matching reservation that does not have to be named.
    #[default]
    Any,
    /// The VM uses no reservation.
    None,
    /// The VM uses only this reservation. The name is kept as the file writes it, so it may be a
    /// path that includes the project.
    Named(String),
}

/// A persistent disk whose type is known.
#[derive(Clone, Debug)]
pub(crate) struct Disk {
    /// The name of the disk's type, such as `pd-balanced`.
    pub(super) disk_type: String,
    pub(super) is_boot: bool,
    pub(super) line: usize,
}

/// The reason why a job has to keep its machine type. It is displayed as the rest of a sentence
/// that starts with "the job".
#[derive(Clone, Copy, Debug)]
pub(crate) enum FixedTypeReason {
    CoupledTasks,
    PlacementPolicy,
    NamedReservation,
    HardwareFromTemplate,
    HardwarePlaceholder,
    UnknownHardwareRules,
    RareFeatures,
    RareProvisioningModel,
    RareDiskType,
    BundledGpus,
    MinCpuPlatform,
}

impl fmt::Display for FixedTypeReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CoupledTasks => "runs its tasks as one group, as MPI does",
            Self::PlacementPolicy => "has a placement policy",
            Self::NamedReservation => "names a reservation",
            Self::HardwareFromTemplate => "takes its GPUs and disks from a template",
            Self::HardwarePlaceholder => "has a placeholder among its hardware",
            Self::UnknownHardwareRules => "has hardware whose rules are not known",
            Self::RareFeatures => "uses features that few types offer",
            Self::RareProvisioningModel => "has a provisioning model that few types offer",
            Self::RareDiskType => "has a disk that not every type can use",
            Self::BundledGpus => "has GPUs that come only with certain types",
            Self::MinCpuPlatform => "sets minCpuPlatform",
        })
    }
}

/// A VM as a job, an instance template or a reservation describes it.
#[derive(Clone, Debug)]
pub(crate) struct Vm {
    pub(crate) machine_type: Setting<String>,
    pub(crate) min_cpu_platform: Option<String>,
    /// The GPUs that the file lists. A file may leave out those that come with its machine type.
    pub(crate) gpus: Option<Gpus>,
    /// The number of local SSDs that the file lists.
    pub(crate) local_ssds: u32,
    pub(crate) ssds_use_scsi: bool,
    pub(crate) disks: Vec<Disk>,
    pub(crate) tariff: Tariff,
    pub(crate) affinity: ReservationAffinity,
    /// The zones in which the VM may start. The list is empty if the file names no zone.
    pub(crate) zones: Vec<String>,
    /// The number of vCPUs without which Docker would refuse to start one of the job's containers.
    pub(crate) min_vcpus: Option<u32>,
    /// The reason why the machine type must not change, or `None` if it may.
    pub(crate) fixed_type_reason: Option<FixedTypeReason>,
    /// Whether a placeholder, a function or a template hides some of the VM's hardware.
    pub(crate) is_partly_hidden: bool,
    /// Whether the VM attaches a disk that already exists, and whose type is therefore not known.
    pub(crate) has_existing_disk: bool,
    /// Whether the VM has a disk of a fixed size. Its tasks share that disk, so their number on one
    /// VM must not grow.
    pub(crate) has_fixed_size_disk: bool,
    /// Whether the VM is stopped for host maintenance instead of being migrated. The E2 family
    /// allows that only for Spot VMs.
    pub(crate) stops_for_maintenance: bool,
}

impl Default for Vm {
    fn default() -> Self {
        Self {
            machine_type: Setting::unset(1),
            min_cpu_platform: None,
            gpus: None,
            local_ssds: 0,
            ssds_use_scsi: false,
            disks: Vec::new(),
            tariff: Tariff::OnDemand,
            affinity: ReservationAffinity::Any,
            zones: Vec::new(),
            min_vcpus: None,
            fixed_type_reason: None,
            is_partly_hidden: false,
            has_existing_disk: false,
            has_fixed_size_disk: false,
            stops_for_maintenance: false,
        }
    }
}

impl Vm {
    /// Moves all of the VM's settings to one line. Findings point into the job file, so a VM that
    /// was read from another file needs the line on which the job refers to it.
    pub(crate) fn at_line(mut self, line: usize) -> Self {
        self.machine_type.line = line;
        for disk in &mut self.disks {
            disk.line = line;
        }
        self
    }

    /// Records that the machine type must not change. Only the first reason is kept.
    pub(crate) fn keep_machine_type(&mut self, reason: FixedTypeReason) {
        self.fixed_type_reason.get_or_insert(reason);
    }

    pub(crate) fn names_reservation(&self) -> bool {
        matches!(self.affinity, ReservationAffinity::Named(_))
    }
}
