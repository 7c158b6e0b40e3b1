//! From a request, what the user stated and what history shows, to a decision. Pure.

mod caveats;
mod housing;
mod wanted;

use snugfit_proto::{Bytes, MilliCpu};

use self::{housing::Housing, wanted::Wanted};
use crate::{
    finding::Finding,
    placement::Demand,
    platform::{Change, Hosting, Request},
    sizing::{Sizing, Target},
};

/// A smaller saving is not worth a change to the file.
pub(crate) const WORTHWHILE_SAVING: f64 = 0.05;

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
    let measured_cpu =
        sizing.cpu.filter(|_| !request.cpu_is_fixed && stated.cpu.is_none()).map(|cpu| cpu.target);
    let attainable_cpu = measured_cpu.map(|target| within_reach(target, &request.hosting));
    let memory = sizing.memory.map(|memory| memory.target);
    let Some(memory) = Wanted::resolve(&request.memory, stated.memory, memory) else {
        return Advice::declined(
            caveats::unknown_request("memory", "--memory").at(request.memory.line),
        );
    };
    let Some(cpu) = Wanted::resolve(&request.cpu, stated.cpu, attainable_cpu) else {
        return Advice::declined(caveats::unknown_request("CPU", "--cpus").at(request.cpu.line));
    };
    if !memory.basis.decides_the_value() && !cpu.basis.decides_the_value() {
        return Advice::declined(caveats::nothing_finished());
    }

    let mut advice = match &request.hosting {
        Hosting::Known(market) => {
            let mean_cpu = sizing.cpu.map(|cpu| cpu.mean);
            Housing { request, market, memory, cpu, mean_cpu }.decide()
        }
        Hosting::Unknown { reason, line } => {
            let finding = caveats::unknown_machine(reason, memory.value, cpu.value).at(*line);
            Advice { decision: without_machine(request, memory, cpu), findings: vec![finding] }
        }
    };
    advice.findings.extend(caveats::of_evidence(stated, sizing));
    if let Some(target) = measured_cpu.filter(|_| measured_cpu != attainable_cpu) {
        advice.findings.push(caveats::cpu_out_of_reach(target.ample));
    }
    advice
}

/// Too few CPUs only slow a task, so a wish for more than there are must not cost it its memory.
fn within_reach(target: Target<MilliCpu>, hosting: &Hosting) -> Target<MilliCpu> {
    let Hosting::Known(market) = hosting else { return target };
    let most =
        market.choices.machines.iter().map(|machine| machine.cpus).max().unwrap_or(target.ample);
    Target { least: target.least.min(most), ample: target.ample.min(most), ..target }
}

/// With no machine there is no saving to weigh, and lowering a request may overfill one. So only
/// raises and stated values are written.
fn without_machine(request: &Request, memory: Wanted<Bytes>, cpu: Wanted<MilliCpu>) -> Decision {
    if !memory.must_apply && !cpu.must_apply {
        return Decision::Keep;
    }
    let request = Demand {
        memory: request.memory.get().filter(|_| !memory.must_apply).unwrap_or(memory.value),
        cpu: request.cpu.get().filter(|_| !cpu.must_apply).unwrap_or(cpu.value),
    };
    Decision::Change(Change { request, layout: None })
}
