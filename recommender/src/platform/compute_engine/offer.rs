//! The machine types that one VM could have.

use std::rc::Rc;

use snugfit_engine::{
    catalog::{Machine, Tariff, UsdPerHour},
    finding::{Code, Finding},
    placement::{Candidates, MachineOptions, SpeedFloor},
    request::Capacity,
    resource::Allocation,
};

use super::{Affinity, Vm, hardware::custom_breach};
use crate::{
    platform::{Families, PlacementOptions, context::any_family},
    prices::{
        Cloud, PriceList, ShapeTraits, custom,
        gcp::{Family, Generation, LOCAL_SSD_GIB},
    },
};

/// Taken to be in every zone, unless the zones' own lists were imported.
const EVERYWHERE: [&str; 3] = ["e2", "n2", "n2d"];

#[derive(Clone)]
pub(crate) struct Offer {
    pub(crate) prices: Rc<PriceList>,
    pub(crate) vm: Vm,
    /// The type that the VM names.
    pub(crate) named: Option<Machine>,
}

impl Offer {
    pub(crate) fn new(prices: Rc<PriceList>, vm: Vm) -> Result<Self, Capacity> {
        let line = vm.machine.line;
        if vm.machine.is_placeholder() {
            return Err(Capacity::unknown(line, "the machine type is a placeholder"));
        }
        let mut offer = Self {
            prices,
            vm,
            named: None,
        };
        if let Some(name) = offer.vm.machine.get() {
            let named = offer
                .find(&name)
                .ok_or_else(|| Capacity::unknown(line, offer.prices.lacks(&name)))?;
            if named.is_metal() || !offer.vm.has_known_rules(&named) {
                offer.vm.stay("has hardware whose rules are not known");
            }
            offer.named = Some(named);
        } else if offer
            .prices
            .find("n1-standard-1")
            .is_some_and(|n1| !offer.vm.has_known_rules(&n1))
        {
            offer.vm.stay("has GPUs that come only with certain types");
        } else if offer.vm.min_cpu_platform.is_some() {
            offer.vm.stay("sets minCpuPlatform");
        }
        if matches!(offer.vm.affinity, Affinity::Named(_)) {
            offer.vm.stays = Some("names a reservation");
        }
        Ok(offer)
    }

    /// Priced with the GPUs and SSDs that the VM attaches.
    pub(crate) fn find(&self, name: &str) -> Option<Machine> {
        self.prices.find(name).map(|machine| self.equipped(machine))
    }

    /// Why Compute Engine would refuse the VM as it stands.
    pub(crate) fn breaches(&self) -> Vec<Finding> {
        self.named
            .as_ref()
            .map(|named| self.vm.breaches(named))
            .unwrap_or_default()
    }

    /// `limited` adds the job's own limits on tasks. `Err` if `--machine` is impossible.
    pub(crate) fn machine_options(
        &self,
        options: &PlacementOptions,
        limited: impl Fn(Candidates) -> Candidates,
    ) -> Result<MachineOptions, Capacity> {
        let only = |machine: Machine| {
            MachineOptions::new(
                None,
                limited(Candidates::among(vec![machine])),
                Cloud::Gcp.speed_of_type(),
            )
        };
        if let Some(name) = &options.machine {
            let refuse = |why: &str| Capacity::refused(name, why);
            let machine = self
                .find(name)
                .ok_or_else(|| refuse(&self.prices.lacks(name)))?;
            let is_named = self.named.as_ref().is_some_and(|named| named.name == *name);
            if let Some(why) = self.obstacle(&machine).filter(|_| !is_named) {
                return Err(refuse(&why));
            }
            return Ok(MachineOptions {
                restriction: "--machine allows no other".into(),
                ..only(machine)
            });
        }
        match (self.vm.stays, &self.named) {
            (Some(why), None) => Err(Capacity::unknown(
                self.vm.machine.line,
                format!("the job {why}, and names no machine type"),
            )),
            (Some(why), Some(named)) => Ok(MachineOptions {
                restriction: format!("the job {why}, so choose a larger type yourself"),
                ..only(named.clone())
            }),
            (None, _) => Ok(MachineOptions {
                wider: Vec::from_iter(any_family(&options.families, |any| {
                    limited(self.candidates(any))
                })),
                ..MachineOptions::new(
                    None,
                    limited(self.candidates(&options.families)),
                    Cloud::Gcp.speed_of_type(),
                )
            }),
        }
    }

    pub(crate) fn may_stay(&self, machine: &Machine, options: &PlacementOptions) -> bool {
        let is_held = self.vm.stays.is_some() && options.machine.is_none();
        is_held
            || (options.accept(&machine.name, &machine.family)
                && custom_breach(machine).is_none()
                && machine.vcpus() >= self.vm.fewest_vcpus)
    }

    pub(crate) fn kept_note(&self, options: &PlacementOptions) -> Option<Finding> {
        let why = self.vm.stays.filter(|_| options.machine.is_none())?;
        let message = format!("the machine type stays, because the job {why}");
        Some(Finding::new(Code::MachineKept, message).at(self.vm.machine.line))
    }

