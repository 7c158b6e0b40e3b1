//! Advice for a task of a workflow file, whose engine decides where it runs.

use snugfit_proto::{Bytes, MilliCpu};

use super::{
    Advice, Basis, Overrides, ResourceRequest, Verdict, caveats, decide, decide::is_negligible_cut,
};
use crate::{
    finding::{Code, Finding},
    request::{Change, EngineCapacity, Request},
    resource::{Allocation, Quantity, Resource},
    sizing::Sizing,
};

pub(super) fn advise(
    request: &Request,
    engine: &EngineCapacity,
    overrides: &Overrides,
    sizing: &Sizing,
) -> Advice {
    if overrides.concern_machine() {
        let message = "the workflow engine chooses the machine, so --machine, --fill and --pin do \
                       not apply";
        return Advice::declined(Finding::new(Code::MachineRefused, message));
    }
    let mut findings = caveats::about_evidence(overrides, sizing);
    let mut change = Change::none(request);
    let mut has_evidence = false;
    for resource in Allocation::RESOURCES {
        let setting = request.setting(resource);
        let stated = overrides.resources.get(resource).copied();
        // An expression for the CPUs would otherwise keep the memory from being edited.
        let is_left_alone = resource == Resource::Cpu && setting.is_placeholder();
        let mut estimate = sizing.estimate(resource).filter(|_| !is_left_alone);
        let mut now = ResourceRequest {
            value: setting.value,
            floor: None,
        };
        if resource == Resource::Memory {
            if let Some(estimate) = &mut estimate
                && let Some(need) = estimate.recommended.bytes()
            {
                estimate.recommended = writable((engine.with_system)(need).into(), engine);
            }
            if let Some(floor) = &request.constraints.memory_floor {
                now = now.with_floor(floor.needed(), request.memory().get());
            }
        }
        let Some(decision) = decide(now, stated, estimate) else {
            continue;
        };
        has_evidence |= decision.basis.sets_the_value();
        if let Some(floor) = &request.constraints.memory_floor
            && decision.is_held_by_floor
        {
            let message = format!("{} keeps the memory at {}", floor.settings, decision.value);
            let finding = Finding::new(Code::MemoryFloor, message).at(floor.line);
            findings.push(finding.fix("lower that setting, or give --memory"));
        }
        let value = writable(decision.value, engine);
        let is_cut = setting.get().is_some_and(|current| {
            decision.basis == Basis::Measured
                && value < current
                && !is_negligible_cut(current, value)
        });
        if decision.must_apply || is_cut {
            change.resources.set(resource, Some(value));
        }
    }
    if change.resources != request.amounts() {
        Advice::new(Verdict::Change(change.into()), findings)
    } else if has_evidence {
        Advice::new(Verdict::Keep, findings)
    } else {
        Advice::declined(caveats::only_lower_bounds())
    }
}

/// Rounds an amount up to one that the file can state.
fn writable(amount: Quantity, engine: &EngineCapacity) -> Quantity {
    if let Some(memory) = amount.bytes() {
        Bytes(
            memory
                .0
                .div_ceil(engine.memory_step.0)
                .saturating_mul(engine.memory_step.0),
        )
        .into()
    } else if let Some(cpus) = amount.cpus() {
        MilliCpu::cpus(cpus.0.div_ceil(1000)).into()
    } else {
        amount
    }
}
