//! This module finds what Batch would refuse in a job, apart from the hardware of its VM, and adds
//! up what the whole job takes.

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    request::Request,
};

use super::{constants::MAX_TASKS_PER_VM, fields::JobFields, schedule};
use crate::document::Problem;

const MAX_TASKS: u32 = 100_000;

/// Returns the faults that can be seen in the file alone, without a catalog.
pub(super) fn settings(fields: &JobFields<'_>) -> Result<Vec<Finding>, Problem> {
    let JobFields { group, policy, .. } = fields;
    let task_count = group.at("taskCount")?.count()?;
    let parallelism = group.at("parallelism")?.count()?;
    let tasks_per_machine = group.at("taskCountPerNode")?.count()?;

    let mut findings = Vec::new();
    if task_count.get().is_some_and(|tasks| tasks > MAX_TASKS) {
        let message = format!("a job has at most {MAX_TASKS} tasks");
        let error = Finding::new(Code::IllegalShape, message);
        findings.push(error.at(task_count.line).fix("split the job"));
    }
    if schedule::is_in_order(group)? && parallelism.get().is_some_and(|tasks| tasks > 1) {
        let error = Finding::new(Code::IllegalShape, "IN_ORDER runs one task at a time");
        findings.push(error.at(parallelism.line).fix("set parallelism to 1"));
    }
    if policy.is_set() && fields.instance.at("instanceTemplate")?.is_set() {
        let message = "an instance has a policy or a template, never both";
        let error = Finding::new(Code::IllegalShape, message);
        findings.push(error.at(policy.line).fix("remove one"));
    }
    if policy.at("provisioningModel")?.text() == Some("RESERVATION_BOUND")
        && !policy.at("reservation")?.is_set()
    {
        let message = "RESERVATION_BOUND needs a reservation, and the job names none";
        let warning = Finding::with_severity(Code::ReservationMismatch, Severity::Warning, message);
        findings.push(warning.at(policy.line).fix("set reservation"));
    }
    if let Some(tasks) = tasks_per_machine.get()
        && tasks > MAX_TASKS_PER_VM
    {
        let message = format!("Batch puts at most {MAX_TASKS_PER_VM} tasks on a VM");
        let warning = Finding::with_severity(Code::IllegalShape, Severity::Warning, message);
        findings.push(
            warning
                .at(tasks_per_machine.line)
                .fix("lower taskCountPerNode"),
        );
    }
    Ok(findings)
}

/// Returns a finding if Batch would not accept even one task on the job's machine. Batch judges
/// that by the machine's nominal size.
pub(super) fn admission(request: &Request) -> Option<Finding> {
    let task = request.allocation()?;
    let machine = request.machine_options()?.current_machine()?;
    let (line, is_certain) = if task.memory > machine.admitted {
        (request.memory().line, true)
    } else if task.cpu > machine.cpus {
        // It is not known how Batch counts the CPUs of a type with a shared core.
        (request.cpu().line, !machine.shared_core)
    } else {
        return None;
    };
    let message = format!(
        "a task asks for {task}, and {} has {} and {}",
        machine.name,
        machine.memory(),
        machine.cpus
    );
    let fix = format!(
        "ask for less, or let `recommend FILE --memory {}MiB` choose a type",
        task.memory.whole_mib()
    );
    let refusal = Finding::refusal(Code::NeverScheduled, is_certain, message);
    Some(refusal.at(line).fix(fix))
}

/// Returns a note on what the tasks that run at once add up to. It reveals a request that was meant
/// for the whole job.
pub(super) fn totals(request: &Request) -> Option<Finding> {
    let machine_options = request.machine_options()?;
    let placement = machine_options.current_placement()?;
    let totals = machine_options.describe_totals(request.allocation()?)?;
    let vms = placement.machines_at_once(machine_options.candidates.concurrency);
    let boot_disk = request
        .constraints
        .disk
        .as_ref()
        .filter(|disk| disk.assumed_base.is_some());
    let per_vm = boot_disk.and_then(|disk| disk.whole(placement.tasks_per_machine));
    let disk = match per_vm.map(|size| (size * vms).gib().ceil()) {
        Some(gb) if gb < 1000.0 => format!(" and {gb} GB of boot disk"),
        Some(gb) => format!(" and {gb} GB (about {:.0} TB) of boot disk", gb / 1000.0),
        None => String::new(),
    };
    let note = Finding::new(Code::PerTaskTotal, totals + &disk);
    let fix = "if you meant the request for the whole job, divide it by the tasks";
    Some(note.at(request.memory().line).fix(fix))
}
