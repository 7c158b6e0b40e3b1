//! The tests of whether more runs go wrong after a change than before it.

use std::collections::BTreeMap;

use super::run::Run;
use crate::sizing::{Harm, HarmKind, JobOutcome};

/// A rise in failures counts if chance alone would give it less often than this.
const SIGNIFICANCE: f64 = 0.01;
/// Fewer failures than this are no rate, however many runs went well before.
const LEAST_FAILURES: usize = 3;

/// Returns the harm under a lower memory limit that no later success has cleared.
pub(super) fn standing_harm(before: &[Run<'_>], after: &[Run<'_>]) -> Option<Harm> {
    let old = &before.iter().rfind(|run| run.went_well())?.setup;
    let new = &after.last()?.setup;
    if !new.has_less_memory_than(old) {
        return None;
    }
    let after = without_successes_of_harmed_jobs(after);
    // Once a size has worked, only a clear sign of a lack of memory is blamed on it.
    let has_worked = after.iter().any(|run| run.went_well());
    let mut harm = None;
    for kind in after.iter().rev().map_while(|run| run.harm) {
        if has_worked && kind == HarmKind::Failed {
            continue;
        }
        let harm = harm.get_or_insert(Harm {
            limit: new.memory?,
            kind,
            runs: 0,
            last_good_limit: old.memory,
            has_recovered: false,
        });
        harm.runs += 1;
        if harm.kind == HarmKind::Failed {
            harm.kind = kind;
        }
    }
    harm
}

/// Leaves out the successes that clear nothing, because their job as a whole came to harm.
fn without_successes_of_harmed_jobs<'a, 'b>(runs: &'a [Run<'b>]) -> Vec<&'a Run<'b>> {
    let mut kept = Vec::new();
    for job in runs.chunk_by(|first, next| first.job().is_some() && first.job() == next.job()) {
        let mut outcome = JobOutcome::default();
        job.iter().for_each(|run| outcome.add(run.harm));
        let is_harmed = outcome.harm().is_some();
        kept.extend(job.iter().filter(|run| !is_harmed || !run.went_well()));
    }
    kept
}

/// Returns whether runs go wrong significantly more often after the change.
///
/// Each task that lacks memory is evidence of its own. Other failures are counted by the job,
/// because one bug or one outage fails many tasks at once.
pub(super) fn has_rate_risen(before: &[Run<'_>], after: &[Run<'_>]) -> bool {
    let after = without_cleared_failures(after);
    Tally::lacking_memory(after).exceeds(Tally::lacking_memory(before))
        || Tally::failed_jobs(after).exceeds(Tally::failed_jobs(before))
}

/// Leaves out the failures before the first job that had a success, which that success has cleared.
fn without_cleared_failures<'a, 'b>(runs: &'a [Run<'b>]) -> &'a [Run<'b>] {
    let Some(mut start) = runs.iter().position(Run::went_well) else {
        return runs;
    };
    while start > 0 && runs[start].job().is_some() && runs[start - 1].job() == runs[start].job() {
        start -= 1;
    }
    &runs[start..]
}

#[derive(Clone, Copy)]
struct Tally {
    bad: usize,
    total: usize,
}

impl Tally {
    fn lacking_memory(runs: &[Run<'_>]) -> Self {
        let lacks_memory = |run: &&Run<'_>| run.harm.is_some_and(|kind| kind != HarmKind::Failed);
        Self {
            bad: runs.iter().filter(lacks_memory).count(),
            total: runs.len(),
        }
    }

    /// Counts the jobs in which any run went wrong. A run with no job id is a job of its own.
    fn failed_jobs(runs: &[Run<'_>]) -> Self {
        let mut has_failure = Vec::new();
        let mut by_job = BTreeMap::new();
        for run in runs {
            match run.job() {
                Some(job) => *by_job.entry(job).or_default() |= !run.went_well(),
                None => has_failure.push(!run.went_well()),
            }
        }
        has_failure.extend(by_job.into_values().collect::<Vec<bool>>());
        Self {
            bad: has_failure.iter().filter(|&&failed| failed).count(),
            total: has_failure.len(),
        }
    }

    /// Applies Fisher's exact test, one-sided.
    fn exceeds(self, baseline: Self) -> bool {
        if self.bad < LEAST_FAILURES {
            return false;
        }
        let total = self.total + baseline.total;
        let bad = self.bad + baseline.bad;
        let mut log_factorial = vec![0.0];
        for number in 1..=total {
            log_factorial.push(log_factorial[number - 1] + (number as f64).ln());
        }
        let log_choose =
            |n: usize, k: usize| log_factorial[n] - log_factorial[k] - log_factorial[n - k];
        let mut probability = 0.0;
        for bad_here in self.bad..=bad.min(self.total) {
            let ways =
                log_choose(self.total, bad_here) + log_choose(baseline.total, bad - bad_here);
            probability += (ways - log_choose(total, bad)).exp();
        }
        probability < SIGNIFICANCE
    }
}
