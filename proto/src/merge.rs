//! The merge of two reports of one task, which every store uses.
//!
//! A total order chooses one report as the primary report, which supplies the workload, outcome,
//! CPU use and timeline. The other fields (peaks, kills, allowances and facts about the task) are
//! joined across all reports. The order never looks at a joined field, so the result is the same in
//! whatever order the reports arrive and however often they are repeated.

use std::{cmp::Reverse, mem};

use crate::{
    devices::{DiskUse, GpuUse},
    identity::ShortName,
    profile::{
        Allowance, Heap, Machine, MemoryUse, Outcome, PeakBasis, Profile, Runtime, Source, Writer,
    },
    units::Bytes,
};

/// A profile names at most this many tokens, so that it stays small.
const MAX_WRITERS: usize = 4;

impl Profile {
    /// Combines two reports of one task.
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        let (base, fields) = self.split();
        let (other_base, other_fields) = other.split();
        let primary = std::cmp::max_by(base, other_base, |a, b| {
            a.precedence().cmp(&b.precedence()).then_with(|| a.cmp(b))
        });
        primary.with_fields(fields.join(other_fields))
    }

    /// Adds another report's peaks, kills and facts to this one, which stays the primary report.
    #[must_use]
    pub fn supplemented_by(self, other: Self) -> Self {
        let (base, fields) = self.split();
        let (_, other_fields) = other.split();
        base.with_fields(fields.join(other_fields))
    }

    /// Records that a token's report has changed this profile.
    pub fn add_writer(&mut self, writer: Writer) {
        self.written_by = join_writers(mem::take(&mut self.written_by), vec![writer]);
    }

    /// Returns the form that a store keeps, which is the result of merging the report with itself.
    #[must_use]
    pub fn normalized(self) -> Self {
        let (base, fields) = self.split();
        base.with_fields(fields)
    }

    /// Returns the sort key that chooses the primary report. The greater key wins.
    fn precedence(&self) -> impl Ord {
        let from_agent = matches!(self.source, Source::Run | Source::Watch);
        // A failure that `watch` saw outranks other reports, because `run` may wrap only a part of
        // a task, and a restarted `watch` knows only the later parts.
        let was_seen_to_fail =
            self.source == Source::Watch && self.exit_code.is_some_and(|code| code != 0);
        // Two reports that tie on everything else describe two steps of one task. A failed step
        // then wins, and otherwise the longer step does.
        let step = (
            self.outcome != Outcome::Succeeded,
            self.duration,
            self.updated_at,
        );
        (
            from_agent,
            self.is_final(),
            was_seen_to_fail,
            Reverse(self.source),
            self.revision,
            step,
        )
    }

    /// Moves the joined fields out of the profile, and returns the remainder and those fields.
    fn split(mut self) -> (Self, JoinedFields) {
        let scheduler_outcome = join_outcomes(
            mem::take(&mut self.scheduler_outcome),
            self.imported_outcome(),
        );
        let ran_out_of_memory = self.ran_out_of_memory();
        let mut oom_kills = self.oom_kills.take();
        if ran_out_of_memory {
            // The outcome implies one kill even if none was counted.
            oom_kills = Some(oom_kills.unwrap_or(0).max(1));
        }
        let mut memory = mem::take(&mut self.memory);
        // This flag describes how the run ended, so it stays with the primary report.
        self.memory.peak_is_lower_bound = mem::take(&mut memory.peak_is_lower_bound);
        let fields = JoinedFields {
            memory: copy_peak_to_basis_field(memory),
            oom_kills,
            disk: mem::take(&mut self.disk),
            gpu: mem::take(&mut self.gpu),
            allowance: mem::take(&mut self.allowance),
            input: self.input.take(),
            job_id: self.job_id.take(),
            task_id: self.task_id.take(),
            attempt: self.attempt.take(),
            user: self.user.take(),
            cluster: self.cluster.take(),
            account: self.account.take(),
            partition: self.partition.take(),
            scheduler_state: self.scheduler_state.take(),
            scheduler_outcome,
            machine: mem::take(&mut self.machine),
            written_by: join_writers(mem::take(&mut self.written_by), Vec::new()),
        };
        (self, fields)
    }

    /// Returns the outcome if the report comes from a scheduler's record of a task that has ended.
    fn imported_outcome(&self) -> Outcome {
        match (self.source, self.outcome) {
            (_, Outcome::Running | Outcome::Lost) => Outcome::Unknown,
            (Source::Import, outcome) => outcome,
            _ => Outcome::Unknown,
        }
    }

    /// Puts the joined fields back into a profile, reversing [`Self::split`].
    fn with_fields(self, fields: JoinedFields) -> Self {
        let JoinedFields {
            mut memory,
            oom_kills,
            disk,
            gpu,
            allowance,
            input,
            job_id,
            task_id,
            attempt,
            user,
            cluster,
            account,
            partition,
            scheduler_state,
            mut scheduler_outcome,
            machine,
            written_by,
        } = fields;
        if scheduler_outcome == self.imported_outcome() {
            scheduler_outcome = Outcome::Unknown;
        }
        memory.peak_is_lower_bound = self.memory.peak_is_lower_bound;
        Self {
            memory,
            oom_kills,
            disk,
            gpu,
            allowance,
            input,
            job_id,
            task_id,
            attempt,
            user,
            cluster,
            account,
            partition,
            scheduler_state,
            scheduler_outcome,
            machine,
            written_by,
            ..self
        }
    }
}

