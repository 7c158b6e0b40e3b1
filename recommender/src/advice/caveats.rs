//! The words for what limits a piece of advice, or prevents it.

use std::fmt::Display;

use snugfit_proto::{Bytes, MilliCpu, Millis};

use super::Stated;
use crate::{
    catalog::Machine,
    finding::Finding,
    placement::{Choices, Demand, Layout},
    platform::{Current, Market, Request, Wider},
    sizing::Sizing,
};

/// With fewer successes than this, the user is told that the evidence is thin.
const FEW_RUNS: usize = 3;
/// No real batch task is done this soon.
const SUSPICIOUSLY_BRIEF: Millis = Millis(1000);

pub(super) fn unknown_request(resource: &str, flag: &str) -> Finding {
    let message = format!(
        "the {resource} request is a placeholder or missing, and no run shows all that a task needs; give {flag}"
    );
    Finding::error("request-unknown", message)
}

pub(super) fn nothing_finished() -> Finding {
    let message = "the runs show only the least that a task needs, and the request is above that; \
        measure a run like the next that succeeds, or give --memory and --cpus";
    Finding::error("only-lower-bounds", message)
}

pub(super) fn nothing_fits(demand: Demand, market: &Market) -> Finding {
    let tasks = match market.choices.tasks_per_machine.start() {
        1 => "a task".into(),
        count => format!("{count} tasks"),
    };
    let Choices {
        machines,
        concurrency,
        ..
    } = &market.choices;
    if let Some((paid, needed)) = machines
        .iter()
        .find_map(|machine| {
            let (paid, tasks) = (
                machine.prepaid.as_ref()?,
                demand.times_within(machine.usable, machine.cpus),
            );
            let layout = Layout {
                machine: machine.clone(),
                tasks_per_machine: tasks.min(*market.choices.tasks_per_machine.end()),
            };
            (paid.is_named && layout.tasks_per_machine > 0)
                .then(|| (paid, layout.machines_at_once(*concurrency)))
        })
        .filter(|(paid, needed)| *needed > paid.machines)
    {
        let message = format!(
            "tasks of {demand} take {needed} VMs, and reservation {} has {}; lower parallelism",
            paid.reservation, paid.machines
        );
        return Finding::error("no-machine-fits", message);
    }
    let members = market.choices.pool.iter().flat_map(|pool| pool.machines());
    let largest = market
        .choices
        .machines
        .iter()
        .chain(members)
        .max_by_key(|machine| machine.usable);
    let largest = largest.map(|m| {
        format!(
            " (the largest predefined type, {}, has {} usable and {})",
            m.name, m.usable, m.cpus
        )
    });
    let way_out = market.wider.iter().find_map(|wider| {
        Some(format!(
            "{} does, with {}",
            place(&wider.choices.cheapest(demand)?),
            wider.step
        ))
    });
    let message = format!(
        "no machine holds {tasks} of {demand}{}; {}",
        largest.unwrap_or_default(),
        way_out.unwrap_or(market.restriction.clone())
    );
    Finding::error("no-machine-fits", message)
}

fn place(layout: &Layout) -> String {
    match layout.tasks_per_machine {
        1 => layout.machine.name.clone(),
        tasks => format!("{} ({tasks} tasks on each)", layout.machine.name),
    }
}

pub(super) fn cheaper_with(
    wider: &Wider,
    cheaper: &Layout,
    saving: f64,
    is_slower: bool,
) -> Finding {
    let catch = if is_slower {
        ", on a slower class of processor"
    } else {
        ""
    };
    let message = format!(
        "with {}, {} would cost {:.0}% less an hour{catch}",
        wider.step,
        place(cheaper),
        saving * 100.0
    );
    Finding::note("cheaper-elsewhere", message)
}

pub(super) fn lands_elsewhere(wished: &Machine, picked: &Machine) -> Finding {
    let message = format!(
        "the environment would put this job on {}, not {}; add --fill or --pin",
        picked.name, wished.name
    );
    Finding::error("lands-elsewhere", message)
}

pub(super) fn weaker(machine: &Machine, loss: &str, is_kept: bool) -> Finding {
    let name = &machine.name;
    if is_kept {
        let message = format!(
            "the request stays, since a smaller one lands on {name}, which has {loss}; --memory and --cpus override that"
        );
        Finding::note("weaker-machine", message)
    } else {
        Finding::warning("weaker-machine", format!("{name} has {loss}"))
            .fix("make sure that the job can do with that")
    }
}

