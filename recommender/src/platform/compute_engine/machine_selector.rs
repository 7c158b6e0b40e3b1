//! This module selects and prices the machine types that one VM could have.

use std::rc::Rc;

use snugfit_engine::{
    catalog::{Arch, Machine, SpeedClass, UsdPerHour},
    finding::{Code, Finding},
    placement::{Candidates, MachineOptions, SpeedFloor},
    request::Capacity,
    resource::Allocation,
};

use super::{
    hardware::check_custom_type,
    obstacle::{self, Obstacle},
    vm::{FixedTypeReason, Gpus, Vm},
};
use crate::{
    platform::{Families, PlacementOptions, context::any_family},
    prices::{
        Cloud, PriceList, ShapeTraits, custom,
        gcp::{Family, Generation, LOCAL_SSD_GIB},
    },
};

/// These families are assumed to be in every zone whose list of types has not been imported.
const FAMILIES_IN_EVERY_ZONE: [&str; 3] = ["e2", "n2", "n2d"];

/// Of the families with GPUs, only these are known to take `pd-standard` disks.
const TAKE_STANDARD_DISKS: [&str; 2] = ["n1", "a2"];
/// Of the models that an N1 can attach, only this one is recent enough to move a job to.
const ATTACHED_MODEL: &str = "nvidia-tesla-t4";

/// A VM together with the prices of its region.
#[derive(Clone)]
pub(crate) struct MachineSelector {
    pub(crate) prices: Rc<PriceList>,
    pub(crate) vm: Vm,
    /// The machine type that the VM names, or `None` if it leaves the choice to the platform.
    pub(crate) named_machine: Option<Machine>,
}

impl MachineSelector {
    /// Looks the VM's machine type up in `prices`. If the type is a placeholder or is not in the
    /// catalog, the error is the unknown capacity that says so.
    pub(crate) fn new(prices: Rc<PriceList>, vm: Vm) -> Result<Self, Capacity> {
        let line = vm.machine_type.line;
        if vm.machine_type.is_placeholder() {
            return Err(Capacity::unknown(line, "the machine type is a placeholder"));
        }
        let mut selector = Self {
            prices,
            vm,
            named_machine: None,
        };
        if let Some(name) = selector.vm.machine_type.get() {
            let Some(machine) = selector.find(&name) else {
                return Err(Capacity::unknown(
                    line,
                    selector.prices.describe_unknown(&name),
                ));
            };
            selector.named_machine = Some(machine);
        }
        selector.vm.fixed_type_reason = selector.fixed_type_reason();
        Ok(selector)
    }

    /// Makes a selector for a task that has no job file, and so needs no particular hardware.
    pub(crate) fn from_prices(prices: Rc<PriceList>) -> Self {
        Self {
            prices,
            vm: Vm::default(),
            named_machine: None,
        }
    }

    /// Returns why the VM must keep its type, including the reasons that only the catalog reveals.
    fn fixed_type_reason(&self) -> Option<FixedTypeReason> {
        let vm = &self.vm;
        if vm.names_reservation() {
            return Some(FixedTypeReason::NamedReservation);
        }
        if vm.fixed_type_reason.is_some() {
            return vm.fixed_type_reason;
        }
        if let Some(named) = &self.named_machine {
            let has_unknown_rules = named.is_metal() || !vm.has_known_rules(named);
            return has_unknown_rules.then_some(FixedTypeReason::UnknownHardwareRules);
        }
        // Only N1 types can attach GPUs, so a model with no rules for N1 has to come with its type.
        if let Some(n1) = self.prices.find("n1-standard-1")
            && !vm.has_known_rules(&n1)
        {
            return Some(FixedTypeReason::BundledGpus);
        }
        if vm.min_cpu_platform.is_some() {
            return Some(FixedTypeReason::MinCpuPlatform);
        }
        None
    }

    /// Returns the type with this name. Its price includes the GPUs and SSDs that the VM attaches.
    pub(crate) fn find(&self, name: &str) -> Option<Machine> {
        let machine = self.prices.find(name)?;
        Some(self.with_attachment_prices(machine))
    }

    /// Returns the architecture that the job's programs are built for.
    pub(crate) fn arch(&self) -> Arch {
        match &self.named_machine {
            Some(named) => named.arch,
            None => Arch::default(),
        }
    }

    /// Returns the reasons why the VM would not work on the type that it names.
    pub(crate) fn check_named_machine(&self) -> Vec<Finding> {
        match &self.named_machine {
            Some(named) => self.vm.check_on(named),
            None => Vec::new(),
        }
    }

    /// Returns what the job would lose on `machine`, or why it could not start there.
    pub(crate) fn obstacle(&self, machine: &Machine) -> Option<Obstacle> {
        obstacle::find(&self.vm, self.named_machine.as_ref(), machine, &self.prices)
    }

