//! Which of a run's memory figures a platform holds it to, and what each run shows of that.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use snugfit_proto::{
    Bytes, Method, MilliCpu, Millis, Outcome, PeakBasis, Profile, ShortName, Source,
};

use super::is_complete;
use crate::import::{LEAST_PLAUSIBLE_PEAK, NEXTFLOW};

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
    pub(super) death: Option<Death>,
    pub(crate) input: Option<Bytes>,
    pub(crate) request: Option<Bytes>,
    pub(crate) duration: Millis,
    /// Those that it was charged for.
    pub(crate) cpus: MilliCpu,
    /// Equal for tasks that were submitted together.
    pub(super) job: Option<u64>,
    /// Equal for the attempts at one piece of work.
    pub(super) task: Option<u64>,
    pub(crate) started_at: Timestamp,
    /// It was killed for memory, and nothing tells at what size.
    pub(super) is_unsized_kill: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Death {
    /// Set if it is known to have been for memory. A kill from outside the kernel shows only as
    /// SIGKILL, and an exhausted machine as silence.
    pub(super) killed_at: Option<Bytes>,
    /// How far a later success has to get, to show that the task can finish.
    pub(super) reached: Option<Bytes>,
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

    pub(crate) fn reading(self, run: &Profile, reserve: Bytes) -> Reading {
        let measured = self.measured(run);
        let peak = measured.or_else(|| Some(Self::SummedRss.measured(run)? + reserve));
        let covers_every_process = matches!(
            run.memory.peak_basis,
            PeakBasis::Need | PeakBasis::SummedRss | PeakBasis::WithCache
        );
        let granted = run
            .allowance
            .limit_memory
            .max(run.allowance.requested_memory);
        // Sampling may miss the last leap before a kill, which then went as far as the limit.
        let is_doubtful =
            run.memory.peak_may_be_missed || run.method == Method::Proc || peak.is_none();
        let death = if run.ran_out_of_memory() {
            Some(Death {
                killed_at: peak.max(granted),
                reached: peak.max(granted.filter(|_| is_doubtful)),
            })
        } else {
            (run.outcome == Outcome::Lost || run.exit_code == Some(128 + 9)).then_some(Death {
                killed_at: None,
                reached: peak,
            })
        };
        Reading {
            peak,
            is_whole: (measured >= Some(LEAST_PLAUSIBLE_PEAK)
                || (measured.is_some() && run.source != Source::Import))
                && covers_every_process
                && is_complete(run),
            was_blind: run.memory.peak_may_be_missed,
            death,
            input: run.input.filter(|&size| size > Bytes(0)),
            request: run.allowance.requested_memory,
            duration: run.duration,
            cpus: run
                .allowance
                .requested_cpus
                .or(run.cpu.mean)
                .unwrap_or(MilliCpu::cpus(1)),
            job: job(run),
            task: run.task_id.as_ref().map(fingerprint),
            started_at: run.started_at,
            is_unsized_kill: run.ran_out_of_memory() && peak.max(granted).is_none(),
        }
    }
}

fn fingerprint(id: &ShortName) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id.as_str())
}

/// A Nextflow trace does not name its run, so there a day's tasks count as one job.
fn job(run: &Profile) -> Option<u64> {
    let named = run.job_id.as_ref().map(fingerprint);
    let day = run.started_at.as_second().unsigned_abs() / 86_400;
    named.or((run.platform.as_str() == NEXTFLOW).then_some(day))
}

/// A refused allocation leaves no trace but a failure, at a peak that may be far below the need.
/// Only the measured success of a job that started afterwards settles it, since tasks that run side
/// by side have different inputs.
pub(super) fn may_have_been_refused(runs: &[Profile], measures: &[Measure]) -> bool {
    let limits_address_space = measures
        .iter()
        .any(|own| matches!(own, Measure::AddressSpace { .. }));
    let is_on_cluster = measures.iter().any(|own| *own != Measure::Need);
    let has_failed = |run: &Profile| {
        matches!(
            run.outcome,
            Outcome::Failed | Outcome::OutOfMemory | Outcome::Lost | Outcome::Unknown
        ) && (limits_address_space
            || (is_on_cluster && run.allowance.limit_address_space.is_some()))
    };
    let end = |run: &Profile| {
        run.started_at
            .as_millisecond()
            .saturating_add_unsigned(run.duration.0)
    };
    let Some(failure) = runs
        .iter()
        .rev()
        .filter(|run| has_failed(run))
        .max_by_key(|run| end(run))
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
