//! Matching a workflow engine's records with the profiles that agents made of the same tasks, so
//! that each task counts once.

use std::{collections::BTreeMap, time::Duration};

use snugfit_proto::{Profile, RUNS_CONSIDERED, Source, Store, StoreError, Workload};

use crate::history;

/// An engine notices the start and the end of a remote task this much later at most.
const MAX_DELAY: Duration = Duration::from_secs(60);

/// Gives each record the id of the agent's profile of its task, if there is one, so that the store
/// merges the two. On a cluster, the agent's profile is in the scope of the `user`.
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
    for (mut workload, records) in by_workload {
        let mut measured = measured_runs(store, &workload)?;
        if measured.is_empty() && user.is_some() {
            let of_user = Workload::named(user, workload.name.as_str());
            measured = measured_runs(store, &of_user)?;
            if !measured.is_empty() {
                workload = of_user;
            }
        }
        for record in records {
            record.workload = workload.clone();
            let candidates = measured.iter().enumerate();
            let nearest = candidates
                .filter(|(_, run)| may_be_same_task(record, run))
                .min_by_key(|(_, run)| run.ended_at().duration_since(record.ended_at()).abs());
            if let Some((index, _)) = nearest {
                let run = measured.swap_remove(index);
                // A store keeps two reports apart if these facts disagree.
                (record.id, record.started_at) = (run.id, run.started_at);
                (record.job_id, record.task_id) = (run.job_id, run.task_id);
            }
        }
    }
    Ok(())
}

fn measured_runs(store: &dyn Store, workload: &Workload) -> Result<Vec<Profile>, StoreError> {
    let mut runs = history::runs(store, workload, RUNS_CONSIDERED)?;
    runs.retain(|run| run.source != Source::Import);
    Ok(runs)
}

fn may_be_same_task(record: &Profile, run: &Profile) -> bool {
    let starts_before = |a: &Profile, b: &Profile| {
        let gap = a.started_at.duration_since(b.ended_at());
        gap.is_negative() || gap.unsigned_abs() <= MAX_DELAY
    };
    (record.task_id.is_none() || record.task_id == run.task_id)
        && record.platform == run.platform
        && starts_before(record, run)
        && starts_before(run, record)
}
