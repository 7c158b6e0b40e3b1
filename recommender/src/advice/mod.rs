//! From a request, what the user stated and what history shows, to a decision. Pure.

mod caveats;
mod wanted;

use snugfit_proto::{Bytes, MilliCpu};

use self::wanted::Wanted;
use crate::{
    catalog::UsdPerHour,
    finding::Finding,
    placement::{Demand, Layout},
    platform::{Change, Current, Hosting, Market, Request},
    sizing::Sizing,
};

/// A smaller saving is not worth a change to the file.
pub(crate) const WORTHWHILE_SAVING: f64 = 0.05;
/// A smaller request was meant in GiB or as a formality, and says nothing of the task.
const PLAUSIBLE_MEMORY: Bytes = Bytes::mib(128);

/// One task's whole request, given by hand.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stated {
    pub(crate) memory: Option<Bytes>,
    pub(crate) cpu: Option<MilliCpu>,
}

pub(crate) enum Decision {
    Change(Change),
    Keep,
    NoAdvice,
}

pub(crate) struct Advice {
    pub(crate) decision: Decision,
    pub(crate) findings: Vec<Finding>,
}

impl Advice {
    fn declined(why: Finding) -> Self {
        Self { decision: Decision::NoAdvice, findings: vec![why] }
    }
}

/// `sizing` has at least one run, or something is stated.
pub(crate) fn advise(request: &Request, stated: Stated, sizing: &Sizing) -> Advice {
    let cpu_is_fixed = matches!(&request.hosting, Hosting::Known(market) if market.cpu_is_fixed);
    let cpu_target = sizing.cpu.filter(|_| !cpu_is_fixed).map(|cpu| cpu.target);
    let memory = Wanted::resolve(&request.memory, stated.memory, sizing.memory.map(|m| m.target));
    let cpu = Wanted::resolve(&request.cpu, stated.cpu, cpu_target);

    let mut advice = match (memory, cpu) {
        (None, _) => {
            Advice::declined(caveats::unknown_request("memory", "--memory").at(request.memory.line))
        }
        (_, None) => {
            Advice::declined(caveats::unknown_request("CPU", "--cpus").at(request.cpu.line))
        }
        (Some(memory), Some(cpu)) if !memory.says_anything() && !cpu.says_anything() => {
            Advice::declined(caveats::nothing_finished())
        }
        (Some(memory), Some(cpu)) => match &request.hosting {
            Hosting::Known(market) => place(request, market, memory, cpu),
            Hosting::Unknown { reason, line } => {
                without_machine(request, memory, cpu, reason, *line)
            }
        },
    };
    if !matches!(advice.decision, Decision::NoAdvice) {
        advice.findings.extend(caveats::of_evidence(stated, sizing));
    }
    advice
}

fn place(
    request: &Request,
    market: &Market,
    memory: Wanted<Bytes>,
    cpu: Wanted<MilliCpu>,
) -> Advice {
    let wanted = Demand { memory: memory.value, cpu: cpu.value };
    // A request is not a limit, so a task may be living on its whole part of the machine. Where
    // nothing shows what it needs, that part must not shrink.
    let named = market.current.as_ref().filter(|_| request.machine.get().is_some());
    let room = named.map_or(wanted, |current| current.layout.room());
    let memory_is_unknown =
        memory.is_unknown() || (memory.is_untouched() && memory.value < PLAUSIBLE_MEMORY);
    let demand = Demand {
        memory: if memory_is_unknown { room.memory.max(wanted.memory) } else { wanted.memory },
        cpu: if cpu.is_unknown() { room.cpu.max(wanted.cpu) } else { wanted.cpu },
    };

    let cost = |layout: &Layout| -> UsdPerHour { layout.cost_per_task(market.choices.concurrency) };
    let cheapest = market.choices.cheapest(demand);
    let cpu_rises = request.cpu.get().is_some_and(|now| wanted.cpu > now);
    let staying = market.current.as_ref().filter(|Current { layout, may_stay, .. }| {
        let is_beaten = |best: &Layout| cost(layout).saved_by(cost(best)) >= WORTHWHILE_SAVING;
        *may_stay
            && layout.holds(demand)
            && !(layout.machine.shared_core && cpu_rises)
            && !cheapest.as_ref().is_some_and(is_beaten)
    });
    let is_sound = |current: &Current| {
        let densest = Layout { tasks_per_machine: current.densest, ..current.layout.clone() };
        current.is_admitted && densest.holds(wanted)
    };

    let mut findings = caveats::of_room(wanted, demand);
    findings
        .extend(market.current.as_ref().and_then(|current| caveats::of_current(request, current)));
    let decision = match staying.map(|current| current.layout.clone()).or(cheapest) {
        Some(_) if staying.is_some_and(is_sound) && !memory.must_apply && !cpu.must_apply => {
            Decision::Keep
        }
        Some(layout) => {
            if memory.is_untouched() && layout.room().memory < room.memory {
                findings.push(caveats::unmeasured_memory(room.memory, layout.room().memory));
            }
            Decision::Change(Change { request: wanted, layout: Some(layout) })
        }
        None => return Advice::declined(caveats::nothing_fits(demand, market)),
    };
    Advice { decision, findings }
}

/// With no machine there is no saving to weigh, and lowering a request may overfill one. So only
/// raises and stated values are written.
fn without_machine(
    request: &Request,
    memory: Wanted<Bytes>,
    cpu: Wanted<MilliCpu>,
    reason: &str,
    line: usize,
) -> Advice {
    let wanted = Demand { memory: memory.value, cpu: cpu.value };
    let needs = format!(
        "{reason}, so the fit was not checked. Each task needs {} and {} of it",
        wanted.memory, wanted.cpu
    );
    let decision = if memory.must_apply || cpu.must_apply {
        let request = Demand {
            memory: memory.if_it_must(&request.memory),
            cpu: cpu.if_it_must(&request.cpu),
        };
        Decision::Change(Change { request, layout: None })
    } else if (request.memory.get(), request.cpu.get()) == (Some(wanted.memory), Some(wanted.cpu)) {
        Decision::Keep
    } else {
        let message = format!("{needs}; --memory and --cpus write that");
        return Advice::declined(Finding::error("machine-unknown", message).at(line));
    };
    Advice { decision, findings: vec![Finding::warning("machine-unknown", needs).at(line)] }
}
