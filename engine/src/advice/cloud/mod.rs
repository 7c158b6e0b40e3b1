//! Advice for a job that runs on cloud machines. It first decides what a task needs, and then
//! selects the machine for that need.

mod findings;
mod machine_selector;
mod task_needs;

use self::{machine_selector::MachineSelector, task_needs::TaskNeeds};
use super::{Advice, Overrides, Verdict, caveats, decide::is_negligible_cut};
use crate::{
    finding::{Code, Finding, Severity},
    request::{Capacity, Request},
    resource::Allocation,
    sizing::Sizing,
};

pub(super) use self::machine_selector::LEAST_PLAUSIBLE_REQUEST;

pub(super) fn advise(request: &Request, overrides: &Overrides, sizing: &Sizing) -> Advice {
    let advice = advise_from_sizing(request, overrides, sizing);
    // A file that was just corrected differs from its runs too, but it needs no change.
    if matches!(advice.verdict, Verdict::Keep) {
        return advice;
    }
    let Some(reason) = reason_runs_do_not_apply(request, sizing) else {
        return advice;
    };
    if overrides.is_empty() {
        return Advice::declined(Finding::new(Code::Overridden, reason));
    }
    let mut advice = advise_from_sizing(request, overrides, &Sizing::default());
    advice.findings.push(Finding::with_severity(
        Code::Overridden,
        Severity::Warning,
        reason,
    ));
    advice
}

/// Returns why the runs say nothing about the numbers in this file, if they ran with other numbers.
fn reason_runs_do_not_apply(request: &Request, sizing: &Sizing) -> Option<String> {
    if let Some(file) = &request.constraints.overridden_by {
        return Some(format!(
            "{file} overrides this definition's numbers, so runs do not resize it"
        ));
    }
    if !request.constraints.may_be_overridden {
        return None;
    }
    let requested = request.allocation()?;
    let grant = sizing
        .conditions
        .grant_other_than(request.platform, requested)?;
    let granted = Allocation {
        memory: grant.memory.unwrap_or(requested.memory),
        cpu: grant.cpu.unwrap_or(requested.cpu),
    };
    Some(format!(
        "a run had {granted}, not this definition's {requested}, so runs do not resize it. If \
         submissions override it, give the submission's file; if it was edited since, register and \
         run it"
    ))
}

fn advise_from_sizing(request: &Request, overrides: &Overrides, sizing: &Sizing) -> Advice {
    let machine_unknown = |message: &str, line: usize| {
        Advice::declined(
            Finding::with_severity(Code::MachineUnknown, Severity::Error, message).at(line),
        )
    };
    match &request.capacity {
        Capacity::Refused(reason) => return Advice::declined(reason.clone()),
        // A node's request is its machine, so nothing is known of a node whose machine is unknown.
        Capacity::Unknown { reason, line } if request.constraints.form.is_node() => {
            return machine_unknown(reason, *line);
        }
        _ => {}
    }
    let (needs, remarks) = match TaskNeeds::decide(request, overrides, sizing) {
        Ok(decided) => decided,
        Err(reason) => return Advice::declined(reason),
    };
    let mut advice = match &request.capacity {
        Capacity::Machines(options) => {
            MachineSelector::new(request, options, &needs, overrides, sizing).advise()
        }
        Capacity::Unknown { reason, line } if overrides.concern_machine() => {
            let message =
                format!("--machine, --fill and --pin need to know the machine, and {reason}");
            machine_unknown(&message, *line)
        }
        Capacity::Unknown { reason, line } => {
            let warning = findings::fit_not_checked(reason, needs.allocation, request).at(*line);
            Advice::new(verdict_without_machine(request, &needs), vec![warning])
        }
        Capacity::Refused(_) | Capacity::Cluster(_) | Capacity::Engine(_) => {
            Advice::new(verdict_without_machine(request, &needs), Vec::new())
        }
    };
    advice.findings.extend(remarks);
    advice
        .findings
        .extend(caveats::about_evidence(overrides, sizing));
    advice
}

/// Without a machine there is no price, so a cut is judged by its size alone. If the request is not
/// also a limit, a cut could overfill the unknown machine, so only raises and stated values apply.
fn verdict_without_machine(request: &Request, needs: &TaskNeeds) -> Verdict {
    let mut change = needs.change(needs.allocation, None);
    for (resource, decision) in needs.decisions.iter() {
        let Some(current) = request.setting(resource).get() else {
            continue;
        };
        let is_worthwhile_cut = request.constraints.memory_is_limit
            && decision.value < current
            && !is_negligible_cut(current, decision.value);
        if !decision.must_apply && !is_worthwhile_cut {
            change.resources.set(resource, Some(current));
        }
    }
    if change.allocation() == request.allocation() && !needs.must_apply() {
        Verdict::Keep
    } else {
        Verdict::Change(change.into())
    }
}
