//! The use case of `recommend nextflow`: plan the attempts of each process of a pipeline.

use std::{cmp::Reverse, collections::BTreeMap, convert::Infallible, path::PathBuf};

use snugfit_engine::{
    advice::{NearMisses, RetryPlan},
    catalog::Tariff,
    resource::Measure,
    sizing::{Goal, PEER_RUNS, Policy, ScopeSummary, Sizing, tasks_in_largest_job},
};
use snugfit_proto::{Bytes, Name, Profile, ProfileId, Workload, WorkloadSummary};

use super::{error::Error, runs};
use crate::{
    history::History,
    platform::{
        Context, PLATFORMS, PlacementOptions, Platform, SiteCommands,
        nextflow::{Nextflow, Process},
    },
    prices::Catalog,
    terminal,
};

/// The runs of each workload, newest first.
type RunsByWorkload = BTreeMap<Workload, Vec<Profile>>;

pub(crate) struct PipelinePlan {
    pub(crate) processes: Vec<Process>,
    /// The number of lines in the traces that could not be read.
    pub(crate) bad_lines: usize,
}

/// Plans the processes in `traces` or, if there are none, those in the store.
pub(crate) fn plan(
    traces: &[PathBuf],
    scope: Option<&str>,
    policy: Policy,
    catalog: &Catalog,
    history: &History,
) -> Result<PipelinePlan, Error> {
    let (mut workloads, bad_lines) = if traces.is_empty() {
        (stored_runs(scope, history)?, 0)
    } else {
        traced_runs(traces, scope)?
    };
    let is_process = |runs: &[Profile]| {
        runs.iter()
            .any(|run| run.platform.as_str() == Nextflow.name())
    };
    if workloads.values().any(|runs| is_process(runs)) {
        workloads.retain(|_, runs| is_process(runs));
    }
    let mut scopes = workloads.keys().map(|workload| &workload.scope);
    if let Some(first) = scopes.next()
        && scopes.any(|other| other != first)
    {
        return Err(Error::SeveralScopes);
    }

    let near_misses = near_misses(catalog);
    let mut processes = Vec::new();
    let scope = summarize(&workloads);
    for (workload, runs) in workloads {
        let goal = Goal {
            policy,
            peers: scope.peers_of(&workload),
            ..Goal::default()
        };
        match plan_process(workload.name.clone(), &runs, goal, &near_misses) {
            Some(process) => processes.push(process),
            None => terminal::print_to_stderr(format_args!(
                "{workload} is left as it is, since its runs give only lower bounds; `memory` in \
                 trace.fields may help"
            )),
        }
    }
    Ok(PipelinePlan {
        processes,
        bad_lines,
    })
}

/// The next run of the pipeline is taken to start as many tasks of the process as its largest run
/// did.
pub(super) fn plan_process(
    name: Name,
    runs: &[Profile],
    goal: Goal,
    near_misses: &NearMisses,
) -> Option<Process> {
    let goal = Goal {
        tasks: tasks_in_largest_job(runs),
        ..goal
    };
    let sizing = Sizing::from_runs(runs, &[Measure::Need], goal);
    let memory = sizing.memory()?;
    let plan = RetryPlan::new(runs, &sizing, near_misses)?;
    let first_attempt = plan.attempts.first().copied();
    Some(Process {
        name,
        plan,
        successes: sizing.summary.succeeded,
        peak: memory.peak,
        confidence: sizing.confidence(first_attempt)?,
        risk: sizing.risk(first_attempt),
        formula: memory.formula,
    })
}

/// The processes of a pipeline are each other's peers.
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
fn near_misses(catalog: &Catalog) -> NearMisses {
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
