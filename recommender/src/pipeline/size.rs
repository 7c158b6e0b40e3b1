//! Sizing a workload that has no job file, for `recommend size`, `show` and `job`.

use snugfit_engine::{
    advice::{Plan, next_request, request_of_run},
    catalog::{Arch, Tariff},
    finding::{Code, Finding},
    resource::{Quantity, Resource, Resources},
    sizing::{Goal, LowerBoundReason, Sizing, tasks_in_largest_job},
};
use snugfit_proto::{
    MilliCpu, Name, Outcome, PeakBasis, Profile, Sample, Scheduler, Store, StoreError, Workload,
};

use super::{error::Error, peers::PeerFinder, runs, show::find_workload};
use crate::{
    history::{self, History},
    platform,
    prices::fargate,
    report::{Report, Status},
};

/// The requests that a platform takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestForm {
    AnyAmount,
    WholeCpus,
    Fargate,
}

impl RequestForm {
    /// Returns the form that suits the platform on which `run` ran.
    fn like(run: &Profile) -> Self {
        let is_on_aws = run.platform.as_str() == "aws-batch";
        // EC2 refuses a part of a vCPU, so only Fargate can have granted one.
        if is_on_aws
            && run
                .granted_cpus()
                .is_some_and(|cpus| cpus < MilliCpu::cpus(1))
        {
            Self::Fargate
        } else if is_on_aws || Scheduler::of(run).is_some() {
            Self::WholeCpus
        } else {
            Self::AnyAmount
        }
    }

    /// Returns the smallest request of this form that covers `wanted`, if there is one.
    fn round_up(self, wanted: Resources<Quantity>) -> Option<Resources<Quantity>> {
        match self {
            Self::AnyAmount => Some(wanted),
            Self::WholeCpus => {
                let cpus = wanted
                    .cpu()
                    .map(|cpus| MilliCpu::from(f64::from(cpus).ceil()));
                Some(wanted.with(Resource::Cpu, cpus))
            }
            Self::Fargate => {
                let mut sizes = fargate::sizes(Arch::X86, Tariff::OnDemand);
                sizes.retain(|size| {
                    Some(size.usable) >= wanted.memory() && Some(size.cpus) >= wanted.cpu()
                });
                let size = sizes.iter().min_by_key(|size| (size.cpus, size.usable))?;
                Some(
                    wanted
                        .with(Resource::Memory, Some(size.usable))
                        .with(Resource::Cpu, Some(size.cpus)),
                )
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct SizeOptions {
    pub(crate) goal: Goal,
    /// The tasks of the next job. Without them, it is as large as the largest so far.
    pub(crate) tasks: Option<u32>,
    /// The form of the request. Without it, the request suits the platform of the newest run.
    pub(crate) form: Option<RequestForm>,
}

/// Advises on the next job of the workload that has this name.
pub(crate) fn size(
    name: &str,
    scope: Option<&str>,
    options: &SizeOptions,
    history: &History,
) -> Result<Report, Error> {
    let name = history.groups().name_for(&Name::fit(name));
    let mut known = Vec::new();
    let report = history.read(|store| {
        known = history::workloads(store)?;
        let found = find_workload(&known, scope, name.as_str());
        found
            .map(|summary| size_stored(store, &summary.workload, options))
            .transpose()
    })?;
    report.ok_or_else(|| Error::workload_not_recorded(scope, name.as_str(), &known))
}

pub(super) fn size_stored(
    store: &dyn Store,
    workload: &Workload,
    options: &SizeOptions,
) -> Result<Report, StoreError> {
    let sample = runs::sample(store, workload, None)?;
    let ended = sample
        .runs
        .iter()
        .find(|run| run.outcome != Outcome::Running);
    let last = ended.or(sample.runs.first()).cloned().unwrap_or_default();
    let goal = Goal {
        peers: PeerFinder::new(store).peers_of(workload)?,
        tasks: options
            .tasks
            .unwrap_or_else(|| tasks_in_largest_job(&sample.runs)),
        ..options.goal
    };
    Ok(Report {
        workload: Some(workload.clone()),
        ..advise_after(&last, &sample, goal, options.form)
    })
}

/// Advises on the task that follows `last`, from a `sample` of its workload's runs.
pub(super) fn advise_after(
    last: &Profile,
    sample: &Sample,
    goal: Goal,
    form: Option<RequestForm>,
) -> Report {
    let goal = Goal {
        accounting_includes_cache: platform::accounting_includes_cache(last),
        ..goal
    };
    let measure = platform::safest_measure(&sample.runs);
    let mut sizing = Sizing::from_sample(sample, &[measure], goal);
    // The other runs may have been small trials, so they do not show what this one needed in all.
    if last.memory.peak_basis == PeakBasis::LargestProcess {
        sizing.forbid_lowering(LowerBoundReason::NoCompleteRun);
    }
    let mut current = request_of_run(last);
    // A run that was killed without recording its request had at least as much as its peak.
    let granted = current
        .memory()
        .or(last.memory.peak.filter(|_| last.ran_out_of_memory()));
    let next = next_request(&current.with(Resource::Memory, granted), &sizing);
    let mut findings = next.findings;
    let form = form.unwrap_or(RequestForm::like(last));
    let resources = next.resources.and_then(|wanted| form.round_up(wanted));
    if resources.is_none() && next.resources.is_some() {
        let message = "a task needs more than Fargate's largest size, so run it on EC2";
        findings.insert(0, Finding::new(Code::NoMachineFits, message));
    }
    // A limit that is not advised on stays as the submitter sets it, so it is left out of both.
    if resources.is_some_and(|next| !next.contains(Resource::Time)) {
        current.set(Resource::Time, None);
    }
    let plan = |resources| Plan {
        is_on_cluster: Scheduler::of(last).is_some(),
        ..Plan::from_amounts(resources)
    };
    let status = match resources {
        Some(resources) if resources == current => Status::Keep,
        Some(_) => Status::Change,
        None => Status::NoAdvice,
    };
    Report {
        current: Some(plan(current)),
        recommended: resources.map(plan),
        findings,
        sizing,
        ..Report::new(String::new(), status)
    }
}
