//! This module makes a run of Grid Engine's record of a job, whichever way the record was printed.

use std::time::Duration;

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, ClusterTask, MemoryUse, MilliCpu, Millis, Name, Outcome, PeakBasis, Profile, ShortName,
    Source, grid_engine_size,
};

use crate::platform::grid_engine::resources::memory_resources;

/// The failure codes of a job that was moved or put back into the queue.
const RESCHEDULED: [u32; 2] = [24, 25];
/// The failure code of a job that was killed for passing a hard limit on time or memory.
const LIMIT_EXCEEDED: u32 = 37;

/// The exit status after SIGKILL, which enforces a hard limit.
const SIGKILL_STATUS: i32 = 128 + 9;
/// The exit status after SIGXCPU, which enforces a soft limit.
const SIGXCPU_STATUS: i32 = 128 + 24;

const HARD_MEMORY_LIMITS: [&str; 3] = ["h_vmem", "h_rss", "m_mem_free"];
/// A peak of this share of a limit counts as reaching the limit, because memory is only sampled.
const LIMIT_REACHED_SHARE: f64 = 0.95;

pub(super) struct Record<'a> {
    pub(super) task: ClusterTask,
    pub(super) queue: &'a str,
    pub(super) account: Option<ShortName>,
    pub(super) started_at: Timestamp,
    pub(super) wall_s: f64,
    pub(super) cpu_s: f64,
    /// The field `failed`, which is zero unless Grid Engine itself saw the job fail.
    pub(super) failure_code: u32,
    pub(super) exit_status: i32,
    pub(super) slots: u32,
    /// The field `ru_maxrss`, which is the peak of the largest process and so catches spikes.
    pub(super) largest_process: Bytes,
    /// The field `maxvmem`, which is the largest sample of all processes together. It is address
    /// space if the record has a `maxrss`. On Son of Grid Engine it is resident memory, despite its
    /// name.
    pub(super) maxvmem: Bytes,
    /// The field `maxrss`, which is the same for resident memory, or zero if the record lacks it.
    pub(super) maxrss: Bytes,
    /// The job's request, such as `-l h_rt=300,h_vmem=142M -pe threaded 6`.
    pub(super) category: &'a str,
    /// Whether the record covers only one task that a parallel job started with `qrsh -inherit`.
    pub(super) is_parallel_task: bool,
}

impl Record<'_> {
    pub(super) fn into_profile(self, scope: Option<&str>) -> Profile {
        let outcome = self.outcome();
        let duration = Millis::from(self.wall_s);
        let ended_at = self
            .started_at
            .checked_add(Duration::from_millis(duration.0));
        let mut profile = Profile {
            source: Source::Import,
            // The record of a parallel task has its job's id. Its higher revision wins the merge,
            // which makes the peak of the whole job a lower bound.
            revision: if self.is_parallel_task { 2 } else { 1 },
            started_at: self.started_at,
            updated_at: ended_at.unwrap_or(self.started_at),
            duration,
            outcome,
            exit_code: Some(self.exit_status),
            account: self.account.clone(),
            partition: (!self.queue.is_empty()).then(|| Name::fit(self.queue)),
            memory: MemoryUse {
                peak: nonzero(self.peak()),
                peak_basis: self.peak_basis(),
                // The largest process stays unknown, so this never lowers a limit on address space.
                address_space_sum: nonzero(self.maxrss).and(nonzero(self.maxvmem)),
                peak_is_lower_bound: outcome != Outcome::Succeeded || self.is_parallel_task,
                peak_may_be_missed: true,
                rss: nonzero(self.largest_process),
                ..MemoryUse::default()
            },
            ..self.task.profile(scope, "")
        };
        if self.wall_s > 0.0 {
            profile.cpu.mean = Some(MilliCpu::from(self.cpu_s / self.wall_s));
        }
        profile.allowance.requested_cpus = Some(MilliCpu::cpus(self.slots));
        profile.allowance.requested_memory =
            memory_resources().find_map(|resource| self.memory_limit(resource));
        profile.allowance.requested_time = self.time_limit_s().map(Into::into);
        profile.allowance.requested_gpus = self.gpus();
        profile
    }

    /// Returns the requested GPUs. Each site defines that resource itself, mostly by these names.
    fn gpus(&self) -> Option<u32> {
        let mut names = ["gpu", "gpus", "gpu_card", "ngpus"].into_iter();
        let count: f64 = names
            .find_map(|name| self.hard_request(name))?
            .parse()
            .ok()?;
        (count > 0.0).then(|| count.ceil() as u32)
    }

    fn peak(&self) -> Bytes {
        let resident_sum = nonzero(self.maxrss).unwrap_or(self.maxvmem);
        self.largest_process.max(resident_sum)
    }

    fn peak_basis(&self) -> PeakBasis {
        match (nonzero(self.maxvmem), nonzero(self.maxrss)) {
            (Some(_), _) => PeakBasis::SummedRss,
            // Only systemd reports no address space, and it counts the job's cached files.
            (None, Some(_)) => PeakBasis::WithCache,
            (None, None) => PeakBasis::LargestProcess,
        }
    }

    /// Returns the value that the job requested for a resource, unless the request was only soft.
    fn hard_request(&self, resource: &str) -> Option<&str> {
        let hard = self.category.split(" -soft ").next()?;
        hard.split([' ', ','])
            .find_map(|item| item.strip_prefix(resource)?.strip_prefix('='))
    }

    /// Returns the whole job's limit on a memory resource. The execution daemon multiplies the
    /// request by the slots, whether the site counts that resource for each slot or for the job.
    fn memory_limit(&self, resource: &str) -> Option<Bytes> {
        nonzero(grid_engine_size(self.hard_request(resource)?)? * self.slots)
    }

    fn reached_memory_limit(&self, resource: &str) -> bool {
        let peak = if resource.ends_with("vmem") {
            self.peak().max(self.maxvmem)
        } else {
            self.peak()
        };
        self.memory_limit(resource)
            .is_some_and(|limit| peak >= limit.scaled(LIMIT_REACHED_SHARE))
    }

    fn time_limit_s(&self) -> Option<f64> {
        let limit_s: f64 = self.hard_request("h_rt")?.parse().ok()?;
        limit_s.is_finite().then_some(limit_s)
    }

    fn reached_time_limit(&self) -> bool {
        self.time_limit_s()
            .is_some_and(|limit_s| self.wall_s + 1.0 >= limit_s)
    }

    /// Returns how the job ended. A kill for time and a kill for memory have the same codes, so
    /// they are told apart by the limit that the job reached.
    fn outcome(&self) -> Outcome {
        let was_killed = self.failure_code == LIMIT_EXCEEDED || self.exit_status == SIGKILL_STATUS;
        let reached_hard_memory_limit = HARD_MEMORY_LIMITS
            .iter()
            .any(|resource| self.reached_memory_limit(resource));
        match (self.failure_code, self.exit_status) {
            (0, 0) => Outcome::Succeeded,
            (code, _) if RESCHEDULED.contains(&code) => Outcome::Preempted,
            (1.., _) if was_killed && self.reached_time_limit() => Outcome::TimedOut,
            (LIMIT_EXCEEDED, _) if reached_hard_memory_limit => Outcome::OutOfMemory,
            (_, SIGXCPU_STATUS) if self.reached_memory_limit("s_vmem") => Outcome::OutOfMemory,
            _ => Outcome::Failed,
        }
    }
}

/// Returns `None` for zero, which Grid Engine writes for a size that it does not know.
fn nonzero(size: Bytes) -> Option<Bytes> {
    (size > Bytes(0)).then_some(size)
}
