//! One run, reduced to what the memory model needs.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, Heap, Method, MilliCpu, Millis, Outcome, PeakBasis, Profile, ShortName, Source,
};

use crate::{
    resource::Measure,
    sizing::{HarmKind, is_complete, memory_limit, runs::is_stopped_trial},
};

/// An imported peak below this size was written in some other unit, or is no measurement at all.
pub const LEAST_PLAUSIBLE_PEAK: Bytes = Bytes(64 << 10);
/// A shell reports this exit code for a process that got SIGKILL.
const EXIT_CODE_OF_SIGKILL: i32 = 128 + 9;
/// A task can allocate about this much between an agent's last sample and a kill.
const MAX_UNSEEN_LEAP: Bytes = Bytes::mib(2048);

/// What one run shows about its task's memory, by one measure.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Observation {
    /// The memory that the task needed in order to run well: its peak, and its working set.
    pub(crate) peak: Option<Bytes>,
    /// The part of the peak that the working set adds, if the run measured its working set.
    pub(super) cache: Option<Bytes>,
    pub(super) hidden_cache: Option<Bytes>,
    /// Whether the recorded peak includes all of the page cache, which makes it an upper bound.
    pub(super) includes_cache: bool,
    pub(super) heap: Option<Heap>,
    pub(super) limit: Option<Bytes>,
    /// The run's limit, or else the memory of its machine.
    pub(super) available: Option<Bytes>,
    /// Whether the run succeeded with no sign of a lack of memory, whatever it measured.
    pub(super) went_well: bool,
    pub(super) harm: Option<HarmKind>,
    /// Whether the peak is all that the task needed. If not, the peak is a lower bound.
    pub(crate) is_complete: bool,
    pub(super) peak_may_be_missed: bool,
    pub(super) kill: Option<Kill>,
    /// Whether the run was killed for memory, and nothing tells at what size.
    pub(super) is_kill_at_unknown_size: bool,
    pub(crate) outcome: Outcome,
    pub(crate) input: Option<Bytes>,
    pub(crate) request: Option<Bytes>,
    pub(crate) started_at: Timestamp,
    pub(crate) duration: Millis,
    /// The CPUs that the run was charged for.
    pub(crate) cpus: MilliCpu,
    /// A hash of the job's id, which is equal for tasks that were submitted together.
    pub(crate) job: Option<u64>,
    /// A hash of the task's id, which is equal for the attempts at one piece of work.
    pub(super) task: Option<u64>,
}

/// The end of a run that was killed or lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Kill {
    /// The size at which the run was killed, if the kill is known to have been for memory. A kill
    /// from outside the kernel shows only as SIGKILL, and a machine that ran out shows only as
    /// silence.
    pub(super) killed_at: Option<Bytes>,
    /// A later success has to peak above this size to show that the task can finish.
    pub(super) reached: Option<Bytes>,
}

