//! Where a job runs now, and which machines it may move to.

use super::{
    Fields, MAX_TASKS_PER_VM, RESERVE,
    context::Context,
    failure,
    reservation::{Reservation, Seeker, segment_after},
};
use crate::{
    catalog::{Cloud, Machine},
    document::Problem,
    finding::Finding,
    placement::{Choices, Concurrency, Demand, Layout},
    platform::{
        Current, Families, Hosting, Market, Setting, Situation, Value, Wider, Wishes,
        compute_engine::{Affinity, Offer, Vm},
        field::Field,
        wishes::Place,
    },
};

const MAX_TASKS_AT_ONCE: u32 = 5000;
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
    pub(super) demand: Option<Demand>,
    pub(super) tasks_per_machine: &'a Setting<u32>,
    /// An MPI job, whose ranks and hosts are counted in its script.
    pub(super) is_one_group: bool,
    pub(super) binds_ports: bool,
    pub(super) fewest_vcpus: u32,
}

impl Asked<'_> {
    pub(super) fn hosting(
        &self,
        context: &Context,
        situation: Situation<'_>,
        survey: &mut Survey,
    ) -> Result<Hosting, Problem> {
        let (fields, wishes) = (self.fields, situation.wishes);
        let mut vm = match self.vm(context, survey)? {
            Ok(vm) => vm,
            Err(unknown) => return Ok(unknown),
        };
        let locations = Locations::read(fields)?;
        (vm.zones, vm.fewest_vcpus) = (locations.zones.clone(), self.fewest_vcpus);
        survey.faults.extend(vm.name_breach());
        let placement = fields.job.at("allocationPolicy.placement")?;
        if self.is_one_group {
            vm.stay("runs its tasks as one group, as MPI does");
        } else if placement.is_set() {
            vm.stay("has a placement policy");
        }
        let prices = situation.prices(
            Cloud::Gcp,
            locations.place.as_ref(),
            (vm.tariff, RESERVE),
            &mut survey.assumptions,
        );
        let offer = match Offer::new(prices, vm) {
            Ok(offer) => offer,
            Err(unknown) => return Ok(unknown),
        };
        survey.faults.extend(offer.breaches());
        survey.assumptions.extend(offer.kept_note(wishes));

        let concurrency = concurrency(&fields.group, &mut survey.assumptions)?;
        let mut current = self.current(&offer, concurrency, wishes);
        if current.is_none() && offer.vm.stays.is_none() && !self.tasks_per_machine.is_placeholder()
        {
            survey.faults.extend(self.demand.map(|demand| self.homeless(demand, &offer)));
        }
        let machines_now =
            current.as_ref().map_or(1, |now| now.layout.machines_at_once(concurrency));
        // `--region` may set the prices, but must not move a job that says where it runs.
        let region =
            locations.place.as_ref().map(|place| place.region.clone()).or(wishes.region.clone());
        let seeker = Seeker {
            offer: &offer,
            region: region.as_deref(),
            project: fields
                .job
                .at("name")?
                .text()
                .and_then(|name| segment_after(name, "projects"))
                .filter(|id| id.parse::<u64>().is_err()),
            is_collocated: placement.peek("collocation").text() == Some("COLLOCATED"),
            is_frozen: survey.template.is_some() || locations.has_placeholder,
            was_submitted: fields.job.peek("status").is_set(),
            line: fields.policy.at("reservation")?.line,
        };
        survey.faults.extend(seeker.check(context.reservations.as_deref(), machines_now));

        if self.is_one_group
            && current.as_ref().is_some_and(|now| now.densest != now.layout.tasks_per_machine)
        {
            let reason = "the job's tasks run as one group, and only taskCountPerNode would say how many share a VM";
            return Ok(Hosting::unknown(self.tasks_per_machine.line, reason));
        }
        let reservations = context.reservations.as_deref().unwrap_or_default();
        let has_unknown_cap =
            matches!(offer.vm.affinity, Affinity::Named(_)) && seeker.named(reservations).is_none();
        let limited = self.limits(&offer, current.as_ref(), concurrency, has_unknown_cap)?;
        let mut market = match offer.market(wishes, &limited) {
            Ok(market) => market,
            Err(other) => return Ok(other),
        };
        if let Some((template, named)) =
            survey.template.as_ref().zip(offer.named.as_ref()).filter(|_| wishes.machine.is_none())
        {
            let step = format!("a copy of instance template {template} that has that machineType");
            let open = std::mem::replace(
                &mut market.choices,
                limited(Choices::among(vec![named.clone()])),
            );
            market.wider = vec![Wider { choices: open, step }];
            market.restriction = "the template decides the machine".into();
        }
        if has_unknown_cap {
            market.restriction = "the job names a reservation, so its type stays, and more VMs need --context with the reservations".into();
        }
        if let Some(reserved) = seeker.in_use(reservations, machines_now) {
            if matches!(offer.vm.affinity, Affinity::Named(_)) {
                market.choices.machines.clear();
            }
            if wishes.accept(&reserved.name, &reserved.family) || offer.vm.stays.is_some() {
                market.choices.machines.push(reserved.clone());
            }
            current.iter_mut().for_each(|now| now.layout.machine = reserved.clone());
        }
        offer_reservations(&seeker, reservations, wishes, &mut market, survey);
        Ok(Market { current, ..market }.into())
    }

    fn vm(&self, context: &Context, survey: &mut Survey) -> Result<Result<Vm, Hosting>, Problem> {
        let Fields { job, instance, policy, .. } = self.fields;
        let flexibility = job.at("allocationPolicy.instanceFlexibilityPolicy")?;
        if flexibility.is_set() {
            return Ok(Err(Hosting::unknown(
                flexibility.line,
                "instanceFlexibilityPolicy decides the machine",
            )));
        }
        let Some(template) = instance.at("instanceTemplate")?.if_set() else {
            return Vm::of_policy(policy).map(Ok);
        };
        let name = template.last_segment().unwrap_or_default();
        survey.template = Some(name.into());
        let reason = "an instance template decides the machine (--context takes the output of \
                      `gcloud compute instance-templates describe`)";
        let found = context.template(name).map(|vm| vm.clone().at_line(template.line));
        Ok(found.ok_or(Hosting::unknown(template.line, reason)))
    }

    /// Batch's documents disagree on whether it packs by CPU alone or by memory too. The cost
    /// assumes the second, and the fit the first.
    fn current(&self, offer: &Offer, concurrency: Concurrency, wishes: &Wishes) -> Option<Current> {
        let (request, most) = (self.demand?, concurrency.cap(MAX_TASKS_PER_VM));
        let (last_used, last_packed) = failure::last_layout(&self.fields.job);
        let machine = offer
            .named
            .clone()
            .or_else(|| offer.find(last_used?))
            .or_else(|| self.likely(offer, most))?;
        let nominal_fit = request.times_within(machine.admitted, machine.cpus);
        let (tasks, densest) = match (&self.tasks_per_machine.value, last_packed) {
            (Value::Placeholder, _) => return None,
            (&Value::Written(tasks), _) | (_, Some(tasks)) => (tasks, tasks),
            _ => (nominal_fit, machine.cpus.0 / request.cpu.0),
        };
        let may_stay = offer.may_stay(&machine, wishes);
        let layout = Layout { machine, tasks_per_machine: tasks.clamp(1, most) };
        let is_admitted = nominal_fit >= layout.tasks_per_machine;
        Some(Current { layout, densest: densest.clamp(1, most), is_admitted, may_stay })
    }

    /// A guess, since Batch's own choice is not documented: it has been seen to pick E2, by nominal size.
    fn likely(&self, offer: &Offer, most: u32) -> Option<Machine> {
        let request = self.demand.filter(|_| offer.vm.stays.is_none())?;
        let cheapest = |(families, tasks): (Families, u32)| {
            let fitting = offer.choices(&families).machines.into_iter();
            let fitting = fitting
                .filter(|machine| request.times_within(machine.admitted, machine.cpus) >= tasks);
            let rank = |machine: &Machine| (machine.family != "e2", machine.hourly());
            fitting
                .min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal))
        };
        let tasks = self.tasks_per_machine.get().unwrap_or(1).min(most);
        [(Families::Usual, tasks), (Families::Any, tasks), (Families::Any, 1)]
            .into_iter()
            .find_map(cheapest)
    }

    fn homeless(&self, demand: Demand, offer: &Offer) -> Finding {
        let fits = |machine: &Machine| demand.times_within(machine.admitted, machine.cpus) > 0;
        let is_beyond_all = !offer.prices.known().any(fits);
        let which = if is_beyond_all { "" } else { " with the job's GPUs and disks" };
        let message = format!("no machine type{which} holds one task of {demand}");
        let line = self.fields.resource.line;
        Finding::refusal("never-scheduled", is_beyond_all, message)
            .at(line)
            .fix("ask for what one task needs, not the whole job")
    }

    /// Gives choices the job's own limits on tasks.
    fn limits(
        &self,
        offer: &Offer,
        current: Option<&Current>,
        concurrency: Concurrency,
        has_unknown_cap: bool,
    ) -> Result<impl Fn(Choices) -> Choices + use<>, Problem> {
        let disk_per_task = self.fields.resource.at("bootDiskMib")?.count()?.get().unwrap_or(1);
        let most = concurrency.cap(MAX_TASKS_PER_VM);
        let written = self.tasks_per_machine.get().unwrap_or(1).min(most);
        let now = current.map_or(written, |now| now.layout.tasks_per_machine);
        let is_equipped = |named: &Machine| named.gpu_type.is_some() || named.local_ssd_gib > 0;
        let Vm { gpus, has_fixed_disk, is_partly_hidden, .. } = &offer.vm;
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
        let tasks = if has_unknown_cap { now..=now.max(*tasks.end()) } else { tasks };
        Ok(move |choices| Choices { tasks_per_machine: tasks.clone(), concurrency, ..choices })
    }
}