    /// Returns the machines that the job may move to, without its current placement. Each set of
    /// candidates passes through `with_task_limits`, which says how tasks may share a machine. If
    /// there is nothing to choose from, the error is the capacity that says why.
    pub(crate) fn machine_options(
        &self,
        options: &PlacementOptions,
        with_task_limits: impl Fn(Candidates) -> Candidates,
    ) -> Result<MachineOptions, Capacity> {
        let options_among = |candidates| {
            let candidates = with_task_limits(candidates);
            MachineOptions::new(None, candidates, Cloud::Gcp.speed_of_type())
        };
        if let Some(name) = &options.machine {
            let machine = self.find_stated_machine(name)?;
            return Ok(MachineOptions {
                restriction: "--machine allows no other".into(),
                ..options_among(Candidates::among(vec![machine]))
            });
        }
        if let Some(reason) = self.vm.fixed_type_reason {
            let Some(named) = &self.named_machine else {
                let message = format!("the job {reason}, and names no machine type");
                return Err(Capacity::unknown(self.vm.machine_type.line, message));
            };
            return Ok(MachineOptions {
                restriction: format!("the job {reason}, so choose a larger type yourself"),
                ..options_among(Candidates::among(vec![named.clone()]))
            });
        }
        let mut machine_options = options_among(self.candidates(&options.families));
        let wider = any_family(&options.families, |families| {
            with_task_limits(self.candidates(families))
        });
        machine_options.wider.extend(wider);
        machine_options.with_any_gpu = self.with_any_gpu(&options.families).map(with_task_limits);
        Ok(machine_options)
    }

    /// Returns the types that have or can attach as many GPUs as the VM has, of any model.
    fn with_any_gpu(&self, families: &Families) -> Option<Candidates> {
        let count = self
            .named_machine
            .as_ref()
            .and_then(Machine::gpus)
            .or(self.vm.gpus.clone())?
            .count;
        // The types of a new family may not take the disks or the processor that the job names.
        if self.vm.has_existing_disk || self.vm.ssds_use_scsi || self.vm.min_cpu_platform.is_some()
        {
            return None;
        }
        let mut machines = Vec::new();
        for machine in self
            .prices
            .offered()
            .filter(|it| families.allow(&it.family) && it.arch == self.arch() && !it.shared_core)
        {
            let can_attach = machine.family == "n1"
                && self
                    .prices
                    .rate("n1", &format!("gpu:{ATTACHED_MODEL}"))
                    .is_some();
            let attached = can_attach.then(|| Gpus {
                model: ATTACHED_MODEL.into(),
                count,
            });
            let Some(gpus) = machine
                .gpus()
                .or(attached)
                .filter(|gpus| gpus.count == count)
            else {
                continue;
            };
            let selector = Self {
                vm: Vm {
                    gpus: Some(gpus),
                    ..self.vm.clone()
                },
                named_machine: None,
                prices: self.prices.clone(),
            };
            let has_standard_disk = self
                .vm
                .disks
                .iter()
                .any(|disk| disk.disk_type == "pd-standard");
            let takes_disks =
                !has_standard_disk || TAKE_STANDARD_DISKS.contains(&machine.family.as_str());
            if takes_disks
                && selector.obstacle(machine).is_none()
                && selector.vm.has_known_rules(machine)
            {
                machines.push(selector.with_attachment_prices(machine.clone()));
            }
        }
        machines.extend(self.candidates(families).machines);
        Some(Candidates::among(machines))
    }

    /// Returns the type that `--machine` names, unless the job cannot run on it.
    fn find_stated_machine(&self, name: &str) -> Result<Machine, Capacity> {
        let Some(machine) = self.find(name) else {
            return Err(Capacity::refused(name, &self.prices.describe_unknown(name)));
        };
        let named = self.named_machine.as_ref();
        let is_current_type = named.is_some_and(|named| named.name == name);
        if !is_current_type && let Some(obstacle) = self.obstacle(&machine) {
            return Err(Capacity::refused(name, &obstacle.to_string()));
        }
        Ok(machine)
    }

    /// Returns whether the advice may leave the job on `machine`, where it runs now.
    pub(crate) fn may_stay_on(&self, machine: &Machine, options: &PlacementOptions) -> bool {
        if self.reason_to_keep_type(options).is_some() {
            return true;
        }
        options.accept(&machine.name, &machine.family)
            && check_custom_type(machine).is_none()
            && self.vm.check_min_vcpus(machine).is_none()
    }

    /// Returns the note that tells the user why no other machine type is considered.
    pub(crate) fn fixed_type_note(&self, options: &PlacementOptions) -> Option<Finding> {
        let reason = self.reason_to_keep_type(options)?;
        let message = format!("the machine type stays, because the job {reason}");
        Some(Finding::new(Code::MachineKept, message).at(self.vm.machine_type.line))
    }

