//! This module reads a [`Vm`] from the two forms in which Google's APIs describe one.

use snugfit_engine::{
    catalog::Tariff,
    resource::{Setting, Value},
};

use super::vm::{Disk, FixedTypeReason, Gpus, ReservationAffinity, Vm};
use crate::{
    document::Problem,
    platform::field::Field,
    prices::gcp::{Family, LOCAL_SSD_GIB},
};

/// The keys of the instance settings that only a few machine types support.
const RARE_FEATURES: [&str; 3] = [
    "confidentialInstanceConfig",
    "advancedMachineFeatures",
    "networkPerformanceConfig",
];

impl Vm {
    /// Reads the VM from a Batch job's `allocationPolicy.instances[0].policy`.
    pub(crate) fn from_batch_policy(policy: &Field<'_>) -> Result<Self, Problem> {
        let mut vm = Self {
            machine_type: policy.at("machineType")?.name()?,
            ..Self::default()
        };
        vm.read_min_cpu_platform(&policy.at("minCpuPlatform")?);
        vm.read_gpus(&policy.at("accelerators")?, "type", "count");
        vm.read_provisioning_model(&policy.at("provisioningModel")?);
        vm.affinity = batch_affinity(&policy.at("reservation")?);
        let boot_disk = policy.at("bootDisk")?;
        vm.has_fixed_size_disk = boot_disk.at("sizeGb")?.is_set();
        vm.read_disk_type(&boot_disk.at("type")?, true);
        for disk in policy.at("disks")?.items() {
            vm.read_batch_disk(&disk);
        }
        Ok(vm)
    }

    /// Reads the VM from Compute Engine's instance properties. Instance templates, reservations and
    /// Ray's `node_config` all use this form.
    pub(crate) fn from_instance_properties(properties: &Field<'_>) -> Result<Self, Problem> {
        let mut vm = Self {
            machine_type: machine_type_from_name_or_url(&properties.at("machineType")?)?,
            ..Self::default()
        };
        vm.read_min_cpu_platform(&properties.at("minCpuPlatform")?);
        let accelerators = properties.at("guestAccelerators")?;
        vm.read_gpus(&accelerators, "acceleratorType", "acceleratorCount");
        for scheduling in properties.at("scheduling")?.items() {
            vm.read_scheduling(&scheduling);
        }
        vm.affinity = instance_affinity(&properties.at("reservationAffinity")?);
        for ssd in properties.at("localSsds")?.items() {
            vm.add_local_ssds(Some(1), &ssd.peek("interface"));
        }
        for disk in properties.at("disks")?.items() {
            vm.read_instance_disk(&disk);
        }
        let is_set = |key: &&str| properties.peek(key).is_set();
        if RARE_FEATURES.iter().any(is_set) {
            vm.keep_machine_type(FixedTypeReason::RareFeatures);
        }
        Ok(vm)
    }

    /// Records that some hardware could not be read. Another machine type might lack it.
    fn mark_hardware_hidden(&mut self) {
        self.is_partly_hidden = true;
        self.keep_machine_type(FixedTypeReason::HardwarePlaceholder);
    }

    fn read_min_cpu_platform(&mut self, platform: &Field<'_>) {
        if let Some(name) = platform.text()
            && !name.eq_ignore_ascii_case("Any CPU Platform")
            && !name.eq_ignore_ascii_case("automatic")
        {
            self.min_cpu_platform = Some(name.into());
        }
        if platform.is_placeholder() {
            self.mark_hardware_hidden();
        }
    }

    fn read_gpus(&mut self, accelerators: &Field<'_>, model_key: &str, count_key: &str) {
        for accelerator in accelerators.items() {
            let model = accelerator.peek(model_key).last_segment();
            let count = accelerator.peek(count_key).whole_number();
            match (model, count.map(u32::try_from)) {
                (Some(_), Some(Ok(0))) => {}
                (Some(model), Some(Ok(count))) if self.gpus.is_none() => {
                    let model = model.into();
                    self.gpus = Some(Gpus { model, count });
                }
                _ => self.mark_hardware_hidden(),
            }
        }
    }

    fn read_scheduling(&mut self, scheduling: &Field<'_>) {
        self.read_provisioning_model(&scheduling.peek("provisioningModel"));
        if scheduling.peek("preemptible").may_be_true() {
            self.tariff = Tariff::Spot;
        }
        if scheduling.peek("onHostMaintenance").text() == Some("TERMINATE") {
            self.stops_for_maintenance = true;
        }
    }