impl Observation {
    /// If the run did not record `measure`, its peak is its resident memory plus
    /// `unmeasured_extra`, and counts only as a lower bound.
    pub(crate) fn from_run(run: &Profile, measure: Measure, unmeasured_extra: Bytes) -> Self {
        let measured = measure.peak_of(run);
        let inferred = Measure::SummedRss
            .peak_of(run)
            .map(|resident| resident + unmeasured_extra);
        let own_peak = measured.or(inferred);
        // Resident memory and address space already count mapped files, so the larger figure is
        // taken.
        let with_working_set = run
            .memory
            .peak
            .zip(run.memory.working_set)
            .map(|(need, cache)| need + cache);
        let peak = own_peak.into_iter().chain(with_working_set).max();
        let is_plausible = measured
            .is_some_and(|peak| peak >= LEAST_PLAUSIBLE_PEAK || run.source != Source::Import);
        let covers_every_process = matches!(
            run.memory.peak_basis,
            PeakBasis::Need | PeakBasis::SummedRss | PeakBasis::WithCache
        );
        let kill = Kill::from_run(run, own_peak);
        Self {
            peak,
            cache: with_working_set
                .and(peak)
                .zip(own_peak)
                .map(|(peak, own_peak)| peak - own_peak),
            hidden_cache: run.memory.hidden_cache.filter(|&size| size > Bytes(0)),
            includes_cache: run.memory.peak_basis == PeakBasis::WithCache,
            heap: run.memory.heap,
            limit: memory_limit(run),
            available: memory_limit(run).or(run.machine.memory_total),
            went_well: is_complete(run),
            harm: HarmKind::in_run(run),
            is_complete: is_plausible && covers_every_process && is_complete(run),
            peak_may_be_missed: run.memory.peak_may_be_missed,
            kill,
            is_kill_at_unknown_size: run.ran_out_of_memory()
                && kill.is_some_and(|kill| kill.killed_at.is_none()),
            outcome: if is_stopped_trial(run) {
                Outcome::Failed
            } else {
                run.outcome
            },
            input: run.input.filter(|&size| size > Bytes(0)),
            request: run.allowance.requested_memory,
            started_at: run.started_at,
            duration: run.duration,
            cpus: run
                .allowance
                .requested_cpus
                .or(run.cpu.mean)
                .unwrap_or(MilliCpu::cpus(1)),
            job: run.job_id.as_ref().map(hash),
            task: run.task_id.as_ref().map(hash),
        }
    }
}

impl Kill {
    fn from_run(run: &Profile, peak: Option<Bytes>) -> Option<Self> {
        if run.ran_out_of_memory() {
            let allowed = run
                .allowance
                .limit_memory
                .max(run.allowance.requested_memory);
            // A request may cover several hosts, whereas the limit and the peak are those of one.
            let killed_at = match memory_limit(run) {
                Some(limit) if stayed_far_below(run, peak, limit) => peak,
                _ => peak.max(allowed),
            };
            // Sampling can miss the last leap before a kill. The run then got as far as its limit.
            let is_peak_reliable =
                peak.is_some() && !run.memory.peak_may_be_missed && run.method != Method::Proc;
            let reached = if is_peak_reliable { peak } else { killed_at };
            Some(Self { killed_at, reached })
        } else if run.outcome == Outcome::TimedOut {
            // A scheduler ends a task at its time limit with the same signal as for memory.
            None
        } else if run.outcome == Outcome::Lost || run.exit_code == Some(EXIT_CODE_OF_SIGKILL) {
            Some(Self {
                killed_at: None,
                reached: peak,
            })
        } else {
            None
        }
    }

    /// Returns whether this kill says at least as much as `other`, which then need not be kept. An
    /// unknown size says less than any known one.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.reached >= other.reached && self.killed_at >= other.killed_at
    }

    /// A success that peaked no higher than the killed run may simply have had a smaller input.
    pub(super) fn is_resolved_by(&self, successful_peak: Bytes) -> bool {
        self.reached.is_none_or(|reached| successful_peak > reached)
    }
}

/// Returns whether an agent saw the run stay so far below `allowed` that some other shortage, such
/// as the machine's, must have killed it. More of the same allowance would then not help.
fn stayed_far_below(run: &Profile, peak: Option<Bytes>, allowed: Bytes) -> bool {
    let Some(peak) = peak.max(run.memory.rss_sum) else {
        return false;
    };
    let unseen_leap = match (run.source, run.method) {
        (Source::Run, Method::CgroupV1 | Method::CgroupV2) => Bytes(0),
        (Source::Run | Source::Watch, _) => MAX_UNSEEN_LEAP,
        (Source::Import | Source::Unknown, _) => return false,
    };
    // The agent may have died with the task, or have measured only a part of it.
    let is_seen_to_the_end = run.exit_code.is_some()
        && !run.memory.peak_may_be_missed
        && run.scheduler_outcome != Outcome::OutOfMemory;
    is_seen_to_the_end && (peak + unseen_leap) * 2 < allowed
}

fn hash(id: &ShortName) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id.as_str())
}
