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
mod overrides;
mod plan;
mod pressure;
mod retries;
mod scheduler;
#[cfg(test)]
mod tests;
mod trial;
mod verdict;

pub(crate) use self::retries::memory_attempts;
pub use self::{
    check::check,
    decide::{Basis, Decision, ResourceRequest, WORTHWHILE_SAVING, decide},
    overrides::Overrides,
    plan::{Plan, Pricing},
    retries::{NearMisses, RetryPlan},
    scheduler::{SchedulerEstimates, advise_scheduler_request},
    trial::{Baseline, MAX_TRIALS, TrialHarm},
    verdict::{Advice, Verdict},
};
use crate::{request::Request, resource::Resource, sizing::Sizing};

/// A task that takes this share of its time limit may pass the limit on a slower day.
const NEAR_TIME_LIMIT: f64 = 0.8;

/// Advises on one request. The sizing has at least one run, or the overrides state something.
pub fn advise(request: &Request, overrides: &Overrides, sizing: &Sizing) -> Advice {
    let mut advice = advise_for_capacity(request, overrides, sizing);

    // Fewer CPUs make a task slower, which must not take it past its time limit.
    let Verdict::Change(change) = &advice.verdict else {
        return advice;
    };
    let (Some(new_cpus), Some(old_cpus), Some(limit)) = (
        change.resources.cpu(),
        request.cpu().get(),
        request.constraints.time_limit,
    ) else {
        return advice;
    };
    let Some(time) = sizing.slowest_time_on(new_cpus) else {
        return advice;
    };
    if new_cpus >= old_cpus || f64::from(time) < NEAR_TIME_LIMIT * f64::from(limit) {
        return advice;
    }
    let keeps_cpus = time >= limit && !overrides.resources.contains(Resource::Cpu);
    if keeps_cpus {
        let mut without_cpu = sizing.clone();
        without_cpu.resources.set(Resource::Cpu, None);
        advice = advise_for_capacity(request, overrides, &without_cpu);
    }
    advice
        .findings
        .push(caveats::near_time_limit(new_cpus, time, limit, keeps_cpus));
    advice
}

fn advise_for_capacity(request: &Request, overrides: &Overrides, sizing: &Sizing) -> Advice {
    let mut advice = match request.scheduler_request() {
        Some(script) => scheduler::advise(request, script, overrides, sizing),
        None => cloud::advise(request, overrides, sizing),
    };
    // These findings are added even when there is no advice, because they may be the reason for
    // that.
    if !overrides.resources.contains(Resource::Memory) {
        advice.findings.extend(pressure::findings(sizing));
    }
    advice
}
