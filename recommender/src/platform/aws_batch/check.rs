//! What Batch would refuse in a container, or accept and never run.

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding, Severity},
    request::Request,
    resource::{Allocation, Value},
};
use snugfit_proto::{Bytes, MilliCpu};

use super::{capacity::Search, environment::Environment, job::Spec};

const LEAST_MEMORY: Bytes = Bytes::mib(4);
/// ECS counts CPU in these units, and Batch does not.
const ECS_UNITS_PER_VCPU: u32 = 1024;

pub(super) fn numbers(request: &Request, is_fargate: bool) -> Vec<Finding> {
    let (memory, cpu) = (request.memory(), request.cpu());
    let Request { .. } = request;
    let mut findings = Vec::new();
    if memory.written().is_some_and(|size| size < LEAST_MEMORY) {
        let message = format!("Batch takes no less than {LEAST_MEMORY}");
        findings.push(
            Finding::new(Code::IllegalShape, message)
                .at(memory.line)
                .fix("give the memory in MiB"),
        );
    }
    let Some(count) = cpu.written() else {
        return findings;
    };
    if count.0 % 1000 != 0 && !is_fargate || count == MilliCpu(0) {
        let message = format!(
            "on EC2, vCPUs are a whole number from 1, not {}",
            f64::from(count)
        );
        let fix = format!(
            "ask for {}, or set platformCapabilities to FARGATE",
            count.0.div_ceil(1000).max(1)
        );
        findings.push(
            Finding::refusal(Code::IllegalShape, count < MilliCpu::cpus(1), message)
                .at(cpu.line)
                .fix(fix),
        );
    }
    let vcpus = count.0 / 1000;
    if vcpus >= ECS_UNITS_PER_VCPU / 2 && vcpus % 256 == 0 {
        let meant = f64::from(vcpus) / f64::from(ECS_UNITS_PER_VCPU);
        let message =
            format!("{vcpus} vCPUs looks like ECS's CPU units, in which it means {meant} vCPUs");
        findings.push(
            Finding::new(Code::UnitMistake, message)
                .at(cpu.line)
                .fix(format!("ask for {meant}")),
        );
    }
    findings
}

/// A definition's lone container must have both.
pub(super) fn completeness(request: &Request) -> Option<Finding> {
    let missing = match (&request.memory().value, &request.cpu().value) {
        (Value::Unset, _) => "MEMORY",
        (_, Value::Unset) => "VCPU",
        _ => return None,
    };
    let message = format!("no {missing} is given here, so the fit is not checked");
    Some(
        Finding::with_severity(Code::RequestUnknown, Severity::Warning, message)
            .at(request.memory().line)
            .fix("add it, or give the job definition too"),
    )
}

pub(super) fn fargate(
    request: &Request,
    spec: &Spec,
    load: Option<Allocation>,
    is_alone: bool,
) -> Vec<Finding> {
    let line = request.memory().line;
    let pair = request
        .machine_options()
        .filter(|machine_options| machine_options.current.is_none())
        .zip(load)
        .map(|(machine_options, load)| {
            let next = machine_options
                .candidates
                .cheapest(load)
                .map(|placement| placement.room());
            let message = format!(
                "{load} is no pair that Fargate offers{}",
                next.map_or(String::new(), |next| format!("; the next is {next}"))
            );
            // That Batch adds up several containers is not documented.
            Finding::refusal(Code::IllegalShape, is_alone, message)
                .at(line)
                .fix(next.map_or("run it on EC2".into(), |next| format!("ask for {next}")))
        });
    let gpus = (spec.resources.gpus > Some(0)).then_some((line, "GPUs"));
    let refused = spec
        .not_for_fargate
        .iter()
        .copied()
        .chain(gpus)
        .map(|(line, what)| {
            Finding::new(Code::IllegalShape, format!("Fargate takes no {what}"))
                .at(line)
                .fix("change that, or run the job on EC2")
        });
    pair.into_iter().chain(refused).collect()
}

