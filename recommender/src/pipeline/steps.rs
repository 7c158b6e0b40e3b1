//! Loading the runs of a pipeline's steps, for the commands that write a workflow engine's
//! settings.

use std::{cmp::Reverse, collections::BTreeMap, convert::Infallible, path::PathBuf};

use snugfit_engine::{
    advice::NearMisses,
    catalog::Tariff,
    sizing::{Goal, PEER_RUNS, ScopeSummary},
};
use snugfit_proto::{
    Bytes, Name, Profile, ProfileId, Workload, WorkloadSummary, workflow_engine::WorkflowEngine,
};

use super::{error::Error, runs};
use crate::{
    history::History,
    platform::{self, Context, PLATFORMS, PlacementOptions, SiteCommands},
    prices::Catalog,
};

/// The runs of each workload, newest first.
type RunsByWorkload = BTreeMap<Workload, Vec<Profile>>;

pub(super) struct StepRuns {
    workloads: RunsByWorkload,
    /// The number of lines in the files that could not be read.
    pub(super) bad_lines: usize,
}

impl StepRuns {
    /// Loads the runs in `paths` or, if there are none, those in the store. If some of them are the
    /// engine's, only those count, and another engine's never do.
    pub(super) fn load(
        engine: WorkflowEngine,
        paths: &[PathBuf],
        scope: Option<&str>,
        history: &History,
    ) -> Result<Self, Error> {
        let (mut workloads, bad_lines) = if paths.is_empty() {
            (stored_runs(scope, history)?, 0)
        } else {
            traced_runs(paths, scope)?
        };
        let is_step = |runs: &[Profile]| {
            runs.iter()
                .any(|run| run.platform.as_str() == engine.platform())
        };
        if workloads.values().any(|runs| is_step(runs)) {
            workloads.retain(|_, runs| is_step(runs));
        } else {
            workloads.retain(|_, runs| !runs.iter().any(platform::is_engine_task));
        }
        // An agent gives a task whose step it could not learn a workload of its own.
        let unnamed = format!("{}-task/", engine.platform());
        workloads.retain(|workload, _| !workload.name.as_str().starts_with(&unnamed));
        let mut scopes = workloads.keys().map(|workload| &workload.scope);
        if let Some(first) = scopes.next()
            && scopes.any(|other| other != first)
        {
            return Err(Error::SeveralScopes);
        }
        Ok(Self {
            workloads,
            bad_lines,
        })
    }

    /// Calls `plan` with the name, the runs and the goal of each step.
    pub(super) fn plan<T>(&self, goal: Goal, plan: impl Fn(Name, &[Profile], Goal) -> T) -> Vec<T> {
        let scope = summarize(&self.workloads);
        let plan_step = |(workload, runs): (&Workload, &Vec<Profile>)| {
            let peers = scope.peers_of(workload);
            plan(workload.name.clone(), runs, Goal { peers, ..goal })
        };
        self.workloads.iter().map(plan_step).collect()
    }
}

/// The steps of a pipeline are each other's peers.
fn summarize(workloads: &RunsByWorkload) -> ScopeSummary {
    let mut summaries = Vec::new();
    for (workload, runs) in workloads {
        let mut summary = WorkloadSummary {
            workload: workload.clone(),
            ..WorkloadSummary::default()
        };
        runs.iter().for_each(|run| summary.add(run));
        summaries.push(summary);
    }
    let newest_runs = |workload: &Workload| {
        let runs = workloads[workload].iter().take(PEER_RUNS);
        Ok::<_, Infallible>(runs.cloned().collect())
    };
    let Ok(scope) = ScopeSummary::new(summaries, newest_runs);
    scope
}

fn stored_runs(scope: Option<&str>, history: &History) -> Result<RunsByWorkload, Error> {
    let workloads = runs::stored_workloads(history, scope, None)?;
    let by_workload = history.read(|store| {
        let mut by_workload = RunsByWorkload::new();
        for workload in workloads {
            let runs = runs::for_sizing(store, &workload)?;
            by_workload.insert(workload, runs);
        }
        Ok(by_workload)
    })?;
    Ok(by_workload)
}

/// Also returns the number of bad lines. A resumed pipeline repeats the rows of its cached tasks,
/// so rows are merged by id, as the store would merge them.
fn traced_runs(traces: &[PathBuf], scope: Option<&str>) -> Result<(RunsByWorkload, usize), Error> {
    let mut by_id = BTreeMap::<ProfileId, Profile>::new();
    let bad_lines = runs::read_files(traces, scope, |run| {
        let merged = match by_id.remove(&run.id) {
            Some(earlier) => run.merge(earlier),
            None => run,
        };
        by_id.insert(merged.id.clone(), merged);
    })?;
    let mut by_workload = RunsByWorkload::new();
    for run in by_id.into_values().rev() {
        by_workload
            .entry(run.workload.clone())
            .or_default()
            .push(run);
    }
    for runs in by_workload.values_mut() {
        runs.sort_by_key(|run| Reverse(run.started_at));
    }
    Ok((by_workload, bad_lines))
}

/// A config does not know its executor, so it avoids the sizes that just miss a common machine on
/// any platform. The common machines are the predefined ones whose memory is a power of two.
pub(super) fn near_misses(catalog: &Catalog) -> NearMisses {
    let (options, site) = (PlacementOptions::default(), SiteCommands::disabled());
    let context = Context::new(&options, catalog, &site);
    let mut least_usable = BTreeMap::<Bytes, Bytes>::new();
    for list_machines in PLATFORMS
        .iter()
        .filter_map(|platform| platform.machine_lister())
    {
        for machine in list_machines(Tariff::OnDemand, context).candidates.machines {
            if machine.memory().0.is_power_of_two() && !machine.is_custom {
                let least = least_usable
                    .entry(machine.memory())
                    .or_insert(machine.usable);
                *least = machine.usable.min(*least);
            }
        }
    }
    NearMisses::new(least_usable)
}
