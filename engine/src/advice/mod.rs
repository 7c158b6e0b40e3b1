//! From a request, the user's overrides and the sizing of the runs, to advice.
//!
//! [`decide`] is the rule for one resource. The modules around it adapt its answer to the thing
//! that is being sized:
//!
//! - `cloud` chooses the machine of a cloud job.
//! - `scheduler` divides the memory of a cluster script among its slots.
//! - `retries` plans the attempts of a task that a workflow engine can retry.

mod caveats;
mod check;
mod cloud;
mod decide;
mod disk;
mod gpu;
mod next_request;
mod overrides;
mod plan;
mod pressure;
mod retries;
mod scheduler;
#[cfg(test)]
mod tests;
mod time_limit;
mod trial;
mod verdict;
mod workflow_task;

pub(crate) use self::retries::memory_attempts;
pub use self::{
    check::check,
    decide::{Basis, Decision, ResourceRequest, WORTHWHILE_SAVING, decide},
    disk::{DiskAdvice, step_disk},
    next_request::{NextRequest, about_disk_and_gpus, next_request, request_of_run},
    overrides::Overrides,
    plan::{Plan, Pricing},
    retries::{NearMisses, RetryBounds, RetryPlan, step_time_limit},
    scheduler::{SchedulerEstimates, advise_scheduler_request},
    time_limit::TimeAdvice,
    trial::{Baseline, MAX_TRIALS, TrialHarm},
    verdict::{Advice, Verdict},
};
use snugfit_proto::MilliCpu;

use crate::{
    finding::{Code, Finding, Severity},
    request::{Capacity, Request},
    resource::{Allocation, Resource},
    sizing::Sizing,
};

/// A task that takes this share of its time limit may pass the limit on a slower day.
const NEAR_TIME_LIMIT: f64 = 0.8;

/// Advises on one request. The sizing has at least one run, or the overrides state something.
pub fn advise(request: &Request, overrides: &Overrides, sizing: &Sizing) -> Advice {
    if overrides.resources.contains(Resource::Time) && !request.resources.contains(Resource::Time) {
        let message = "this kind of job has no time limit, so --time does not apply";
        return Advice::declined(Finding::with_severity(
            Code::TimeLimit,
            Severity::Error,
            message,
        ));
    }
    if overrides.resources.contains(Resource::Disk) && request.constraints.disk.is_none() {
        let message =
            "this job sets no size of a disk that snugfit can edit, so --disk does not apply";
        return Advice::declined(Finding::with_severity(
            Code::DiskElsewhere,
            Severity::Error,
            message,
        ));
    }
    if let Some(refusal) = gpu::refuse_stated(request, overrides) {
        return Advice::declined(refusal);
    }
    let constrained = disk::constrain(request, overrides, sizing);
    let request = constrained.as_ref().unwrap_or(request);
    let mut advice = advise_on_all(request, overrides, sizing);

    // Fewer CPUs make a task slower, which must not take it past its time limit.
    let limit = advice.time.new_limit.or(request.time_limit().get());
    let (Some(new_cpus), Some(limit)) = (lowered_cpus(request, &advice), limit) else {
        return advice;
    };
    let Some(time) = sizing.slowest_time_on(new_cpus) else {
        return advice;
    };
    if f64::from(time) < NEAR_TIME_LIMIT * f64::from(limit) {
        return advice;
    }
    let keeps_cpus = time >= limit && !overrides.resources.contains(Resource::Cpu);
    if keeps_cpus {
        let mut without_cpu = sizing.clone();
        without_cpu.resources.set(Resource::Cpu, None);
        advice = advise_on_all(request, overrides, &without_cpu);
    }
    advice
        .findings
        .push(caveats::near_time_limit(new_cpus, time, limit, keeps_cpus));
    advice
}

fn new_cpus(advice: &Advice) -> Option<MilliCpu> {
    match &advice.verdict {
        Verdict::Change(change) => change.resources.cpu(),
        Verdict::Keep | Verdict::NoAdvice => None,
    }
}

fn lowered_cpus(request: &Request, advice: &Advice) -> Option<MilliCpu> {
    let (new, old) = (new_cpus(advice)?, request.cpu().get()?);
    (new < old).then_some(new)
}

fn advise_on_all(request: &Request, overrides: &Overrides, sizing: &Sizing) -> Advice {
    // The time limit and the disk are decided after the machine.
    let mut others = *overrides;
    others.resources.set(Resource::Time, None);
    others.resources.set(Resource::Disk, None);
    let states_only_those = others.is_empty() && !overrides.is_empty();
    let is_lowerable = |resource| sizing.goal.lowerable.contains(resource);
    let may_change_machine = Allocation::RESOURCES.into_iter().any(is_lowerable)
        || needs_more(request, sizing)
        || gpu::may_change_model(request, overrides, sizing);
    let keeps_machine =
        states_only_those && sizing.summary.runs == 0 || others.is_empty() && !may_change_machine;
    let mut advice = if keeps_machine {
        Advice::new(Verdict::Keep, Vec::new())
    } else {
        gpu::advise(request, &others, sizing, |request| {
            advise_for_capacity(request, &others, sizing)
        })
    };
    let mut time = time_limit::advise(request, overrides, sizing, new_cpus(&advice));
    let placement = match &advice.verdict {
        Verdict::Change(change) => change.placement.as_ref(),
        Verdict::Keep | Verdict::NoAdvice => request.current_placement(),
    };
    let mut disk = disk::advise(request, overrides, sizing, placement);

    // Runs that have all run out of time or of disk say nothing new about memory and CPUs, and yet call
    // for an edit.
    let has_run_out = sizing.time().is_some_and(|it| it.timed_out_at.is_some())
        || request.constraints.disk.is_some()
            && sizing.disk().is_some_and(|it| it.filled.is_some());
    let is_stated = overrides.resources.contains(Resource::Time)
        || overrides.resources.contains(Resource::Disk);
    let is_lack_of_evidence = |finding: &Finding| {
        finding.code == Code::OnlyLowerBounds
            || finding.code == Code::RequestUnknown && states_only_those
    };
    if (time.new_limit.is_some() || is_stated || has_run_out)
        && advice.findings.iter().any(is_lack_of_evidence)
    {
        advice.findings.retain(|it| !is_lack_of_evidence(it));
        advice.verdict = Verdict::Keep;
    }
    advice.findings.append(&mut time.findings);
    advice.findings.append(&mut disk.findings);
    advice
        .findings
        .extend(gpu::about_use(&Plan::current(request), sizing));
    Advice {
        time,
        disk,
        ..advice
    }
}

/// Returns whether the runs call for more memory or more CPUs than the job requests.
fn needs_more(request: &Request, sizing: &Sizing) -> bool {
    Allocation::RESOURCES.into_iter().any(|resource| {
        match (request.setting(resource).get(), sizing.estimate(resource)) {
            (Some(current), Some(estimate)) => current < estimate.minimum,
            _ => false,
        }
    })
}

fn advise_for_capacity(request: &Request, overrides: &Overrides, sizing: &Sizing) -> Advice {
    let mut advice = match &request.capacity {
        Capacity::Cluster(script) => scheduler::advise(request, script, overrides, sizing),
        Capacity::Engine(engine) => workflow_task::advise(request, engine, overrides, sizing),
        _ => cloud::advise(request, overrides, sizing),
    };
    // These findings are added even when there is no advice, because they may be the reason for
    // that.
    if !overrides.resources.contains(Resource::Memory) {
        advice.findings.extend(pressure::findings(sizing));
    }
    advice
}
