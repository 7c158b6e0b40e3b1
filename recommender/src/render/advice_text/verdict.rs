//! This module writes the one sentence that says what the advice saves or costs.

use snugfit_engine::{
    advice::{Plan, WORTHWHILE_SAVING},
    resource::{Quantity, Resource},
};

use crate::report::{Report, Status};

/// A rounded saving is never shown as 100%, because the job still costs something.
const MAX_PERCENT_SHOWN: f64 = 99.0;

/// Returns the sentence with its line end, or nothing if there is nothing to say.
pub(in crate::render) fn verdict(report: &Report) -> String {
    match (report.status, &report.current, &report.recommended) {
        (Status::Change, Some(current), Some(new)) if changes_only_time(current, new) => {
            "Changes only the time limit.\n".into()
        }
        (Status::Change, Some(current), Some(new)) if current.is_on_cluster => {
            memory_change(current, new)
        }
        (Status::Change, Some(current), Some(new)) => cost_change(report, current, new),
        (Status::Keep, Some(current), _) if current.is_on_cluster => {
            "Keep it: nothing shows that another request would be safe and better.\n".into()
        }
        (Status::Keep, Some(current), _) if current.extra_cost().is_some() => format!(
            "Keep it: what a task needs fits, and no safe change saves {}%.\n",
            WORTHWHILE_SAVING * 100.0
        ),
        (Status::Keep, ..) => "Keep it: the request is large enough.\n".into(),
        _ => "No advice.\n".into(),
    }
}

/// Says what a workload without a job file should request, in a sentence that starts with `start`.
pub(in crate::render) fn request_sentence(report: &Report, start: &str) -> String {
    let Some(plan) = &report.recommended else {
        return "The runs do not show that any other request would be safe.".into();
    };
    let describe = |(resource, amount): (Resource, &Quantity)| match resource {
        Resource::Memory => format!("{amount} of memory"),
        Resource::Cpu => amount.to_string(),
        Resource::Time => format!("a time limit of {amount}"),
        Resource::Disk => format!("{amount} of disk"),
        Resource::Gpu => format!("{amount} on each GPU"),
    };
    let mut parts = Vec::from_iter(plan.resources.iter().map(describe));
    let mut list = parts.pop().unwrap_or_default();
    if !parts.is_empty() {
        list = format!("{} and {list}", parts.join(", "));
    }
    let again = if report.status == Status::Keep {
        " again"
    } else {
        ""
    };
    format!("{start} {list}{again}.")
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

/// Describes the change in memory. A cluster job has no price by which to describe the change.
fn memory_change(current: &Plan, new: &Plan) -> String {
    let (Some(before), Some(after)) = (current.resources.memory(), new.resources.memory()) else {
        return String::new();
    };
    let percent = (after.0 as f64 / before.0 as f64 * 100.0 - 100.0).round();
    if percent <= -1.0 {
        format!(
            "Asks for {}% less memory.\n",
            (-percent).min(MAX_PERCENT_SHOWN)
        )
    } else if percent >= 1.0 {
        "Asks for more memory, to fit.\n".into()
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
        return format!("Adds nothing to the bill{disks}: the reservation is paid for.\n");
    }
    if let Some(pricing) = &new.pricing
        && pricing.is_assumed
    {
        return "The change in cost depends on the compute environment.\n".into();
    }
    let (Some(before), Some(after)) = (current.extra_cost(), new.extra_cost()) else {
        return "The change in cost is unknown.\n".into();
    };
    if current.reservation().is_some() && Some(before) == current.disk_cost() {
        return "Leaves its reservation, and so adds to the bill.\n".into();
    }
    let percent_saved = (before.saved_by(after) * 100.0).round();
    if percent_saved >= 1.0 {
        format!("Saves {}%.\n", percent_saved.min(MAX_PERCENT_SHOWN))
    } else if percent_saved > -1.0 {
        "Costs the same.\n".into()
    } else if runs_call_for_more_cpus(report, current, new) {
        format!(
            "Costs {}% more an hour, for CPUs that shorten the run; --cpus overrides that.\n",
            -percent_saved
        )
    } else {
        format!("Costs {}% more, to fit.\n", -percent_saved)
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
