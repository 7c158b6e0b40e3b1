//! `recommend nextflow`.

use std::{cmp::Reverse, collections::BTreeMap};

use snugfit_proto::{Profile, ProfileId, Workload};

use super::{Exit, Failure, args::NextflowArgs, catalog, histories};
use crate::{
    document::file,
    history::{self, History},
    import::NEXTFLOW,
    nextflow::{Gaps, Process},
    render,
    sizing::RUNS_CONSIDERED,
};

pub(super) fn run(
    args: &NextflowArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    histories::refuse_overwriting(&args.traces, args.output.as_deref())?;
    let (mut workloads, exit) = runs(args, scope, history)?;
    let is_nextflows = |runs: &[Profile]| runs.iter().any(|run| run.platform.as_str() == NEXTFLOW);
    if workloads.values().any(|runs| is_nextflows(runs)) {
        workloads.retain(|_, runs| is_nextflows(runs));
    }
    if workloads.keys().any(|own| {
        workloads
            .keys()
            .next()
            .is_some_and(|first| first.scope != own.scope)
    }) {
        return Err(Failure::Usage(
            "the runs are of several scopes; choose one with --scope".into(),
        ));
    }
    let (gaps, mut processes) = (Gaps::of(&catalog::load()?), Vec::new());
    for (workload, runs) in workloads {
        match Process::of(workload.name.clone(), &runs, args.policy, &gaps) {
            Some(process) => processes.push(process),
            None => render::say(format_args!(
                "{workload} is left as it is, since its runs give only lower bounds; `memory` in trace.fields may help"
            )),
        }
    }
    if processes.is_empty() {
        render::say(
            "no process can be sized; give a trace of `nextflow run -with-trace`, or import one",
        );
        return Ok(exit.max(Exit::NoAdvice));
    }
    let config = render::nextflow::config(&processes, args.policy);
    match &args.output {
        None => render::print(&config)?,
        Some(path) => {
            file::write(path, &config).map_err(|error| {
                Failure::Usage(format!("cannot write {}: {error}", path.display()))
            })?;
            render::print(&format!(
                "Wrote {}. Processes sized: {}.\n",
                path.display(),
                processes.len()
            ))?;
        }
    }
    Ok(exit)
}

/// Each workload's, newest first.
type Runs = BTreeMap<Workload, Vec<Profile>>;

fn runs(
    args: &NextflowArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<(Runs, Exit), Failure> {
    if args.traces.is_empty() {
        let stored = histories::stored_workloads(history, scope, None)?;
        let runs = history.read(|store| {
            let runs = |workload| {
                history::runs(store, &workload, RUNS_CONSIDERED).map(|runs| (workload, runs))
            };
            stored.into_iter().map(runs).collect()
        })?;
        return Ok((runs, Exit::Done));
    }
    let mut tasks = BTreeMap::<ProfileId, Profile>::new();
    let exit = histories::from_files(&args.traces, scope, |run| {
        let merged = tasks.remove(&run.id).into_iter().fold(run, Profile::merge);
        tasks.insert(merged.id.clone(), merged);
    })?;
    let mut workloads = Runs::new();
    for run in tasks.into_values().rev() {
        workloads.entry(run.workload.clone()).or_default().push(run);
    }
    workloads
        .values_mut()
        .for_each(|runs| runs.sort_by_key(|run| Reverse(run.started_at)));
    Ok((workloads, exit))
}
