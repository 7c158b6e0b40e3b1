//! A container on EC2: which of the given environments it runs in, and what is wrong with it there.

use std::ptr;

use snugfit_engine::{
    catalog::Machine,
    finding::{Code, Finding, Severity},
    placement::Strategy,
    request::{Capacity, Request},
};

use super::{
    admission, capacity, check,
    effective::EffectiveContainer,
    environment::{Environment, LaunchType},
    impact::{Ec2Impact, OtherEnvironment, OtherJob},
    job::ComputeKind,
    selector::MachineSelector,
};
use crate::platform::Context;

const HOW_TO_ADD_TYPES: &str = "if the name is right, give `recommend catalog import` the output of \
    `aws ec2 describe-instance-types`, and a CSV with the columns name, region and on_demand_usd_hour";

/// Gives `request` its capacity on EC2, and adds what keeps it from running there to `faults`.
/// Returns what else a change to the request would affect.
pub(super) fn resolve<'a>(
    container: &EffectiveContainer<'a>,
    context: Context<'_>,
    request: &mut Request,
    faults: &mut Vec<Finding>,
) -> Ec2Impact<'a> {
    let line = request.memory().line;
    faults.extend(check::stated_amounts(request, LaunchType::Ec2));
    if request.machine.is_placeholder() {
        request.capacity = Capacity::unknown(line, "the instance type is a placeholder");
        return Ec2Impact::default();
    }

    let ranked = rank_environments(container, context, request);
    let environment = ranked.first().map(|best| best.environment);
    let mut selector = MachineSelector::new(container, environment, context);
    request.assumptions.append(&mut selector.price_assumptions);
    let mismatch = container.launch_type_mismatch(LaunchType::Ec2, context.options);
    if let Some(finding) = mismatch.or_else(|| environment_assumption(&selector)) {
        request.assumptions.push(finding.at(line));
    }
    if let Some(environment) = environment
        && !environment.has_known_types(&selector.prices)
    {
        let reason = match &environment.unknown_types(&selector.prices)[..] {
            [] => format!("the instance types of {environment} are not known"),
            names => format!(
                "{} of {environment} is not in the catalog; {HOW_TO_ADD_TYPES}",
                names.join(", ")
            ),
        };
        request.capacity = Capacity::unknown(line, reason);
        return Ec2Impact::default();
    }

    let are_gpus_known = container.task_gpus().is_some();
    request.capacity = if are_gpus_known {
        capacity::on_ec2(&selector)
    } else {
        Capacity::unknown(line, "a placeholder hides the GPUs")
    };
    for mut fault in placement_faults(request, &selector) {
        fault.line.get_or_insert(line);
        faults.push(fault);
    }

    // The best environment gets a larger type if the job needs one. If the GPUs are hidden, no type
    // can be chosen, so that environment stays as it is like all the others.
    let edited_count = if are_gpus_known { 1 } else { 0 };
    let mut other_environments = Vec::new();
    for other in ranked.into_iter().skip(edited_count) {
        if other.fit == Fit::Runs && !other.wastes_gpus {
            other_environments.push(OtherEnvironment {
                environment: other.environment,
                machines: other.machines,
            });
        }
    }
    let other_jobs = if context.options.pin {
        other_jobs(container, environment, context)
    } else {
        Vec::new()
    };
    let is_unstated = container.definition.compute_kind == ComputeKind::Unstated;
    Ec2Impact {
        environment,
        is_environment_editable: environment.is_some_and(|chosen| chosen.is_editable(context)),
        pin: context.options.pin,
        may_be_fargate: is_unstated && selector.min_gpus == 0,
        other_environments,
        other_jobs,
        reservations: selector.reservations,
    }
}

/// Whether an environment can run the job as it stands. The best case comes first in the order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Runs,
    UnknownTypes,
    NeverStarts,
}

struct RatedEnvironment<'a> {
    environment: &'a Environment,
    fit: Fit,
    /// Whether all of the environment's types have GPUs, although the job asks for none.
    wastes_gpus: bool,
    /// The environment's types that have enough GPUs for the job.
    machines: Vec<Machine>,
}