/// The fields to which every report contributes, whether or not it is the primary report.
struct JoinedFields {
    memory: MemoryUse,
    oom_kills: Option<u32>,
    disk: DiskUse,
    gpu: GpuUse,
    allowance: Allowance,
    input: Option<Bytes>,
    job_id: Option<ShortName>,
    task_id: Option<ShortName>,
    attempt: Option<u32>,
    user: Option<ShortName>,
    cluster: Option<ShortName>,
    account: Option<ShortName>,
    partition: Option<ShortName>,
    scheduler_state: Option<ShortName>,
    scheduler_outcome: Outcome,
    machine: Machine,
    written_by: Vec<Writer>,
}

impl JoinedFields {
    fn join(self, other: Self) -> Self {
        Self {
            memory: join_memory(self.memory, other.memory),
            oom_kills: self.oom_kills.max(other.oom_kills),
            disk: self.disk.join(other.disk),
            gpu: self.gpu.join(other.gpu),
            allowance: self.allowance.join(other.allowance),
            input: self.input.max(other.input),
            job_id: self.job_id.max(other.job_id),
            task_id: self.task_id.max(other.task_id),
            attempt: self.attempt.max(other.attempt),
            user: self.user.max(other.user),
            cluster: self.cluster.max(other.cluster),
            account: self.account.max(other.account),
            partition: self.partition.max(other.partition),
            scheduler_state: self.scheduler_state.max(other.scheduler_state),
            scheduler_outcome: join_outcomes(self.scheduler_outcome, other.scheduler_outcome),
            machine: join_machine(self.machine, other.machine),
            written_by: join_writers(self.written_by, other.written_by),
        }
    }
}

/// Returns the latest entry of each token, for the tokens that wrote last.
fn join_writers(mut writers: Vec<Writer>, others: Vec<Writer>) -> Vec<Writer> {
    writers.extend(others);
    writers.sort_by(|a, b| b.cmp(a));
    writers.dedup_by(|a, b| a.token_id == b.token_id);
    writers.sort_by_key(|writer| Reverse(writer.received_at));
    writers.truncate(MAX_WRITERS);
    writers
}

/// Returns the outcome that is known. Of two, any failure wins over a success.
fn join_outcomes(a: Outcome, b: Outcome) -> Outcome {
    std::cmp::max_by_key(a, b, |&outcome| (outcome != Outcome::Unknown, outcome))
}

