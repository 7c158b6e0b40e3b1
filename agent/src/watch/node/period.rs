//! One period in which a node is busy, and the evidence on how it has gone.

use std::{
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use snugfit_proto::{Bytes, MilliCpu, Outcome};

use super::{activity::Activity, functions::FunctionPeaks};
use crate::{
    kernel::{Kernel, process::Process},
    measure::{Probe, Roots, timestamp_now},
    platform::{Inquiry, Task, WorkerNode},
    watch::{grid::SampleGrid, main_process::MainProcess, reporter::Reporter, task::WatchedTask},
};

/// A node that uses this much CPU stays busy, because its tasks may be too brief for any sample to
/// catch a worker at work.
const BUSY_CPU: MilliCpu = MilliCpu(500);
/// A driver that stays for less than this, and gives the node no work, has probably only looked at the
/// cluster. Its period says nothing about what a job needs.
const SHORTEST_JOB: Duration = Duration::from_secs(10);
/// After a period has ended, the agent waits this long for exit codes and the platform's answer.
const EVIDENCE_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct BusyPeriod {
    pub(super) task: WatchedTask,
    started_at: Timestamp,
    functions: FunctionPeaks,
    declared_cpus: Option<MilliCpu>,
    memory_limit: Option<Bytes>,
    pub(super) last_busy: Instant,
    /// Whether a worker was at work at the latest sample, with no driver here to say how that ends.
    pub(super) has_unattended_work: bool,
    has_seen_work: bool,
    /// The time for which a driver has been connected.
    driver_time: Duration,
    has_reached_kill_threshold: bool,
    /// The drivers whose exit code is still to come.
    pub(super) drivers: Vec<MainProcess>,
    evidence: Evidence,
    inquiry: Option<JoinHandle<Option<Outcome>>>,
    ended: Option<Instant>,
}

/// What is known about a period's outcome, apart from the kernel's counts of kills.
#[derive(Clone, Copy, Debug, Default)]
struct Evidence {
    has_platform_killed_for_memory: bool,
    /// The exit code of the first driver that failed, or zero if all that have ended succeeded.
    driver_exit_code: Option<i32>,
    has_driver_without_exit_code: bool,
    platform_answer: Option<Outcome>,
    /// Whether the period ended in the middle of a worker's work.
    is_interrupted: bool,
}

impl Evidence {
    fn outcome(self) -> Outcome {
        if self.has_platform_killed_for_memory {
            return Outcome::OutOfMemory;
        }
        match (self.platform_answer, self.driver_exit_code) {
            (Some(failure @ (Outcome::OutOfMemory | Outcome::Failed)), _) => failure,
            (_, Some(code)) if code != 0 => Outcome::Failed,
            _ if self.has_driver_without_exit_code || self.is_interrupted => Outcome::Unknown,
            (_, Some(_)) | (Some(Outcome::Succeeded), None) => Outcome::Succeeded,
            _ => Outcome::Unknown,
        }
    }
}

impl BusyPeriod {
    pub(super) fn new(
        kernel: &Kernel,
        identity: Task,
        mut probe: Probe,
        node: &dyn WorkerNode,
        now: Instant,
    ) -> Self {
        probe.count_from_now();
        let memory_limit = probe.memory_limit();
        let mut task = WatchedTask::new(kernel, identity, now, &probe);
        task.add_part(probe, Roots::Adopted, None);
        Self {
            task,
            started_at: timestamp_now(),
            functions: FunctionPeaks::default(),
            declared_cpus: node.declared_cpus(),
            memory_limit,
            last_busy: now,
            has_unattended_work: false,
            has_seen_work: false,
            driver_time: Duration::ZERO,
            has_reached_kill_threshold: false,
            drivers: Vec::new(),
            evidence: Evidence::default(),
            inquiry: None,
            ended: None,
        }
    }

    pub(super) fn add_driver(&mut self, driver: &Process) {
        if self.drivers.iter().all(|known| known.pid != driver.pid) {
            self.task.adopt(driver.pid);
            self.drivers.push(MainProcess::new(driver, None));
        }
    }

    /// Records that the platform has killed a worker for lack of memory.
    pub(super) fn note_memory_kill(&mut self) {
        self.evidence.has_platform_killed_for_memory = true;
        self.task.reported_outcome = Some(Outcome::OutOfMemory);
    }

    /// Takes one sample, and returns whether a checkpoint is due.
    pub(super) fn sample(
        &mut self,
        node: &dyn WorkerNode,
        activity: &Activity,
        elapsed: Duration,
        now: Instant,
        grid: SampleGrid,
    ) -> bool {
        self.task.sample(now, grid);
        self.functions
            .sample(&activity.occupations, &self.task.process_uses(), elapsed);
        for driver in &mut self.drivers {
            if !self.task.contains(driver.pid) {
                driver.mark_ended(now);
            }
        }
        self.collect_exit_codes(now);
        let has_driver = self.drivers.iter().any(|driver| driver.ended.is_none());
        if activity.is_working || has_driver || activity.cpu_rate >= BUSY_CPU {
            self.last_busy = now;
        }
        self.has_unattended_work = activity.is_working && !has_driver;
        self.has_seen_work |= activity.is_working;
        if has_driver {
            self.driver_time += elapsed;
        }
        let has_just_reached_threshold = !self.has_reached_kill_threshold
            && node.is_at_kill_threshold(self.task.need(), self.memory_limit);
        self.has_reached_kill_threshold |= has_just_reached_threshold;
        self.task.take_due_checkpoint(now) || has_just_reached_threshold
    }

    /// Moves what is known of the drivers that have ended into the evidence.
    fn collect_exit_codes(&mut self, now: Instant) {
        let evidence = &mut self.evidence;
        self.drivers.retain_mut(|driver| {
            let Some(ended) = driver.ended else {
                return true;
            };
            if driver.fetch_exit_code() {
                if matches!(evidence.driver_exit_code, None | Some(0)) {
                    evidence.driver_exit_code = driver.exit_code;
                }
                return false;
            }
            let is_overdue = now >= ended + EVIDENCE_TIMEOUT;
            evidence.has_driver_without_exit_code |= is_overdue;
            !is_overdue
        });
    }

    /// Ends the measuring, and starts to ask the platform how the work has gone.
    pub(super) fn end(&mut self, node: &dyn WorkerNode, is_interrupted: bool, now: Instant) {
        self.task.close(now);
        self.ended = Some(now);
        self.evidence.is_interrupted = is_interrupted;
        let start = |inquiry: Inquiry| thread::Builder::new().spawn(inquiry).ok();
        self.inquiry = node.inquiry(self.started_at).and_then(start);
    }

    /// Returns whether a period that has ended has all the evidence that it is going to get.
    pub(super) fn is_settled(&mut self, now: Instant) -> bool {
        self.collect_exit_codes(now);
        if let Some(inquiry) = self.inquiry.take_if(|inquiry| inquiry.is_finished()) {
            self.evidence.platform_answer = inquiry.join().ok().flatten();
        }
        let awaits_exit_code = self.drivers.iter().any(|driver| driver.ended.is_some());
        let is_overdue = self
            .ended
            .is_some_and(|ended| now >= ended + EVIDENCE_TIMEOUT);
        is_overdue || (self.inquiry.is_none() && !awaits_exit_code)
    }

    /// Makes a checkpoint, or the final reports if the period has ended.
    pub(super) fn report(&mut self, reporter: &mut Reporter) {
        if self.task.has_ended() {
            self.evidence.has_driver_without_exit_code |= !self.drivers.is_empty();
            self.task.reported_outcome = Some(self.evidence.outcome());
        }
        let Some(mut profile) = reporter.next_profile(&mut self.task) else {
            return;
        };
        let is_mere_visit = !self.has_seen_work && self.driver_time < SHORTEST_JOB;
        profile.memory.peak_is_lower_bound |= self.has_reached_kill_threshold || is_mere_visit;
        profile.allowance.requested_cpus = self.declared_cpus;
        if self.task.has_ended() {
            profile.exit_code = self.evidence.driver_exit_code;
            for function in self.functions.profiles(&profile) {
                reporter.add(function, true);
            }
        }
        reporter.add(profile, self.task.has_ended());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_success_needs_the_word_of_a_driver_or_of_the_platform() {
        use Outcome::{Failed, OutOfMemory, Succeeded, Unknown};
        for (driver_exit_code, platform_answer, is_interrupted, expected) in [
            (None, None, false, Unknown),
            (None, Some(Succeeded), false, Succeeded),
            (None, Some(Succeeded), true, Unknown),
            (None, Some(OutOfMemory), false, OutOfMemory),
            (Some(0), None, false, Succeeded),
            (Some(0), None, true, Unknown),
            (Some(0), Some(Failed), false, Failed),
            (Some(137), Some(Succeeded), false, Failed),
        ] {
            let evidence = Evidence {
                driver_exit_code,
                platform_answer,
                is_interrupted,
                ..Evidence::default()
            };
            assert_eq!(evidence.outcome(), expected, "{evidence:?}");
        }
    }
}