/// Returns the given EC2 environments, with the one that the job most likely runs in first.
fn rank_environments<'a>(
    container: &EffectiveContainer<'a>,
    context: Context<'_>,
    request: &Request,
) -> Vec<RatedEnvironment<'a>> {
    let mut rated = Vec::new();
    for environment in container.environments(LaunchType::Ec2, context.options) {
        let selector = MachineSelector::new(container, Some(environment), context);
        let fit = if !environment.has_known_types(&selector.prices) {
            Fit::UnknownTypes
        } else if admission::never_starts(request, &selector).is_some() {
            Fit::NeverStarts
        } else {
            Fit::Runs
        };
        let pool = environment.pool(&selector.prices, context);
        let machines: Vec<_> = pool
            .machines()
            .filter(|machine| machine.gpu_count >= selector.min_gpus)
            .cloned()
            .collect();
        let all_have_gpus = machines.iter().all(|machine| machine.gpu_type.is_some());
        rated.push(RatedEnvironment {
            environment,
            fit,
            wastes_gpus: selector.min_gpus == 0 && all_have_gpus,
            machines,
        });
    }
    rated.sort_by_key(|rated| (rated.fit, rated.wastes_gpus));
    rated
}

/// Returns the tasks of the other given jobs that can run in `environment` as it stands.
fn other_jobs(
    container: &EffectiveContainer<'_>,
    environment: Option<&Environment>,
    context: Context<'_>,
) -> Vec<OtherJob> {
    let inventory = container.inventory;
    let mut others = Vec::new();
    for job in &inventory.jobs {
        let has_units = inventory.has_units(job, |source| source.is_writable(context));
        if ptr::eq(job, container.job) || !has_units {
            continue;
        }
        for stated in &job.containers {
            let other = EffectiveContainer::new(inventory, job, stated);
            let may_be_on_ec2 = match other.definition.compute_kind {
                ComputeKind::Ec2 | ComputeKind::Unstated => !stated.is_in_pod(),
                ComputeKind::Fargate | ComputeKind::ManagedInstances => false,
            };
            // If a container asks for nothing, the other containers of its task stand for the task.
            let is_covered = !stated.amounts.sets_memory_or_cpu() && other.has_sidecars();
            if !may_be_on_ec2 || is_covered {
                continue;
            }
            let selector = MachineSelector::new(&other, environment, context);
            if admission::never_starts(&other.request(), &selector).is_none() {
                others.push(OtherJob {
                    name: format!("{} in {}", other.unit_name(), job.source.file_name),
                    task: selector.task,
                    gpus: other.task_gpus(),
                    named_type: selector.named_type(),
                });
            }
        }
    }
    others
}

/// Returns what is wrong with the job in its environment, and with the environment itself.
fn placement_faults(request: &Request, selector: &MachineSelector<'_, '_>) -> Vec<Finding> {
    let mut faults = Vec::new();
    faults.extend(admission::never_starts(request, selector));
    if let Some(environment) = selector.environment
        && let Some(name) = selector.named_type()
        && let Some(named) = selector.prices.find(&name)
        && !environment.lists(&named)
    {
        let name = &named.name;
        let message = format!("the job names {name}, which {environment} does not list");
        faults.push(
            Finding::with_severity(Code::NeverScheduled, Severity::Warning, message)
                .at(request.machine.line)
                .fix("add it to instanceTypes"),
        );
    }
    let has_many_tasks = selector.array_size.is_some() || selector.node_range.is_some();
    if has_many_tasks
        && let Some(options) = request.machine_options()
        && let Some(task) = selector.task
        && let Some(message) = options.describe_totals(task)
    {
        let fix = "hold that against maxvCpus and your quota";
        faults.push(Finding::new(Code::PerTaskTotal, message).fix(fix));
    }
    if let Some(environment) = selector.environment {
        faults.extend(environment.faults(&selector.prices));
    }
    faults
}

/// Returns the most important thing that had to be assumed about the job's environment.
fn environment_assumption(selector: &MachineSelector<'_, '_>) -> Option<Finding> {
    let note = |message: &str, fix| Some(Finding::new(Code::EnvironmentAssumed, message).fix(fix));
    if selector.is_guess() {
        let message = "no usable compute environment was given, so the machine is a guess from \
                       Batch's default families";
        return note(message, "give the environment's file too");
    }
    let environment = selector.environment?;
    if !environment.has_known_types(&selector.prices) {
        return None;
    }
    let unknown_types = environment.unknown_types(&selector.prices);
    if !unknown_types.is_empty() {
        let names = unknown_types.join(", ");
        let message = format!("the catalog lacks {names} of {environment}, so those are left out");
        return note(&message, HOW_TO_ADD_TYPES);
    }
    if selector.is_ambiguous {
        let message = format!(
            "of the environments given, the job is taken to run in {environment}; --environment \
             names another"
        );
        return note(&message, "give --environment");
    }
    if environment.strategy() == Strategy::Unpredictable {
        let message = format!(
            "under {}, Batch goes by what is available; the cheapest landing is shown",
            environment.allocation_strategy
        );
        return note(&message, "list only types that you would be glad to get");
    }
    None
}
