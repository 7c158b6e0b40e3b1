//! The limits on what a report may do to the history.
//!
//! A token with the role `write` is baked into machine images, so it has to be assumed that someone
//! has stolen it. Such a token still has to merge reports, because one task may be reported by
//! `run`, by `watch`, in several steps, and by its scheduler's accounting. It may therefore add to a
//! finished run, and never take from it. A report that would take from one is stored beside it,
//! because the stored run may be the forged one.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use snugfit_proto::{MAX_CLOCK_GAP, Outcome, Profile, ProfileId, ShortName, Source, Workload};

use crate::digest::sha256_hex;

/// A report's times are believed if they are at most this far ahead of the collector's clock.
const MAX_CLOCK_LEAD: SignedDuration = SignedDuration::from_mins(10);
/// The reports of one task come from one machine, so they arrive within this time of each other.
const SEALED_AFTER: SignedDuration = SignedDuration::from_hours(24);

/// An agent may lower an imported peak to this share of it, because accounting often includes the
/// page cache, or counts shared pages twice.
const LOWEST_SHARE_OF_IMPORT: f64 = 0.5;
const SEPARATE_ID_MARK: &str = "~w";
const SEPARATE_ID_DIGITS: usize = 16;

/// The origin of a profile.
#[derive(Clone)]
pub(crate) struct Sender {
    pub(crate) trust: Trust,
    /// The id of the token that the stored profile will name as its writer, if there is one.
    pub(crate) token_id: Option<ShortName>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    /// The profile is taken exactly as it is, as a restore from a backup requires.
    Exact,
    /// The profile is a new report, which may change any run.
    Full,
    /// The profile is a new report, which may not take anything from a finished run.
    AddOnly,
}

/// The reason why a report may not be merged with the run that is stored under its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Conflict {
    #[error("its id belongs to a run of another workload")]
    OtherWorkload,
    #[error("its id belongs to a run that started at another time")]
    OtherStart,
    #[error("it would lower the peak of an imported run by more than half")]
    LowerPeak,
    #[error("it would change a run that finished more than a day ago")]
    Sealed,
}

/// Something in a report that the store did not believe.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Correction {
    #[error("its times were ahead of the collector's clock, and were moved back")]
    Clock,
    #[error("{conflict}, so it is stored as {id}")]
    StoredApart { id: ProfileId, conflict: Conflict },
}

/// Removes from a report what its sender may not claim. Returns whether its times were too far ahead.
pub(super) fn correct_report(report: &mut Profile, trust: Trust, now: Timestamp) -> bool {
    if trust == Trust::Exact {
        return false;
    }
    report.written_by.clear();
    if trust == Trust::AddOnly {
        report.scheduler_outcome = Outcome::Unknown;
        report.scheduler_state = None;
        // No one may occupy the id under which another workload's report would be stored apart.
        if has_foreign_mark(report) {
            report.id = separate_id(&report.id, &report.workload);
        }
    }
    let latest = now + MAX_CLOCK_LEAD;
    let is_ahead = report.started_at.max(report.updated_at) > latest;
    if is_ahead {
        let start = now.checked_sub(Duration::from_millis(report.duration.0));
        let start = start.unwrap_or_default().max(Timestamp::UNIX_EPOCH);
        report.started_at = report.started_at.min(start);
        report.updated_at = now;
    }
    is_ahead
}

/// Gives a report whose times were corrected the times of its task's stored profile. Without this,
/// every repetition of the report would look like news.
pub(super) fn reuse_corrected_times(report: &mut Profile, known: &Profile) {
    if known.started_at != Timestamp::UNIX_EPOCH {
        report.started_at = known.started_at;
    }
    if report.revision <= known.revision && report.is_final() == known.is_final() {
        report.updated_at = known.updated_at;
    }
}

