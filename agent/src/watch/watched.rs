//! One task, with all its containers and scripts.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use nix::unistd::Pid;
use snugfit_proto::{Bytes, Machine, Outcome, Profile, Source};

use super::{
    Grid,
    step::{self, KILLED, Step},
};
use crate::{
    Task,
    cadence::Cadence,
    discover::Process,
    measure::{Probe, Readings, Recorder, Roots, next_tick},
    run::now,
};

/// CPU use is averaged over this long, and a cgroup whose counter can see is sampled this often.
const SPAN: Duration = Duration::from_secs(1);
/// A tick may come this much early, and still end a span.
const SLACK: Duration = Duration::from_millis(100);
/// For an exit status that has not come yet.
const STATUS_PATIENCE: Duration = Duration::from_secs(2);
const STATUS_TICK: Duration = Duration::from_millis(10);

pub(super) struct Watched {
    pub(super) task: Task,
    started_at: Timestamp,
    recorder: Recorder,
    parts: Vec<Part>,
    pub(super) steps: Vec<Step>,
    /// Of the parts that have ended, with their CPU time.
    ended: Option<(Readings, Duration)>,
    ended_at: Option<Instant>,
    pub(super) next_sample: Instant,
    cadence: Cadence,
    revision: u32,
    /// A final profile was sent, and then another runnable started.
    is_resumed: bool,
    /// It is under `snugfit-agent run`, whose profile would not merge with ours.
    is_wrapped: bool,
    /// The processes by which its scripts asked an engine for a container.
    engine_clients: BTreeSet<Pid>,
    /// Those that were found while a script ran.
    containers_of_scripts: usize,
    /// A script ended and left processes running, which nothing measures from then on.
    has_left_work_behind: bool,
    /// It is a cluster's job, and its script runs on this host.
    pub(super) has_job_script: bool,
}

struct Part {
    probe: Probe,
    roots: Roots,
    /// It lasts as long as any of these. With none, it lasts until it is closed.
    mains: Vec<Pid>,
    need: Bytes,
}

impl Part {
    fn is_script(&self) -> bool {
        !self.mains.is_empty() && matches!(self.roots, Roots::Adopted)
    }
}

impl Watched {
    pub(super) fn new(task: Task, started: Instant, first: &Probe) -> Self {
        Self {
            task,
            started_at: now() - Duration::from_millis(started.elapsed().as_millis() as u64),
            recorder: Recorder::new(started, first.usable_cpus()),
            parts: Vec::new(),
            steps: Vec::new(),
            ended: None,
            ended_at: None,
            next_sample: started,
            cadence: Cadence::default(),
            revision: 0,
            is_resumed: false,
            is_wrapped: false,
            engine_clients: BTreeSet::new(),
            containers_of_scripts: 0,
            has_left_work_behind: false,
            has_job_script: false,
        }
    }

    pub(super) fn add(&mut self, probe: Probe, roots: Roots, step: Option<Step>) {
        if matches!(roots, Roots::Cgroup(_)) && self.parts.iter().any(Part::is_script) {
            self.containers_of_scripts += 1;
        }
        self.parts.push(Part {
            probe,
            roots,
            mains: step.iter().map(|step| step.pid).collect(),
            need: Bytes(0),
        });
        self.steps.extend(step);
        (self.ended_at, self.next_sample) = (None, Instant::now());
    }

    pub(super) fn resume(&mut self) {
        (self.is_resumed, self.cadence) = (true, Cadence::default());
    }

    /// Adds a process to those on the host. False if the task has none there now.
    pub(super) fn adopt(&mut self, pid: Pid, step: impl FnOnce() -> Option<Step>) -> bool {
        let Some(part) = self
            .parts
            .iter_mut()
            .find(|part| matches!(part.roots, Roots::Adopted))
        else {
            return false;
        };
        part.probe.adopt(pid);
        self.steps
            .extend(step().inspect(|step| part.mains.push(step.pid)));
        self.next_sample = Instant::now();
        true
    }

    pub(super) fn processes(&self) -> impl Iterator<Item = Pid> {
        self.parts.iter().flat_map(|part| part.probe.processes())
    }

    pub(super) fn has(&self, pid: Pid) -> bool {
        self.steps.iter().any(|step| step.pid == pid)
            || self.processes().any(|member| member == pid)
    }

    pub(super) fn need(&self) -> Bytes {
        self.parts.iter().map(|part| part.need).sum()
    }

    fn cpu_time(&self) -> Duration {
        self.parts
            .iter()
            .map(|part| part.probe.cpu_time())
            .chain(self.ended.map(|(_, time)| time))
            .sum()
    }

    pub(super) fn sample(&mut self, now: Instant, grid: Grid) {
        if self.parts.is_empty() {
            self.next_sample = now + STATUS_TICK;
            return;
        }
        let (ends_span, mut tick) = (self.recorder.span_age(now) + SLACK >= SPAN, SPAN);
        let has_ending = self.steps.iter().any(|step| step.ended == Some(now));
        for part in &mut self.parts {
            let sample = part.probe.sample(&part.roots, has_ending || ends_span);
            (part.need, tick) = (
                sample.need.unwrap_or(part.need),
                sample.tick.map_or(tick, |sooner| sooner.min(tick)),
            );
            if ends_span || self.revision == 0 {
                part.probe.remember_limits();
            }
        }
        self.recorder.note(self.need());
        if ends_span || self.revision == 0 {
            self.look_at_processes();
        }
        self.retire_ended_parts(now);
        for step in self
            .steps
            .iter_mut()
            .filter(|step| ends_span && step.is_held_past_its_end())
        {
            if step.has_exit_code() {
                step.release();
            }
        }
        if ends_span || self.parts.is_empty() {
            self.recorder.close_span(now, self.cpu_time());
        }
        let soon = next_tick(self.recorder.age(now), tick);
        self.next_sample = if self.parts.is_empty() {
            now + STATUS_TICK
        } else if soon < tick {
            now + soon
        } else {
            grid.next(now, tick)
        };
    }