pub(super) fn leftover(extra: Bytes) -> Finding {
    let message = format!(
        "the tasks take all of the machine's CPUs, so each gets {extra} of its leftover memory for free"
    );
    Finding::note("leftover-memory", message)
}

pub(super) fn crowded(before: MilliCpu, after: MilliCpu) -> Finding {
    let message = format!(
        "memory is scaled up from {before} to {after}, since each CPU runs a task; --memory overrides that"
    );
    Finding::note("more-tasks-at-once", message)
}

pub(super) fn cpu_rounded(whole: MilliCpu) -> Finding {
    Finding::note(
        "cpu-rounded",
        format!("--cpus is rounded up to {whole}, which the platform takes"),
    )
}

/// Why the runs say nothing of the file's own numbers.
pub(super) fn overridden(platform: &str, request: &Request, sizing: &Sizing) -> Option<String> {
    if let Some(file) = &request.rules.overridden_by {
        return Some(format!(
            "{file} overrides this definition's numbers, so runs do not resize it"
        ));
    }
    let now = request
        .demand()
        .filter(|_| request.rules.may_be_overridden)?;
    let other = sizing
        .circumstances
        .other_than(platform, now.memory, now.cpu)?;
    let had = Demand {
        memory: other.memory.unwrap_or(now.memory),
        cpu: other.cpu.unwrap_or(now.cpu),
    };
    Some(format!(
        "a run had {had}, not this definition's {now}, so runs do not resize it. If submissions \
         override it, give the submission's file; if it was edited since, register and run it"
    ))
}

pub(super) fn unknown_machine(reason: &str, demand: Demand, is_lowered: bool) -> Finding {
    let limit = if is_lowered {
        ""
    } else {
        ", and only --memory and --cpus lower the request"
    };
    let message = format!("{reason}, so the fit is not checked{limit}. Each task needs {demand}");
    Finding::warning("machine-unknown", message)
}

pub(super) fn near_time_limit(
    cpu: MilliCpu,
    time: Millis,
    limit: Millis,
    is_avoided: bool,
) -> Finding {
    let outcome = if is_avoided {
        ", so CPUs are not lowered"
    } else {
        ""
    };
    let message = format!(
        "on {cpu} the slowest task would take about {time}, and the job's limit is {limit}{outcome}"
    );
    Finding::warning("near-time-limit", message).fix("raise the limit, or give more with --cpus")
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
        machine.memory(),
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
    match (stated.memory, &sizing.memory) {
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
            } else if !measured.target.may_lower && !measured.is_input_novel {
                let message =
                    "runs that were cut short may have needed more, so memory is not lowered";
                findings.push(Finding::note("memory-lower-bound", message));
            }
            if sizing.longest < SUSPICIOUSLY_BRIEF {
                let message =
                    "no run lasted a second; make sure that the command did the task's real work";
                findings.push(Finding::warning("brief-runs", message));
            }
            if measured.has_changed {
                let message =
                    "the peaks have moved to another level, so only the runs since then count";
                findings.push(Finding::note("workload-changed", message));
            }
            if sizing.goal.input.is_some() && !sizing.has_inputs {
                let message = "no run has an input size, so --input-bytes changes nothing";
                findings.push(
                    Finding::warning("input-unknown", message)
                        .fix("measure runs with `snugfit-agent run --input PATH`"),
                );
            }
            if measured.is_input_novel {
                let message = "this input is over twice the largest that a run has had, so its need is a guess";
                findings.push(
                    Finding::warning("input-novel", message).fix("measure one run of that size"),
                );
            }
            if measured.attempts.len() > 1 {
                let message =
                    "only the first attempt is written, and some tasks are expected to fail at it";
                let fix = "have your engine retry with the later sizes, or use --policy safe";
                findings.push(Finding::warning("needs-retries", message).fix(fix));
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
    if let Some(limit) = sizing
        .cpu
        .and_then(|cpu| cpu.sat_at)
        .filter(|_| stated.cpu.is_none())
    {
        let message = format!(
            "a run used all of its {limit}, so CPUs are not lowered; more may help, and may take more memory"
        );
        findings.push(Finding::note("cpu-at-limit", message));
    }
    findings
}
