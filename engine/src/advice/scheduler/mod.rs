//! Advice for a cluster script. The scheduler chooses the host, so the advice is a new number of
//! slots and a new value for each memory field.

mod estimates;
mod findings;
mod memory;
mod slots;

use snugfit_proto::MilliCpu;

use self::memory::FieldSizer;
use super::{Advice, Overrides, Verdict, caveats};
use crate::{
    finding::{Code, Finding, Severity},
    placement::SchedulerRequest,
    request::{Change, Request},
    resource::{Resource, Resources},
    sizing::Sizing,
};

pub use self::estimates::SchedulerEstimates;

/// Advises on a script, and adds what its runs show about the cluster.
pub(super) fn advise(
    request: &Request,
    script: &SchedulerRequest,
    overrides: &Overrides,
    sizing: &Sizing,
) -> Advice {
    let mut estimates = SchedulerEstimates::from_sizing(request.platform, sizing);
    // Accounting may lack the work that a job of a fixed shape, such as MPI, did on other hosts.
    if estimates.cpu.is_none() && !script.slots.are_fixed {
        let time_limit = overrides.resources.time().or(request.time_limit().get());
        estimates.cpu = sizing.cpus_proven_enough(time_limit);
    }
    let mut advice = advise_scheduler_request(script, overrides, &estimates);
    let has_evidence = sizing.summary.succeeded > 0 && sizing.memory().is_some();
    if matches!(advice.verdict, Verdict::Keep) && overrides.is_empty() && !has_evidence {
        advice = Advice::declined(caveats::only_lower_bounds());
    }

    let change = match &advice.verdict {
        Verdict::Change(change) => Some(&**change),
        Verdict::Keep | Verdict::NoAdvice => None,
    };
    let about_runs = findings::about_runs(request.platform, script, overrides, sizing, change);
    let explains_lower_bound = about_runs
        .iter()
        .any(|finding| matches!(finding.code, Code::FailedUnderLimit | Code::AccountingOnly));
    advice.findings.extend(about_runs);
    for caveat in caveats::about_evidence(overrides, sizing) {
        match caveat.code {
            // A cluster's jobs are always measured without a cgroup, so this note would be noise.
            Code::NoCgroup => {}
            Code::MemoryLowerBound if explains_lower_bound => {}
            _ => advice.findings.push(caveat),
        }
    }
    advice
}

/// Decides the new slots and memory of a script or a submission.
pub fn advise_scheduler_request(
    script: &SchedulerRequest,
    overrides: &Overrides,
    estimates: &SchedulerEstimates,
) -> Advice {
    let mut findings = Vec::new();
    match verdict(script, overrides, estimates, &mut findings) {
        Ok(verdict) => Advice::new(verdict, findings),
        Err(reason) => {
            findings.insert(0, reason);
            Advice::new(Verdict::NoAdvice, findings)
        }
    }
}

fn verdict(
    script: &SchedulerRequest,
    overrides: &Overrides,
    estimates: &SchedulerEstimates,
    findings: &mut Vec<Finding>,
) -> Result<Verdict, Finding> {
    if overrides.concern_machine() {
        let message =
            "a cluster's scheduler chooses the host, so --machine, --fill and --pin do not apply";
        return Err(Finding::new(Code::MachineRefused, message));
    }
    let new_slots = slots::new_count(script, overrides.resources.cpu(), estimates.cpu, findings);
    let slots = new_slots.or(script.slots.count.get());

    let mut field_values = Vec::new();
    for (index, field) in script.fields.iter().enumerate() {
        let sizer = FieldSizer {
            script,
            field,
            stated: overrides.resources.memory(),
            estimates,
            slots,
            slots_change: new_slots.is_some(),
        };
        let is_secondary = index > 0;
        let value = match sizer.new_value(findings) {
            // The script does not ask for this field, so it is written only to keep the site's
            // default from killing the job.
            Ok(Some(value)) if is_secondary && field.value.written().is_none() => {
                let is_raise = field.value.get().is_none_or(|default| value > default);
                is_raise.then_some(value)
            }
            Ok(value) => value,
            // An unknown site need not hold back the other fields while the slots stay as they are.
            Err(reason)
                if is_secondary && reason.code == Code::SiteUnknown && new_slots.is_none() =>
            {
                let message = format!("{} stays as it is: {}", field.name, reason.message);
                let warning = Finding::with_severity(Code::SiteUnknown, Severity::Warning, message);
                findings.push(warning.at(field.value.line));
                None
            }
            Err(reason) => return Err(reason),
        };
        field_values.push(value);
    }
    if new_slots.is_none() && field_values.iter().all(Option::is_none) {
        return Ok(Verdict::Keep);
    }

    let total_memory = script.fields.first().and_then(|field| {
        let value = field_values[0].or(field.value.get())?;
        Some(value * script.multiplier(field, slots)?)
    });
    Ok(Verdict::Change(Box::new(Change {
        resources: Resources::default()
            .with(Resource::Memory, total_memory)
            .with(Resource::Cpu, slots.map(MilliCpu::cpus)),
        field_values,
        slots: new_slots,
        ..Change::default()
    })))
}
