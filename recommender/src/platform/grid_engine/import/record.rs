//! What Grid Engine's accounting says of a job, whichever way it was printed.

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, ClusterTask, MemoryUse, MilliCpu, Millis, Outcome, PeakBasis, Profile, Source,
    grid_engine_size,
};

use crate::platform::grid_engine::memory_resources;

/// Values of `failed`.
const RESCHEDULED: [u32; 2] = [24, 25];
const LIMIT_PASSED: u32 = 37;
/// The signal for a soft limit, as an exit status.
const SIGXCPU: i32 = 128 + 24;

pub(super) struct Record<'a> {
    pub(super) task: ClusterTask,
    pub(super) started_at: Timestamp,
    pub(super) wall_s: f64,
    pub(super) cpu_s: f64,
    pub(super) failed: u32,
    pub(super) exit_status: i32,
    pub(super) slots: u32,
    /// `ru_maxrss`, which catches spikes.
    pub(super) largest_process: Bytes,
    /// `maxvmem`, which is sampled. On Son of Grid Engine it is resident memory, despite its name.
    pub(super) sampled_sum: Bytes,
    /// The request, as in `-l h_rt=300,h_vmem=142M -pe threaded 6`.
    pub(super) category: &'a str,
    /// It covers only one `qrsh -inherit` task of a parallel job.
    pub(super) is_part: bool,
}

impl Record<'_> {
    pub(super) fn into_profile(self, scope: Option<&str>) -> Profile {
        let (outcome, duration) = (self.outcome(), Millis::from(self.wall_s));
        let known = |size: Bytes| (size > Bytes(0)).then_some(size);
        let mut profile = Profile {
            source: Source::Import,
            // A part leads the merge, which makes the whole job a lower bound.
            revision: 1 + u32::from(self.is_part),
            updated_at: self
                .started_at
                .checked_add(std::time::Duration::from_millis(duration.0))
                .unwrap_or(self.started_at),
            started_at: self.started_at,
            duration,
            outcome,
            exit_code: Some(self.exit_status),
            memory: MemoryUse {
                peak: known(self.peak()),
                peak_basis: if self.sampled_sum > Bytes(0) {
                    PeakBasis::SummedRss
                } else {
                    PeakBasis::LargestProcess
                },
                peak_is_lower_bound: outcome != Outcome::Succeeded || self.is_part,
                peak_may_be_missed: true,
                rss: known(self.largest_process),
                ..MemoryUse::default()
            },
            ..self.task.profile(scope, "")
        };
        profile.cpu.mean = (self.wall_s > 0.0).then(|| MilliCpu::from(self.cpu_s / self.wall_s));
        profile.allowance.requested_cpus = Some(MilliCpu::cpus(self.slots));
        profile.allowance.requested_memory = memory_resources().find_map(|name| self.limit(name));
        profile
    }

    fn peak(&self) -> Bytes {
        self.largest_process.max(self.sampled_sum)
    }

    fn requested(&self, name: &str) -> Option<&str> {
        let hard = self.category.split(" -soft ").next()?;
        hard.split([' ', ','])
            .find_map(|item| item.strip_prefix(name)?.strip_prefix('='))
    }

    /// execd multiplies by the slots, however the site books.
    fn limit(&self, name: &str) -> Option<Bytes> {
        Some(grid_engine_size(self.requested(name)?)? * self.slots).filter(|&size| size > Bytes(0))
    }

    /// A kill for time and one for memory have the same codes.
    fn outcome(&self) -> Outcome {
        let was_over = |name| {
            self.limit(name)
                .is_some_and(|limit| self.peak() >= limit.scaled(0.95))
        };
        let was_late = self
            .requested("h_rt")
            .and_then(|limit| limit.parse().ok())
            .is_some_and(|limit: f64| self.wall_s + 1.0 >= limit);
        let was_killed = self.failed == LIMIT_PASSED || self.exit_status == 128 + 9;
        match (self.failed, self.exit_status) {
            (0, 0) => Outcome::Succeeded,
            (failed, _) if RESCHEDULED.contains(&failed) => Outcome::Preempted,
            (1.., _) if was_killed && was_late => Outcome::TimedOut,
            (LIMIT_PASSED, _) if ["h_vmem", "h_rss", "m_mem_free"].into_iter().any(was_over) => {
                Outcome::OutOfMemory
            }
            (_, SIGXCPU) if was_over("s_vmem") => Outcome::OutOfMemory,
            _ => Outcome::Failed,
        }
    }
}