/// Copies a peak that only approximates the task's need into the field for its kind of measurement,
/// so that it is kept when a better figure replaces it as the peak.
fn copy_peak_to_basis_field(mut memory: MemoryUse) -> MemoryUse {
    match memory.peak_basis {
        PeakBasis::SummedRss => memory.rss_sum = memory.rss_sum.max(memory.peak),
        PeakBasis::WithCache => memory.with_cache = memory.with_cache.max(memory.peak),
        PeakBasis::LargestProcess => memory.rss = memory.rss.max(memory.peak),
        PeakBasis::Need | PeakBasis::Unknown => {}
    }
    memory
}

/// Takes the peak with the most reliable basis, and the maximum of every other measurement.
fn join_memory(a: MemoryUse, b: MemoryUse) -> MemoryUse {
    let best = std::cmp::max_by_key(a, b, |memory| {
        (
            memory.peak.is_some(),
            Reverse(memory.peak_basis),
            memory.peak,
            memory.peak_may_be_missed,
        )
    });
    MemoryUse {
        rss_sum: a.rss_sum.max(b.rss_sum),
        rss: a.rss.max(b.rss),
        with_cache: a.with_cache.max(b.with_cache),
        address_space: a.address_space.max(b.address_space),
        address_space_sum: a.address_space_sum.max(b.address_space_sum),
        working_set: a.working_set.max(b.working_set),
        hidden_cache: a.hidden_cache.max(b.hidden_cache),
        refaults: a.refaults.max(b.refaults),
        heap: a.heap.into_iter().chain(b.heap).max_by_key(heap_rank),
        ..best
    }
}

/// Returns the sort key that chooses one heap among the reports of a task. A heap that was full
/// comes first, and then the one that calls for the largest limit.
fn heap_rank(heap: &Heap) -> impl Ord + use<> {
    let size = match (heap.limit_percent, heap.runtime) {
        // A JVM's live data is missing only before its first collection, as in an early checkpoint.
        (Some(_), Runtime::Jvm) => heap.needed(),
        _ => heap.max,
    };
    let limit = size.map(|size| heap.limit_for(size).unwrap_or(size));
    (heap.was_full, limit, *heap)
}

impl Allowance {
    /// Returns the requested memory or, if that is unknown, the memory limit.
    pub fn granted_memory(self) -> Option<Bytes> {
        self.requested_memory.or(self.limit_memory)
    }

    /// Combines the allowances from two reports of one task, keeping the larger requests and the
    /// lower limits.
    #[must_use]
    pub fn join(self, other: Self) -> Self {
        // A report that knows how the request was booked wins, because the scheduler's accounting
        // does not know that and assumes that the request was per slot.
        let Self {
            requested_memory,
            booked,
            ..
        } = std::cmp::max_by_key(self, other, |allowance| {
            (
                allowance.requested_memory.is_some(),
                Reverse(allowance.booked),
                allowance.requested_memory,
            )
        });
        Self {
            requested_memory,
            booked,
            requested_cpus: self.requested_cpus.max(other.requested_cpus),
            requested_time: self.requested_time.max(other.requested_time),
            requested_gpus: self.requested_gpus.max(other.requested_gpus),
            limit_memory: min_known(self.limit_memory, other.limit_memory),
            limit_address_space: min_known(self.limit_address_space, other.limit_address_space),
            limit_cpus: min_known(self.limit_cpus, other.limit_cpus),
        }
    }
}

fn join_machine(a: Machine, b: Machine) -> Machine {
    Machine {
        machine_type: a.machine_type.max(b.machine_type),
        memory_total: min_known(a.memory_total, b.memory_total),
        cpus: min_known(a.cpus, b.cpus),
        arch: a.arch.max(b.arch),
        kernel: a.kernel.max(b.kernel),
    }
}

/// Returns the smaller of two values, ignoring a value that is unknown.
fn min_known<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        (known, None) | (None, known) => known,
    }
}
