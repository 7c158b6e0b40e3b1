//! The number of slots that a cluster job should request.

use snugfit_proto::MilliCpu;

use super::estimates::whole_cpus;
use crate::{
    advice::{ResourceRequest, caveats, decide},
    finding::{Code, Finding},
    placement::{Per, SchedulerRequest},
    resource::Quantity,
    sizing::Estimate,
    wording::counted,
};

/// Returns the new number of slots, or `None` to leave the slots as they are.
pub(super) fn new_count(
    script: &SchedulerRequest,
    stated: Option<MilliCpu>,
    estimate: Option<Estimate>,
    findings: &mut Vec<Finding>,
) -> Option<u32> {
    match stated {
        Some(cpus) => stated_count(script, cpus, findings),
        None => estimated_count(script, estimate?, findings),
    }
}

fn stated_count(
    script: &SchedulerRequest,
    cpus: MilliCpu,
    findings: &mut Vec<Finding>,
) -> Option<u32> {
    let slots = &script.slots;
    let count = whole_cpus(cpus).max(1).next_multiple_of(slots.step);
    if MilliCpu::cpus(count) != cpus {
        findings.push(caveats::cpu_rounded(MilliCpu::cpus(count)));
    }
    let is_unchanged = slots.count.get() == Some(count) && slots.range_end.is_none();
    (!is_unchanged).then_some(count)
}

fn estimated_count(
    script: &SchedulerRequest,
    estimate: Estimate,
    findings: &mut Vec<Finding>,
) -> Option<u32> {
    let slots = &script.slots;
    let fewest = slots.count.get()?;
    let current = slots.range_end.unwrap_or(fewest);
    let minimum = whole_cpus(estimate.minimum.cpus()?).max(1);
    let recommended = whole_cpus(estimate.recommended.cpus()?)
        .max(1)
        .next_multiple_of(slots.step);
    let in_slots = Estimate {
        minimum: as_quantity(minimum),
        recommended: as_quantity(recommended),
        ..estimate
    };
    let mut request = ResourceRequest::from_amount(Some(as_quantity(current)));
    if let Some(threads) = &script.threads {
        request = request.with_floor(Some(as_quantity(threads.count)), Some(as_quantity(current)));
    }
    let decision = decide(request, None, Some(in_slots))?;

    // History may change the slots only if it is known what that does to the job and to its memory.
    let may_change = !slots.are_fixed
        && slots.range_end.is_none()
        && script.fields.iter().all(|field| field.per != Per::Unknown);
    let noun = slots.noun;
    if decision.must_apply {
        // If the workers follow the slots, more slots would only start more workers.
        if may_change && !script.workers_follow_slots {
            return Some(recommended);
        }
        let message = format!(
            "the job uses about {minimum} CPUs, and asks for {}",
            counted(fewest, noun)
        );
        let warning = Finding::new(Code::UsesMoreCpus, message).at(slots.count.line);
        findings.push(warning.fix(format!("--cpus {minimum} asks for them")));
        return None;
    }

    let is_cut = decision.value < as_quantity(current);
    let fewer_would_do = (is_cut || decision.is_held_by_floor) && recommended < current;
    // A range such as 4-16 may be granted its low end, which then has to be enough as well.
    if !fewer_would_do || minimum > fewest {
        return None;
    }
    if !may_change {
        let message = format!(
            "{} would do for the CPU use measured; --cpus {recommended} asks for that",
            counted(recommended, noun)
        );
        findings.push(Finding::new(Code::SlotsKept, message).at(slots.count.line));
        return None;
    }
    if let Some(threads) = &script.threads
        && decision.is_held_by_floor
    {
        let message = format!(
            "{} would do, but `{}` sets more threads; lower that too",
            counted(recommended, noun),
            threads.words
        );
        findings.push(Finding::new(Code::ThreadFloor, message).at(threads.line));
    }
    if is_cut {
        decision.value.cpus().map(whole_cpus)
    } else {
        None
    }
}

fn as_quantity(slots: u32) -> Quantity {
    MilliCpu::cpus(slots).into()
}
