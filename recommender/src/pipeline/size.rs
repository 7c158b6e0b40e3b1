//! Sizing a workload that has no job file.

use snugfit_engine::{
    advice::{Plan, next_request, request_of_run},
    resource::{Measure, Resource},
    sizing::{Goal, LowerBoundReason, Sizing},
};
use snugfit_proto::{PeakBasis, Profile, Sample, Scheduler};

use crate::report::{Report, Status};

/// Advises on the task that follows `last`, from a `sample` of its workload's runs.
pub(super) fn advise_after(
    last: &Profile,
    sample: &Sample,
    measure: Measure,
    goal: Goal,
) -> Report {
    let mut sizing = Sizing::from_sample(sample, &[measure], goal);
    // The other runs may have been small trials, so they do not show what this one needed in all.
    if last.memory.peak_basis == PeakBasis::LargestProcess {
        sizing.forbid_lowering(LowerBoundReason::NoCompleteRun);
    }
    let mut current = request_of_run(last);
    let next = next_request(&current, &sizing);
    // A limit that is not advised on stays as the submitter sets it, so it is left out of both.
    if next
        .resources
        .is_some_and(|next| !next.contains(Resource::Time))
    {
        current.set(Resource::Time, None);
    }
    let plan = |resources| Plan {
        is_on_cluster: Scheduler::of(last).is_some(),
        ..Plan::from_amounts(resources)
    };
    let status = match next.resources {
        Some(resources) if resources == current => Status::Keep,
        Some(_) => Status::Change,
        None => Status::NoAdvice,
    };
    Report {
        workload: Some(last.workload.clone()),
        current: Some(plan(current)),
        recommended: next.resources.map(plan),
        findings: next.findings,
        sizing,
        ..Report::new(String::new(), status)
    }
}
