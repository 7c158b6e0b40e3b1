//! Keeps apart the jobs of a cluster that arrive under the same id, which are called *namesakes*.
//!
//! A Slurm job's id is made of its number and its name, because nothing else is known both on its
//! host and in every accounting record. Other clusters use the same numbers, and one cluster uses
//! them again in time. The first such job keeps the id, and the later ones get `ID~2`, `ID~3` and so
//! on.

use std::{collections::BTreeMap, ops::Range};

use jiff::{SignedDuration, Timestamp};
use snugfit_proto::{MAX_CLOCK_GAP, Profile, ProfileId, Scheduler, Source};

const SEPARATOR: char = '~';
/// This character is the one that sorts directly after [`SEPARATOR`].
const AFTER_SEPARATOR: char = '\x7f';

/// Every difference between two time zones is a multiple of this.
const TIME_ZONE_STEP: SignedDuration = SignedDuration::from_mins(15);

/// Returns whether other jobs may have been given this report's id.
pub(super) fn may_have_namesakes(report: &Profile) -> bool {
    is_on(report, Scheduler::Slurm) || is_on(report, Scheduler::GridEngine)
}

/// Returns an id without the suffix that a store may have given it.
fn without_suffix(id: &ProfileId) -> &str {
    match id.as_str().rsplit_once(SEPARATOR) {
        Some((shared, number)) if number.parse::<u64>().is_ok() => shared,
        _ => id.as_str(),
    }
}

/// Returns the id of the first of the namesakes of `id`.
pub(super) fn first_id(id: &ProfileId) -> ProfileId {
    ProfileId::fit(without_suffix(id))
}

/// Returns the range that holds the ids of the later namesakes of `id`.
pub(super) fn id_range(id: &ProfileId) -> Range<String> {
    let shared = without_suffix(id);
    format!("{shared}{SEPARATOR}")..format!("{shared}{AFTER_SEPARATOR}")
}

/// Returns the id under which `report` is stored. The `known` profiles include all its namesakes.
pub(super) fn choose_id(report: &Profile, known: &BTreeMap<ProfileId, Box<Profile>>) -> ProfileId {
    if !may_have_namesakes(report) {
        return report.id.clone();
    }
    let first = first_id(&report.id);
    let numbered = |number: u64| ProfileId::fit(&format!("{first}{SEPARATOR}{number}"));
    let ids = id_range(&report.id);
    let later = known
        .range(ProfileId::fit(&ids.start)..)
        .map(|(_, profile)| profile)
        .take_while(|profile| ids.contains(&profile.id.to_string()));
    let mut namesakes = known.get(&first).into_iter().chain(later);
    if let Some(same) = namesakes.find(|namesake| is_same_job(namesake, report)) {
        return same.id.clone();
    }
    let mut id = report.id.clone();
    let mut number = 1;
    while known.contains_key(&id) {
        number += 1;
        id = numbered(number);
    }
    id
}

fn is_on(report: &Profile, scheduler: Scheduler) -> bool {
    report.platform.as_str() == scheduler.platform()
}

/// Returns whether nothing that both reports know sets them apart.
fn is_same_job(a: &Profile, b: &Profile) -> bool {
    let is_same_cluster = a.cluster.is_none() || b.cluster.is_none() || a.cluster == b.cluster;
    // The id of a Grid Engine job holds its submission time already.
    let is_same_time = !is_on(a, Scheduler::Slurm) || have_matching_times(a, b);
    is_same_cluster && is_same_time && have_same_user(a, b)
}

fn have_same_user(a: &Profile, b: &Profile) -> bool {
    if a.user.is_some() && b.user.is_some() {
        return a.user == b.user;
    }
    // The scope is the user's name unless `--scope` replaced it, which each source may do its own
    // way.
    let has_user_as_scope = |one: &Profile, other: &Profile| {
        let user = one.user.as_ref();
        user.is_some_and(|user| user.as_str() == other.workload.scope.as_str())
    };
    a.source != b.source
        || a.workload.scope == b.workload.scope
        || has_user_as_scope(a, b)
        || has_user_as_scope(b, a)
}

fn have_matching_times(a: &Profile, b: &Profile) -> bool {
    // Accounting that was printed without a column for the start has no times.
    if a.started_at == Timestamp::UNIX_EPOCH || b.started_at == Timestamp::UNIX_EPOCH {
        return true;
    }
    if a.source == Source::Import && b.source == Source::Import {
        let shift = a.started_at.duration_since(b.started_at).abs();
        return shift <= MAX_CLOCK_GAP && shift.as_secs() % TIME_ZONE_STEP.as_secs() == 0;
    }
    let later_start = a.started_at.max(b.started_at);
    later_start.duration_since(a.ended_at().min(b.ended_at())) <= MAX_CLOCK_GAP
}
