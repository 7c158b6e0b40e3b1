//! The effect of a write on the summaries of workloads and of machine types.

use std::collections::{BTreeMap, BTreeSet};

use snugfit_proto::{Bytes, MachineSummary, Profile, ShortName, WorkloadSummary};

use super::changes::{Changes, Contents};

/// Returns the updated summary of each workload that loses or gains a profile. A store must delete a
/// summary that has no runs.
pub(super) fn workload_summaries<C: Contents>(
    store: &mut C,
    changes: &Changes,
) -> Result<Vec<WorkloadSummary>, C::Error> {
    let profiles = changes.removed().chain(&changes.added);
    let affected: BTreeSet<_> = profiles.map(|run| &run.workload).collect();
    let mut summaries = BTreeMap::new();
    for &workload in &affected {
        let empty = WorkloadSummary {
            workload: workload.clone(),
            ..WorkloadSummary::default()
        };
        summaries.insert(workload.clone(), empty);
    }
    for stored in store.summaries(affected.into_iter().collect())? {
        summaries.insert(stored.workload.clone(), stored);
    }
    for run in changes.removed() {
        if let Some(summary) = summaries.get_mut(&run.workload) {
            summary.remove(run);
        }
    }
    for run in &changes.added {
        if let Some(summary) = summaries.get_mut(&run.workload) {
            summary.add(run);
        }
    }
    let mut summaries = Vec::from_iter(summaries.into_values());
    for summary in &mut summaries {
        renew_maxima(store, summary, &changes.deleted)?;
    }
    Ok(summaries)
}

/// Finds a summary's maxima again if they may have come from one of the `deleted` profiles.
fn renew_maxima<C: Contents>(
    store: &mut C,
    summary: &mut WorkloadSummary,
    deleted: &[Profile],
) -> Result<(), C::Error> {
    let mut ignored = BTreeSet::new();
    let mut lost_peak = None;
    let mut lost_last_start = false;
    for run in deleted
        .iter()
        .filter(|run| run.workload == summary.workload)
    {
        ignored.insert(&run.id);
        if run.memory.peak >= summary.peak_memory {
            lost_peak = lost_peak.max(run.memory.peak);
        }
        lost_last_start |= run.started_at >= summary.last_started_at;
    }
    if summary.runs == 0 || (lost_peak.is_none() && !lost_last_start) {
        return Ok(());
    }
    let maxima = store.maxima(&summary.workload, &ignored, lost_peak)?;
    if summary.last_started_at != maxima.started_at {
        summary.last_started_at = maxima.started_at;
        (summary.last_requested_memory, summary.last_requested_cpus) = (None, None);
    }
    if lost_peak.is_some() {
        summary.peak_memory = maxima.peak;
    }
    Ok(())
}

/// Returns a summary of each machine type that is new, or for which an added profile reports less
/// memory than the store has seen.
pub(super) fn machine_summaries<C: Contents>(
    store: &mut C,
    added: &[Profile],
) -> Result<Vec<MachineSummary>, C::Error> {
    let mut lowest = BTreeMap::<&ShortName, Bytes>::new();
    for Profile { machine, .. } in added {
        if let (Some(machine_type), Some(total)) = (&machine.machine_type, machine.memory_total) {
            let seen = lowest.entry(machine_type).or_insert(total);
            *seen = total.min(*seen);
        }
    }
    for stored in store.machines(lowest.keys().copied().collect())? {
        if let Some(&total) = lowest.get(&stored.machine_type)
            && total >= stored.lowest_memory_total
        {
            lowest.remove(&stored.machine_type);
        }
    }
    let mut summaries = Vec::new();
    for (machine_type, lowest_memory_total) in lowest {
        summaries.push(MachineSummary {
            machine_type: machine_type.clone(),
            lowest_memory_total,
        });
    }
    Ok(summaries)
}
