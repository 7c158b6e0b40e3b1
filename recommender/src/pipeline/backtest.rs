//! The use case of `recommend backtest`: load past tasks and replay them.

use std::{collections::BTreeMap, path::PathBuf};

use indicatif::ProgressBar;
use snugfit_engine::{
    evaluate::{Backtest, Task},
    sizing::Policy,
};
use snugfit_proto::{Bytes, Workload};

use super::{error::Error, runs};
use crate::history::{self, History};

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
        let bad_lines = runs::read_files(traces, scope, |run| {
            if history::matches(&run.workload, scope, name) {
                let task = Task::from(&run);
                by_workload.entry(run.workload).or_default().push(task);
            }
        })?;
        if traces.is_empty() {
            let workloads = runs::stored_workloads(history, scope, name)?;
            history.read(|store| {
                for workload in workloads {
                    let runs = runs::newest(store, &workload, usize::MAX)?;
                    by_workload.insert(workload, runs.iter().rev().map(Task::from).collect());
                }
                Ok(())
            })?;
        }
        Ok(Self {
            by_workload,
            bad_lines,
        })
    }

    /// Replays every workload, and gives each task's attempts to `on_decision`.
    pub(crate) fn replay<E>(
        self,
        policy: Policy,
        mut on_decision: impl FnMut(&Workload, &Task, &[Bytes]) -> Result<(), E>,
    ) -> Result<Backtest, E> {
        let mut backtest = Backtest::new(policy);
        let progress = ProgressBar::new(
            self.by_workload
                .values()
                .map(|tasks| tasks.len() as u64)
                .sum(),
        );
        for (workload, tasks) in self.by_workload {
            backtest.replay(tasks, |task, attempts| {
                progress.inc(1);
                on_decision(&workload, task, attempts)
            })?;
        }
        progress.finish_and_clear();
        Ok(backtest)
    }
}
