//! The use case of `recommend verify`: judge the newest change to each workload's size.

use std::collections::BTreeMap;

use snugfit_engine::{
    evaluate::{Comparison, Rate, full_disk_warning, time_limit_warning},
    sizing::Goal,
};
use snugfit_proto::{Name, Profile, Workload};

use super::{advise::advise, error::Error, options::AdviseOptions, runs};
use crate::{
    history::{self, History},
    prices::Catalog,
    progress,
    report::{Report, Verification},
};

/// Returns a report for each job in the given files, with its workload and its time limit. There
/// may be no files.
pub(crate) fn read_jobs(
    options: &AdviseOptions,
    catalog: &mut Catalog,
    history: &History,
) -> Result<Vec<Report>, Error> {
    if options.files.paths.is_empty() {
        return Ok(Vec::new());
    }
    advise(options, catalog, history)
}

/// Verifies the workloads of `jobs` if the options name job files, and otherwise the recorded
/// workloads that the options select. Regressions come first.
pub(crate) fn verify(
    options: &AdviseOptions,
    jobs: &[Report],
    rate: Option<&Rate>,
    history: &History,
) -> Result<Vec<Verification>, Error> {
    let mut jobs_by_workload = BTreeMap::<Workload, Vec<&Report>>::new();
    if options.files.paths.is_empty() {
        let name = options
            .workload
            .as_deref()
            .map(|name| history.groups().name_for(&Name::fit(name)));
        let name = name.as_ref().map(Name::as_str);
        for workload in runs::stored_workloads(history, options.scope.as_deref(), name)? {
            jobs_by_workload.entry(workload).or_default();
        }
    }
    for job in jobs {
        if let Some(workload) = &job.workload {
            let known = jobs_by_workload.entry(workload.clone()).or_default();
            known.push(job);
        }
    }
    // A misspelt name would otherwise pass a gate for ever.
    let has_no_runs = if options.files.paths.is_empty() {
        jobs_by_workload.is_empty()
    } else {
        jobs.iter()
            .all(|job| job.failure.is_none() && job.sizing.summary.runs == 0)
    };
    if has_no_runs && let Some(name) = &options.workload {
        let known = history.read(history::workloads)?;
        let scope = options.scope.as_deref();
        return Err(Error::workload_not_recorded(scope, name, &known));
    }

    let mut verifications = history.read_or_empty(|store| {
        let mut verifications = Vec::new();
        let progress = progress::bar(jobs_by_workload.len());
        for (workload, jobs) in progress.wrap_iter(jobs_by_workload.iter()) {
            let main_part = jobs.iter().find_map(|job| job.main_part.as_ref());
            let runs = match store {
                Some(store) => runs::for_job(store, workload, main_part)?,
                None => Vec::new(),
            };
            let comparison = Comparison::from_runs(&runs, options.goal.max_slowdown);
            verifications.push(with_jobs(workload, &runs, comparison, jobs, rate));
        }
        Ok(verifications)
    })?;
    verifications.sort_by_key(Verification::status);
    Ok(verifications)
}

/// Verifies a workload from its `runs` alone, which are ordered newest first.
pub(super) fn without_prices(workload: &Workload, runs: &[Profile]) -> Verification {
    let comparison = Comparison::from_runs(runs, Goal::default().max_slowdown);
    with_jobs(workload, runs, comparison, &[], None)
}

/// Completes the `comparison` of a workload's `runs` with its cost and with what its `jobs` add.
pub(super) fn with_jobs(
    workload: &Workload,
    runs: &[Profile],
    comparison: Option<Comparison>,
    jobs: &[&Report],
    rate: Option<&Rate>,
) -> Verification {
    // One command can undo the change only if one job has the workload.
    let file = match jobs {
        [only] => Some(only.file.as_str()),
        _ => None,
    };
    let mut findings = Vec::new();
    let mut cost = None;
    if let Some(comparison) = &comparison {
        findings = comparison.findings(file);
        cost = rate.and_then(|rate| comparison.cost(rate));
    }
    findings.extend(full_disk_warning(runs, comparison.as_ref()));
    // The runs do not say which job file they came from, so only the longest limit is certain.
    if let Some(limit) = jobs.iter().filter_map(|job| job.time_limit).max() {
        findings.extend(time_limit_warning(runs, comparison.as_ref(), limit));
    }
    Verification {
        workload: workload.clone(),
        comparison,
        cost,
        findings,
    }
}
