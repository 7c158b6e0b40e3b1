//! What Batch would refuse in a job, apart from its VM.

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    request::Request,
};

use super::{Fields, MAX_TASKS_PER_VM};
use crate::document::Problem;

const MAX_TASKS: u32 = 100_000;
/// Of the default boot disk: what the system takes, and its least and greatest size.
const SYSTEM_GB: u64 = 10;
const BOOT_DISK_GB: (u64, u64) = (30, 10_000);

pub(super) fn settings(fields: &Fields<'_>) -> Result<Vec<Finding>, Problem> {
    let Fields {
        group,
        instance,
        policy,
        ..
    } = fields;
    let count = |key| group.at(key)?.count();
    let (tasks, parallelism, per_node) = (
        count("taskCount")?,
        count("parallelism")?,
        count("taskCountPerNode")?,
    );
    let in_order = group.at("schedulingPolicy")?.text() == Some("IN_ORDER");
    let illegal =
        |message: String, line, fix| Finding::new(Code::IllegalShape, message).at(line).fix(fix);
    let findings = [
        (tasks.get() > Some(MAX_TASKS)).then(|| {
            illegal(
                format!("a job has at most {MAX_TASKS} tasks"),
                tasks.line,
                "split the job",
            )
        }),
        (in_order && parallelism.get() > Some(1)).then(|| {
            illegal(
                "IN_ORDER runs one task at a time".into(),
                parallelism.line,
                "set parallelism to 1",
            )
        }),
        (policy.is_set() && instance.at("instanceTemplate")?.is_set()).then(|| {
            illegal(
                "an instance has a policy or a template, never both".into(),
                policy.line,
                "remove one",
            )
        }),
        (policy.at("provisioningModel")?.text() == Some("RESERVATION_BOUND")
            && !policy.at("reservation")?.is_set())
        .then(|| {
            let message = "RESERVATION_BOUND needs a reservation, and the job names none";
            Finding::with_severity(Code::ReservationMismatch, Severity::Warning, message)
                .at(policy.line)
                .fix("set reservation")
        }),
        (per_node.get() > Some(MAX_TASKS_PER_VM)).then(|| {
            let message = format!("Batch puts at most {MAX_TASKS_PER_VM} tasks on a VM");
            Finding::with_severity(Code::IllegalShape, Severity::Warning, message)
                .at(per_node.line)
                .fix("lower taskCountPerNode")
        }),
    ];
    Ok(findings.into_iter().flatten().collect())
}

/// Batch admits a task by the machine's nominal size.
pub(super) fn admission(request: &Request) -> Option<Finding> {
    let (allocation, machine) = (
        request.allocation()?,
        request.machine_options()?.current_machine()?,
    );
    let (lacks_memory, lacks_cpu) = (
        allocation.memory > machine.admitted,
        allocation.cpu > machine.cpus,
    );
    let line = if lacks_memory {
        request.memory().line
    } else {
        request.cpu().line
    };
    let message = format!(
        "a task asks for {allocation}, and {} has {} and {}",
        machine.name,
        machine.memory(),
        machine.cpus
    );
    // How Batch counts a shared core is not known.
    let refusal = Finding::refusal(
        Code::NeverScheduled,
        lacks_memory || !machine.shared_core,
        message,
    )
    .at(line);
    let fix = format!(
        "ask for less, or let `recommend FILE --memory {}MiB` choose a type",
        allocation.memory.whole_mib()
    );
    (lacks_memory || lacks_cpu).then(|| refusal.fix(fix))
}

pub(super) fn totals(request: &Request, fields: &Fields<'_>) -> Option<Finding> {
    let machine_options = request.machine_options()?;
    let placement = &machine_options.current.as_ref()?.placement;
    let per_task_mib = fields
        .resource
        .peek("bootDiskMib")
        .whole_number()
        .unwrap_or(0);
    let default_gb = SYSTEM_GB
        + per_task_mib
            .saturating_mul(placement.tasks_per_machine.into())
            .div_ceil(1024);
    let each_gb = fields
        .policy
        .peek("bootDisk.sizeGb")
        .whole_number()
        .unwrap_or(default_gb.clamp(BOOT_DISK_GB.0, BOOT_DISK_GB.1));
    let disk = match each_gb.saturating_mul(
        placement
            .machines_at_once(machine_options.candidates.concurrency)
            .into(),
    ) {
        gb @ ..1000 => format!("{gb} GB"),
        gb => format!("{gb} GB (about {:.0} TB)", gb as f64 / 1000.0),
    };
    let message = format!(
        "{} and {disk} of boot disk",
        machine_options.describe_totals(request.allocation()?)?
    );
    let fix = "if you meant the request for the whole job, divide it by the tasks";
    Some(
        Finding::new(Code::PerTaskTotal, message)
            .at(request.memory().line)
            .fix(fix),
    )
}