    fn read_provisioning_model(&mut self, model: &Field<'_>) {
        match model.text().map(str::to_uppercase).as_deref() {
            Some("SPOT" | "PREEMPTIBLE") => self.tariff = Tariff::Spot,
            Some("RESERVATION_BOUND" | "FLEX_START") => {
                self.keep_machine_type(FixedTypeReason::RareProvisioningModel);
            }
            _ => {}
        }
    }

    /// Reads one item of a Batch policy's `disks`.
    fn read_batch_disk(&mut self, disk: &Field<'_>) {
        self.has_fixed_size_disk = true;
        let new_disk = disk.peek("newDisk");
        let disk_type = new_disk.peek("type");
        if disk_type.text() == Some("local-ssd") {
            let count = local_ssd_count(&new_disk.peek("sizeGb"));
            self.add_local_ssds(count, &new_disk.peek("diskInterface"));
        } else if new_disk.is_set() && !new_disk.is_placeholder() {
            if disk_type.is_set() {
                self.read_disk_type(&disk_type, false);
            } else {
                self.add_disk("pd-standard", false, disk_type.line);
            }
        } else if disk.peek("existingDisk").is_set() {
            self.has_existing_disk = true;
        } else {
            self.mark_hardware_hidden();
        }
    }

    /// Reads one item of the `disks` in Compute Engine's instance properties.
    fn read_instance_disk(&mut self, disk: &Field<'_>) {
        self.has_fixed_size_disk = true;
        self.has_existing_disk |= disk.peek("source").is_set();
        let disk_type = disk.peek("initializeParams.diskType");
        let is_scratch = disk.peek("type").text() == Some("SCRATCH");
        if is_scratch || disk_type.last_segment() == Some("local-ssd") {
            self.add_local_ssds(Some(1), &disk.peek("interface"));
        } else {
            self.read_disk_type(&disk_type, disk.peek("boot").may_be_true());
        }
    }

    /// Adds local SSDs to the VM. The `count` is `None` if the file does not reveal it.
    fn add_local_ssds(&mut self, count: Option<u32>, interface: &Field<'_>) {
        if let Some(name) = interface.text() {
            self.ssds_use_scsi |= name.eq_ignore_ascii_case("SCSI");
        }
        match count {
            Some(count) => self.local_ssds = self.local_ssds.saturating_add(count),
            None => self.mark_hardware_hidden(),
        }
    }

    fn read_disk_type(&mut self, disk_type: &Field<'_>, is_boot: bool) {
        if let Some(name) = disk_type.last_segment() {
            self.add_disk(name, is_boot, disk_type.line);
        } else if disk_type.is_set() {
            self.mark_hardware_hidden();
        }
    }

    fn add_disk(&mut self, disk_type: &str, is_boot: bool, line: usize) {
        // The rules for a disk type are known for every family or for none, so any family will do.
        let has_known_rules = Family::named("n2").takes_disk(disk_type).is_some();
        if !has_known_rules {
            self.keep_machine_type(FixedTypeReason::RareDiskType);
        }
        self.disks.push(Disk {
            disk_type: disk_type.into(),
            is_boot,
            line,
        });
    }
}

fn machine_type_from_name_or_url(field: &Field<'_>) -> Result<Setting<String>, Problem> {
    match field.last_segment() {
        Some(name) if field.text() != Some(name) => Ok(Setting {
            value: Value::Written(name.into()),
            line: field.line,
        }),
        _ => field.name(),
    }
}

/// Returns the number of local SSDs that make up a disk of the given size in GiB, or `None` if the
/// size cannot be read. A disk without a size is one SSD.
fn local_ssd_count(size: &Field<'_>) -> Option<u32> {
    if !size.is_set() {
        return Some(1);
    }
    let count = size.whole_number()?.div_ceil(LOCAL_SSD_GIB).max(1);
    count.try_into().ok()
}

fn batch_affinity(reservation: &Field<'_>) -> ReservationAffinity {
    match reservation.text() {
        Some("NO_RESERVATION") => ReservationAffinity::None,
        Some(name) => ReservationAffinity::Named(name.into()),
        None if reservation.is_placeholder() => ReservationAffinity::Named(String::new()),
        None => ReservationAffinity::Any,
    }
}

fn instance_affinity(affinity: &Field<'_>) -> ReservationAffinity {
    match affinity.peek("consumeReservationType").text() {
        Some("NO_RESERVATION") => ReservationAffinity::None,
        None | Some("ANY_RESERVATION") => ReservationAffinity::Any,
        Some(_) => {
            let name = affinity.peek("values").first().text();
            ReservationAffinity::Named(name.unwrap_or_default().into())
        }
    }
}
