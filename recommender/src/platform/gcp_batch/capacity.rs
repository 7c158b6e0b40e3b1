//! Where a job runs now, and which machines it may move to.

use std::ops::RangeInclusive;

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding},
    placement::{
        Candidates, Concurrency, CurrentPlacement, MachineOptions, Placement, WiderCandidates,
    },
    request::Capacity,
    resource::{Allocation, Setting, Value},
};

use super::{
    Fields, MAX_TASKS_PER_VM, RESERVE,
    context_files::ContextFiles,
    failure,
    reservation::Reservation,
    reservation_matcher::ReservationMatcher,
    schedule::{Locations, concurrency},
};
use crate::{
    document::Problem,
    platform::{
        Context, Families, PlacementOptions,
        compute_engine::{Offer, Vm},
    },
    prices::Cloud,
};

/// A boot disk holds at most 10,000 GB, of which the system takes 10.
const MAX_TASK_DISK_MIB: u32 = 9990 * 1024;

/// What reading a job's machine settings gives, besides its hosting.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) assumptions: Vec<Finding>,
    /// For `check`.
    pub(super) faults: Vec<Finding>,
    /// Those that the job could move onto, and the others with the reason.
    pub(super) reservations: Vec<(Reservation, Option<String>)>,
    pub(super) template: Option<String>,
}

/// The settings that decide where a job's tasks land.
pub(super) struct Asked<'a> {
    pub(super) fields: &'a Fields<'a>,
    pub(super) allocation: Option<Allocation>,
    pub(super) tasks_per_machine: &'a Setting<u32>,
    /// An MPI job, whose ranks and hosts are counted in its script.
    pub(super) is_one_group: bool,
    pub(super) binds_ports: bool,
    pub(super) fewest_vcpus: u32,
}

/// Why there is no market.
enum Stop {
    Unreadable(Problem),
    Unplaced(Capacity),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Unreadable(problem)
    }
}

impl From<Capacity> for Stop {
    fn from(capacity: Capacity) -> Self {
        Self::Unplaced(capacity)
    }
}

