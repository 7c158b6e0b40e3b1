//! The use case of `recommend report`: add up what each workload requested, used and would be
//! advised.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use indicatif::ProgressIterator;
use snugfit_engine::{
    catalog::Tariff,
    evaluate::{
        Breakdown, Comparison, JobPlans, Rate, Spending, TimeSpan, UnitPrices, typical_and_worst,
    },
    sizing::{Goal, Sizing, tasks_in_largest_job},
};
use snugfit_proto::{Profile, RUNS_CONSIDERED, Store, StoreError, Workload};

use super::{
    error::Error, options::AdviseOptions, peers::PeerFinder, runs, verify,
    write::refuse_overwriting,
};
use crate::{
    history::{self, History},
    platform::{self, Context, PlacementOptions, SiteCommands},
    prices::{Catalog, Cloud},
    progress,
    report::{Report, WorkloadReport},
};

/// Returns the rate at which runs are priced when no job file names their machine. Unless the site
/// has its own prices, it is that of a plain machine in the user's region, or else in the cloud of
/// the given `jobs`.
pub(crate) fn default_rate(
    site_prices: Option<UnitPrices>,
    jobs: &[Report],
    options: &PlacementOptions,
    catalog: &Catalog,
) -> Result<Rate, Error> {
    if let Some(prices) = site_prices {
        return Ok(Rate::for_site(prices));
    }
    let region = options.region.as_ref().or(options.default_region.as_ref());
    let has_jobs_of = |platform| jobs.iter().any(|job| job.platform == Some(platform));
    let is_on_aws = match region {
        Some(region) => Cloud::Aws.is_region(region),
        None => has_jobs_of("aws-batch") && !has_jobs_of("gcp-batch"),
    };
    let (platform, name) = if is_on_aws {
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

/// The runs that one page of the report covers.
pub(crate) struct Coverage {
    pub(crate) workloads: BTreeSet<Workload>,
    pub(crate) period: TimeSpan,
    /// The only user whose runs count, if there is one.
    pub(crate) user: Option<String>,
}

impl Coverage {
    /// Covers the runs of all users.
    pub(crate) fn for_all(
        scope: Option<&str>,
        period: TimeSpan,
        history: &History,
    ) -> Result<Self, Error> {
        let mut summaries = history.read(history::workloads)?;
        summaries.retain(|it| {
            history::matches(&it.workload, scope, None) && !period.starts_after(it.last_started_at)
        });
        Ok(Self {
            workloads: summaries
                .into_iter()
                .map(|summary| summary.workload)
                .collect(),
            period,
            user: None,
        })
    }

    /// Divides the runs among their users, and leaves out those that have none.
    pub(crate) fn split_by_user(self, history: &History) -> Result<Vec<Self>, Error> {
        let mut by_user = BTreeMap::<String, BTreeSet<Workload>>::new();
        history.read(|store| {
            for workload in &self.workloads {
                history::for_each_run_in(store, workload, self.period, |run| {
                    if let Some(user) = Breakdown::User.value_of(&run) {
                        by_user
                            .entry(user.into())
                            .or_default()
                            .insert(workload.clone());
                    }
                })?;
            }
            Ok(())
        })?;
        let coverage = |(user, workloads)| Self {
            workloads,
            period: self.period,
            user: Some(user),
        };
        Ok(by_user.into_iter().map(coverage).collect())
    }

    /// Returns the covered runs of a workload, or `None` if they are all of its `newest` ones.
    fn runs(
        &self,
        store: &dyn Store,
        workload: &Workload,
        newest: &[Profile],
    ) -> Result<Option<Vec<Profile>>, StoreError> {
        if self.period.is_all_time() && self.user.is_none() && newest.len() < RUNS_CONSIDERED {
            return Ok(None);
        }
        let mut runs = Vec::new();
        history::for_each_run_in(store, workload, self.period, |run| {
            if self.user.is_none() || Breakdown::User.value_of(&run) == self.user.as_deref() {
                runs.push(run);
            }
        })?;
        Ok(Some(runs))
    }
}

/// Reports on the covered workloads and on those of `jobs`, the most wasteful first. The sums are
/// over the covered runs, and the advice rests on the newest runs, as it does everywhere.
///
/// Only one workload's runs are in memory at a time, so `draw` has to turn them into whatever is
/// shown of them. It gets the runs, newest first, and then the typical and the worst run with their
/// timelines.
pub(crate) fn by_workload<'a, T>(
    jobs: &'a [Report],
    coverage: &Coverage,
    goal: Goal,
    rate: &Rate,
    history: &History,
    draw: impl Fn(&WorkloadReport<'a>, &[Profile], &[Option<Profile>; 2]) -> T,
) -> Result<Vec<(WorkloadReport<'a>, T)>, Error> {
    let mut jobs_by_workload = BTreeMap::<Workload, Vec<&Report>>::new();
    for workload in &coverage.workloads {
        jobs_by_workload.entry(workload.clone()).or_default();
    }
    for job in jobs {
        if let Some(workload) = &job.workload
            && (coverage.user.is_none() || coverage.workloads.contains(workload))
        {
            jobs_by_workload
                .entry(workload.clone())
                .or_default()
                .push(job);
        }
    }

    let progress = progress::bar(jobs_by_workload.len());
    let mut reports = history.read_or_empty(|store| {
        let (mut reports, mut peers) = (Vec::new(), store.map(PeerFinder::new));
        for (workload, jobs) in jobs_by_workload.into_iter().progress_with(progress) {
            let (mut newest, mut covered, mut examples) = (Vec::new(), None, [None, None]);
            if let Some(store) = store {
                let main_part = jobs.iter().find_map(|job| job.main_part.as_ref());
                newest = runs::for_job(store, &workload, main_part)?;
                covered = coverage.runs(store, &workload, &newest)?;
                let chosen = typical_and_worst(covered.as_ref().unwrap_or(&newest));
                for (example, run) in examples.iter_mut().zip(chosen) {
                    if let Some(run) = run {
                        *example = store.profile(&run.id)?;
                    }
                }
            }
            let covered = covered.as_ref().unwrap_or(&newest);
            if covered.is_empty() && jobs.is_empty() {
                continue;
            }
            let mut goal = goal;
            if let Some(peers) = &mut peers {
                goal.peers = peers.peers_of(&workload)?;
            }
            let spending = spending(covered, &newest, jobs.first().copied(), goal, rate);
            let change = spending.change.clone();
            let report = WorkloadReport {
                verification: verify::with_jobs(&workload, &newest, change, &jobs, Some(rate)),
                workload,
                runs: covered.len(),
                spending,
                jobs,
            };
            let drawn = draw(&report, covered, &examples);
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
fn spending(
    covered: &[Profile],
    newest: &[Profile],
    job: Option<&Report>,
    goal: Goal,
    rate: &Rate,
) -> Spending {
    let change = Comparison::from_runs(newest, goal.max_slowdown);
    let Some(job) = job else {
        let goal = Goal {
            tasks: tasks_in_largest_job(newest),
            ..goal
        };
        let sizing = Sizing::from_runs(newest, &[platform::safest_measure(newest)], goal);
        return Spending::new(covered, sizing, change, None, rate);
    };
    let plans = job.current.as_ref().map(|current| JobPlans {
        current,
        advised: job.changed_plan(),
    });
    Spending::new(covered, job.sizing.clone(), change, plans, rate)
}
