//! One watched task, with all its containers and scripts.

use std::{
    collections::BTreeSet,
    mem,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use nix::unistd::Pid;
use snugfit_proto::{Bytes, Machine, Outcome, Profile, Source};

use super::{
    grid::SampleGrid,
    main_process::{MainProcess, task_exit_code},
    wrappers,
};
use crate::{
    kernel::{Kernel, cgroup::member_pids, process::Process},
    measure::{
        Ending, GpuMonitor, GpuRecorder, Probe, ProcessUse, Readings, Recorder, Roots,
        sample_interval, timestamp_now,
    },
    platform::{EngineFinder, Task},
    upload::CheckpointSchedule,
};

/// CPU use is averaged over spans of this length. It is also the interval between samples of a
/// cgroup whose peak counter catches every spike.
const SPAN: Duration = Duration::from_secs(1);
/// A sample that comes this much too early still ends a span.
const SPAN_TOLERANCE: Duration = Duration::from_millis(100);
/// After a task has ended, the agent waits this long for its exit codes.
const EXIT_CODE_TIMEOUT: Duration = Duration::from_secs(2);
const EXIT_CODE_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A platform has stopped the other parts of a task within this time after one part has ended. ECS
/// waits 30 s between SIGTERM and SIGKILL.
const STOP_WINDOW: Duration = Duration::from_secs(60);

pub(super) struct WatchedTask {
    kernel: Kernel,
    pub(super) task: Task,
    pub(super) started_at: Timestamp,
    engine: EngineFinder,
    recorder: Recorder,
    running_parts: Vec<Part>,
    /// The joined readings of the parts that have ended.
    ended_readings: Option<Readings>,
    ended_cpu_time: Duration,
    /// The main processes of all parts, including the parts that have ended.
    pub(super) main_processes: Vec<MainProcess>,
    ended_at: Option<Instant>,
    pub(super) next_sample: Instant,
    checkpoints: CheckpointSchedule,
    /// The revision of the latest profile, or `None` if the task has not been reported.
    revision: Option<u32>,
    /// Whether another runnable started after the task's final profile had been sent.
    is_resumed: bool,
    /// Whether the task runs under a `snugfit-agent run` that reports it with a different id.
    is_left_to_run: bool,
    /// The processes through which the task's scripts have asked an engine for a container.
    engine_clients: BTreeSet<Pid>,
    /// The number of the task's containers that were found while one of its scripts was running.
    containers_from_scripts: usize,
    /// Whether a script ended and left processes running, which nothing measures from then on.
    has_left_processes: bool,
    /// Whether the task is a cluster's job whose script runs on this host.
    pub(super) has_job_script: bool,
    /// When another part of the same task, such as another container, was last seen to succeed.
    pub(super) sibling_succeeded_at: Option<Instant>,
    /// What the platform has said about how the task ended.
    pub(super) reported_outcome: Option<Outcome>,
}

/// One container of a task, or all the task's processes that run directly on the host.
struct Part {
    probe: Probe,
    roots: Roots,
    /// The part ends when all of these have ended. A part with none lasts until the task is closed.
    main_pids: Vec<Pid>,
    need: Bytes,
}

impl Part {
    fn is_on_host(&self) -> bool {
        matches!(self.roots, Roots::Adopted)
    }

    fn is_script(&self) -> bool {
        self.is_on_host() && !self.main_pids.is_empty()
    }

    fn has_ended(&self, main_processes: &[MainProcess]) -> bool {
        let is_running =
            |main: &MainProcess| main.ended.is_none() && self.main_pids.contains(&main.pid);
        !self.main_pids.is_empty() && !main_processes.iter().any(is_running)
    }
}

impl WatchedTask {
    pub(super) fn new(kernel: &Kernel, task: Task, started: Instant, first_probe: &Probe) -> Self {
        let age = Duration::from_millis(started.elapsed().as_millis() as u64);
        let mut recorder = Recorder::new(started, first_probe.usable_cpus());
        recorder.gpu = GpuMonitor::shared(kernel).map(|monitor| GpuRecorder::new(kernel, monitor));
        Self {
            kernel: kernel.clone(),
            engine: EngineFinder::new(&task),
            task,
            started_at: timestamp_now() - age,
            recorder,
            running_parts: Vec::new(),
            ended_readings: None,
            ended_cpu_time: Duration::ZERO,
            main_processes: Vec::new(),
            ended_at: None,
            next_sample: started,
            checkpoints: CheckpointSchedule::default(),
            revision: None,
            is_resumed: false,
            is_left_to_run: false,
            engine_clients: BTreeSet::new(),
            containers_from_scripts: 0,
            has_left_processes: false,
            has_job_script: false,
            sibling_succeeded_at: None,
            reported_outcome: None,
        }
    }

    pub(super) fn add_part(&mut self, probe: Probe, roots: Roots, main: Option<MainProcess>) {
        if matches!(roots, Roots::Cgroup(_)) && self.running_parts.iter().any(Part::is_script) {
            self.containers_from_scripts += 1;
        }
        let mut part = Part {
            probe,
            roots,
            main_pids: Vec::new(),
            need: Bytes(0),
        };
        if let Some(main) = main {
            part.main_pids.push(main.pid);
            self.main_processes.push(main);
        }
        self.running_parts.push(part);
        self.ended_at = None;
        self.next_sample = Instant::now();
    }

    /// Prepares a task that has been reported as ended for a further runnable.
    pub(super) fn resume(&mut self) {
        self.is_resumed = true;
        self.checkpoints = CheckpointSchedule::default();
    }

    /// Adds a process to the task's part on the host. Returns false if no such part is running.
    pub(super) fn adopt(&mut self, pid: Pid) -> bool {
        let Some(part) = self.running_parts.iter_mut().find(|part| part.is_on_host()) else {
            return false;
        };
        part.probe.adopt(pid);
        self.next_sample = Instant::now();
        true
    }

    /// Does the same as [`Self::adopt`], and also keeps the part running until `process` has ended.
    pub(super) fn adopt_as_main(&mut self, process: &Process) -> bool {
        if let Some(part) = self.running_parts.iter_mut().find(|part| part.is_on_host()) {
            part.main_pids.push(process.pid);
            self.main_processes.push(MainProcess::new(process, None));
        }
        self.adopt(process.pid)
    }

    fn processes(&self) -> impl Iterator<Item = Pid> {
        self.running_parts
            .iter()
            .flat_map(|part| part.probe.processes())
    }

    /// Returns whether `pid` is one of the task's living processes or was a main process.
    pub(super) fn contains(&self, pid: Pid) -> bool {
        self.main_processes.iter().any(|main| main.pid == pid)
            || self.processes().any(|member| member == pid)
    }

    /// Returns whether a sample has found `pid` in one of the task's running containers.
    pub(super) fn has_in_container(&self, pid: Pid) -> bool {
        let containers = self.running_parts.iter().filter(|part| !part.is_on_host());
        containers
            .flat_map(|part| part.probe.processes())
            .any(|member| member == pid)
    }

    /// Returns whether a process belongs to the task, even if no sample has found it yet.
    pub(super) fn encloses(&self, process: &Process) -> bool {
        let is_in_cgroup = |part: &Part| match &part.roots {
            Roots::Cgroup(folder) => member_pids(folder).contains(&process.pid),
            Roots::AgentChildren { .. } | Roots::Adopted => false,
        };
        self.contains(process.pid)
            || self.contains(process.parent)
            || self.running_parts.iter().any(is_in_cgroup)
    }

    pub(super) fn process_uses(&self) -> Vec<ProcessUse> {
        self.running_parts
            .iter()
            .flat_map(|part| part.probe.process_uses())
            .collect()
    }

    /// Returns the total need of the running parts at the latest sample.
    pub(super) fn need(&self) -> Bytes {
        self.running_parts.iter().map(|part| part.need).sum()
    }

    fn cpu_time(&self) -> Duration {
        let running: Duration = self
            .running_parts
            .iter()
            .map(|part| part.probe.cpu_time())
            .sum();
        running + self.ended_cpu_time
    }

    /// Samples every running part, retires those that have ended, and schedules the next sample.
    pub(super) fn sample(&mut self, now: Instant, grid: SampleGrid) {
        if self.running_parts.is_empty() {
            self.next_sample = now + EXIT_CODE_POLL_INTERVAL;
            return;
        }
        let ends_span = self.recorder.span_age(now) + SPAN_TOLERANCE >= SPAN;
        let has_just_ended = self
            .main_processes
            .iter()
            .any(|main| main.ended == Some(now));
        // Limits and command lines cost more to read, so after the first report they are read only
        // once in each span.
        let reads_details = ends_span || self.revision.is_none();
        let mut interval = SPAN;
        let has_several_parts = self.running_parts.len() > 1;
        let has_new_gpu_process = self
            .recorder
            .gpu
            .as_ref()
            .is_some_and(GpuRecorder::has_new_process);
        for part in &mut self.running_parts {
            if has_new_gpu_process {
                part.probe.request_process_list();
            }
            // A part that stays below its own peak may still raise the sum of the parts.
            if has_several_parts || has_just_ended {
                part.probe.request_full_reading();
            }
            let sample = part.probe.sample(&part.roots, has_just_ended || ends_span);
            part.need = sample.need.unwrap_or(part.need);
            interval = interval.min(sample.max_interval.unwrap_or(SPAN));
            if reads_details {
                part.probe.refresh_limits();
            }
        }
        self.recorder.record_need(self.need());
        if let Some(gpu) = &mut self.recorder.gpu {
            gpu.sample(
                self.running_parts
                    .iter()
                    .flat_map(|part| part.probe.processes()),
            );
        }
        let running = self
            .main_processes
            .iter()
            .filter(|main| main.ended.is_none());
        let age = self.recorder.age(now);
        self.engine
            .look(&self.kernel, running.map(|main| main.pid), age);
        if reads_details {
            self.find_engine_clients();
            self.is_left_to_run = self.should_leave_to_run();
        }
        self.retire_ended_parts(now);
        if ends_span {
            for main in &mut self.main_processes {
                main.close_pidfd_if_done();
            }
        }
        if ends_span || self.running_parts.is_empty() {
            self.recorder.close_span(now, self.cpu_time());
        }
        let interval_for_age = sample_interval(self.recorder.age(now), interval);
        self.next_sample = if self.running_parts.is_empty() {
            now + EXIT_CODE_POLL_INTERVAL
        } else if interval_for_age < interval {
            now + interval_for_age
        } else {
            grid.next(now, interval)
        };
    }

    fn find_engine_clients(&mut self) {
        for part in self.running_parts.iter().filter(|part| part.is_script()) {
            for pid in part.probe.processes() {
                if wrappers::is_engine_client(&self.kernel, pid) {
                    self.engine_clients.insert(pid);
                }
            }
        }
    }

    /// Returns whether `watch` should not report the task, because `run` reports all of it.
    fn should_leave_to_run(&self) -> bool {
        if self.is_left_to_run {
            // An exiting `run` can no longer be recognised, so the decision stands. If the task
            // goes on without `run`, however, only one of its steps was wrapped.
            if self
                .processes()
                .all(|pid| wrappers::is_exiting(&self.kernel, pid))
            {
                return true;
            }
        } else if self.revision.is_some() {
            // A report has already been sent, so it is too late to leave the task to `run`.
            return false;
        }
        let is_known = self.task.is_known_to_run();
        self.processes()
            .any(|pid| wrappers::is_separately_reporting_run(&self.kernel, pid, is_known))
    }

    fn retire_ended_parts(&mut self, now: Instant) {
        let living: Vec<Pid> = self.processes().collect();
        for main in &mut self.main_processes {
            if !living.contains(&main.pid) {
                main.mark_ended(now);
            }
        }
        let has_ended = |part: &mut Part| part.has_ended(&self.main_processes);
        let ended: Vec<Part> = self.running_parts.extract_if(.., has_ended).collect();
        for part in ended {
            // A cluster's job is over when its script ends, whatever the script leaves running.
            if part.is_script() && !self.has_job_script {
                self.has_left_processes |= part
                    .probe
                    .processes()
                    .any(|pid| !part.main_pids.contains(&pid));
            }
            self.retire(part, now);
        }
    }

    /// Keeps the totals of a part that has been removed from `running_parts`.
    fn retire(&mut self, mut part: Part, now: Instant) {
        part.probe.finish();
        let readings = part.probe.readings();
        self.ended_readings = Some(match self.ended_readings {
            Some(earlier) => earlier.join(readings),
            None => readings,
        });
        self.ended_cpu_time += part.probe.cpu_time();
        self.ended_at = self.running_parts.is_empty().then_some(now);
    }

    /// Ends the task at `now`, even if its processes are still running.
    pub(super) fn close(&mut self, now: Instant) {
        self.recorder.close_span(now, self.cpu_time());
        for part in mem::take(&mut self.running_parts) {
            self.retire(part, now);
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended_at.is_some()
    }

    /// Fetches the exit codes of a task that has ended. Returns whether the task is ready for its
    /// final report, because every code is known or the time to wait for them has passed.
    pub(super) fn try_finish(&mut self, now: Instant) -> bool {
        let Some(ended_at) = self.ended_at else {
            return false;
        };
        let may_lack_a_kill = self
            .ended_readings
            .is_some_and(|readings| readings.may_lack_a_kill());
        let mut is_complete = true;
        for main in &mut self.main_processes {
            is_complete &= main.fetch_exit_code();
            if may_lack_a_kill {
                is_complete &= main.read_docker_record();
            }
        }
        is_complete || now >= ended_at + EXIT_CODE_TIMEOUT
    }

    /// Returns whether a checkpoint is due, and if so records it as taken.
    pub(super) fn take_due_checkpoint(&mut self, now: Instant) -> bool {
        if self.has_ended() {
            return false;
        }
        // A machine that dies must not leave the task under a name that is out of date.
        if self.engine.has_news() {
            self.checkpoints = CheckpointSchedule::default();
        }
        let age = self.recorder.age(now);
        self.checkpoints
            .take_due(age, self.recorder.highest_sample())
            .is_some()
    }

    /// Returns whether a checkpoint should be made along with another task's, and if so records it.
    pub(super) fn take_early_checkpoint(&mut self, now: Instant) -> bool {
        let (age, peak) = (self.recorder.age(now), self.recorder.highest_sample());
        !self.has_ended() && self.checkpoints.take_if_half_due(age, peak)
    }

    /// Returns the next revision of the task's profile, or `None` if the task is left to `run`.
    pub(super) fn next_profile(
        &mut self,
        machine: &Machine,
        is_preempted: bool,
    ) -> Option<Profile> {
        let updated_at = timestamp_now();
        // Revisions follow the clock, so a restarted agent continues above its earlier reports.
        let from_clock = u32::try_from(updated_at.as_second()).unwrap_or(u32::MAX);
        let revision = from_clock.max(self.revision.unwrap_or(0).saturating_add(1));
        self.revision = Some(revision);

        let mut base = Profile {
            source: Source::Watch,
            revision,
            updated_at,
            started_at: self.started_at,
            machine: machine.clone(),
            ..self.task.blank_profile()
        };
        self.engine.rename(&mut base, self.ended_at.is_some());
        let readings = self.readings()?;
        let until = self.ended_at.unwrap_or_else(Instant::now);
        let measurement = self.recorder.measurement(readings, self.cpu_time(), until);
        let mut profile = measurement.into_profile(base, self.ending(is_preempted));
        let has_unmeasured_containers = self.engine_clients.len() > self.containers_from_scripts;
        profile.memory.peak_is_lower_bound |= self.has_left_processes || has_unmeasured_containers;
        (!self.is_left_to_run).then_some(profile)
    }

    /// Returns the joined readings of all parts, whether they are running or have ended.
    fn readings(&mut self) -> Option<Readings> {
        let running = self
            .running_parts
            .iter_mut()
            .map(|part| part.probe.readings());
        running.chain(self.ended_readings).reduce(Readings::join)
    }

    pub(super) fn exit_code(&self) -> Option<i32> {
        if !self.has_ended() || self.main_processes.is_empty() {
            return None;
        }
        let are_all_runnables = self.engine_clients.is_empty() && self.task.job_mark().is_none();
        task_exit_code(&self.main_processes, are_all_runnables)
    }

    fn ending(&self, is_preempted: bool) -> Ending {
        let follows_sibling = self
            .sibling_succeeded_at
            .zip(self.ended_at)
            .is_some_and(|(sibling_end, own_end)| own_end <= sibling_end + STOP_WINDOW);
        let has_engine_seen_kill = self
            .main_processes
            .iter()
            .any(|main| main.was_killed_for_memory);
        Ending {
            // A resumed task has already been reported as ended, perhaps as a success. A running
            // profile cannot replace that report in a store, but one with an unknown outcome can.
            has_ended: self.has_ended() || self.is_resumed,
            exit_code: self.exit_code(),
            reported: if has_engine_seen_kill {
                Some(Outcome::OutOfMemory)
            } else {
                self.reported_outcome
            },
            is_preempted,
            may_have_been_stopped: follows_sibling || self.task.is_stopped_by_platform(),
            polled_limit: self.task.polled_limit(),
        }
    }
}
