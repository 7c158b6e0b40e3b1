//! The tasks that are being watched, and which of them a new container or script belongs to.

use std::{collections::VecDeque, os::fd::BorrowedFd, time::Instant};

use nix::unistd::Pid;

use super::{Grid, Reporter, step::Step, watched::Watched};
use crate::{
    Task,
    discover::{Container, JobStart, Jobs, Process, Script},
    measure::{Probe, Roots, Surroundings},
    task::Variables,
};

/// A task's next runnable may start long after its last one ended. A VM runs at most 20 tasks.
const REMEMBERED: usize = 64;

#[derive(Default)]
pub(super) struct Tasks {
    running: Vec<Watched>,
    ended: VecDeque<Watched>,
    jobs: Jobs,
}

impl Tasks {
    pub(super) fn add_container(
        &mut self,
        Container {
            task,
            main,
            cgroup,
            docker,
        }: Container,
    ) {
        let is_known = self.running.iter().any(|watched| watched.has(main.pid));
        if let Some(probe) = (!is_known).then(|| Probe::of_container(main.pid)).flatten() {
            let step = Step::new(&main, docker);
            self.open(task, &main, &probe)
                .add(probe, Roots::Cgroup(cgroup), Some(step));
        }
    }

    pub(super) fn add_script(&mut self, script: Script) {
        let (is_orphan, Script { task, main }) = (script.is_orphan(), script);
        let has_seen = |watched: &Watched| watched.has(main.pid) || watched.has(main.parent);
        let is_left_behind = is_orphan
            && self
                .ended
                .iter()
                .any(|watched| watched.task.id() == task.id());
        if is_left_behind || self.running.iter().chain(&self.ended).any(has_seen) {
            return;
        }
        let own = self
            .running
            .iter_mut()
            .find(|watched| watched.task.id() == task.id());
        if !own.is_some_and(|watched| {
            watched.adopt(main.pid, || (!is_orphan).then(|| Step::new(&main, None))) || is_orphan
        }) {
            self.open_on_host(task, &main);
        }
    }

    /// A step's task only joins a job whose script is here, since the script's end is the job's.
    pub(super) fn add_job(&mut self, start: JobStart, main: &Process) {
        self.jobs.add(&start);
        let own = self
            .running
            .iter_mut()
            .find(|watched| watched.task.id() == start.task.id());
        let is_taken_in = own.is_some_and(|watched| {
            let is_peer = !watched.has_job_script;
            watched.has_job_script |= start.is_script;
            watched.adopt(main.pid, || is_peer.then(|| Step::new(main, None)))
        });
        if !is_taken_in {
            self.open_on_host(start.task, main).has_job_script = start.is_script;
        }
    }

    /// Takes in a process that may have detached from a cluster's job.
    pub(super) fn adopt_into_job(&mut self, pid: Pid, variables: &Variables) {
        let owner = self.jobs.owner_of(pid, variables);
        let own = self
            .running
            .iter_mut()
            .find(|watched| Some(watched.task.id()) == owner);
        if let Some(watched) = own.filter(|watched| !watched.has(pid)) {
            watched.adopt(pid, || None);
        }
    }

    fn open_on_host(&mut self, task: Task, main: &Process) -> &mut Watched {
        let mut probe = Probe::new(Surroundings::of_process(main.pid), None);
        probe.adopt(main.pid);
        let watched = self.open(task, main, &probe);
        watched.add(probe, Roots::Adopted, Some(Step::new(main, None)));
        watched
    }

    fn open(&mut self, task: Task, main: &Process, probe: &Probe) -> &mut Watched {
        let is_same = |watched: &Watched| watched.task.id() == task.id();
        let position = self
            .running
            .iter()
            .position(is_same)
            .unwrap_or(self.running.len());
        if position == self.running.len() {
            let mut earlier = self
                .ended
                .iter()
                .position(is_same)
                .and_then(|position| self.ended.remove(position));
            earlier.iter_mut().for_each(Watched::resume);
            self.running
                .push(earlier.unwrap_or_else(|| Watched::new(task, main.started(), probe)));
        }
        &mut self.running[position]
    }

    pub(super) fn alarms(&self) -> impl Iterator<Item = (Pid, BorrowedFd<'_>)> {
        self.running
            .iter()
            .flat_map(|watched| &watched.steps)
            .filter_map(|step| Some((step.pid, step.alarm()?)))
    }

    /// `exit_code` comes from the kernel's events, and may follow the alarm.
    pub(super) fn note_exit(&mut self, pid: Pid, exit_code: Option<i32>, now: Instant) {
        for watched in &mut self.running {
            for step in watched.steps.iter_mut().filter(|step| {
                step.pid == pid && (step.exit_code.is_none() || step.ended.is_none())
            }) {
                step.exit_code = exit_code.or(step.exit_code);
                // A process can outlive its first thread, so only the alarm ends it.
                if exit_code.is_none() {
                    step.end(now);
                }
                watched.next_sample = now;
            }
        }
    }

    pub(super) fn next_sample(&self) -> Option<Instant> {
        self.running.iter().map(|watched| watched.next_sample).min()
    }

    pub(super) fn sample(&mut self, now: Instant, grid: Grid, reporter: &mut Reporter) {
        let is_over = |watched: &mut Watched| {
            if watched.next_sample > now {
                return false;
            }
            watched.sample(now, grid);
            let is_settled = watched.is_settled(now);
            if is_settled || watched.is_due_for_checkpoint(now) {
                reporter.report(watched);
            }
            if is_settled {
                watched.steps.iter_mut().for_each(Step::release);
            }
            is_settled
        };
        self.ended.extend(
            self.running
                .extract_if(.., is_over)
                .filter(|watched| watched.task.is_scheduled()),
        );
        self.ended
            .drain(..self.ended.len().saturating_sub(REMEMBERED));
        self.jobs
            .retain(|id| self.running.iter().any(|watched| watched.task.id() == id));
    }

    /// As they stand, whether or not anything is due.
    pub(super) fn report_all(&mut self, grid: Grid, reporter: &mut Reporter) {
        for watched in &mut self.running {
            watched.sample(Instant::now(), grid);
            watched.is_settled(Instant::now());
            reporter.report(watched);
        }
    }
}
