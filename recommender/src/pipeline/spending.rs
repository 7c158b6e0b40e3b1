//! The use case of `recommend report`: add up what each workload requested, used and would be
//! advised.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressIterator};
use snugfit_engine::{
    catalog::Tariff,
    evaluate::{JobPlans, Rate, Spending, typical_and_worst},
    sizing::{Goal, Sizing, tasks_in_largest_job},
};
use snugfit_proto::{Profile, Workload};

use super::{
    error::Error, options::AdviseOptions, peers::PeerFinder, runs, verify,
    write::refuse_overwriting,
};
use crate::{
    history::History,
    platform::{self, Context, PlacementOptions, SiteCommands},
    prices::{Catalog, Cloud},
    report::{Report, WorkloadReport},
};

/// Returns the rate at which runs are priced when no job file names their machine. It is that of a
/// plain machine in the user's region.
pub(crate) fn default_rate(options: &PlacementOptions, catalog: &Catalog) -> Result<Rate, Error> {
    let region = options.region.as_ref().or(options.default_region.as_ref());
    let (platform, name) = if region.is_some_and(|region| Cloud::Aws.is_region(region)) {
        ("aws-batch", "m6i.2xlarge")
    } else {
        ("gcp-batch", "n2-standard-8")
    };
    let site = SiteCommands::disabled();
    let rate = || {
        let list_machines = platform::named(platform)?.machine_lister()?;
        let prices = list_machines(Tariff::OnDemand, Context::new(options, catalog, &site)).prices;
        let mut rate = Rate::from_machine(prices.offered().find(|machine| machine.name == name)?)?;
        for machine in prices.offered() {
            rate.add_machine(machine);
        }
        Some(rate)
    };
    rate().ok_or(Error::NoPrice(name))
}

/// Advises on the job files that go into the report, of which there may be none. It refuses an
/// `output` that is one of the jobs, since a job that was found in a folder is an input too.
pub(crate) fn advise_on_jobs(
    options: &AdviseOptions,
    output: &Path,
    catalog: &mut Catalog,
    history: &History,
) -> Result<Vec<Report>, Error> {
    let jobs = verify::read_jobs(options, catalog, history)?;
    let paths: Vec<_> = jobs.iter().map(|job| PathBuf::from(&job.file)).collect();
    refuse_overwriting(&paths, output)?;
    Ok(jobs)
}

/// Reports on every recorded workload and on every workload of `jobs`, the most wasteful first.
///
/// Only one workload's runs are in memory at a time, so `draw` has to turn them into whatever is
/// shown of them. It gets the runs, newest first, and then the typical and the worst run with their
/// timelines.
pub(crate) fn by_workload<'a, T>(
    jobs: &'a [Report],
    scope: Option<&str>,
    goal: Goal,
    rate: &Rate,
    history: &History,
    draw: impl Fn(&WorkloadReport<'a>, &[Profile], &[Option<Profile>; 2]) -> T,
) -> Result<Vec<(WorkloadReport<'a>, T)>, Error> {
    let mut jobs_by_workload = BTreeMap::<Workload, Vec<&Report>>::new();
    for workload in runs::stored_workloads(history, scope, None)? {
        jobs_by_workload.entry(workload).or_default();
    }
    for job in jobs {
        if let Some(workload) = &job.workload {
            jobs_by_workload
                .entry(workload.clone())
                .or_default()
                .push(job);
        }
    }

    let progress =
        ProgressBar::new(jobs_by_workload.len() as u64).with_finish(ProgressFinish::AndClear);
    let mut reports = history.read_or_empty(|store| {
        let (mut reports, mut peers) = (Vec::new(), store.map(PeerFinder::new));
        for (workload, jobs) in jobs_by_workload.into_iter().progress_with(progress) {
            let mut runs = Vec::new();
            let mut examples = [None, None];
            if let Some(store) = store {
                let main_part = jobs.iter().find_map(|job| job.main_part.as_ref());
                runs = runs::for_job(store, &workload, main_part)?;
                for (example, run) in examples.iter_mut().zip(typical_and_worst(&runs)) {
                    if let Some(run) = run {
                        *example = store.profile(&run.id)?;
                    }
                }
            }
            let mut goal = goal;
            if let Some(peers) = &mut peers {
                goal.peers = peers.peers_of(&workload)?;
            }
            let spending = spending(&runs, jobs.first().copied(), goal, rate);
            let change = spending.change.clone();
            let report = WorkloadReport {
                verification: verify::with_jobs(&workload, &runs, change, &jobs, Some(rate)),
                workload,
                spending,
                jobs,
            };
            let drawn = draw(&report, &runs, &examples);
            reports.push((report, drawn));
        }
        Ok(reports)
    })?;
    reports.sort_by(|(a, _), (b, _)| {
        b.spending
            .totals
            .waste()
            .total_cmp(&a.spending.totals.waste())
    });
    Ok(reports)
}

/// A workload that has a job file is sized as that file was. Any other is sized for a job as large
/// as its largest so far.
pub(super) fn spending(
    runs: &[Profile],
    job: Option<&Report>,
    goal: Goal,
    rate: &Rate,
) -> Spending {
    let Some(job) = job else {
        let goal = Goal {
            tasks: tasks_in_largest_job(runs),
            ..goal
        };
        let sizing = Sizing::from_runs(runs, &[platform::safest_measure(runs)], goal);
        return Spending::new(runs, sizing, None, rate);
    };
    let plans = job.current.as_ref().map(|current| JobPlans {
        current,
        advised: job.changed_plan(),
    });
    Spending::new(runs, job.sizing.clone(), plans, rate)
}
