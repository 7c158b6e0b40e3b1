//! Matching a workflow engine's records with the profiles that agents made of the same tasks, so
//! that each task counts once.

use std::{collections::BTreeMap, time::Duration};

use snugfit_proto::{Outcome, Profile, ShortName, Source, Store, StoreError, Workload};

use crate::history;

/// An engine notices the start and the end of a remote task this much later at most.
const MAX_DELAY: Duration = Duration::from_secs(60);
/// A record is compared with this many runs on each side of its end.
const NEIGHBOURS: usize = 16;

/// Gives each record the id of the agent's profile of its task, if there is one, so that the store
/// merges the two. On a cluster, the agents' profiles are in the scope of the `user`.
pub(super) fn match_with_agents(
    store: &dyn Store,
    records: &mut [Profile],
    user: Option<&str>,
) -> Result<(), StoreError> {
    let mut by_workload = BTreeMap::<Workload, Vec<&mut Profile>>::new();
    for record in records {
        by_workload
            .entry(record.workload.clone())
            .or_default()
            .push(record);
    }
    let in_scope = |scope, workload: &Workload| Workload::named(scope, workload.name.as_str());
    // All steps go to one scope, including those that no agent has seen.
    let mut is_on_cluster = false;
    for (workload, records) in by_workload.iter().filter(|_| user.is_some()) {
        let newest = history::runs(store, &in_scope(user, workload), NEIGHBOURS)?;
        is_on_cluster |= newest.iter().any(|run| run.platform == records[0].platform);
    }
    for (mut workload, mut records) in by_workload {
        if is_on_cluster {
            workload = in_scope(user, &workload);
        }
        let mut measured = history::runs(store, &workload, usize::MAX)?;
        measured.retain(|run| run.source != Source::Import);
        measured.sort_by_key(Profile::ended_at);
        for (record, run) in best_pairs(&records, &measured) {
            let (record, run) = (&mut *records[record], &measured[run]);
            // A store keeps two reports apart if these facts disagree.
            (record.id, record.started_at) = (run.id.clone(), run.started_at);
            (record.job_id, record.task_id) = (run.job_id.clone(), run.task_id.clone());
        }
        for record in records {
            record.workload = workload.clone();
        }
    }
    Ok(())
}

/// Pairs the index of a record with that of a run, starting with those whose ends are the nearest.
/// The runs are in the order of their ends.
fn best_pairs(records: &[&mut Profile], runs: &[Profile]) -> Vec<(usize, usize)> {
    let mut by_task = BTreeMap::<Option<&ShortName>, Vec<usize>>::new();
    for (index, run) in runs.iter().enumerate() {
        by_task.entry(None).or_default().push(index);
        if run.task_id.is_some() {
            by_task.entry(run.task_id.as_ref()).or_default().push(index);
        }
    }
    let mut candidates = Vec::new();
    for (index, record) in records.iter().enumerate() {
        let same_task = by_task
            .get(&record.task_id.as_ref())
            .map_or(&[][..], Vec::as_slice);
        let middle = same_task.partition_point(|&run| runs[run].ended_at() < record.ended_at());
        let near = same_task[middle.saturating_sub(NEIGHBOURS)..]
            .iter()
            .take(2 * NEIGHBOURS);
        for &run in near.filter(|&&run| may_be_same_attempt(record, &runs[run])) {
            let gap = runs[run].ended_at().duration_since(record.ended_at()).abs();
            candidates.push((gap, index, run));
        }
    }
    candidates.sort_unstable();
    let (mut has_run, mut has_record) = (vec![false; records.len()], vec![false; runs.len()]);
    let mut pairs = Vec::new();
    for (_, record, run) in candidates {
        if !has_run[record] && !has_record[run] {
            (has_run[record], has_record[run]) = (true, true);
            pairs.push((record, run));
        }
    }
    pairs
}

fn may_be_same_attempt(record: &Profile, run: &Profile) -> bool {
    let starts_before = |a: &Profile, b: &Profile| {
        let gap = a.started_at.duration_since(b.ended_at());
        gap.is_negative() || gap.unsigned_abs() <= MAX_DELAY
    };
    let has_succeeded = |run: &Profile| run.outcome == Outcome::Succeeded;
    let is_outcome_known = has_succeeded(run) || run.exit_code.is_some();
    record.platform == run.platform
        && (!is_outcome_known || has_succeeded(run) == has_succeeded(record))
        && starts_before(record, run)
        && starts_before(run, record)
}