/// Merges a report from a sender with [`Trust::AddOnly`] into the run that is stored under its id.
pub(super) fn refine(known: &Profile, report: &Profile) -> Result<Profile, Conflict> {
    if report.workload.scope != known.workload.scope {
        return Err(Conflict::OtherWorkload);
    }
    if !has_finished(known) {
        return Ok(known.clone().merge(report.clone()));
    }
    if report.workload != known.workload {
        return Err(Conflict::OtherWorkload);
    }
    let report = without_settled_facts(report.clone(), known)?;
    let mut merged = known.clone().merge(report.clone());
    if !may_take_over(known, &merged) {
        let (outcome, exit_code, duration) = (merged.outcome, merged.exit_code, merged.duration);
        merged = known.clone().supplemented_by(report);
        merged.duration = merged.duration.max(duration);
        // A short step can be the one that fails the task.
        if known.outcome == Outcome::Succeeded && is_failure(outcome) {
            (merged.outcome, merged.exit_code) = (outcome, exit_code);
        }
    }
    if known.source == Source::Import && merged.source != Source::Import {
        let lowest = known
            .memory
            .peak
            .map(|peak| peak.scaled(LOWEST_SHARE_OF_IMPORT));
        if merged.memory.peak < lowest {
            return Err(Conflict::LowerPeak);
        }
    } else if merged.memory.peak < known.memory.peak {
        merged.memory.peak = known.memory.peak;
        merged.memory.peak_basis = known.memory.peak_basis;
        merged.memory.peak_may_be_missed = known.memory.peak_may_be_missed;
    }
    Ok(merged)
}

/// Gives a report the facts that place a finished run in the history, wherever that run has them.
fn without_settled_facts(mut report: Profile, known: &Profile) -> Result<Profile, Conflict> {
    let is_undated = known.source == Source::Import && known.started_at == Timestamp::UNIX_EPOCH;
    if !is_undated {
        if report.started_at.duration_since(known.started_at).abs() > MAX_CLOCK_GAP {
            return Err(Conflict::OtherStart);
        }
        report.started_at = known.started_at;
    }
    report.job_id = known.job_id.clone().or(report.job_id);
    report.task_id = known.task_id.clone().or(report.task_id);
    report.user = known.user.clone().or(report.user);
    report.cluster = known.cluster.clone().or(report.cluster);
    report.account = known.account.clone().or(report.account);
    report.partition = known.partition.clone().or(report.partition);
    report.input = known.input.or(report.input);
    if is_failure(known.outcome) {
        report.exit_code = known.exit_code.or(report.exit_code);
    }
    let limit = &mut report.allowance.limit_memory;
    *limit = known.allowance.limit_memory.or(*limit);
    Ok(report)
}

fn is_failure(outcome: Outcome) -> bool {
    matches!(
        outcome,
        Outcome::Failed | Outcome::OutOfMemory | Outcome::Preempted | Outcome::TimedOut
    )
}

/// Returns whether the agents' reports of a run are so old that no further one can be genuine.
pub(super) fn is_sealed(known: &Profile, now: Timestamp) -> bool {
    let arrivals = known.written_by.iter().map(|writer| writer.received_at);
    let last_report = arrivals.max().unwrap_or(known.updated_at);
    known.is_final()
        && known.source != Source::Import
        && now.duration_since(last_report) > SEALED_AFTER
}

fn has_finished(run: &Profile) -> bool {
    run.is_final() || run.scheduler_outcome != Outcome::Unknown
}

/// Returns whether the outcome, CPU use and timeline of `merged` may replace those of a finished run.
fn may_take_over(known: &Profile, merged: &Profile) -> bool {
    if known.source == Source::Import || !known.is_final() {
        return has_finished(merged);
    }
    let keeps_outcome = merged.outcome == known.outcome
        && merged.memory.peak_is_lower_bound == known.memory.peak_is_lower_bound;
    (keeps_outcome || is_failure(merged.outcome))
        && merged.duration >= known.duration
        && merged.cpu.mean >= known.cpu.mean
        && (merged.timeline.is_some() || known.timeline.is_none())
}

/// Returns the id under which a workload's report is stored if it conflicts with the run under `id`.
pub(super) fn separate_id(id: &ProfileId, workload: &Workload) -> ProfileId {
    let digits = workload_digits(workload);
    ProfileId::fit(&format!("{id}{SEPARATE_ID_MARK}{digits}"))
}

fn has_foreign_mark(report: &Profile) -> bool {
    match report.id.as_str().rsplit_once(SEPARATE_ID_MARK) {
        Some((_, digits)) if digits.len() == SEPARATE_ID_DIGITS => {
            digits != workload_digits(&report.workload)
        }
        _ => false,
    }
}

fn workload_digits(Workload { scope, name }: &Workload) -> String {
    let mut digits = sha256_hex(format!("{scope}\0{name}").as_bytes());
    digits.truncate(SEPARATE_ID_DIGITS);
    digits
}