    /// Returns why the VM must keep its type, unless the user has chosen one with `--machine`.
    fn reason_to_keep_type(&self, options: &PlacementOptions) -> Option<FixedTypeReason> {
        match options.machine {
            Some(_) => None,
            None => self.vm.fixed_type_reason,
        }
    }

    /// Returns the predefined and custom types in `families` that provide all that the VM needs.
    pub(crate) fn candidates(&self, families: &Families) -> Candidates {
        let predefined = self.select(self.prices.offered().cloned(), families);
        let mut candidates = Candidates::among(predefined);
        if *families == Families::Usual {
            candidates.speed = Some(self.speed_floor());
        }
        let selector = self.clone();
        let families = families.clone();
        candidates.custom_types = Some(Rc::new(move |load: Allocation| {
            let mut machines = custom::smallest_fitting(&selector.prices, load.memory, load.cpu);
            machines.retain(|machine| machine.price.is_some());
            selector.select(machines, &families)
        }));
        candidates
    }

    fn speed_floor(&self) -> SpeedFloor {
        match &self.named_machine {
            Some(named) => SpeedFloor {
                class: named.speed,
                current_family: Some(named.family.clone()),
            },
            None => SpeedFloor {
                class: SpeedClass::default(),
                current_family: None,
            },
        }
    }

    /// Returns the candidates among `machines`, priced with the VM's attachments.
    fn select(
        &self,
        machines: impl IntoIterator<Item = Machine>,
        families: &Families,
    ) -> Vec<Machine> {
        machines
            .into_iter()
            .filter(|machine| self.is_candidate(machine, families))
            .map(|machine| self.with_attachment_prices(machine))
            .collect()
    }

    fn is_candidate(&self, machine: &Machine, families: &Families) -> bool {
        let named = self.named_machine.as_ref();
        let is_current_family = named.is_some_and(|named| named.family == machine.family);
        let is_family_allowed = match families {
            Families::Usual => is_current_family || self.is_usual_choice(machine),
            Families::Any | Families::Only(_) => families.allow(&machine.family),
        };
        let uses_local_ssd =
            self.vm.local_ssds > 0 || named.is_some_and(|named| named.local_ssd_gib > 0);
        let has_unneeded_gpus = machine.gpu_type.is_some() && !is_current_family;
        let has_unneeded_ssds = machine.local_ssd_gib > 0 && !uses_local_ssd;
        is_family_allowed
            && !machine.shared_core
            && !machine.is_metal()
            && !has_unneeded_gpus
            && !has_unneeded_ssds
            && machine.arch == self.arch()
            && self.vm.has_known_rules(machine)
            && self.obstacle(machine).is_none()
    }

    /// Returns whether the job may move to `machine`'s family without `--families` asking for it.
    fn is_usual_choice(&self, machine: &Machine) -> bool {
        let family = Family::named(&machine.family);
        let named = self.named_machine.as_ref();
        let current_family = Family::named(named.map_or("e2", |named| &named.family));
        // The fourth generation does not take the earlier ones' default boot disk. A move across
        // that line would change the disk, unless the job states the disk's type.
        let is_fourth = |family: Family| family.generation == Generation::Fourth;
        let keeps_boot_disk_type = self.vm.disks.iter().any(|disk| disk.is_boot)
            || is_fourth(family) == is_fourth(current_family);
        let is_assumed_available =
            FAMILIES_IN_EVERY_ZONE.contains(&machine.family.as_str()) || self.vm.gpus.is_some();
        let is_available_in = |zone: &String| {
            let is_offered = self.prices.zone_offers(zone, machine);
            is_offered.unwrap_or(is_assumed_available)
        };
        family.is_general_purpose
            && keeps_boot_disk_type
            && self.vm.zones.iter().all(is_available_in)
    }

    /// Adds the prices of the VM's GPUs and local SSDs to that of `machine`. An attachment that has
    /// no rate in the region is left out, because it would add the same amount to every type.
    fn with_attachment_prices(&self, mut machine: Machine) -> Machine {
        let mut attachments = 0.0;
        if let Some(gpus) = &self.vm.gpus {
            machine.attached_gpus = machine.gpu_type.is_none().then(|| gpus.clone().into());
            let kind = format!("gpu:{}", gpus.model);
            if let Some(rate) = self.prices.rate(&machine.family, &kind) {
                attachments += rate.0 * f64::from(gpus.count);
            }
        }
        // SSDs that come with a type are already part of its price.
        if machine.local_ssd_gib == 0
            && let Some(rate) = self.prices.rate(&machine.family, "local_ssd_gib")
        {
            let ssd_gib = u64::from(self.vm.local_ssds) * LOCAL_SSD_GIB;
            attachments += rate.0 * ssd_gib as f64;
        }
        if let Some(price) = &mut machine.price {
            price.hourly = UsdPerHour(price.hourly.0 + attachments);
        }
        machine
    }
}
