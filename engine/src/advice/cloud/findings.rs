//! The wording of the findings that come with advice for a cloud job.

use snugfit_proto::{Bytes, MilliCpu};

use crate::{
    catalog::Machine,
    finding::{Code, Finding, Severity},
    placement::{CurrentPlacement, MachineOptions, Placement, WiderCandidates},
    request::Request,
    resource::{Allocation, MemoryFloor, Quantity, Resource},
};

pub(super) fn unknown_request(resource: Resource) -> Finding {
    let names = resource.names();
    let message = format!(
        "the {} request is a placeholder or missing, and no run shows all that a task needs; \
         give {}",
        names.noun, names.flag
    );
    Finding::new(Code::RequestUnknown, message)
}

pub(super) fn fit_not_checked(reason: &str, task: Allocation, request: &Request) -> Finding {
    let consequence = if request.constraints.memory_is_limit {
        ""
    } else {
        ", and only --memory and --cpus lower the request"
    };
    let message =
        format!("{reason}, so the fit is not checked{consequence}. Each task needs {task}");
    Finding::new(Code::MachineUnknown, message)
}

pub(super) fn cpu_out_of_reach(wanted: Quantity) -> Finding {
    let message =
        format!("the task could use {wanted}, more than any machine that the job may use");
    Finding::new(Code::CpuOutOfReach, message)
}

pub(super) fn more_tasks_at_once(before: MilliCpu, after: MilliCpu) -> Finding {
    let message = format!(
        "memory is scaled up from {before} to {after}, since each CPU runs a task; --memory \
         overrides that"
    );
    Finding::with_severity(Code::MoreTasksAtOnce, Severity::Note, message)
}

pub(super) fn held_by_floor(settings: &MemoryFloor, floor: Quantity) -> Finding {
    let message = format!(
        "{}, so a task keeps the use of {floor}; --memory overrides that",
        describe_floor(settings)
    );
    Finding::with_severity(Code::MemoryFloor, Severity::Note, message).at(settings.line)
}

pub(super) fn stated_below_floor(settings: &MemoryFloor, stated: Quantity) -> Finding {
    let message = format!("{}, which {stated} may not hold", describe_floor(settings));
    Finding::new(Code::MemoryFloor, message)
        .at(settings.line)
        .fix("lower those settings too")
}

fn describe_floor(floor: &MemoryFloor) -> String {
    let size = floor
        .size
        .map_or("an unknown amount".into(), |size| size.to_string());
    format!("the job's settings ({}) count on {size}", floor.settings)
}

/// Says that no candidate holds `task`, and what would.
pub(super) fn no_machine_fits(task: Allocation, options: &MachineOptions) -> Finding {
    if let Some(message) = reservation_too_small(task, options) {
        return Finding::new(Code::NoMachineFits, message);
    }
    let candidates = &options.candidates;
    let mut message = match candidates.tasks_per_machine.start() {
        1 => format!("no machine holds a task of {task}"),
        count => format!("no machine holds {count} tasks of {task}"),
    };
    let machines = candidates.machines.iter().chain(candidates.pool_machines());
    if let Some(largest) = machines.max_by_key(|machine| machine.usable) {
        message += &format!(
            " (the largest predefined type, {}, has {} usable and {})",
            largest.name, largest.usable, largest.cpus
        );
    }
    let way_out = options.wider.iter().find_map(|wider| {
        let placement = wider.candidates.cheapest(task)?;
        Some(format!(
            "{} does, with {}",
            describe_placement(&placement),
            wider.step
        ))
    });
    let way_out = way_out.as_ref().unwrap_or(&options.restriction);
    Finding::new(Code::NoMachineFits, format!("{message}; {way_out}"))
}

