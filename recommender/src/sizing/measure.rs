//! Which of a run's memory figures a platform holds it to, and what each run shows of that.

use serde::{Deserialize, Serialize};
use snugfit_proto::{Bytes, Method, Outcome, PeakBasis, Profile};

use super::is_complete;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Measure {
    /// What a cgroup counts.
    #[default]
    Need,
    /// What a scheduler that polls counts: shared pages once for each process.
    SummedRss,
    /// That, or the address space if it is more: of the largest process, or of all added up.
    AddressSpace { is_summed: bool },
}

/// One run, as the sizing of memory sees it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
    pub(crate) peak: Option<Bytes>,
    /// The peak is all that the task needed. Otherwise it is a lower bound.
    pub(crate) is_whole: bool,
    pub(crate) was_blind: bool,
    pub(crate) death: Option<Death>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Death {
    /// `reached` is how far a later success has to get, to show that the task can finish.
    OutOfMemory { at: Option<Bytes>, reached: Option<Bytes> },
    /// A kill from outside the kernel shows only as SIGKILL, and an exhausted machine as silence.
    Suspicious,
}

impl Measure {
    pub(super) fn readings(self, runs: &[Profile]) -> Vec<Reading> {
        // Accounting knows no address space. Its runs are taken to reserve as much, beyond what
        // they touch, as the measured ones do.
        let reserve = |run| Some(self.measured(run)? - Self::SummedRss.measured(run)?);
        let reserve = runs.iter().filter_map(reserve).max().unwrap_or_default();
        runs.iter().map(|run| self.reading(run, reserve)).collect()
    }

    fn measured(self, run: &Profile) -> Option<Bytes> {
        let memory = &run.memory;
        let resident = memory.peak.max(memory.rss_sum);
        match self {
            Self::Need => memory.peak,
            Self::SummedRss => resident,
            Self::AddressSpace { is_summed } => {
                let summed = memory.address_space_sum.filter(|_| is_summed);
                resident.max(summed).max(Some(memory.address_space?))
            }
        }
    }

    fn reading(self, run: &Profile, reserve: Bytes) -> Reading {
        let measured = self.measured(run);
        let peak = measured.or_else(|| Some(Self::SummedRss.measured(run)? + reserve));
        let covers_every_process = matches!(
            run.memory.peak_basis,
            PeakBasis::Need | PeakBasis::SummedRss | PeakBasis::WithCache
        );
        let granted = run.allowance.limit_memory.max(run.allowance.requested_memory);
        // Sampling may miss the last leap before a kill, which then went as far as the limit.
        let is_doubtful =
            run.memory.peak_may_be_missed || run.method == Method::Proc || peak.is_none();
        let death = if run.ran_out_of_memory() {
            Some(Death::OutOfMemory {
                at: peak.max(granted),
                reached: peak.max(granted.filter(|_| is_doubtful)),
            })
        } else {
            (run.outcome == Outcome::Lost || run.exit_code == Some(128 + 9))
                .then_some(Death::Suspicious)
        };
        Reading {
            peak,
            is_whole: measured.is_some() && covers_every_process && is_complete(run),
            was_blind: run.memory.peak_may_be_missed,
            death,
        }
    }
}

/// A refused allocation leaves no trace but a failure, at a peak that may be far below the need.
/// Only the measured success of a job that started afterwards settles it, since tasks that run side
/// by side have different inputs.
pub(super) fn may_have_been_refused(runs: &[Profile], measures: &[Measure]) -> bool {
    let limits_address_space =
        measures.iter().any(|own| matches!(own, Measure::AddressSpace { .. }));
    let is_on_cluster = measures.iter().any(|own| *own != Measure::Need);
    let has_failed = |run: &Profile| {
        matches!(
            run.outcome,
            Outcome::Failed | Outcome::OutOfMemory | Outcome::Lost | Outcome::Unknown
        ) && (limits_address_space
            || (is_on_cluster && run.allowance.limit_address_space.is_some()))
    };
    let end =
        |run: &Profile| run.started_at.as_millisecond().saturating_add_unsigned(run.duration.0);
    let Some(failure) = runs.iter().rev().filter(|run| has_failed(run)).max_by_key(|run| end(run))
    else {
        return false;
    };
    !runs.iter().any(|run| {
        is_complete(run)
            && (run.memory.address_space.is_some() || !limits_address_space)
            && run.started_at.as_millisecond() >= end(failure)
            && (run.job_id != failure.job_id || failure.job_id.is_none())
    })
}
