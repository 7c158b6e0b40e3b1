//! Where a job runs now, and which machines it may move to.

use snugfit_proto::{Bytes, MilliCpu};

use super::{
    Fields,
    family::{Family, Generation},
    field::Field,
    needs::Needs,
};
use crate::{
    catalog::gcp::{self, DEFAULT_REGION, MachineType, PRICES_DATE, PriceList},
    document::Problem,
    finding::Finding,
    placement::{Choices, Concurrency, Demand, Layout},
    platform::{Current, Families, Hosting, Market, Setting, Value, Wishes},
};

const MAX_TASKS_PER_VM: u32 = 20;
const MAX_TASKS_AT_ONCE: u32 = 5000;
/// A boot disk holds at most 10,000 GB, of which the system takes 10.
const MAX_TASK_DISK_MIB: u32 = 9990 * 1024;

/// The settings that decide where a job's tasks land.
pub(super) struct Asked<'a> {
    pub(super) memory: &'a Setting<Bytes>,
    pub(super) cpu: &'a Setting<MilliCpu>,
    pub(super) machine: &'a Setting<String>,
    pub(super) tasks_per_machine: &'a Setting<u32>,
}

pub(super) fn hosting(
    fields: &Fields<'_>,
    asked: &Asked<'_>,
    mut needs: Needs,
    wishes: &Wishes,
    findings: &mut Vec<Finding>,
) -> Result<Hosting, Problem> {
    let unknown = |line, reason: &str| Ok(Hosting::Unknown { reason: reason.into(), line });
    let template = fields.instance.at("instanceTemplate")?;
    let flexibility = fields.job.at("allocationPolicy.instanceFlexibilityPolicy")?;
    if template.is_set() {
        return unknown(template.line, "an instance template decides the machine");
    } else if flexibility.is_set() {
        return unknown(flexibility.line, "instanceFlexibilityPolicy decides the machine");
    } else if asked.machine.is_placeholder() {
        return unknown(asked.machine.line, "the machine type is a placeholder");
    }

    let region = priced_region(fields, wishes, findings)?;
    let model = fields.policy.at("provisioningModel")?.text().map(str::to_uppercase);
    let prices =
        PriceList { region, spot: matches!(model.as_deref(), Some("SPOT" | "PREEMPTIBLE")) };
    let named = asked.machine.get().and_then(|name| prices.find(&name));
    if let Some(name) = asked.machine.get().filter(|_| named.is_none()) {
        let others = prices.types().map(|other| other.machine.name);
        let nearest =
            others.min_by_key(|other| strsim::levenshtein(other, &name)).unwrap_or_default();
        let reason = format!("the catalog has no {name:?} in {region} (nearest: {nearest})");
        return unknown(asked.machine.line, &reason);
    } else if let Some(why) = needs.same_machine.filter(|_| named.is_none()) {
        return unknown(fields.policy.line, &format!("the job {why}, and names no machineType"));
    }
    if named.as_ref().is_some_and(|named| named.has_special_hardware) {
        needs.same_machine.get_or_insert("names a type with GPUs, local SSD or bare metal");
        needs.no_denser = true;
    }

    let concurrency = concurrency(&fields.group, findings)?;
    let disk_per_task = fields.resource.at("bootDiskMib")?.count()?.get().unwrap_or(1);
    let most = concurrency.cap(MAX_TASKS_PER_VM);
    let machines = match (&named, needs.same_machine) {
        (Some(named), Some(_)) => vec![named.clone()],
        _ => candidates(prices, named.as_ref(), &needs, &wishes.families),
    };
    let now = named.clone().or_else(|| likely_machine(prices, asked, &needs));
    let current = now.and_then(|now| {
        let is_wished = needs.same_machine.is_some() || wishes.families.allow(&now.family);
        current(now, asked, most, is_wished)
    });
    let tasks_written = asked.tasks_per_machine.get().unwrap_or(1).min(most);
    let tasks_now = current.as_ref().map_or(tasks_written, |now| now.layout.tasks_per_machine);
    let tasks_per_machine = match needs {
        Needs { same_shape: true, .. } => tasks_now..=tasks_now,
        Needs { no_denser: true, .. } => 1..=tasks_now,
        _ => 1..=most.min(MAX_TASK_DISK_MIB / disk_per_task).max(1),
    };
    if let Some(why) = needs.same_machine {
        let message = format!("the machine type stays, because the job {why}");
        findings.push(Finding::note("machine-kept", message).at(asked.machine.line));
    }
    let machines = machines.into_iter().map(|found| found.machine).collect();
    let kind = if prices.spot { "Spot" } else { "on-demand" };
    Ok(Hosting::Known(Box::new(Market {
        current,
        choices: Choices { machines, tasks_per_machine, concurrency },
        restriction: restriction(&needs, &wishes.families),
        prices: format!("{kind} list price in {region} as of {PRICES_DATE}"),
    })))
}

impl Families {
    fn allow(&self, family: &str) -> bool {
        match self {
            Self::Usual | Self::Any => true,
            Self::Only(names) => names.iter().any(|name| name == family),
        }
    }
}

fn restriction(needs: &Needs, families: &Families) -> String {
    match (needs.same_machine, families) {
        (Some(why), _) => format!("the job {why}, so choose a larger type by hand"),
        (None, Families::Any) => "only types with the job's architecture and disks count".into(),
        (None, _) => "--families any considers more".into(),
    }
}

