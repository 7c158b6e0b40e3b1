//! What a workload's runs show about how the cluster treats its script.

use snugfit_proto::{Bytes, MilliCpu};

use super::estimates::whole_cpus;
use crate::{
    advice::{Overrides, decide::is_negligible_cut},
    finding::{Code, Finding, Severity},
    placement::{Per, RequestField, SchedulerRequest},
    request::Change,
    resource::{Measure, Resource},
    sizing::{MemoryExplanation, Sizing},
    wording::counted,
};

/// The scheduler's measure is worth a note once it exceeds the real need by this factor.
const NOTABLE_EXCESS: f64 = 1.2;

/// A job's CPUs are questioned if its mean use is below this share of them.
const IDLE_SHARE: f64 = 0.25;

pub(super) fn about_runs(
    platform: &str,
    script: &SchedulerRequest,
    overrides: &Overrides,
    sizing: &Sizing,
    change: Option<&Change>,
) -> Vec<Finding> {
    let is_memory_from_runs = !overrides.resources.contains(Resource::Memory);
    let mut findings = Vec::new();
    findings.extend(granted_differs(platform, script, sizing));
    if is_memory_from_runs {
        if sizing.has_failure_under_limit {
            findings.push(failed_under_limit());
        }
        findings.extend(accounting_only(script, sizing));
        findings.extend(enforced_measure(sizing));
    }
    if !overrides.resources.contains(Resource::Cpu) {
        findings.extend(idle_cpus(
            script,
            sizing,
            change.and_then(|change| change.slots),
        ));
    }
    if sizing.summary.newest_is_unfinished {
        findings.push(run_unfinished());
    }
    if is_memory_from_runs && change.is_none() {
        findings.extend(lower_bound_without_request(script, sizing));
    }
    findings
}

/// Explains or questions the slots of a job whose runs recorded only their mean use of CPUs, as
/// accounting does.
fn idle_cpus(
    script: &SchedulerRequest,
    sizing: &Sizing,
    new_slots: Option<u32>,
) -> Option<Finding> {
    if sizing.estimate(Resource::Cpu).is_some()
        || script.slots.are_fixed
        || sizing.summary.succeeded == 0
    {
        return None;
    }
    let slots = script.slots.count.get()?;
    let mean = f64::from(sizing.summary.highest_mean_cpus?);
    if new_slots.is_none() && (slots == 1 || mean >= f64::from(slots) * IDLE_SHARE) {
        return None;
    }
    let mut message = format!(
        "the job asks for {}, and no run used more than {mean:.1} on average. ",
        counted(slots, script.slots.noun),
    );
    if let Some(new_slots) = new_slots {
        message += &format!(
            "On {new_slots} it takes at most {:.1}% longer, however its work is spread over time. ",
            mean / f64::from(new_slots) * 100.0
        );
    }
    message +=
        "A mean can hide busy phases, so only a run under the agent shows whether fewer would do";
    Some(Finding::new(Code::IdleCpus, message).at(script.slots.count.line))
}

fn run_unfinished() -> Finding {
    let message = "the newest run has not reported its end. A scheduler that kills a job for \
                   memory may kill its agent too";
    Finding::new(Code::RunUnfinished, message)
        .fix("if the job is over, `recommend import` its accounting, which tells why")
}

fn failed_under_limit() -> Finding {
    let message = "a run failed under a limit on address space. A refused allocation leaves no \
                   other trace, so nothing is lowered until a later job succeeds";
    Finding::new(Code::FailedUnderLimit, message)
        .fix("if its log speaks of memory, raise the request with --memory")
}

