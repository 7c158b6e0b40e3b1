//! This module runs `recommend backtest`.

use std::{convert::Infallible, io, path::Path};

use snugfit_engine::{
    evaluate::Backtest,
    sizing::{Goal, Policy},
};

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
    let goal = Goal {
        policy: args.policy.unwrap_or_default(),
        risk: args.risk,
        ..Goal::default()
    };
    if goal.risk.is_some() && goal.policy == Policy::Thrifty {
        return Err(Failure::RiskWithThrifty);
    }
    let backtest = match &args.decisions {
        Some(path) => {
            replay_into(path, tasks, goal).map_err(|source| pipeline::Error::CannotWrite {
                path: path.clone(),
                source: source.into(),
            })?
        }
        None => {
            let Ok(backtest) = tasks.replay(goal, |_, _, _| Ok::<_, Infallible>(()));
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

/// Replays the tasks, and writes each one's advice to a CSV file.
fn replay_into(path: &Path, tasks: PastTasks, goal: Goal) -> io::Result<Backtest> {
    let mut decisions = DecisionsCsv::create(path)?;
    let backtest = tasks.replay(goal, |workload, task, advice| {
        decisions.add(workload, task, advice)
    })?;
    decisions.finish()?;
    Ok(backtest)
}
