//! The words for what limits a piece of advice, or prevents it.

use std::fmt::Display;

use snugfit_proto::{Bytes, MilliCpu, Millis};

use super::Stated;
use crate::{
    finding::Finding,
    placement::Demand,
    platform::{Current, Market, Request},
    sizing::Sizing,
};

/// With fewer successes than this, the user is told that the evidence is thin.
const FEW_RUNS: usize = 3;
/// No real batch task is done this soon.
const SUSPICIOUSLY_BRIEF: Millis = Millis(1000);

pub(super) fn unknown_request(resource: &str, flag: &str) -> Finding {
    let message = format!(
        "the {resource} request is a placeholder, and no run shows all that a task needs; give {flag}"
    );
    Finding::error("request-unknown", message)
}

pub(super) fn nothing_finished() -> Finding {
    let message = "the runs give only lower bounds, and none is above the request; \
                   measure a run that succeeds, or give --memory and --cpus";
    Finding::error("only-lower-bounds", message)
}

pub(super) fn nothing_fits(demand: Demand, market: &Market) -> Finding {
    let tasks = match market.choices.tasks_per_machine.start() {
        1 => "a task".into(),
        count => format!("{count} tasks"),
    };
    let largest = market.choices.machines.iter().max_by_key(|machine| machine.usable);
    let largest = largest
        .map(|m| format!(" (the largest, {}, has {} usable and {})", m.name, m.usable, m.cpus));
    let message = format!(
        "no machine holds {tasks} of {} and {}{}; {}",
        demand.memory,
        demand.cpu,
        largest.unwrap_or_default(),
        market.restriction
    );
    Finding::error("no-machine-fits", message)
}

pub(super) fn unknown_machine(reason: &str, memory: Bytes, cpu: MilliCpu) -> Finding {
    let message = format!(
        "{reason}, so the fit is not checked, and only --memory and --cpus lower the request. \
         Each task needs {memory} and {cpu}"
    );
    Finding::warning("machine-unknown", message)
}

pub(super) fn cpu_out_of_reach(wanted: MilliCpu) -> Finding {
    let message =
        format!("the task could use {wanted}, more than any machine that the job may use");
    Finding::note("cpu-out-of-reach", message)
}

pub(super) fn unmeasured<T: Display>(
    code: &'static str,
    what: &str,
    before: T,
    after: T,
) -> Finding {
    let message = format!(
        "{what} was neither measured nor stated, and a task's part of the machine falls from \
         {before} to {after}; make sure that the request is all that it needs"
    );
    Finding::warning(code, message)
}

pub(super) fn of_current(request: &Request, current: &Current) -> Option<Finding> {
    let (machine, tasks) = (&current.layout.machine, current.layout.tasks_per_machine);
    let message = format!(
        "as the file stands, {tasks} × {} and {} does not fit {} ({}, {})",
        request.memory.get()?,
        request.cpu.get()?,
        machine.name,
        machine.memory,
        machine.cpus
    );
    (!current.is_admitted)
        .then(|| Finding::warning("request-exceeds-machine", message).at(request.machine.line))
}

/// `demand` is more than `wanted` where a task keeps the part of the machine that it has now.
pub(super) fn of_room(wanted: Demand, demand: Demand) -> Vec<Finding> {
    let kept = |room: String, flag| {
        let message = format!(
            "each task keeps the {room} that it has now, since nothing shows that it needs less; {flag} overrides that"
        );
        Finding::note("room-kept", message)
    };
    let memory =
        (demand.memory > wanted.memory).then(|| kept(demand.memory.to_string(), "--memory"));
    let cpu = (demand.cpu > wanted.cpu).then(|| kept(demand.cpu.to_string(), "--cpus"));
    memory.into_iter().chain(cpu).collect()
}

pub(super) fn of_evidence(stated: Stated, sizing: &Sizing) -> Vec<Finding> {
    let mut findings = Vec::new();
    match (stated.memory, sizing.memory) {
        (Some(memory), Some(measured)) => {
            let reached = measured.peak.max(measured.killed_at.unwrap_or_default());
            if memory < reached {
                let message = format!("--memory is less than the {reached} that a run has reached");
                findings.push(Finding::warning("below-measured-peak", message));
            }
        }
        (None, Some(measured)) => {
            if let Some(size) = measured.killed_at {
                let message = format!(
                    "a run was killed at {size} and no later one got further, so the true need is unknown"
                );
                findings.push(Finding::warning("out-of-memory", message));
            } else if !measured.target.may_lower {
                let message =
                    "runs that were cut short may have needed more, so memory is not lowered";
                findings.push(Finding::note("memory-lower-bound", message));
            }
            if sizing.longest < SUSPICIOUSLY_BRIEF {
                let message =
                    "no run lasted a second; make sure that the command did the task's real work";
                findings.push(Finding::warning("brief-runs", message));
            }
            if measured.was_blind {
                let message = "a brief peak may have been missed, so the margin is wider";
                findings.push(Finding::note("peak-may-be-missed", message));
            }
            if (1..FEW_RUNS).contains(&sizing.succeeded) {
                let message = "this rests on few runs; make sure that one had your largest input";
                findings.push(Finding::note("few-runs", message));
            }
            if sizing.measured_without_cgroup > 0 {
                let message = "measured without a cgroup, which can miss short-lived processes and tmpfs files";
                findings.push(Finding::note("no-cgroup", message));
            }
        }
        _ => {}
    }
    if stated.memory.is_some() {
        let message =
            "--memory is taken as it is; a task that needs exactly that much has no headroom";
        findings.push(Finding::warning("no-headroom", message));
    }
    if let Some(limit) = sizing.cpu.and_then(|cpu| cpu.sat_at).filter(|_| stated.cpu.is_none()) {
        let message = format!(
            "a run used all of its {limit}, so CPUs are not lowered; more may help, and may take more memory"
        );
        findings.push(Finding::note("cpu-at-limit", message));
    }
    findings
}