/// Warns that the request limits address space, and that the runs recorded only resident memory.
fn accounting_only(script: &SchedulerRequest, sizing: &Sizing) -> Option<Finding> {
    let (field, memory) = (script.fields.first()?, sizing.memory()?);
    let is_unmeasured = memory.measure.is_address_space()
        && memory.complete_runs == 0
        && sizing.summary.succeeded > 0;
    if !is_unmeasured {
        return None;
    }
    let mut message = format!(
        "accounting shows {} resident, but {} limits address space, which only an agent measures",
        memory.peak, field.name
    );
    let likely_enough = memory.safe_size.with_full_margin(sizing.goal.tasks);
    if let Some(sampled) = sizing.summary.highest_address_space {
        message += &format!(" in full; the samples of it reach {sampled}");
    } else if let Some(current) = script.total(field)
        && likely_enough < current
        && !is_negligible_cut(current.into(), likely_enough.into())
    {
        message += &format!(
            "; if that is close to it, about {likely_enough} would do in place of {current}"
        );
    }
    Some(
        Finding::new(Code::AccountingOnly, message)
            .fix("measure a run with `recommend instrument --wrap`"),
    )
}

/// Explains a request that is well above the job's real need because of how the scheduler counts.
fn enforced_measure(sizing: &Sizing) -> Option<Finding> {
    let MemoryExplanation {
        measure,
        peak,
        complete_runs,
        ..
    } = *sizing.memory()?;
    let need = sizing.summary.highest_need?;
    if peak < need.scaled(NOTABLE_EXCESS) || complete_runs == 0 {
        return None;
    }
    let reason = match measure {
        Measure::Need => return None,
        Measure::SummedRss => "the scheduler may count shared pages once for each process",
        Measure::AddressSpace { is_summed: false } => {
            "the limit is on address space, and counts shared pages once for each process"
        }
        Measure::AddressSpace { is_summed: true } => {
            "this scheduler may add up the address space of all the processes"
        }
    };
    let message = format!("the job needs only {need} apart from cached files, but {reason}");
    Some(Finding::new(Code::EnforcedMeasure, message))
}

/// Warns that a lower bound cannot be compared with the site's default, which is not known.
fn lower_bound_without_request(script: &SchedulerRequest, sizing: &Sizing) -> Option<Finding> {
    let (field, estimate) = (script.fields.first()?, sizing.estimate(Resource::Memory)?);
    if field.value.get().is_some() || estimate.may_lower() {
        return None;
    }
    let message = format!(
        "the script gives no size for {}, and the job needs at least {} in all",
        field.name, estimate.recommended
    );
    let warning = Finding::with_severity(Code::RequestUnknown, Severity::Warning, message);
    Some(warning.at(field.value.line).fix("give --memory"))
}

/// Warns that the newest run had other numbers than the script, which something may be overriding.
fn granted_differs(platform: &str, script: &SchedulerRequest, sizing: &Sizing) -> Option<Finding> {
    let grant = sizing.conditions.newest_grant_on(platform)?;
    let fewest = script.slots.count.get()?;
    let slots = grant.cpu.map_or(fewest, whole_cpus);
    let has_other_slots = !(fewest..=script.slots.range_end.unwrap_or(fewest)).contains(&slots);

    let has_sized_field = script
        .fields
        .iter()
        .any(|field| field.value.get().is_some());
    let has_other_memory = grant.memory.is_some_and(|granted| {
        has_sized_field
            && !script
                .fields
                .iter()
                .any(|field| explains_grant(script, field, slots, granted))
    });
    if !has_other_slots && !has_other_memory {
        return None;
    }
    let granted = match grant.memory {
        Some(memory) => format!("{memory} and {}", MilliCpu::cpus(slots)),
        None => MilliCpu::cpus(slots).to_string(),
    };
    let message = format!(
        "the newest run was granted {granted}, which is not what this file asks for. Unless the \
         file has changed since, a command line, a default or a verifier overrides it, and an \
         edit may never reach the job"
    );
    Some(Finding::new(Code::GrantedDiffers, message))
}

/// Returns whether the field's value would be recorded as `granted` for a run with `slots`.
fn explains_grant(
    script: &SchedulerRequest,
    field: &RequestField,
    slots: u32,
    granted: Bytes,
) -> bool {
    let Some(value) = field.value.get() else {
        return false;
    };
    match field.per {
        // Accounting cannot tell how the site counts memory, so it always multiplies by the slots.
        Per::Job | Per::Unknown => granted == value || granted == value * slots,
        Per::Slot | Per::Host { .. } | Per::Gpu { .. } => script
            .multiplier(field, Some(slots))
            .is_some_and(|multiplier| granted == value * multiplier),
    }
}
