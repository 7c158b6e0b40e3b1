//! The one merge that every store uses.
//!
//! One report leads, chosen by a total order, and gives the result its story: workload, outcome,
//! CPU and timeline. Peaks, kills, allowances and facts about the task are joined across all reports.
//! The order never looks at a joined field, so reports may arrive in any order and any number of times.

use std::{cmp::Reverse, mem};

use crate::{Allowance, Bytes, Machine, MemoryUse, Outcome, PeakBasis, Profile, ShortName, Source};

impl Profile {
    /// Combines two reports of one task.
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        let (story, readings) = self.split();
        let (other_story, other_readings) = other.split();
        let leader = std::cmp::max_by(story, other_story, |a, b| {
            a.precedence().cmp(&b.precedence()).then_with(|| a.cmp(b))
        });
        leader.with(readings.join(other_readings))
    }

    /// The form that a store keeps: what merging the report with itself would give.
    #[must_use]
    pub fn normalized(self) -> Self {
        let (story, readings) = self.split();
        story.with(readings)
    }

    fn precedence(&self) -> impl Ord {
        let from_agent = matches!(self.source, Source::Run | Source::Watch);
        let is_final = !matches!(self.outcome, Outcome::Running | Outcome::Lost);
        // `run` may wrap only a part of a task, and a restarted `watch` knows only the later parts.
        let was_seen_to_fail =
            self.source == Source::Watch && self.exit_code.is_some_and(|code| code != 0);
        // Equal so far are two steps of one task. A failure then stands, or else the longer step.
        let step = (
            self.outcome != Outcome::Succeeded,
            self.duration,
            self.updated_at,
        );
        (
            from_agent,
            is_final,
            was_seen_to_fail,
            Reverse(self.source),
            self.revision,
            step,
        )
    }

    fn split(mut self) -> (Self, Readings) {
        let kills_implied = self.ran_out_of_memory().then_some(1);
        let mut memory = mem::take(&mut self.memory);
        self.memory.peak_is_lower_bound = mem::take(&mut memory.peak_is_lower_bound);
        let readings = Readings {
            memory: filed_under_its_basis(memory),
            oom_kills: self.oom_kills.take().max(kills_implied),
            allowance: mem::take(&mut self.allowance),
            input: self.input.take(),
            job_id: self.job_id.take(),
            task_id: self.task_id.take(),
            attempt: self.attempt.take(),
            machine: mem::take(&mut self.machine),
        };
        (self, readings)
    }

    fn with(self, readings: Readings) -> Self {
        let Readings {
            mut memory,
            oom_kills,
            allowance,
            input,
            job_id,
            task_id,
            attempt,
            machine,
        } = readings;
        memory.peak_is_lower_bound = self.memory.peak_is_lower_bound;
        Self {
            memory,
            oom_kills,
            allowance,
            input,
            job_id,
            task_id,
            attempt,
            machine,
            ..self
        }
    }
}

/// What is kept from every report, whichever leads.
struct Readings {
    memory: MemoryUse,
    oom_kills: Option<u32>,
    allowance: Allowance,
    input: Option<Bytes>,
    job_id: Option<ShortName>,
    task_id: Option<ShortName>,
    attempt: Option<u32>,
    machine: Machine,
}

impl Readings {
    fn join(self, other: Self) -> Self {
        Self {
            memory: join_memory(self.memory, other.memory),
            oom_kills: self.oom_kills.max(other.oom_kills),
            allowance: self.allowance.join(other.allowance),
            input: self.input.max(other.input),
            job_id: self.job_id.max(other.job_id),
            task_id: self.task_id.max(other.task_id),
            attempt: self.attempt.max(other.attempt),
            machine: join_machine(self.machine, other.machine),
        }
    }
}

/// Copies a peak that is not the need to its own measure, where it outlives a better figure.
fn filed_under_its_basis(mut memory: MemoryUse) -> MemoryUse {
    match memory.peak_basis {
        PeakBasis::SummedRss => memory.rss_sum = memory.rss_sum.max(memory.peak),
        PeakBasis::WithCache => memory.with_cache = memory.with_cache.max(memory.peak),
        PeakBasis::LargestProcess => memory.rss = memory.rss.max(memory.peak),
        PeakBasis::Need | PeakBasis::Unknown => {}
    }
    memory
}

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
        ..best
    }
}

impl Allowance {
    /// The request or, where that is not known, the limit.
    pub fn granted_memory(self) -> Option<Bytes> {
        self.requested_memory.or(self.limit_memory)
    }

    /// What two reports of one task say together.
    #[must_use]
    pub fn join(self, other: Self) -> Self {
        // Accounting does not know how a request was booked, and takes it as per slot.
        let Self {
            requested_memory,
            booked,
            ..
        } = std::cmp::max_by_key(self, other, |one| {
            (
                one.requested_memory.is_some(),
                Reverse(one.booked),
                one.requested_memory,
            )
        });
        Self {
            requested_memory,
            booked,
            requested_cpus: self.requested_cpus.max(other.requested_cpus),
            limit_memory: tighter(self.limit_memory, other.limit_memory),
            limit_address_space: tighter(self.limit_address_space, other.limit_address_space),
            limit_cpus: tighter(self.limit_cpus, other.limit_cpus),
        }
    }
}

fn join_machine(a: Machine, b: Machine) -> Machine {
    Machine {
        machine_type: a.machine_type.max(b.machine_type),
        memory_total: tighter(a.memory_total, b.memory_total),
        cpus: tighter(a.cpus, b.cpus),
        arch: a.arch.max(b.arch),
        kernel: a.kernel.max(b.kernel),
    }
}

fn tighter<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}