fn offer_reservations(
    seeker: &Seeker<'_>,
    reservations: &[Reservation],
    wishes: &Wishes,
    market: &mut Market,
    survey: &mut Survey,
) {
    if matches!(seeker.offer.vm.affinity, Affinity::Named(_)) {
        return;
    }
    for reservation in reservations {
        let machine = seeker.move_to(reservation, wishes).and_then(|machine| {
            let must_be_named = machine.prepaid.as_ref().is_some_and(|paid| paid.is_named);
            if !market.choices.is_fast_enough(&machine) {
                Err("its processor is slower than the job's; --families any allows that".into())
            } else if must_be_named && market.choices.concurrency == Concurrency::Unknown {
                Err("the number of tasks is not known, and too many would fail the job".into())
            } else {
                Ok(machine)
            }
        });
        market.choices.machines.extend(machine.clone().ok());
        survey.reservations.push((reservation.clone(), machine.err()));
    }
}

struct Locations {
    place: Option<Place>,
    zones: Vec<String>,
    has_placeholder: bool,
}

impl Locations {
    fn read(fields: &Fields<'_>) -> Result<Self, Problem> {
        let listed = fields.job.at("allocationPolicy.location.allowedLocations")?.items();
        let disks = fields.policy.at("disks")?.items();
        let disks: Vec<_> = disks.iter().map(|disk| disk.peek("existingDisk")).collect();
        let named = |fields: &[Field<'_>], kind| -> Vec<_> {
            let name = |field: &Field<'_>| {
                Some((segment_after(field.literal()?, kind)?.to_owned(), field.line))
            };
            fields.iter().filter_map(name).collect()
        };
        let zones = Some(named(&disks, "zones"))
            .filter(|pinned| !pinned.is_empty())
            .unwrap_or(named(&listed, "zones"));
        let of_zones = zones.iter().map(|(zone, line)| (Cloud::region_of(zone).to_owned(), *line));
        let of_job = named(&[fields.job.at("name")?], "locations");
        let region = named(&listed, "regions").into_iter().chain(of_zones).chain(of_job).next();
        Ok(Self {
            place: region.map(|(region, line)| Place { region, line }),
            zones: zones.into_iter().map(|(zone, _)| zone).collect(),
            has_placeholder: listed.iter().any(Field::is_placeholder),
        })
    }
}