/// That all the nodes of a job count together is not documented.
pub(super) fn max_vcpus(
    request: &Request,
    environment: &Environment,
    each: MilliCpu,
    nodes: u32,
) -> Option<Finding> {
    let most = environment
        .max_vcpus
        .filter(|&most| each * nodes > MilliCpu::cpus(most))?;
    let message = format!(
        "the job can never start: it takes {}, and {environment} has a maxvCpus of {most}",
        each * nodes
    );
    let is_certain = request.cpu().get() > Some(MilliCpu::cpus(most));
    Some(
        Finding::refusal(Code::NeverScheduled, is_certain, message)
            .at(request.cpu().line)
            .fix("raise maxvCpus, or ask for fewer"),
    )
}

/// Such a job is accepted, and waits in RUNNABLE for ever.
pub(super) fn admission(request: &Request, search: &Search<'_>) -> Option<Finding> {
    let (load, environment) = (search.load?, search.environment);
    let never = |is_certain, line, why: String, fix: String| {
        let message = format!("the job can never start: {why}");
        Some(
            Finding::refusal(Code::NeverScheduled, is_certain, message)
                .at(line)
                .fix(fix),
        )
    };
    let nodes = search.nodes.map_or(1, |nodes| nodes.count);
    if let Some(too_many) = environment.and_then(|found| max_vcpus(request, found, load.cpu, nodes))
    {
        return Some(too_many);
    }
    let named = search.named_type();
    let is_listed = |machine: &&Machine| match &named {
        Some(name) => *name == machine.name,
        None => environment.is_none_or(|found| found.lists(machine)),
    };
    let listed: Vec<&Machine> = search.prices.known().filter(is_listed).collect();
    let can_launch =
        |machine: &&&Machine| environment.is_none_or(|found| found.can_launch(machine));
    if listed.is_empty()
        || listed
            .iter()
            .filter(can_launch)
            .any(|machine| search.admits(machine))
    {
        return None;
    }
    // That Batch adds up several containers is not documented.
    let fits_alone = |machine: &&Machine| {
        request
            .allocation()
            .is_some_and(|own| own != load && own.times_within(machine.admitted, machine.cpus) > 0)
    };
    let is_certain = !listed.iter().any(fits_alone)
        && environment.is_none_or(|found| found.unknown_types(&search.prices).is_empty());
    let place = named
        .clone()
        .or(environment.map(|found| format!("any type in {found}")))
        .unwrap_or("any EC2 type".into());
    if let Some(large) = listed
        .iter()
        .filter(|machine| search.admits(machine) && !machine.shared_core)
        .min_by_key(|machine| machine.cpus)
    {
        let why = format!(
            "{load} takes {}, whose {} are more than maxvCpus allows under BEST_FIT",
            large.name, large.cpus
        );
        return never(
            is_certain,
            request.cpu().line,
            why,
            format!("raise maxvCpus to {}", large.vcpus()),
        );
    }
    let gpus = if search.gpus > 0 {
        format!(" with {} GPUs", search.gpus)
    } else {
        String::new()
    };
    let with_cpus = listed
        .iter()
        .filter(can_launch)
        .filter(|machine| machine.cpus >= load.cpu && machine.gpu_count >= search.gpus);
    match with_cpus.max_by_key(|machine| machine.usable) {
        Some(largest) => {
            let most = largest.usable - request.constraints.sidecars.memory;
            let why = format!(
                "{load}{gpus} does not fit {place}. {} has {}, of which a job can count on {}",
                largest.name,
                largest.memory(),
                largest.usable
            );
            never(
                is_certain,
                request.memory().line,
                why,
                format!("ask for at most {most}, or allow a larger type"),
            )
        }
        None => never(
            is_certain,
            request.cpu().line,
            format!("{load}{gpus} does not fit {place}"),
            "ask for less, or allow a larger type".into(),
        ),
    }
}
