//! Matches a job with reservations. A VM uses one only if every property is equal.

use std::fmt::Display;

use snugfit_engine::{
    catalog::{Machine, Tariff},
    finding::{Code, Finding},
    placement::{Candidates, Concurrency, MachineOptions},
};

use super::{
    Fields,
    context_files::ContextFiles,
    reservation::{Reservation, segment_after},
    schedule::Locations,
};
use crate::{
    platform::{
        PlacementOptions,
        compute_engine::{Affinity, Offer, Vm},
    },
    prices::Cloud,
};

const SPOT: &str = "Spot VMs use no reservation";

/// A job, as far as reservations are concerned.
pub(super) struct ReservationMatcher<'a> {
    offer: &'a Offer,
    reservations: &'a [Reservation],
    options: &'a PlacementOptions,
    region: Option<&'a str>,
    project: Option<&'a str>,
    is_collocated: bool,
    /// Its VM comes from a template, or its locations are placeholders.
    is_frozen: bool,
    /// The VMs in use may then be its own.
    was_submitted: bool,
    line: usize,
}

impl<'a> ReservationMatcher<'a> {
    pub(super) fn new(
        offer: &'a Offer,
        fields: &Fields<'a>,
        locations: &'a Locations,
        context_files: &'a ContextFiles,
        options: &'a PlacementOptions,
    ) -> Self {
        let Fields {
            job,
            instance,
            policy,
            ..
        } = fields;
        let project = job
            .peek("name")
            .text()
            .and_then(|name| segment_after(name, "projects"));
        Self {
            offer,
            reservations: &context_files.reservations,
            options,
            // `--region` may set the prices, but must not move a job that says where it runs.
            region: locations
                .place
                .as_ref()
                .map(|place| place.region.as_str())
                .or(options.region.as_deref()),
            // A reservation has its project's id, which a number cannot be compared with.
            project: project.filter(|id| id.parse::<u64>().is_err()),
            is_collocated: job.peek("allocationPolicy.placement.collocation").text()
                == Some("COLLOCATED"),
            is_frozen: instance.peek("instanceTemplate").is_set() || locations.has_placeholder,
            was_submitted: job.peek("status").is_set(),
            line: policy.peek("reservation").line,
        }
    }

    /// The job names a reservation whose size was not given.
    pub(super) fn has_unknown_cap(&self) -> bool {
        self.names_one() && self.named().is_none()
    }

    /// Adds the reserved machines that the job has or could have. Gives each reservation that it is
    /// free to choose, with any reason why it cannot.
    pub(super) fn add_to(
        &self,
        machine_options: &mut MachineOptions,
        machines_now: u32,
    ) -> Vec<(Reservation, Option<String>)> {
        let machines = &mut machine_options.candidates.machines;
        if let Some(reserved) = self.in_use(machines_now) {
            machines.retain(|_| !self.names_one());
            let may_stay = self.offer.may_stay(&reserved, self.options);
            machines.extend(Some(reserved.clone()).filter(|_| may_stay));
            machine_options
                .current
                .iter_mut()
                .for_each(|now| now.placement.machine = reserved.clone());
        }
        if self.has_unknown_cap() {
            machine_options.restriction = "the job names a reservation, so its type stays, and more VMs need --context with the reservations".into();
        }
        let consider = |reservation: &Reservation| {
            let machine = self.move_to(reservation, &machine_options.candidates);
            machine_options
                .candidates
                .machines
                .extend(machine.clone().ok());
            (reservation.clone(), machine.err())
        };
        self.reservations
            .iter()
            .filter(|_| !self.names_one())
            .map(consider)
            .collect()
    }

    fn names_one(&self) -> bool {
        matches!(self.offer.vm.affinity, Affinity::Named(_))
    }

