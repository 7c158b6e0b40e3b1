//! This module keeps the places in a job file to which the advice is written.

use snugfit_engine::catalog::Prepaid;

use super::{fields::JobFields, reservation::Reservation};
use crate::{
    document::{Edit, Problem},
    platform::{
        compute_engine::GpuTargets,
        edit_target::{EditTarget, List},
    },
};

/// Without this label, Batch counts reserved VMs against the quota a second time, and may hold the
/// job back.
pub(super) const SKIP_QUOTA_LABEL: &str = "goog-batch-skip-quota-check";

/// The settings that the advice may write, whether or not the file has them yet.
pub(super) struct EditTargets {
    pub(super) memory_mib: EditTarget,
    pub(super) cpu_milli: EditTarget,
    pub(super) machine_type: EditTarget,
    pub(super) gpus: GpuTargets,
    pub(super) tasks_per_machine: EditTarget,
    reservation: EditTarget,
    min_cpu_platform: EditTarget,
    skip_quota_label: EditTarget,
    allowed_locations: List,
}

impl EditTargets {
    pub(super) fn parse(fields: &JobFields<'_>) -> Result<Self, Problem> {
        let JobFields { job, policy, .. } = fields;
        Ok(Self {
            memory_mib: fields.compute_resource.at("memoryMib")?.edit_target(),
            cpu_milli: fields.compute_resource.at("cpuMilli")?.edit_target(),
            machine_type: policy.at("machineType")?.edit_target(),
            tasks_per_machine: fields.group.at("taskCountPerNode")?.edit_target(),
            gpus: GpuTargets::new(&policy.peek("accelerators"), "type", "count"),
            reservation: policy.at("reservation")?.edit_target(),
            min_cpu_platform: policy.at("minCpuPlatform")?.edit_target(),
            skip_quota_label: job.at("labels")?.entry(SKIP_QUOTA_LABEL).edit_target(),
            allowed_locations: job.at("allocationPolicy.location.allowedLocations")?.list(),
        })
    }

    pub(super) fn has_skip_quota_label(&self) -> bool {
        self.skip_quota_label.now.is_some()
    }

    /// Returns the edits, other than that of the machine type, that move the job onto the reserved
    /// machines `prepaid`. They belong to `reservation`, if that is among those considered.
    pub(super) fn move_onto(
        &self,
        prepaid: &Prepaid,
        reservation: Option<&Reservation>,
    ) -> Vec<Edit> {
        let mut edits = Vec::new();
        if let Some(reservation) = reservation {
            if let Some(platform) = &reservation.vm.min_cpu_platform {
                edits.push(self.min_cpu_platform.text(platform));
            }
            if prepaid.is_named {
                edits.push(self.reservation.text(&reservation.name_in_job()));
            }
        }
        let zone = format!("zones/{}", prepaid.zone);
        edits.push(self.allowed_locations.only(&zone));
        edits.push(self.skip_quota_label.text("true"));
        edits
    }
}
