//! This module writes the sentences that say what to do, and what that saves or risks.

use snugfit_engine::{
    advice::{Plan, WORTHWHILE_SAVING},
    resource::{Quantity, Resource},
};

use crate::report::{Report, Status};

/// A rounded saving is never shown as 100%, because the job still costs something.
const MAX_PERCENT_SHOWN: f64 = 99.0;

/// Says what to do, what that saves or costs, and how likely a task is to need more memory.
pub(in crate::render) fn headline(report: &Report) -> String {
    let mut sentences = Vec::new();
    if let (Some(current), Some(new)) = (&report.current, report.changed_plan()) {
        sentences.push(action(current, new));
    }
    sentences.push(verdict(report));
    sentences.extend(risk_sentence(report));
    sentences.retain(|sentence| !sentence.is_empty());
    sentences.join(" ")
}

fn risk_sentence(report: &Report) -> Option<String> {
    let size = report.size_at_risk()?;
    let risk = report.sizing.risk(Some(size))?;
    Some(risk.summarize(size, report.sizing.goal.tasks))
}

/// Names only what changes, because the table below it has the rest.
fn action(current: &Plan, new: &Plan) -> String {
    let changed = new.resources.iter();
    let changed =
        changed.filter(|(resource, amount)| current.resources.get(*resource) != Some(amount));
    let request = list_amounts(changed);
    let is_moved =
        (&current.machine, current.tasks_per_machine) != (&new.machine, new.tasks_per_machine);
    let machine = match (&new.machine, new.tasks_per_machine) {
        (Some(machine), Some(tasks)) if is_moved && tasks > 1 => {
            format!("{tasks} tasks on each {machine}")
        }
        (Some(machine), _) if is_moved => format!("on {machine}"),
        _ => String::new(),
    };
    match (request.is_empty(), machine.is_empty()) {
        (false, false) => format!("Ask for {request}, and run {machine}."),
        (false, true) => format!("Ask for {request}."),
        (true, false) => format!("Run {machine}."),
        (true, true) => "Make the edit below.".into(),
    }
}

/// Says what the advice saves or costs, or nothing if there is nothing to say.
fn verdict(report: &Report) -> String {
    match (report.status, &report.current, &report.recommended) {
        (Status::Change, Some(current), Some(new)) if changes_only_time(current, new) => {
            "Only the time limit changes.".into()
        }
        (Status::Change, Some(current), Some(new)) if current.is_on_cluster => {
            memory_change(current, new)
        }
        (Status::Change, Some(current), Some(new)) => cost_change(report, current, new),
        (Status::Keep, Some(current), _) if current.is_on_cluster => {
            "Keep the request, because nothing shows that another request would be safe and better."
                .into()
        }
        (Status::Keep, Some(current), _) if current.extra_cost().is_some() => format!(
            "Keep the request, because it is large enough and no safe change saves {}%.",
            WORTHWHILE_SAVING * 100.0
        ),
        (Status::Keep, ..) => "Keep the request, because it is large enough.".into(),
        _ => "There is no advice.".into(),
    }
}

/// Says what a workload without a job file should request, in a sentence that starts with `start`.
pub(in crate::render) fn request_sentence(report: &Report, start: &str) -> String {
    let Some(plan) = &report.recommended else {
        return "The runs do not show that any other request would be safe.".into();
    };
    let list = list_amounts(plan.resources.iter());
    let again = if report.status == Status::Keep {
        " again"
    } else {
        ""
    };
    let risk = risk_sentence(report).map(|sentence| format!(" {sentence}"));
    format!("{start} {list}{again}.{}", risk.unwrap_or_default())
}

fn list_amounts<'a>(amounts: impl Iterator<Item = (Resource, &'a Quantity)>) -> String {
    let describe = |(resource, amount): (Resource, &Quantity)| match resource {
        Resource::Memory => format!("{amount} of memory"),
        Resource::Cpu => amount.to_string(),
        Resource::Time => format!("a time limit of {amount}"),
        Resource::Disk => format!("{amount} of disk"),
        Resource::Gpu => format!("{amount} on each GPU"),
    };
    let mut parts = Vec::from_iter(amounts.map(describe));
    let mut list = parts.pop().unwrap_or_default();
    if !parts.is_empty() {
        list = format!("{} and {list}", parts.join(", "));
    }
    list
}

fn changes_only_time(current: &Plan, new: &Plan) -> bool {
    let size = |plan: &Plan| {
        (
            plan.resources.memory(),
            plan.resources.cpu(),
            plan.tasks_per_machine,
            plan.resources.disk(),
            plan.resources.gpu_memory(),
        )
    };
    current.resources.time() != new.resources.time()
        && size(current) == size(new)
        && current.machine == new.machine
}

/// Describes the change in memory, for a job that has no price by which to describe it.
fn memory_change(current: &Plan, new: &Plan) -> String {
    let (Some(before), Some(after)) = (current.resources.memory(), new.resources.memory()) else {
        return String::new();
    };
    let percent = (after.0 as f64 / before.0 as f64 * 100.0 - 100.0).round();
    if percent <= -1.0 {
        format!(
            "That is {}% less memory.",
            (-percent).min(MAX_PERCENT_SHOWN)
        )
    } else if percent >= 1.0 {
        format!("That is {percent}% more memory.")
    } else {
        String::new()
    }
}

fn cost_change(report: &Report, current: &Plan, new: &Plan) -> String {
    if new.reservation().is_some() && new.extra_cost() == new.disk_cost() {
        let disks = if new.disk_cost().is_some_and(|cost| cost.0 > 0.0) {
            " but the disks"
        } else {
            ""
        };
        return format!(
            "That adds nothing to the bill{disks}, because the reservation is paid for."
        );
    }
    if let Some(pricing) = &new.pricing
        && pricing.is_assumed
    {
        return "The change in cost depends on the compute environment.".into();
    }
    let (Some(before), Some(after)) = (current.extra_cost(), new.extra_cost()) else {
        let text = memory_change(current, new) + " The change in cost is unknown.";
        return text.trim_start().into();
    };
    if current.reservation().is_some() && Some(before) == current.disk_cost() {
        return "The job leaves its reservation, and so adds to the bill.".into();
    }
    let percent_saved = (before.saved_by(after) * 100.0).round();
    if percent_saved >= 1.0 {
        format!("That saves {}%.", percent_saved.min(MAX_PERCENT_SHOWN))
    } else if percent_saved > -1.0 {
        "That costs the same.".into()
    } else if runs_call_for_more_cpus(report, current, new) {
        format!(
            "That costs {}% more an hour, for CPUs that shorten the run; --cpus overrides that.",
            -percent_saved
        )
    } else if !report.overrides.is_empty() {
        format!("That costs {}% more.", -percent_saved)
    } else {
        format!(
            "That costs {}% more, which the job needs in order to fit.",
            -percent_saved
        )
    }
}

/// Returns whether the CPUs go up because the runs need more, and not because the user said so.
fn runs_call_for_more_cpus(report: &Report, current: &Plan, new: &Plan) -> bool {
    let (Some(before), Some(after), Some(estimate)) = (
        current.resources.cpu(),
        new.resources.cpu(),
        report.sizing.estimate(Resource::Cpu),
    ) else {
        return false;
    };
    let is_stated = report.overrides.resources.contains(Resource::Cpu);
    !is_stated && after > before && estimate.minimum > Quantity::from(before)
}