impl Asked<'_> {
    pub(super) fn capacity(
        &self,
        context_files: &ContextFiles,
        context: Context<'_>,
        survey: &mut Survey,
    ) -> Result<Capacity, Problem> {
        match self.machine_options(context_files, context, survey) {
            Ok(machine_options) => Ok(machine_options.into()),
            Err(Stop::Unplaced(capacity)) => Ok(capacity),
            Err(Stop::Unreadable(problem)) => Err(problem),
        }
    }

    fn machine_options(
        &self,
        context_files: &ContextFiles,
        context: Context<'_>,
        survey: &mut Survey,
    ) -> Result<MachineOptions, Stop> {
        let (options, locations) = (context.options, Locations::read(self.fields)?);
        let vm = Vm {
            zones: locations.zones.clone(),
            ..self.vm(context_files, survey)?
        };
        survey.faults.extend(vm.name_breach());
        let prices = context.prices(
            Cloud::Gcp,
            locations.place.as_ref(),
            (vm.tariff, RESERVE),
            &mut survey.assumptions,
        );
        let offer = Offer::new(prices, vm)?;
        survey.faults.extend(offer.breaches());
        survey.assumptions.extend(offer.kept_note(options));

        let concurrency = concurrency(&self.fields.group, &mut survey.assumptions)?;
        let current = self.current(&offer, concurrency, options);
        survey
            .faults
            .extend(self.homeless(&offer).filter(|_| current.is_none()));
        let machines_now = current
            .as_ref()
            .map_or(1, |now| now.placement.machines_at_once(concurrency));
        let matcher =
            ReservationMatcher::new(&offer, self.fields, &locations, context_files, options);
        survey.faults.extend(matcher.check(machines_now));
        if self.is_one_group
            && current
                .as_ref()
                .is_some_and(|now| now.max_tasks_per_machine != now.placement.tasks_per_machine)
        {
            let reason = "the job's tasks run as one group, and only taskCountPerNode would say how many share a VM";
            return Err(Capacity::unknown(self.tasks_per_machine.line, reason).into());
        }

        let tasks = self.tasks_allowed(
            &offer,
            current.as_ref(),
            concurrency,
            matcher.has_unknown_cap(),
        )?;
        let limited = |candidates| Candidates {
            tasks_per_machine: tasks.clone(),
            concurrency,
            ..candidates
        };
        let mut machine_options = MachineOptions {
            current,
            ..offer.machine_options(options, limited)?
        };
        if let Some((template, named)) = survey
            .template
            .as_ref()
            .zip(offer.named.clone())
            .filter(|_| options.machine.is_none())
        {
            let step = format!("a copy of instance template {template} that has that machineType");
            let open = std::mem::replace(
                &mut machine_options.candidates,
                limited(Candidates::among(vec![named])),
            );
            machine_options.wider = vec![WiderCandidates {
                candidates: open,
                step,
            }];
            machine_options.restriction = "the template decides the machine".into();
        }
        survey.reservations = matcher.add_to(&mut machine_options, machines_now);
        Ok(machine_options)
    }

    fn vm(&self, context_files: &ContextFiles, survey: &mut Survey) -> Result<Vm, Stop> {
        let Fields {
            job,
            instance,
            policy,
            ..
        } = self.fields;
        if let Some(flexibility) = job
            .at("allocationPolicy.instanceFlexibilityPolicy")?
            .if_set()
        {
            return Err(Capacity::unknown(
                flexibility.line,
                "instanceFlexibilityPolicy decides the machine",
            )
            .into());
        }
        let mut vm = match instance.at("instanceTemplate")?.if_set() {
            None => Vm::of_policy(policy)?,
            Some(template) => {
                let name = survey
                    .template
                    .insert(template.last_segment().unwrap_or_default().into());
                let reason = "an instance template decides the machine (--context takes the output of \
                              `gcloud compute instance-templates describe`)";
                context_files
                    .template(name)
                    .ok_or(Capacity::unknown(template.line, reason))?
                    .clone()
                    .at_line(template.line)
            }
        };
        if self.is_one_group {
            vm.stay("runs its tasks as one group, as MPI does");
        } else if job.at("allocationPolicy.placement")?.is_set() {
            vm.stay("has a placement policy");
        }
        Ok(Vm {
            fewest_vcpus: self.fewest_vcpus,
            ..vm
        })
    }

    /// Batch's documents disagree on whether it packs by CPU alone or by memory too. The cost
    /// assumes the second, and the fit the first.
    fn current(
        &self,
        offer: &Offer,
        concurrency: Concurrency,
        options: &PlacementOptions,
    ) -> Option<CurrentPlacement> {
        let (request, most) = (self.allocation?, concurrency.cap(MAX_TASKS_PER_VM));
        let (last_used, last_packed) = failure::last_layout(&self.fields.job);
        let machine = offer
            .named
            .clone()
            .or_else(|| offer.find(last_used?))
            .or_else(|| self.likely(offer, most))?;
        let nominal_fit = request.times_within(machine.admitted, machine.cpus);
        let (tasks, max_tasks_per_machine) = match (&self.tasks_per_machine.value, last_packed) {
            (Value::Placeholder, _) => return None,
            (&Value::Written(tasks), _) | (_, Some(tasks)) => (tasks, tasks),
            _ => (nominal_fit, machine.cpus.0 / request.cpu.0),
        };
        let may_stay = offer.may_stay(&machine, options);
        let placement = Placement {
            machine,
            tasks_per_machine: tasks.clamp(1, most),
        };
        let is_admitted = nominal_fit >= placement.tasks_per_machine;
        Some(CurrentPlacement {
            placement,
            max_tasks_per_machine: max_tasks_per_machine.clamp(1, most),
            is_admitted,
            may_stay,
        })
    }

    /// A guess, since Batch's own choice is not documented: it has been seen to pick E2, by nominal size.
    fn likely(&self, offer: &Offer, most: u32) -> Option<Machine> {
        let request = self.allocation.filter(|_| offer.vm.stays.is_none())?;
        let cheapest = |(families, tasks): (Families, u32)| {
            let fitting = offer.candidates(&families).machines.into_iter();
            let fitting = fitting
                .filter(|machine| request.times_within(machine.admitted, machine.cpus) >= tasks);
            let rank = |machine: &Machine| (machine.family != "e2", machine.hourly());
            fitting.min_by(|a, b| {
                rank(a)
                    .partial_cmp(&rank(b))
                    .unwrap_or(std::cmp::Ordering::Equal)
            })
        };
        let tasks = self.tasks_per_machine.get().unwrap_or(1).min(most);
        [
            (Families::Usual, tasks),
            (Families::Any, tasks),
            (Families::Any, 1),
        ]
        .into_iter()
        .find_map(cheapest)
    }

    fn homeless(&self, offer: &Offer) -> Option<Finding> {
        let allocation = self
            .allocation
            .filter(|_| offer.vm.stays.is_none() && !self.tasks_per_machine.is_placeholder())?;
        let fits = |machine: &Machine| allocation.times_within(machine.admitted, machine.cpus) > 0;
        let is_beyond_all = !offer.prices.known().any(fits);
        let which = if is_beyond_all {
            ""
        } else {
            " with the job's GPUs and disks"
        };
        let message = format!("no machine type{which} holds one task of {allocation}");
        let line = self.fields.resource.line;
        let refusal = Finding::refusal(Code::NeverScheduled, is_beyond_all, message).at(line);
        Some(refusal.fix("ask for what one task needs, not the whole job"))
    }

    /// On one machine.
    fn tasks_allowed(
        &self,
        offer: &Offer,
        current: Option<&CurrentPlacement>,
        concurrency: Concurrency,
        has_unknown_cap: bool,
    ) -> Result<RangeInclusive<u32>, Problem> {
        let disk_per_task = self
            .fields
            .resource
            .at("bootDiskMib")?
            .count()?
            .get()
            .unwrap_or(1);
        let most = concurrency.cap(MAX_TASKS_PER_VM);
        let written = self.tasks_per_machine.get().unwrap_or(1).min(most);
        let now = current.map_or(written, |now| now.placement.tasks_per_machine);
        let is_equipped = |named: &Machine| named.gpu_type.is_some() || named.local_ssd_gib > 0;
        let Vm {
            gpus,
            has_fixed_disk,
            is_partly_hidden,
            ..
        } = &offer.vm;
        let tasks = if self.is_one_group {
            now..=now
        } else if gpus.is_some()
            || self.binds_ports
            || *has_fixed_disk
            || *is_partly_hidden
            || offer.named.as_ref().is_some_and(is_equipped)
        {
            1..=now
        } else {
            1..=most.min(MAX_TASK_DISK_MIB / disk_per_task).max(1)
        };
        // More VMs than a named reservation has would fail the job.
        Ok(if has_unknown_cap {
            now..=now.max(*tasks.end())
        } else {
            tasks
        })
    }
}