    /// The reservation that the job names, if it was given. Names are unique only in a zone.
    fn named(&self) -> Option<&'a Reservation> {
        let Affinity::Named(path) = &self.offer.vm.affinity else {
            return None;
        };
        let namesakes = self
            .reservations
            .iter()
            .filter(|found| path.rsplit('/').next() == Some(&found.name));
        let owner = segment_after(path, "projects");
        let namesakes = namesakes.filter(|found| {
            owner
                .zip(found.owner.as_deref())
                .is_none_or(|(named, own)| named == own)
        });
        namesakes.min_by_key(|found| self.differences(found, &self.offer.vm).len())
    }

    /// The job's machine with the reservation that it is sure to use now.
    fn in_use(&self, machines_now: u32) -> Option<Machine> {
        let (machine, vm) = (self.offer.named.as_ref()?, &self.offer.vm);
        let matches = |found: &&Reservation| self.differences(found, vm).is_empty();
        // The VMs in use may be this job's own, so it can keep as many as it has.
        let named = self
            .named()
            .filter(matches)
            .map(|r| r.prepaid(r.free.max(machines_now)));
        let aimed_at = |found: &&Reservation| vm.zones == [found.zone.clone()] && found.free > 0;
        let automatic = || {
            self.reservations
                .iter()
                .filter(aimed_at)
                .find(matches)
                .map(|r| r.prepaid(r.free))
        };
        named
            .or_else(automatic)
            .map(|prepaid| machine.reserved(prepaid))
    }

    /// The reserved machine, or why the job cannot be moved onto it.
    fn move_to(&self, target: &Reservation, candidates: &Candidates) -> Result<Machine, String> {
        let (offer, own, options) = (self.offer, &self.offer.vm, self.options);
        let name = target
            .vm
            .machine
            .get()
            .ok_or("it is not for one machine type")?;
        let machine = offer.find(&name).ok_or_else(|| offer.prices.lacks(&name))?;
        let is_same_type = own.machine.get() == Some(name);
        let has_gpus = |vm: &Vm, machine: Option<&Machine>| {
            vm.gpus.is_some() || machine.is_some_and(|m| m.gpu_type.is_some())
        };
        let bars = [
            (target.free == 0, "it has no free VM"),
            (
                has_gpus(&target.vm, Some(&machine)) && !has_gpus(own, offer.named.as_ref()),
                "it holds GPUs that this job does not use",
            ),
            (
                own.affinity == Affinity::None,
                "the job says NO_RESERVATION",
            ),
            (
                self.region.is_none(),
                "the job's region is not known; --region gives it",
            ),
            (target.ends, "it is due to be deleted"),
            (
                own.has_existing_disk && own.zones.is_empty(),
                "the zone of the job's disk is not known",
            ),
            (
                self.is_frozen,
                "the job's VM or zone is decided outside this file",
            ),
            (
                !is_same_type && own.stays.is_some(),
                "the job's machine type has to stay",
            ),
            (
                !options.accept(&machine.name, &machine.family),
                "--machine or --families rules it out",
            ),
            (
                machine.arch
                    != offer
                        .named
                        .as_ref()
                        .map(|named| named.arch)
                        .unwrap_or_default(),
                "it has another architecture",
            ),
            (
                !candidates.is_fast_enough(&machine),
                "its processor is slower than the job's; --families any allows that",
            ),
            (
                target.must_be_named && candidates.concurrency == Concurrency::Unknown,
                "the number of tasks is not known, and too many would fail the job",
            ),
        ];
        if let Some((_, why)) = bars.into_iter().find(|(applies, _)| *applies) {
            return Err(why.into());
        }
        let moved = Vm {
            machine: target.vm.machine.clone(),
            min_cpu_platform: own
                .min_cpu_platform
                .clone()
                .or(target.vm.min_cpu_platform.clone()),
            affinity: if target.must_be_named {
                Affinity::Named(target.name.clone())
            } else {
                Affinity::Any
            },
            ..own.clone()
        };
        let obstacle = || offer.obstacle(&machine).filter(|_| !is_same_type);
        match self
            .differences(target, &moved)
            .into_iter()
            .next()
            .or_else(obstacle)
        {
            Some(why) => Err(why),
            None => Ok(machine.reserved(target.prepaid(target.free))),
        }
    }

    /// What keeps the job from the reservation that it names.
    pub(super) fn check(&self, machines_now: u32) -> Vec<Finding> {
        let vm = &self.offer.vm;
        let Affinity::Named(path) = &vm.affinity else {
            return Vec::new();
        };
        let mismatch = |is_certain, why: String, fix| {
            let message = format!("the job cannot use reservation {path}: {why}");
            Finding::refusal(
                Code::ReservationMismatch,
                is_certain && !vm.is_partly_hidden,
                message,
            )
            .at(self.line)
            .fix(fix)
        };
        let Some(target) = self.named() else {
            let message =
                format!("reservation {path} is not among those given, so the match is not checked");
            let fix = "give --context with the output of `gcloud compute reservations list --format=json`";
            let is_spot = (vm.tariff == Tariff::Spot)
                .then(|| mismatch(false, SPOT.into(), "use STANDARD provisioning"));
            return is_spot
                .into_iter()
                .chain([Finding::new(Code::ReservationUnknown, message)
                    .at(self.line)
                    .fix(fix)])
                .collect();
        };
        let differences = self.differences(target, vm).into_iter();
        let mut findings: Vec<_> = differences
            .map(|why| mismatch(true, why, "make the two equal, or name no reservation"))
            .collect();
        if target.free < machines_now {
            let why = format!(
                "it has {} free, and the job takes {machines_now} VMs",
                target.free
            );
            findings.push(mismatch(
                target.free == 0 && !self.was_submitted,
                why,
                "lower parallelism, or wait until VMs are free",
            ));
        }
        findings
    }

    fn differences(&self, target: &Reservation, vm: &Vm) -> Vec<String> {
        fn compare<T: PartialEq + Display>(
            what: &str,
            reserved: Option<T>,
            own: Option<T>,
        ) -> Option<String> {
            let shown = |value: &Option<T>| value.as_ref().map_or("none".into(), T::to_string);
            (reserved != own).then(|| {
                format!(
                    "its {what} is {}, and the job's is {}",
                    shown(&reserved),
                    shown(&own)
                )
            })
        }
        // A job leaves out what comes with its type, and a reservation lists it.
        let shape = target
            .vm
            .machine
            .get()
            .and_then(|name| self.offer.find(&name));
        let attaches_gpus = shape.as_ref().is_none_or(|shape| shape.gpu_type.is_none());
        let attaches_ssds = shape.as_ref().is_none_or(|shape| shape.local_ssd_gib == 0);
        let interface = |vm: &Vm| Some(if vm.ssds_use_scsi { "SCSI" } else { "NVME" });
        let (zone, is_named) = (&target.zone, matches!(vm.affinity, Affinity::Named(_)));
        let is_reachable = self
            .region
            .is_none_or(|region| region == Cloud::region_of(zone))
            && (vm.zones.is_empty() || vm.zones.contains(zone));
        let flaws = [
            (
                !is_reachable,
                format!("it is in {zone}, where the job may not run"),
            ),
            (!target.is_ready, "it is not READY".into()),
            (vm.tariff == Tariff::Spot, SPOT.into()),
            (
                is_named && !target.must_be_named,
                "it is automatic, and so must not be named".into(),
            ),
            (
                !is_named && (target.must_be_named || vm.affinity == Affinity::None),
                "the job does not ask for it".into(),
            ),
            (
                target.has_placement || self.is_collocated,
                "Batch allows no compact placement with a reservation".into(),
            ),
        ];
        let reserved = &target.vm;
        let machine_type = |vm: &Vm| Some(vm.machine.get()?.replace("n1-custom-", "custom-"));
        let unequal = [
            compare("machine type", machine_type(reserved), machine_type(vm)),
            compare(
                "minimum CPU platform",
                reserved.min_cpu_platform.as_ref(),
                vm.min_cpu_platform.as_ref(),
            ),
            compare("GPU", reserved.gpus.as_ref(), vm.gpus.as_ref()).filter(|_| attaches_gpus),
            compare(
                "number of local SSDs",
                Some(reserved.local_ssds),
                Some(vm.local_ssds),
            )
            .filter(|_| attaches_ssds),
            compare("local SSD interface", interface(reserved), interface(vm))
                .filter(|_| vm.local_ssds.min(reserved.local_ssds) > 0),
            compare("project", target.owner.as_deref(), self.project)
                .filter(|_| !target.is_shared && target.owner.is_some() && self.project.is_some()),
        ];
        unequal
            .into_iter()
            .flatten()
            .chain(
                flaws
                    .into_iter()
                    .filter(|(applies, _)| *applies)
                    .map(|(_, why)| why),
            )
            .collect()
    }
}