fn candidates(
    prices: PriceList<'_>,
    named: Option<&MachineType>,
    needs: &Needs,
    wish: &Families,
) -> Vec<MachineType> {
    let own = Family::named(named.map_or("e2", |named| &named.family));
    let is_usual = |found: &MachineType| {
        let family = Family::named(&found.family);
        // Batch's default boot disk is of a type that the fourth generation does not take.
        let keeps_default_disk = !needs.disk_types.is_empty()
            || (family.generation == Generation::Fourth) == (own.generation == Generation::Fourth);
        family.is_general_purpose && family.speed >= own.speed && keeps_default_disk
    };
    let is_candidate = |found: &MachineType| {
        let is_own_family = named.is_some_and(|named| named.family == found.family);
        let takes = |disk: &String| Family::named(&found.family).takes_disk(disk);
        !found.has_special_hardware
            && found.machine.shared_core.is_none()
            && found.is_arm == named.is_some_and(|named| named.is_arm)
            && (is_own_family || needs.disk_types.iter().all(takes))
            && wish.allow(&found.family)
            && (is_own_family || !matches!(wish, Families::Usual) || is_usual(found))
    };
    // A custom type is not in the list, and may still be the best.
    prices.types().chain(named.cloned()).filter(is_candidate).collect()
}

/// A guess, since Batch's own choice is not documented: it has been seen to pick E2, by nominal size.
fn likely_machine(prices: PriceList<'_>, asked: &Asked<'_>, needs: &Needs) -> Option<MachineType> {
    let request = Demand { memory: asked.memory.get()?, cpu: asked.cpu.get()? };
    let tasks = asked.tasks_per_machine.get().unwrap_or(1);
    let mut fitting = candidates(prices, None, needs, &Families::Usual);
    fitting.retain(|found| request.times_within(found.machine.memory, found.machine.cpus) >= tasks);
    let rank = |found: &MachineType| (found.family != "e2", found.machine.price.0);
    fitting
        .into_iter()
        .min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal))
}

/// Batch's documents disagree on whether it packs by CPU alone or by memory too. The cost assumes
/// the second, and the fit the first.
fn current(now: MachineType, asked: &Asked<'_>, most: u32, is_wished: bool) -> Option<Current> {
    let machine = now.machine;
    let request = Demand { memory: asked.memory.get()?, cpu: asked.cpu.get()? };
    let nominal_fit = request.times_within(machine.memory, machine.cpus);
    let (tasks, densest) = match asked.tasks_per_machine.value {
        Value::Placeholder => return None,
        Value::Written(tasks) => (tasks, tasks),
        _ => (nominal_fit, machine.cpus.0 / request.cpu.0),
    };
    let layout = Layout { machine, tasks_per_machine: tasks.clamp(1, most) };
    let is_admitted = nominal_fit >= layout.tasks_per_machine;
    Some(Current { layout, densest: densest.clamp(1, most), is_admitted, is_wished })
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
        return Ok(Concurrency::Tasks(1));
    }
    let limit = count.get().into_iter().chain(parallelism.get()).min();
    if let Some(open) = [count, parallelism].into_iter().find(Setting::is_placeholder) {
        let assumed =
            limit.map_or("enough tasks to fill each machine".into(), |n| format!("{n} at once"));
        let message = format!("the number of tasks is a placeholder; assuming {assumed}");
        findings.push(Finding::note("task-count-assumed", message).at(open.line));
    }
    Ok(limit.map_or(Concurrency::Unknown, |tasks| Concurrency::Tasks(tasks.min(MAX_TASKS_AT_ONCE))))
}

/// The job's region if the catalog has prices for it, otherwise the default.
fn priced_region(
    fields: &Fields<'_>,
    wishes: &Wishes,
    findings: &mut Vec<Finding>,
) -> Result<&'static str, Problem> {
    let locations = fields.job.at("allocationPolicy.location.allowedLocations")?.items();
    let in_file = locations.iter().filter(|place| !place.is_placeholder()).find_map(|place| {
        let zone = || Some(place.text()?.strip_prefix("zones/")?.rsplit_once('-')?.0);
        Some((place.text()?.strip_prefix("regions/").or_else(zone)?, place.line))
    });
    if let Some(((own, line), given)) =
        in_file.zip(wishes.region.as_deref()).filter(|((own, _), given)| own != given)
    {
        let message = format!("the job runs in {own}, but --region says {given}; using {given}");
        findings.push(Finding::warning("region-differs", message).at(line));
    }
    let regions = gcp::regions();
    let message = match wishes.region.as_deref().or(in_file.map(|(region, _)| region)) {
        Some(region) => match regions.get(region) {
            Some(priced) => return Ok(priced),
            None => format!(
                "the catalog has no prices for {region:?}, only for {}; these are {DEFAULT_REGION}'s, \
                 whose machines it may not all offer",
                Vec::from_iter(regions).join(", ")
            ),
        },
        None => format!(
            "the file names no region, so prices are {DEFAULT_REGION}'s; --region sets another"
        ),
    };
    findings.push(Finding::note("region-assumed", message));
    Ok(DEFAULT_REGION)
}
