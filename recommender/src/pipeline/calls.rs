//! The runs of a workflow's task, which are recorded under the names of its calls.

use std::cmp::Reverse;

use snugfit_engine::{
    finding::{Code, Finding},
    sizing::is_complete,
};
use snugfit_proto::{Profile, Store, StoreError, Workload, workflow_engine::WorkflowEngine};

use super::runs;
use crate::{
    history,
    platform::{self, Call},
};

pub(super) struct CallRuns {
    /// The first of the workloads that have runs.
    pub(super) workload: Option<Workload>,
    /// The runs of all the calls, newest first.
    pub(super) runs: Vec<Profile>,
    /// Whether some call has no run that shows its whole need, although others have.
    pub(super) has_unmeasured_call: bool,
    pub(super) warning: Option<Finding>,
}

impl CallRuns {
    /// Loads the runs of the `calls` of a `task` from the first of the `scopes` that has any.
    pub(super) fn load(
        store: &dyn Store,
        task: &str,
        calls: &[Call],
        scopes: &[Option<&str>],
    ) -> Result<Self, StoreError> {
        let is_guess = calls.is_empty();
        let guessed = if is_guess {
            calls_named_after(store, task)?
        } else {
            Vec::new()
        };
        let (mut workload, mut all_runs, mut unmeasured) = (None, Vec::new(), Vec::new());
        for &scope in scopes {
            unmeasured.clear();
            for call in calls.iter().chain(&guessed) {
                let count = all_runs.len();
                for name in &call.workloads {
                    let candidate = Workload::named(scope, name);
                    let mut runs = runs::for_sizing(store, &candidate)?;
                    // A step of another engine may have the same name.
                    runs.retain(|run| {
                        !platform::is_engine_task(run)
                            || run.platform.as_str() == WorkflowEngine::Wdl.platform()
                    });
                    if !runs.is_empty() {
                        workload.get_or_insert(candidate);
                    }
                    all_runs.extend(runs);
                }
                if !is_guess && !all_runs[count..].iter().any(is_measured) {
                    unmeasured.push(call.workloads[0].as_str());
                }
            }
            if workload.is_some() {
                break;
            }
        }
        all_runs.sort_by_key(|run| Reverse(run.started_at));
        let has_unmeasured_call = !unmeasured.is_empty() && all_runs.iter().any(is_measured);
        let warning = if has_unmeasured_call {
            let message = format!(
                "no run of {} was measured, so nothing is lowered",
                unmeasured.join(" or ")
            );
            Some(Finding::new(Code::CallsUnknown, message).fix("measure every call of the task"))
        } else if is_guess && workload.is_some() {
            let message =
                "no given file calls this task, so its calls under other names are not seen";
            Some(Finding::new(Code::CallsUnknown, message).fix("give the workflow's file too"))
        } else {
            None
        };
        Ok(Self {
            workload,
            runs: all_runs,
            has_unmeasured_call,
            warning,
        })
    }
}

fn is_measured(run: &Profile) -> bool {
    is_complete(run) && run.memory.peak.is_some()
}

/// Returns a call for each recorded name of the form `TASK` or `WORKFLOW.TASK`.
fn calls_named_after(store: &dyn Store, task: &str) -> Result<Vec<Call>, StoreError> {
    let mut names = Vec::new();
    for summary in history::workloads(store)? {
        let name = summary.workload.name.to_string();
        if name.rsplit('.').next() == Some(task) && !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(vec![Call { workloads: names }])
}
