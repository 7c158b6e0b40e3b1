//! Advice on a workload that has no job file. The request of its newest run stands in for the file.

use snugfit_proto::{MilliCpu, Profile};

use super::{
    Basis, Overrides, Plan, ResourceRequest, caveats, decide, decide::is_negligible_cut, disk, gpu,
    time_limit,
};
use crate::{
    finding::{Code, Finding},
    resource::{Quantity, Resource, Resources},
    sizing::{LowerBoundReason, Sizing},
};

/// What the next task of a workload should request.
pub struct NextRequest {
    /// The request, or `None` if the runs do not show how much memory is enough.
    pub resources: Option<Resources<Quantity>>,
    pub findings: Vec<Finding>,
}

/// Returns what a run requested, as far as it has recorded that.
pub fn request_of_run(run: &Profile) -> Resources<Quantity> {
    Resources::default()
        .with(Resource::Memory, run.allowance.granted_memory())
        .with(Resource::Cpu, run.granted_cpus())
        .with(Resource::Time, run.allowance.requested_time)
}

/// Advises on the task that follows one which requested `last`.
pub fn next_request(last: &Resources<Quantity>, sizing: &Sizing) -> NextRequest {
    let mut findings = caveats::about_evidence(&Overrides::default(), sizing);
    findings.retain(|finding| finding.code != Code::NoCgroup);
    findings.extend(about_disk_and_gpus(last, sizing));
    let Some(memory) = memory(last, sizing) else {
        findings.retain(|finding| finding.code != Code::MemoryLowerBound);
        findings.insert(0, no_safe_size(last, sizing));
        return NextRequest {
            resources: None,
            findings,
        };
    };
    let cpus = cpus(last, sizing);
    findings.extend(about_time(last, sizing, cpus));
    let resources = Resources::default()
        .with(Resource::Memory, Some(memory))
        .with(Resource::Cpu, cpus)
        .with(Resource::Time, time(last, sizing, cpus));
    NextRequest {
        resources: Some(resources),
        findings,
    }
}

/// Returns what the runs show about the disk and the GPUs of a task that requested `last`.
pub fn about_disk_and_gpus(last: &Resources<Quantity>, sizing: &Sizing) -> Vec<Finding> {
    let about_gpus = gpu::about_use(&Plan::from_amounts(*last), sizing);
    disk::filled(sizing).into_iter().chain(about_gpus).collect()
}

fn last_request(last: &Resources<Quantity>, resource: Resource) -> ResourceRequest {
    ResourceRequest::from_amount(last.get(resource).copied())
}

fn memory(last: &Resources<Quantity>, sizing: &Sizing) -> Option<Quantity> {
    let mut estimate = sizing.estimate(Resource::Memory)?;
    // Without a recorded request there is none to keep.
    estimate.keeps_higher_request &= last.contains(Resource::Memory);
    let decision = decide(last_request(last, Resource::Memory), None, Some(estimate))?;
    match (decision.basis, last.get(Resource::Memory)) {
        (Basis::Measured, Some(&last)) if is_negligible_cut(last, decision.value) => Some(last),
        (Basis::Measured, _) => Some(decision.value),
        // The last request was made for a far smaller input, so a raise from it proves nothing.
        _ if estimate.lower_bound_only == Some(LowerBoundReason::InputOutOfRange) => None,
        (Basis::LowerBound, _) => Some(decision.value),
        // Memory can stay as it is while the time limit is raised.
        (Basis::AboveLowerBound, _) if has_timed_out(sizing) => Some(decision.value),
        _ => None,
    }
}

fn has_timed_out(sizing: &Sizing) -> bool {
    sizing
        .time()
        .is_some_and(|time| time.timed_out_at.is_some())
}

fn cpus(last: &Resources<Quantity>, sizing: &Sizing) -> Option<MilliCpu> {
    let measured = sizing.estimate(Resource::Cpu);
    match decide(last_request(last, Resource::Cpu), None, measured) {
        Some(decision) => decision.value.cpus(),
        None => measured?.recommended.cpus(),
    }
}

/// Returns a time limit only if the user has asked for one, or if a run has reached its own.
fn time(last: &Resources<Quantity>, sizing: &Sizing, cpus: Option<MilliCpu>) -> Option<Quantity> {
    if !sizing.goal.lowerable.contains(Resource::Time) && !has_timed_out(sizing) {
        return None;
    }
    let estimate = time_limit::on_cpus(*sizing.time()?, sizing, cpus)
        .into_sizing()
        .estimate;
    match decide(last_request(last, Resource::Time), None, Some(estimate)) {
        Some(decision) => Some(decision.value),
        None => has_timed_out(sizing).then_some(estimate.recommended),
    }
}

fn about_time(
    last: &Resources<Quantity>,
    sizing: &Sizing,
    cpus: Option<MilliCpu>,
) -> Option<Finding> {
    let explanation = time_limit::on_cpus(*sizing.time()?, sizing, cpus);
    if let Some(timeout) = explanation.timed_out_at {
        return Some(time_limit::timed_out(timeout, true));
    }
    let estimate = explanation.into_sizing().estimate;
    if sizing.goal.lowerable.contains(Resource::Time) || estimate.lower_bound_only.is_some() {
        return None;
    }
    time_limit::generous(last.time()?, estimate.recommended.time()?, "")
}

fn no_safe_size(last: &Resources<Quantity>, sizing: &Sizing) -> Finding {
    let message = match sizing.estimate(Resource::Memory) {
        Some(_) if sizing.has_failure_under_limit => {
            "a run failed under a limit on address space, which may have refused it memory; if its \
             log says so, ask for more"
                .into()
        }
        Some(_)
            if sizing.summary.succeeded > 0
                && sizing.memory().is_some_and(|it| it.complete_runs == 0) =>
        {
            "the runs that succeeded were not measured as their limit counts, because accounting \
             lacks a job's address space and what it uses on other hosts"
                .into()
        }
        Some(estimate) => format!(
            "the runs do not show how much memory is enough; ask for no less than {}",
            estimate
                .recommended
                .max(last.memory().unwrap_or_default().into())
        ),
        None => "no run has recorded its use of memory".into(),
    };
    Finding::new(Code::OnlyLowerBounds, message)
        .fix("keep your own size until the agent has measured a success")
}
