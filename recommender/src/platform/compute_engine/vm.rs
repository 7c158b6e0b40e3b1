//! What a job wants of its VM, besides memory and CPU. A new machine type has to keep all of it.

use std::fmt;

use snugfit_engine::{
    catalog::Tariff,
    resource::{Setting, Value},
};

use crate::{
    document::Problem,
    platform::field::Field,
    prices::gcp::{Family, LOCAL_SSD_GIB},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Gpus {
    pub(crate) model: String,
    pub(crate) count: u32,
}

impl fmt::Display for Gpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} × {}", self.count, self.model)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Affinity {
    /// Any automatic reservation that matches.
    #[default]
    Any,
    None,
    /// As written, so maybe with its project.
    Named(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Disk {
    pub(super) kind: String,
    pub(super) is_boot: bool,
    pub(super) line: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Vm {
    pub(crate) machine: Setting<String>,
    pub(crate) min_cpu_platform: Option<String>,
    pub(crate) gpus: Option<Gpus>,
    pub(crate) local_ssds: u32,
    pub(crate) ssds_use_scsi: bool,
    pub(crate) disks: Vec<Disk>,
    pub(crate) tariff: Tariff,
    pub(crate) affinity: Affinity,
    pub(crate) zones: Vec<String>,
    /// What its containers count on.
    pub(crate) fewest_vcpus: u32,
    /// Why the machine type has to stay, as in "the job ...".
    pub(crate) stays: Option<&'static str>,
    /// A placeholder or a function hides some of this.
    pub(crate) is_partly_hidden: bool,
    pub(crate) has_existing_disk: bool,
    /// Its tasks share something of a fixed size, so no more of them may share a machine.
    pub(crate) has_fixed_disk: bool,
    /// E2 allows that only on Spot.
    pub(crate) stops_for_maintenance: bool,
}

impl Default for Vm {
    fn default() -> Self {
        Self {
            machine: Setting::unset(1),
            min_cpu_platform: None,
            gpus: None,
            local_ssds: 0,
            ssds_use_scsi: false,
            disks: Vec::new(),
            tariff: Tariff::OnDemand,
            affinity: Affinity::Any,
            zones: Vec::new(),
            fewest_vcpus: 0,
            stays: None,
            is_partly_hidden: false,
            has_existing_disk: false,
            has_fixed_disk: false,
            stops_for_maintenance: false,
        }
    }
}

impl Vm {
    /// From Batch's `instances[0].policy`.
    pub(crate) fn of_policy(policy: &Field<'_>) -> Result<Self, Problem> {
        let mut vm = Self {
            machine: policy.at("machineType")?.name()?,
            ..Self::default()
        };
        vm.read_processor(&policy.at("minCpuPlatform")?);
        vm.read_gpus(&policy.at("accelerators")?, ["type", "count"]);
        vm.read_model(&policy.at("provisioningModel")?);
        let reservation = policy.at("reservation")?;
        vm.affinity = match reservation.text() {
            Some("NO_RESERVATION") => Affinity::None,
            None if !reservation.is_placeholder() => Affinity::Any,
            name => Affinity::Named(name.unwrap_or_default().into()),
        };
        let boot_disk = policy.at("bootDisk")?;
        vm.has_fixed_disk = boot_disk.at("sizeGb")?.is_set();
        vm.read_disk(&boot_disk.at("type")?, None, true);
        for disk in policy.at("disks")?.items() {
            vm.has_fixed_disk = true;
            let new = disk.peek("newDisk");
            if new.peek("type").text() == Some("local-ssd") {
                let size = new.peek("sizeGb");
                let count = size
                    .whole_number()
                    .map(|gib| gib.div_ceil(LOCAL_SSD_GIB).max(1));
                vm.read_ssds(
                    count.or((!size.is_set()).then_some(1)),
                    &new.peek("diskInterface"),
                );
            } else if new.is_set() && !new.is_placeholder() {
                vm.read_disk(&new.peek("type"), Some("pd-standard"), false);
            } else if disk.peek("existingDisk").is_set() {
                vm.has_existing_disk = true;
            } else {
                vm.hide();
            }
        }
        Ok(vm)
    }

    /// From Compute Engine's own form: a template's or reservation's properties, or Ray's `node_config`.
    pub(crate) fn of_instance(body: &Field<'_>) -> Result<Self, Problem> {
        let machine = body.at("machineType")?;
        let machine = match machine
            .last_segment()
            .filter(|name| Some(*name) != machine.text())
        {
            Some(name) => Setting {
                value: Value::Written(name.into()),
                line: machine.line,
            },
            None => machine.name()?,
        };
        let mut vm = Self {
            machine,
            ..Self::default()
        };
        vm.read_processor(&body.at("minCpuPlatform")?);
        vm.read_gpus(
            &body.at("guestAccelerators")?,
            ["acceleratorType", "acceleratorCount"],
        );
        for scheduling in body.at("scheduling")?.items() {
            vm.read_model(&scheduling.peek("provisioningModel"));
            if scheduling.peek("preemptible").may_be_true() {
                vm.tariff = Tariff::Spot;
            }
            vm.stops_for_maintenance |=
                scheduling.peek("onHostMaintenance").text() == Some("TERMINATE");
        }
        let affinity = body.at("reservationAffinity")?;
        vm.affinity = match affinity.peek("consumeReservationType").text() {
            Some("NO_RESERVATION") => Affinity::None,
            None | Some("ANY_RESERVATION") => Affinity::Any,
            Some(_) => Affinity::Named(
                affinity
                    .peek("values")
                    .first()
                    .text()
                    .unwrap_or_default()
                    .into(),
            ),
        };
        for ssd in body.at("localSsds")?.items() {
            vm.read_ssds(Some(1), &ssd.peek("interface"));
        }
        for disk in body.at("disks")?.items() {
            let kind = disk.peek("initializeParams.diskType");
            vm.has_fixed_disk = true;
            vm.has_existing_disk |= disk.peek("source").is_set();
            if disk.peek("type").text() == Some("SCRATCH")
                || kind.last_segment() == Some("local-ssd")
            {
                vm.read_ssds(Some(1), &disk.peek("interface"));
            } else {
                vm.read_disk(&kind, None, disk.peek("boot").may_be_true());
            }
        }
        let features = [
            "confidentialInstanceConfig",
            "advancedMachineFeatures",
            "networkPerformanceConfig",
        ];
        if features.into_iter().any(|key| body.peek(key).is_set()) {
            vm.stay("uses features that few types offer");
        }
        Ok(vm)
    }

    /// For one that was read from another file than the job's.
    pub(crate) fn at_line(mut self, line: usize) -> Self {
        self.machine.line = line;
        self.disks.iter_mut().for_each(|disk| disk.line = line);
        self
    }

    pub(crate) fn stay(&mut self, why: &'static str) {
        self.stays.get_or_insert(why);
    }

    fn hide(&mut self) {
        self.is_partly_hidden = true;
        self.stay("has a placeholder among its hardware");
    }

    fn read_processor(&mut self, platform: &Field<'_>) {
        let is_any = |name: &&str| {
            ["Any CPU Platform", "automatic"]
                .iter()
                .any(|any| any.eq_ignore_ascii_case(name))
        };
        self.min_cpu_platform = platform
            .text()
            .filter(|name| !is_any(name))
            .map(String::from);
        if platform.is_placeholder() {
            self.hide();
        }
    }

    fn read_gpus(&mut self, list: &Field<'_>, [model, count]: [&str; 2]) {
        for entry in list.items() {
            let count = entry
                .peek(count)
                .whole_number()
                .and_then(|count| count.try_into().ok());
            match entry.peek(model).last_segment().zip(count) {
                Some((_, 0)) => {}
                Some((model, count)) if self.gpus.is_none() => {
                    self.gpus = Some(Gpus {
                        model: model.into(),
                        count,
                    })
                }
                _ => self.hide(),
            }
        }
    }

    fn read_model(&mut self, model: &Field<'_>) {
        match model.text().map(str::to_uppercase).as_deref() {
            Some("SPOT" | "PREEMPTIBLE") => self.tariff = Tariff::Spot,
            Some("RESERVATION_BOUND" | "FLEX_START") => {
                self.stay("has a provisioning model that few types offer")
            }
            _ => {}
        }
    }

    fn read_ssds(&mut self, count: Option<u64>, interface: &Field<'_>) {
        self.ssds_use_scsi |= interface
            .text()
            .is_some_and(|name| name.eq_ignore_ascii_case("SCSI"));
        match count.and_then(|count| u32::try_from(count).ok()) {
            Some(count) => self.local_ssds = self.local_ssds.saturating_add(count),
            None => self.hide(),
        }
    }

    fn read_disk(&mut self, field: &Field<'_>, default: Option<&str>, is_boot: bool) {
        let Some(kind) = field.last_segment().or(default.filter(|_| !field.is_set())) else {
            return if field.is_set() {
                self.hide()
            };
        };
        if Family::named("n2").takes_disk(kind).is_none() {
            self.stay("has a disk that not every type can use");
        }
        self.disks.push(Disk {
            kind: kind.into(),
            is_boot,
            line: field.line,
        });
    }
}
