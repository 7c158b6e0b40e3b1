//! This module runs `recommend backtest`.

use std::{convert::Infallible, io, path::Path};

use snugfit_engine::{evaluate::Backtest, sizing::Policy};

use super::{
    args::{BacktestArgs, Format},
    exit::Exit,
    failure::Failure,
};
use crate::{
    history::History,
    pipeline::{self, backtest::PastTasks},
    render::{self, backtest::DecisionsCsv},
    terminal,
};

pub(super) fn run(
    args: &BacktestArgs,
    scope: Option<&str>,
    history: &History,
) -> Result<Exit, Failure> {
    if let Some(decisions) = &args.decisions {
        pipeline::refuse_overwriting(&args.traces, decisions)?;
    }
    let tasks = PastTasks::load(&args.traces, scope, args.workload.as_deref(), history)?;
    let exit = Exit::for_bad_lines(tasks.bad_lines);
    let policy = args.policy.unwrap_or_default();
    let backtest = match &args.decisions {
        Some(path) => {
            replay_into(path, tasks, policy).map_err(|source| pipeline::Error::CannotWrite {
                path: path.clone(),
                source: source.into(),
            })?
        }
        None => {
            let Ok(backtest) = tasks.replay(policy, |_, _, _| Ok::<_, Infallible>(()));
            backtest
        }
    };
    if backtest.ours.tasks == 0 {
        terminal::print_to_stderr(
            "nothing to score: no task that succeeded follows an ended one of its workload",
        );
        return Ok(exit.max(Exit::NoAdvice));
    }
    terminal::print(&match args.format {
        Format::Text => render::backtest::text(&backtest),
        Format::Json => render::backtest::json(&backtest),
    })?;
    Ok(exit)
}

/// Replays the tasks, and writes each one's attempts to a CSV file.
fn replay_into(path: &Path, tasks: PastTasks, policy: Policy) -> io::Result<Backtest> {
    let mut decisions = DecisionsCsv::create(path)?;
    let backtest = tasks.replay(policy, |workload, task, attempts| {
        decisions.add(workload, task, attempts)
    })?;
    decisions.finish()?;
    Ok(backtest)
}