/// Explains the case in which the tasks fit a named reservation's machines, but it has too few.
fn reservation_too_small(task: Allocation, options: &MachineOptions) -> Option<String> {
    let candidates = &options.candidates;
    for machine in &candidates.machines {
        let Some(reservation) = machine.prepaid.as_ref().filter(|paid| paid.is_named) else {
            continue;
        };
        let fitting = task.times_within(machine.usable, machine.cpus);
        let placement = Placement {
            machine: machine.clone(),
            tasks_per_machine: fitting.min(*candidates.tasks_per_machine.end()),
        };
        if placement.tasks_per_machine == 0 {
            continue;
        }
        let needed = placement.machines_at_once(candidates.concurrency);
        return (needed > reservation.machines).then(|| {
            format!(
                "tasks of {task} take {needed} VMs, and reservation {} has {}; lower parallelism",
                reservation.reservation, reservation.machines
            )
        });
    }
    None
}

fn describe_placement(placement: &Placement) -> String {
    match placement.tasks_per_machine {
        1 => placement.machine.name.clone(),
        tasks => format!("{} ({tasks} tasks on each)", placement.machine.name),
    }
}

pub(super) fn cheaper_elsewhere(
    wider: &WiderCandidates,
    cheaper: &Placement,
    chosen: &Placement,
    saving: f64,
) -> Finding {
    let drawback = if cheaper.machine.speed < chosen.machine.speed {
        ", on a slower class of processor"
    } else {
        ""
    };
    let message = format!(
        "with {}, {} would cost {:.0}% less an hour{drawback}",
        wider.step,
        describe_placement(cheaper),
        saving * 100.0
    );
    Finding::new(Code::CheaperElsewhere, message)
}

pub(super) fn lands_elsewhere(named: &Machine, picked: &Machine) -> Finding {
    let message = format!(
        "the environment would put this job on {}, not {}; add --fill or --pin",
        picked.name, named.name
    );
    Finding::new(Code::LandsElsewhere, message)
}

/// Says that the request stays because a smaller one would land on `machine`, which has a
/// `drawback`.
pub(super) fn weaker_machine_avoided(machine: &Machine, drawback: &str) -> Finding {
    let message = format!(
        "the request stays, since a smaller one lands on {}, which has {drawback}; --memory and \
         --cpus override that",
        machine.name
    );
    Finding::with_severity(Code::WeakerMachine, Severity::Note, message)
}

pub(super) fn weaker_machine(machine: &Machine, drawback: &str) -> Finding {
    Finding::new(
        Code::WeakerMachine,
        format!("{} has {drawback}", machine.name),
    )
    .fix("make sure that the job can do with that")
}

pub(super) fn leftover_memory(extra: Bytes) -> Finding {
    let message = format!(
        "the tasks take all of the machine's CPUs, so each gets {extra} of its leftover memory \
         for free"
    );
    Finding::new(Code::LeftoverMemory, message)
}

/// Warns that a task's part of the machine shrinks, though nothing shows what it uses.
pub(super) fn unmeasured(code: Code, subject: &str, before: Quantity, after: Quantity) -> Finding {
    let message = format!(
        "{subject} was neither measured nor stated, and a task's part of the machine falls from \
         {before} to {after}; make sure that the request is all that it needs"
    );
    Finding::new(code, message)
}

/// Warns if the platform would refuse the request as the file stands.
pub(super) fn request_exceeds_machine(
    request: &Request,
    current: &CurrentPlacement,
) -> Option<Finding> {
    if current.is_admitted {
        return None;
    }
    let Placement {
        machine,
        tasks_per_machine,
    } = &current.placement;
    let message = format!(
        "as the file stands, {tasks_per_machine} × {} does not fit {} ({}, {})",
        request.allocation()?,
        machine.name,
        machine.memory(),
        machine.cpus
    );
    Some(Finding::new(Code::RequestExceedsMachine, message).at(request.machine.line))
}

/// Says that a task keeps its present part of the machine, which is more than it was found to need.
pub(super) fn room_kept(resource: Resource, room: Quantity) -> Finding {
    let message = format!(
        "each task keeps the {room} that it has now, since nothing shows that it needs less; {} \
         overrides that",
        resource.names().flag
    );
    Finding::new(Code::RoomKept, message)
}
