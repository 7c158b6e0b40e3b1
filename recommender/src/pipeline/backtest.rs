//! The use case of `recommend backtest`: load past tasks and replay them.

use std::{collections::BTreeMap, path::PathBuf};

use snugfit_engine::{
    evaluate::{Backtest, Task, TaskAdvice, introduce_peers},
    sizing::Goal,
};
use snugfit_proto::{Name, Profile, Workload};

use super::{error::Error, runs};
use crate::{
    history::{self, History},
    progress,
};

/// The tasks to replay.
#[derive(Default)]
pub(crate) struct PastTasks {
    /// The tasks of each workload, oldest first.
    by_workload: BTreeMap<Workload, Vec<Task>>,
    /// The number of lines in the traces that could not be read.
    pub(crate) bad_lines: usize,
}

impl PastTasks {
    /// Loads the tasks in `traces` or, if there are none, those in the store. Only workloads with
    /// the given scope and name are kept, where `None` matches any.
    pub(crate) fn load(
        traces: &[PathBuf],
        scope: Option<&str>,
        name: Option<&str>,
        history: &History,
    ) -> Result<Self, Error> {
        let mut by_workload = BTreeMap::<Workload, Vec<Task>>::new();
        let mut rows = 0..;
        let mut task_from = |run: &Profile| Task::new(run, rows.next().unwrap_or_default());
        // The workloads with other names are loaded too, because they are the peers.
        let bad_lines = runs::read_files(traces, scope, |run| {
            if history::matches(&run.workload, scope, None) {
                let task = task_from(&run);
                by_workload.entry(run.workload).or_default().push(task);
            }
        })?;
        if traces.is_empty() {
            let workloads = runs::stored_workloads(history, scope, None)?;
            history.read(|store| {
                for workload in workloads {
                    let runs = runs::newest(store, &workload, usize::MAX)?;
                    by_workload.insert(workload, runs.iter().rev().map(&mut task_from).collect());
                }
                Ok(())
            })?;
        }
        let mut by_scope = BTreeMap::<&Name, Vec<_>>::new();
        for (workload, tasks) in &mut by_workload {
            by_scope.entry(&workload.scope).or_default().push(tasks);
        }
        by_scope
            .values_mut()
            .for_each(|workloads| introduce_peers(workloads));
        by_workload.retain(|workload, _| history::matches(workload, scope, name));
        Ok(Self {
            by_workload,
            bad_lines,
        })
    }

    /// Replays every workload, and gives each task's advice to `on_decision`.
    pub(crate) fn replay<E>(
        self,
        goal: Goal,
        mut on_decision: impl FnMut(&Workload, &Task, &TaskAdvice) -> Result<(), E>,
    ) -> Result<Backtest, E> {
        let mut backtest = Backtest::new(goal);
        let progress = progress::bar(self.by_workload.values().map(Vec::len).sum());
        for (workload, tasks) in self.by_workload {
            backtest.replay(tasks, |task, advice| {
                progress.inc(1);
                on_decision(&workload, task, advice)
            })?;
        }
        Ok(backtest)
    }
}
