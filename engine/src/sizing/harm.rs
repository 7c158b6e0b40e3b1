//! What runs have shown about a memory limit that was too low.

use snugfit_proto::{Bytes, Outcome, Profile};

use super::Squeeze;

/// This many failures with no other sign of a cause show that the lower limit is to blame.
const FAILURES_TO_CONFIRM: u32 = 2;

/// What went wrong in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HarmKind {
    Killed,
    Squeezed(Squeeze),
    /// The run failed, timed out or was lost, and nothing shows whether memory was the cause.
    Failed,
}

impl HarmKind {
    /// Returns what went wrong in a run. One that was preempted, is still running or ended in an
    /// unknown way says nothing about its size.
    pub(crate) fn in_run(run: &Profile) -> Option<Self> {
        if run.ran_out_of_memory() {
            return Some(Self::Killed);
        }
        if let Some(squeeze) = Squeeze::in_run(run) {
            return Some(Self::Squeezed(squeeze));
        }
        match run.outcome {
            Outcome::Failed | Outcome::TimedOut | Outcome::Lost => Some(Self::Failed),
            _ => None,
        }
    }
}

/// Runs went wrong under a lower memory limit than any successful run has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Harm {
    /// The highest limit under which that happened.
    pub limit: Bytes,
    /// The clearest sign among those runs.
    pub kind: HarmKind,
    pub runs: u32,
    /// The limit of the newest run that went well, or `None` if that run had no limit.
    pub last_good_limit: Option<Bytes>,
    /// Whether a run has gone well under a higher limit since.
    pub has_recovered: bool,
}

impl Harm {
    /// Returns whether the limit is known to be the cause. One failure alone may have had any
    /// cause.
    pub fn is_confirmed(&self) -> bool {
        self.kind != HarmKind::Failed || self.runs >= FAILURES_TO_CONFIRM
    }

    /// Returns the size to go back to. If the good runs had no limit, the harmful one is doubled.
    pub fn way_back(&self) -> Bytes {
        self.last_good_limit.unwrap_or(self.limit * 2)
    }
}

/// Follows a workload's runs, oldest first, and remembers harm until a success disproves it.
#[derive(Default)]
pub(super) struct HarmTracker {
    has_good_run: bool,
    lowest_good_limit: Option<Bytes>,
    last_good_limit: Option<Bytes>,
    harm: Option<Harm>,
}

impl HarmTracker {
    pub(super) fn harm(&self) -> Option<Harm> {
        self.harm
    }

    pub(super) fn add_good_run(&mut self, limit: Option<Bytes>) {
        self.has_good_run = true;
        self.lowest_good_limit = self.lowest_good_limit.into_iter().chain(limit).min();
        self.last_good_limit = limit.or(self.last_good_limit);
        let Some(harm) = &mut self.harm else { return };
        match limit {
            Some(limit) if limit <= harm.limit => self.harm = None,
            Some(limit) => {
                harm.has_recovered = true;
                harm.last_good_limit = Some(limit);
            }
            None => {}
        }
    }

    pub(super) fn add_bad_run(&mut self, limit: Bytes, kind: HarmKind) {
        let is_below_every_success = self.lowest_good_limit.is_none_or(|lowest| limit < lowest);
        if !self.has_good_run || !is_below_every_success {
            return;
        }
        let harm = self.harm.get_or_insert(Harm {
            limit,
            kind,
            runs: 0,
            last_good_limit: self.last_good_limit,
            has_recovered: false,
        });
        harm.limit = harm.limit.max(limit);
        harm.runs += 1;
        harm.has_recovered = false;
        if kind != HarmKind::Failed {
            harm.kind = kind;
        }
    }
}
