//! A container on Fargate, where a task must ask for exactly one of the sizes on offer.

use snugfit_engine::{
    catalog::{Arch, Tariff},
    finding::{Code, Finding},
    placement::{Candidates, CurrentPlacement, MachineOptions, Placement},
    request::{Capacity, Form, Request},
    resource::Allocation,
};

use super::{
    check,
    container::{Container, RefusedSetting},
    effective::EffectiveContainer,
    environment::LaunchType,
};
use crate::{
    platform::Context,
    prices::{Cloud, fargate},
};

/// Gives `request` Fargate's sizes as its capacity, and adds what Fargate refuses to `faults`.
pub(super) fn resolve(
    container: &EffectiveContainer<'_>,
    context: Context<'_>,
    request: &mut Request,
    faults: &mut Vec<Finding>,
) {
    let task = container.task_allocation();
    // The job may go to any of these environments, so it is taken to run where the most vCPUs are allowed.
    let environment = container
        .environments(LaunchType::Fargate, context.options)
        .into_iter()
        .max_by_key(|environment| (environment.max_vcpus.is_none(), environment.max_vcpus));
    let tariff = environment.map_or(Tariff::OnDemand, |environment| environment.tariff);
    let region = context.region(container.job.place.as_ref());

    request.capacity = match &context.options.machine {
        Some(name) => Capacity::refused(name, "Fargate has no instance types"),
        None => sizes(task, container.definition.fargate_arch, tariff).into(),
    };
    request.constraints.form = Form::WholeSize;
    request.constraints.cpu_step = None;
    let mismatch = container.launch_type_mismatch(LaunchType::Fargate, context.options);
    request
        .assumptions
        .extend(price_note(region.as_deref(), tariff));
    request.assumptions.extend(mismatch);

    if let (Some(environment), Some(task)) = (environment, task) {
        faults.extend(check::max_vcpus(request, environment, task.cpu));
    }
    faults.extend(check::stated_amounts(request, LaunchType::Fargate));
    faults.extend(size_not_offered(container, request));
    faults.extend(refused_settings(container.stated, request.memory().line));
}

fn sizes(task: Option<Allocation>, arch: Arch, tariff: Tariff) -> MachineOptions {
    let sizes = fargate::sizes(arch, tariff);
    let current_size = sizes
        .iter()
        .find(|size| task.is_some_and(|task| task.memory == size.usable && task.cpu == size.cpus));
    let current = current_size.map(|size| {
        CurrentPlacement::exact(Placement {
            machine: size.clone(),
            tasks_per_machine: 1,
        })
    });
    MachineOptions {
        restriction: "Fargate has nothing larger, so run it on EC2".into(),
        ..MachineOptions::new(
            current,
            Candidates::among(sizes),
            Cloud::Aws.speed_of_type(),
        )
    }
}

/// Returns a note unless the prices are exact, which they are only On-Demand in the default region.
fn price_note(region: Option<&str>, tariff: Tariff) -> Option<Finding> {
    let priced_region = Cloud::Aws.default_region();
    let mut message = format!("Fargate's prices are {priced_region}'s in every region");
    if tariff == Tariff::Spot {
        message.push_str(", with Spot at its greatest discount");
    } else if region == Some(priced_region) {
        return None;
    }
    Some(Finding::new(Code::RegionAssumed, message).fix("compare them with your bill"))
}

/// Returns a finding if the task's memory and vCPUs are not one of the pairs that Fargate offers.
fn size_not_offered(container: &EffectiveContainer<'_>, request: &Request) -> Option<Finding> {
    let task = container.task_allocation()?;
    let options = request.machine_options()?;
    if options.current.is_some() {
        return None;
    }
    let mut message = format!("{task} is no pair that Fargate offers");
    let fix = match options.candidates.cheapest(task) {
        Some(placement) => {
            let next = placement.room();
            message.push_str(&format!("; the next is {next}"));
            format!("ask for {next}")
        }
        None => "run it on EC2".into(),
    };
    // AWS does not document that Batch adds up the containers of a task.
    let is_certain = !container.has_sidecars();
    let finding = Finding::refusal(Code::IllegalShape, is_certain, message);
    Some(finding.at(request.memory().line).fix(fix))
}

fn refused_settings(container: &Container, request_line: usize) -> Vec<Finding> {
    let mut settings = container.refused_by_fargate.clone();
    if container.amounts.gpus.is_some_and(|gpus| gpus > 0) {
        settings.push(RefusedSetting {
            description: "GPUs",
            line: request_line,
        });
    }
    let to_finding = |RefusedSetting { description, line }| {
        Finding::new(
            Code::IllegalShape,
            format!("Fargate takes no {description}"),
        )
        .at(line)
        .fix("change that, or run the job on EC2")
    };
    settings.into_iter().map(to_finding).collect()
}
