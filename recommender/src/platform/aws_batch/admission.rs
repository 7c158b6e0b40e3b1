//! Whether a job can ever start on EC2. Batch accepts a job that fits none of its environment's
//! types, and leaves it in the state `RUNNABLE` for ever.

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding},
    request::Request,
    resource::Allocation,
};

use super::{check, selector::MachineSelector};

/// Returns a finding if the job can never start. Returns `None` if it can, or if that is not known.
pub(super) fn never_starts(
    request: &Request,
    selector: &MachineSelector<'_, '_>,
) -> Option<Finding> {
    let task = selector.task?;
    let nodes = selector.node_range.map_or(1, |range| range.nodes_in_job);
    if let Some(environment) = selector.environment
        && let Some(finding) = check::max_vcpus(request, environment, task.cpu * nodes)
    {
        return Some(finding);
    }
    let allowed = allowed_types(selector);
    let can_run_on = |machine: &&Machine| selector.can_launch(machine) && selector.admits(machine);
    if allowed.is_empty() || allowed.iter().any(can_run_on) {
        return None;
    }

    // AWS does not document that Batch adds up the containers of a task, so a container that fits
    // without its sidecars may start after all.
    let fits_without_sidecars = match request.allocation() {
        Some(alone) if alone != task => allowed
            .iter()
            .any(|machine| alone.times_within(machine.admitted, machine.cpus) > 0),
        _ => false,
    };
    let has_unknown_types = selector
        .environment
        .is_some_and(|environment| !environment.unknown_types(&selector.prices).is_empty());
    let is_certain = !fits_without_sidecars && !has_unknown_types;
    let Explanation { reason, fix, line } = explain(request, selector, task, &allowed);
    let message = format!("the job can never start: {reason}");
    let finding = Finding::refusal(Code::NeverScheduled, is_certain, message);
    Some(finding.at(line).fix(fix))
}

/// Returns the type that the job names, or else those that its environment lists, or else all.
fn allowed_types<'a>(selector: &'a MachineSelector<'_, '_>) -> Vec<&'a Machine> {
    let known = selector.prices.known();
    match (selector.named_type(), selector.environment) {
        (Some(name), _) => known.filter(|machine| machine.name == name).collect(),
        (None, Some(environment)) => known.filter(|machine| environment.lists(machine)).collect(),
        (None, None) => known.collect(),
    }
}

/// The reason why a job cannot start, with its remedy and the line of the amount that is too large.
struct Explanation {
    reason: String,
    fix: String,
    line: usize,
}

/// Works out whether `maxvCpus`, the memory or the CPUs keep `task` off all the `allowed` types.
fn explain(
    request: &Request,
    selector: &MachineSelector<'_, '_>,
    task: Allocation,
    allowed: &[&Machine],
) -> Explanation {
    // If the task fits some type that is not burstable, only `maxvCpus` can be in the way.
    let smallest_fitting = allowed
        .iter()
        .filter(|machine| selector.admits(machine) && !machine.shared_core)
        .min_by_key(|machine| machine.cpus);
    if let Some(machine) = smallest_fitting {
        return Explanation {
            reason: format!(
                "{task} takes {}, whose {} are more than maxvCpus allows under BEST_FIT",
                machine.name, machine.cpus
            ),
            fix: format!("raise maxvCpus to {}", machine.vcpus()),
            line: request.cpu().line,
        };
    }

    let types = match (selector.named_type(), selector.environment) {
        (Some(name), _) => name,
        (None, Some(environment)) => format!("any type in {environment}"),
        (None, None) => "any EC2 type".into(),
    };
    let does_not_fit = match selector.min_gpus {
        0 => format!("{task} does not fit {types}"),
        gpus => format!("{task} with {gpus} GPUs does not fit {types}"),
    };
    if allowed
        .iter()
        .all(|machine| machine.gpu_count < selector.min_gpus)
    {
        let has_gpus = |machine: &&Machine| {
            machine.hourly().is_some()
                && selector.admits(machine)
                && allowed.iter().any(|it| it.arch == machine.arch)
        };
        let price = |machine: &Machine| machine.hourly().map_or(f64::MAX, |price| price.0);
        let cheapest = selector
            .prices
            .offered()
            .filter(has_gpus)
            .min_by(|a, b| price(a).total_cmp(&price(b)));
        return Explanation {
            reason: format!(
                "{does_not_fit}, since none of those has that many GPUs; `optimal` and the default bundles have none at all"
            ),
            fix: match cheapest {
                Some(machine) => format!("allow a type with GPUs, such as {}", machine.name),
                None => "ask for fewer GPUs".into(),
            },
            line: request.cpu().line,
        };
    }
    let largest_with_enough_cpus = allowed
        .iter()
        .filter(|machine| selector.can_launch(machine))
        .filter(|machine| machine.cpus >= task.cpu && machine.gpu_count >= selector.min_gpus)
        .max_by_key(|machine| machine.usable);
    let Some(largest) = largest_with_enough_cpus else {
        return Explanation {
            reason: does_not_fit,
            fix: "ask for less, or allow a larger type".into(),
            line: request.cpu().line,
        };
    };
    let max_memory = largest.usable - request.constraints.sidecars.memory;
    Explanation {
        reason: format!(
            "{does_not_fit}. {} has {}, of which a job can count on {}",
            largest.name,
            largest.memory(),
            largest.usable
        ),
        fix: format!("ask for at most {max_memory}, or allow a larger type"),
        line: request.memory().line,
    }
}