    pub(crate) fn candidates(&self, families: &Families) -> Candidates {
        let open = {
            let (offer, families) = (self.clone(), families.clone());
            move |machine: Machine| {
                offer
                    .is_candidate(&machine, &families)
                    .then(|| offer.equipped(machine))
            }
        };
        let machines = self.prices.offered().cloned().filter_map(&open).collect();
        let prices = self.prices.clone();
        let custom_types = move |load: Allocation| {
            let priced = custom::holding(&prices, load.memory, load.cpu)
                .into_iter()
                .filter(|m| m.price.is_some());
            priced.filter_map(&open).collect()
        };
        let speed = (*families == Families::Usual).then(|| SpeedFloor {
            class: self
                .named
                .as_ref()
                .map(|named| named.speed)
                .unwrap_or_default(),
            current_family: self.named.as_ref().map(|named| named.family.clone()),
        });
        Candidates {
            custom_types: Some(Rc::new(custom_types)),
            speed,
            ..Candidates::among(machines)
        }
    }

    fn is_candidate(&self, machine: &Machine, families: &Families) -> bool {
        let named = self.named.as_ref();
        let is_own = named.is_some_and(|named| named.family == machine.family);
        let needs_ssd =
            self.vm.local_ssds > 0 || named.is_some_and(|named| named.local_ssd_gib > 0);
        families.allow(&machine.family)
            && (is_own || *families != Families::Usual || self.is_usual(machine))
            && !machine.shared_core
            && !machine.is_metal()
            && (machine.gpu_type.is_none() || is_own)
            && (machine.local_ssd_gib == 0 || needs_ssd)
            && machine.arch == named.map(|named| named.arch).unwrap_or_default()
            && self.vm.has_known_rules(machine)
            && self.obstacle(machine).is_none()
    }

    fn is_usual(&self, machine: &Machine) -> bool {
        let family = Family::named(&machine.family);
        let own = Family::named(self.named.as_ref().map_or("e2", |named| &named.family));
        // The default boot disk is of a type that the fourth generation does not take.
        let keeps_default_disk = self.vm.disks.iter().any(|disk| disk.is_boot)
            || (family.generation == Generation::Fourth) == (own.generation == Generation::Fourth);
        let is_in = |zone: &String| {
            let is_taken_to_be = EVERYWHERE.contains(&&*machine.family) || self.vm.gpus.is_some();
            self.prices
                .zone_offers(zone, machine)
                .unwrap_or(is_taken_to_be)
        };
        family.is_general_purpose && keeps_default_disk && self.vm.zones.iter().all(is_in)
    }

    /// What the job would lose on `machine`, or why it could not start there.
    pub(crate) fn obstacle(&self, machine: &Machine) -> Option<String> {
        let (vm, named) = (&self.vm, self.named.as_ref());
        let leaves_family = named.is_some_and(|named| named.family != machine.family);
        let gpus = |machine: &Machine| (machine.gpu_type.clone(), machine.gpu_count);
        // Each family's largest types exist only on its newest processor.
        let outgrows = |platform: &String| match machine.family.as_str() {
            "n1" => machine.vcpus() > 64 && !platform.contains("Skylake"),
            "n2" => machine.vcpus() > 80 && !platform.contains("Ice"),
            _ => false,
        };
        let losses = [
            (
                matches!(vm.affinity, Affinity::Named(_)),
                "the job names a reservation, and has to match it",
            ),
            (
                named.is_some_and(|named| named.gpu_type.is_some() && gpus(named) != gpus(machine)),
                "it has other GPUs than the job has now",
            ),
            (
                named.is_some_and(|named| named.local_ssd_gib > machine.local_ssd_gib),
                "it has less local SSD than the job has now",
            ),
            (
                vm.min_cpu_platform
                    .as_ref()
                    .is_some_and(|platform| leaves_family || outgrows(platform)),
                "it may lack the job's minCpuPlatform",
            ),
            (
                leaves_family && (vm.has_existing_disk || vm.ssds_use_scsi),
                "it may not take the job's disks",
            ),
            (
                leaves_family
                    && machine.family == "e2"
                    && vm.stops_for_maintenance
                    && vm.tariff != Tariff::Spot,
                "E2 does not take onHostMaintenance: TERMINATE",
            ),
            (
                vm.zones
                    .iter()
                    .any(|zone| self.prices.zone_offers(zone, machine) == Some(false)),
                "the job's zones do not all offer it",
            ),
        ];
        let loss = losses
            .into_iter()
            .find(|(applies, _)| *applies)
            .map(|(_, why)| why.into());
        loss.or_else(|| {
            vm.breaches(machine)
                .into_iter()
                .next()
                .map(|breach| breach.message)
        })
    }

    /// A part with no rate in the region adds nothing, as it would add the same to every type.
    fn equipped(&self, mut machine: Machine) -> Machine {
        let rate = |kind: &str| {
            self.prices
                .rate(&machine.family, kind)
                .map_or(0.0, |rate| rate.0)
        };
        let gpus = self
            .vm
            .gpus
            .as_ref()
            .map(|gpus| rate(&format!("gpu:{}", gpus.model)) * f64::from(gpus.count));
        let ssds = if machine.local_ssd_gib > 0 {
            0
        } else {
            u64::from(self.vm.local_ssds) * LOCAL_SSD_GIB
        };
        let parts = gpus.unwrap_or_default() + rate("local_ssd_gib") * ssds as f64;
        if let Some(price) = &mut machine.price {
            price.hourly = UsdPerHour(price.hourly.0 + parts);
        }
        machine
    }
}