fn concurrency(group: &Field<'_>, findings: &mut Vec<Finding>) -> Result<Concurrency, Problem> {
    let environments = group.at("taskEnvironments")?;
    let count = match environments.items().len() {
        _ if environments.is_placeholder() => {
            Setting { value: Value::Placeholder, line: environments.line }
        }
        0 => group.at("taskCount")?.count()?.or_default(1),
        listed => Setting { value: Value::Written(listed as u32), line: environments.line },
    };
    let parallelism = group.at("parallelism")?.count()?;
    if group.at("schedulingPolicy")?.text() == Some("IN_ORDER") {
        return Ok(Concurrency::Waves { at_once: 1, total: count.get().unwrap_or(1) });
    }
    let (total, limit) = (count.get(), count.get().into_iter().chain(parallelism.get()).min());
    if let Some(open) = [count, parallelism].into_iter().find(Setting::is_placeholder) {
        let assumed =
            limit.map_or("enough tasks to fill each machine".into(), |n| format!("{n} at once"));
        let message = format!("the number of tasks is a placeholder; assuming {assumed}");
        findings.push(
            Finding::note("task-count-assumed", message)
                .at(open.line)
                .fix("check the file once it is filled in"),
        );
    }
    let at_once = limit.map(|tasks| tasks.min(MAX_TASKS_AT_ONCE));
    Ok(at_once.map_or(Concurrency::Unknown, |at_once| Concurrency::Waves {
        at_once,
        total: total.unwrap_or(at_once),
    }))
}
