//! What a job depends on, besides memory and CPU. A new machine has to keep all of it.

use super::{Fields, family::DISK_TYPES, field::Field};
use crate::document::Problem;

#[derive(Default)]
pub(super) struct Needs {
    /// Why the machine type has to stay, as in "because it ...".
    pub(super) same_machine: Option<&'static str>,
    /// Tasks share something of a fixed size, so no more of them may share a machine.
    pub(super) no_denser: bool,
    /// An MPI job, whose ranks and hosts are counted in its script.
    pub(super) same_shape: bool,
    pub(super) disk_types: Vec<String>,
}

impl Needs {
    pub(super) fn read(fields: &Fields<'_>) -> Result<Self, Problem> {
        let Fields { job, group, spec, policy, .. } = fields;
        let mut needs = Self::default();

        let reservation = policy.at("reservation")?;
        let model = policy.at("provisioningModel")?;
        let has_barrier =
            |runnable: &Field<'_>| runnable.at("barrier").is_ok_and(|found| found.is_set());
        needs.same_shape = group.at("requireHostsFile")?.may_be_true()
            || group.at("permissiveSsh")?.may_be_true()
            || spec.at("runnables")?.items().iter().any(has_barrier);
        let has_gpus = !policy.at("accelerators")?.items().is_empty();
        let reasons = [
            (needs.same_shape, "runs its tasks as one group, as MPI does"),
            (has_gpus, "has GPUs attached"),
            (
                reservation.is_set() && reservation.text() != Some("NO_RESERVATION"),
                "names a reservation",
            ),
            (
                matches!(model.text(), Some("RESERVATION_BOUND" | "FLEX_START")),
                "has a provisioning model that few types offer",
            ),
            (policy.at("minCpuPlatform")?.is_set(), "sets minCpuPlatform"),
            (job.at("allocationPolicy.placement")?.is_set(), "has a placement policy"),
        ];
        needs.same_machine = reasons.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why);

        let boot_disk = policy.at("bootDisk")?;
        let disks = policy.at("disks")?.items();
        needs.no_denser = has_gpus || !disks.is_empty() || boot_disk.at("sizeGb")?.is_set();
        if boot_disk.at("type")?.is_set() {
            needs.add_disk(boot_disk.at("type")?.text());
        }
        for disk in disks {
            match disk.at("newDisk.type") {
                Ok(kind) if kind.is_set() => needs.add_disk(kind.text()),
                Ok(_) if disk.at("newDisk")?.is_set() => needs.add_disk(Some("pd-standard")),
                _ => needs.add_disk(None),
            }
        }
        Ok(needs)
    }

    fn add_disk(&mut self, disk_type: Option<&str>) {
        match disk_type.filter(|kind| DISK_TYPES.contains(kind)) {
            Some(kind) => self.disk_types.push(kind.into()),
            None => {
                self.same_machine =
                    self.same_machine.or(Some("has a disk that not every type can use"))
            }
        }
    }
}
