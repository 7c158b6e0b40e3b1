//! The use case of `recommend forget`: remove a workload's runs.

use std::path::Path;

use jiff::Timestamp;
use snugfit_proto::{Workload, WorkloadSummary};

use super::error::Error;
use crate::history::{self, History};

/// A run without a date is stored as starting on 1970-01-01, so `--before 1970-01-02` removes
/// exactly those runs.
const END_OF_UNDATED_RUNS: Timestamp = Timestamp::constant(86_400, 0);

/// The outcome of forgetting a workload's runs.
pub(crate) struct Forgotten {
    pub(crate) workload: Workload,
    pub(crate) removed_runs: u64,
    pub(crate) kept_runs: u64,
}

/// Removes the runs of the workload that has this name, or only those that started `before` a time.
pub(crate) fn forget(
    name: &str,
    before: Option<Timestamp>,
    scope: Option<&str>,
    history: &History,
) -> Result<Forgotten, Error> {
    let known = history.read(history::workloads)?;
    let Some(summary) = find_workload(&known, scope, name) else {
        return Err(Error::workload_not_recorded(scope, name, &known));
    };
    if let Some(before) = before
        && before.as_second() > END_OF_UNDATED_RUNS.as_second()
        && has_undated_runs(&summary.workload, history)?
    {
        return Err(Error::UndatedRuns);
    }
    let removed_runs = history.forget(&summary.workload, before)?;
    Ok(Forgotten {
        workload: summary.workload.clone(),
        removed_runs,
        kept_runs: summary.runs.saturating_sub(removed_runs),
    })
}

/// Looks for the name in the given scope. Without a scope, it looks among the workloads that have
/// none, then in the working folder's scope, and then in the user's. Unlike `show`, it never picks
/// another person's workload just because no other has the name, since removal cannot be undone.
fn find_workload<'a>(
    known: &'a [WorkloadSummary],
    scope: Option<&str>,
    name: &str,
) -> Option<&'a WorkloadSummary> {
    let user = history::user_name();
    let candidates = [
        Workload::named(scope, name),
        Workload::guessed(scope, name, Path::new(".")),
        Workload::named(scope.or(user.as_deref()), name),
    ];
    candidates
        .iter()
        .find_map(|candidate| known.iter().find(|summary| summary.workload == *candidate))
}

fn has_undated_runs(workload: &Workload, history: &History) -> Result<bool, Error> {
    let runs = history.read(|store| history::runs(store, workload, usize::MAX))?;
    Ok(runs
        .last()
        .is_some_and(|oldest| oldest.started_at == Timestamp::UNIX_EPOCH))
}