    fn look_at_processes(&mut self) {
        let on_host = self.parts.iter().filter(|part| part.is_script());
        let on_host = on_host.flat_map(|part| part.probe.processes());
        self.engine_clients
            .extend(on_host.filter(|&pid| asks_for_a_container(pid)));
        // Once we have reported, it is too late to leave the task to `run`.
        let reports_apart = |pid| {
            let arguments = Process::arguments(pid);
            let has = |wanted: fn(&str) -> bool| {
                arguments
                    .iter()
                    .take_while(|word| *word != "--")
                    .any(|word| wanted(word))
            };
            arguments[0].ends_with("snugfit-agent")
                && has(|word| word == "run")
                && (!self.task.is_scheduled() || has(|word| word.starts_with("--workload")))
        };
        // A task that goes on without `run` had only one of its steps wrapped.
        let is_ending = || {
            self.processes()
                .all(|pid| Process::arguments(pid)[0].is_empty())
        };
        self.is_wrapped = (self.is_wrapped && is_ending())
            || ((self.is_wrapped || self.revision == 0) && self.processes().any(reports_apart));
    }

    fn retire_ended_parts(&mut self, now: Instant) {
        let living: Vec<Pid> = self.processes().collect();
        self.steps
            .iter_mut()
            .filter(|step| !living.contains(&step.pid))
            .for_each(|step| step.end(now));
        let is_running = |pid: &Pid| {
            self.steps
                .iter()
                .any(|step| step.pid == *pid && step.ended.is_none())
        };
        let over: Vec<_> = self
            .parts
            .extract_if(.., |part| {
                !part.mains.is_empty() && !part.mains.iter().any(is_running)
            })
            .collect();
        for part in over {
            // A scheduler's job is over with its script, whatever that leaves.
            self.has_left_work_behind |= !self.has_job_script
                && part.is_script()
                && part.probe.processes().any(|pid| !part.mains.contains(&pid));
            self.retire(part, now);
        }
    }

    fn retire(&mut self, mut part: Part, now: Instant) {
        let (readings, cpu_time) = (part.probe.readings(), part.probe.cpu_time());
        self.ended = Some(self.ended.map_or((readings, cpu_time), |(before, time)| {
            (before.join(readings), time + cpu_time)
        }));
        self.ended_at = self.parts.is_empty().then_some(now);
    }

    /// Ends it now, whatever its processes do.
    pub(super) fn close(&mut self, now: Instant) {
        self.recorder.close_span(now, self.cpu_time());
        std::mem::take(&mut self.parts)
            .into_iter()
            .for_each(|part| self.retire(part, now));
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended_at.is_some()
    }

    /// It has ended, and its exit status is known or will not come.
    pub(super) fn is_settled(&mut self, now: Instant) -> bool {
        self.ended_at.is_some_and(|ended| {
            now >= ended + STATUS_PATIENCE || self.steps.iter_mut().all(Step::has_exit_code)
        })
    }

    pub(super) fn is_due_for_checkpoint(&mut self, now: Instant) -> bool {
        !self.has_ended()
            && self
                .cadence
                .claim(self.recorder.age(now), self.recorder.highest_sample())
                .is_some()
    }

    /// `None` if the task is left to `run`.
    pub(super) fn profile(&mut self, machine: &Machine, is_preempted: bool) -> Option<Profile> {
        let updated_at = now();
        // By the clock, so that an agent which is restarted goes on above its earlier reports.
        self.revision = u32::try_from(updated_at.as_second())
            .unwrap_or(u32::MAX)
            .max(self.revision.saturating_add(1));
        let exit_code = self.ended_at.and_then(|_| {
            step::exit_code(
                &self.steps,
                self.engine_clients.is_empty() && self.task.cluster_mark().is_none(),
            )
        });
        let outcome = match exit_code {
            Some(0) => Outcome::Succeeded,
            _ if is_preempted => Outcome::Preempted,
            Some(_) => Outcome::Failed,
            // No checkpoint can replace a final profile, and the earlier success must not stand.
            None if self.has_ended() || self.is_resumed => Outcome::Unknown,
            None => Outcome::Running,
        };
        let story = Profile {
            source: Source::Watch,
            revision: self.revision,
            updated_at,
            started_at: self.started_at,
            outcome,
            exit_code: exit_code.filter(|_| !self.steps.is_empty()),
            machine: machine.clone(),
            ..self.task.blank_profile()
        };
        let running = self.parts.iter_mut().map(|part| part.probe.readings());
        let readings = running
            .chain(self.ended.map(|(readings, _)| readings))
            .reduce(Readings::join)?;
        let measured = self.recorder.measurement(
            readings,
            self.cpu_time(),
            self.ended_at.unwrap_or_else(Instant::now),
        );
        let mut profile = measured.complete(story, exit_code == Some(KILLED));
        profile.memory.peak_is_lower_bound |=
            self.has_left_work_behind || self.engine_clients.len() > self.containers_of_scripts;
        (!self.is_wrapped).then_some(profile)
    }
}

fn asks_for_a_container(pid: Pid) -> bool {
    let is_client =
        |process: Process| ["docker", "podman", "nerdctl", "ctr"].contains(&&*process.name);
    let starts_work = |word: &String| ["run", "start", "exec", "up", "build"].contains(&&**word);
    Process::of(pid).is_some_and(is_client) && Process::arguments(pid).iter().any(starts_work)
}
