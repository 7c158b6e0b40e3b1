//! `recommend backtest`.

use std::{collections::BTreeMap, io, path::Path};

use snugfit_proto::Workload;

use super::{
    Exit, Failure,
    args::{BacktestArgs, Format},
    histories,
};
use crate::{
    backtest::{Backtest, Task},
    history::{self, History},
    render::{self, backtest::Decisions},
};

pub(super) fn run(
    args: &BacktestArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    histories::refuse_overwriting(&args.traces, args.decisions.as_deref())?;
    let (mut workloads, name) = (
        BTreeMap::<Workload, Vec<Task>>::new(),
        args.workload.as_deref(),
    );
    let exit = histories::from_files(&args.traces, scope, |run| {
        if history::is_meant(&run.workload, scope, name) {
            let task = Task::from(&run);
            workloads.entry(run.workload).or_default().push(task);
        }
    })?;
    if args.traces.is_empty() {
        let stored = histories::stored_workloads(history, scope, name)?;
        workloads = history.read(|store| {
            let tasks = |workload| {
                let runs = history::runs(store, &workload, usize::MAX)?;
                Ok((workload, runs.iter().rev().map(Task::from).collect()))
            };
            stored.into_iter().map(tasks).collect()
        })?;
    }
    let mut backtest = Backtest::new(args.policy.unwrap_or_default());
    replay(&mut backtest, workloads, args).map_err(|error| {
        let path = args.decisions.as_deref().unwrap_or(Path::new(""));
        Failure::Usage(format!("cannot write {}: {error}", path.display()))
    })?;
    if backtest.ours.tasks == 0 {
        render::say(
            "nothing to score: no task that succeeded follows an ended one of its workload",
        );
        return Ok(exit.max(Exit::NoAdvice));
    }
    render::print(&match args.format {
        Format::Text => render::backtest::text(&backtest),
        Format::Json => render::backtest::json(&backtest),
    })?;
    Ok(exit)
}

fn replay(
    backtest: &mut Backtest,
    workloads: BTreeMap<Workload, Vec<Task>>,
    args: &BacktestArgs,
) -> io::Result<()> {
    let mut decisions = args
        .decisions
        .as_deref()
        .map(Decisions::create)
        .transpose()?;
    let progress =
        indicatif::ProgressBar::new(workloads.values().map(|tasks| tasks.len() as u64).sum());
    for (workload, tasks) in workloads {
        backtest.replay(tasks, |task, attempts| {
            progress.inc(1);
            decisions
                .as_mut()
                .map_or(Ok(()), |file| file.add(&workload, task, attempts))
        })?;
    }
    progress.finish_and_clear();
    decisions.map_or(Ok(()), Decisions::finish)
}
