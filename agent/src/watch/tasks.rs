//! Holds the watched tasks, and decides which of them a new container or process belongs to.

use std::{collections::VecDeque, os::fd::BorrowedFd, time::Instant};

use nix::unistd::Pid;
use snugfit_proto::ProfileId;

use super::{
    containers::Container, grid::SampleGrid, main_process::MainProcess, reporter::Reporter,
    task::WatchedTask,
};
use crate::{
    kernel::{Kernel, process::Process},
    measure::{Probe, Roots},
    platform::{JobStart, RunningJobs, Task, Variables},
};

/// This many ended tasks are remembered, because a task's next runnable may start long after its
/// previous one ended. A batch VM runs at most 20 tasks at a time.
const MAX_ENDED_TASKS: usize = 64;

pub(super) struct WatchedTasks {
    kernel: Kernel,
    running: Vec<WatchedTask>,
    /// The scheduled tasks that have ended, oldest first.
    ended: VecDeque<WatchedTask>,
    jobs: RunningJobs,
}

impl WatchedTasks {
    pub(super) fn new(kernel: &Kernel) -> Self {
        Self {
            kernel: kernel.clone(),
            running: Vec::new(),
            ended: VecDeque::new(),
            jobs: RunningJobs::default(),
        }
    }

    pub(super) fn add_container(&mut self, container: Container) {
        let Container {
            task,
            main,
            cgroup,
            docker,
        } = container;
        if self
            .running
            .iter()
            .any(|watched| watched.contains(main.pid))
        {
            return;
        }
        let Some(probe) = Probe::for_container(&self.kernel, main.pid) else {
            return;
        };
        let main_process = MainProcess::new(&main, docker);
        let watched = self.find_or_start(task, &main, &probe);
        watched.add_part(probe, Roots::Cgroup(cgroup), Some(main_process));
    }

    /// Adds a script that a batch service runs directly on the host.
    pub(super) fn add_script(&mut self, task: Task, main: &Process) {
        let is_known =
            |watched: &WatchedTask| watched.contains(main.pid) || watched.contains(main.parent);
        if self.running.iter().chain(&self.ended).any(is_known) {
            return;
        }
        // A process whose parent has exited is a leftover of some runnable, not the start of one.
        let is_orphan = main.is_child_of_init();
        if is_orphan
            && self
                .ended
                .iter()
                .any(|watched| watched.task.id() == task.id())
        {
            return;
        }
        if let Some(watched) = find(&mut self.running, task.id()) {
            if is_orphan {
                watched.adopt(main.pid);
                return;
            }
            if watched.adopt_as_main(main) {
                return;
            }
        }
        self.add_part_on_host(task, main);
    }

    /// Adds a process that a cluster's scheduler has started.
    pub(super) fn add_job(&mut self, start: JobStart, main: &Process) {
        self.jobs.add(start.mark, start.task.id().clone());
        if let Some(watched) = find(&mut self.running, start.task.id()) {
            // The job ends with its script, so where the script runs, a step's task is not a main
            // process.
            let is_adopted = if watched.has_job_script {
                watched.adopt(main.pid)
            } else {
                watched.adopt_as_main(main)
            };
            watched.has_job_script |= start.is_script;
            if is_adopted {
                return;
            }
        }
        self.add_part_on_host(start.task, main).has_job_script = start.is_script;
    }

    /// Adds a process to the cluster job whose mark it carries, in case it has detached from it.
    pub(super) fn adopt_into_job(&mut self, pid: Pid, variables: &Variables) {
        if let Some(id) = self.jobs.job_of(&self.kernel, pid, variables)
            && let Some(watched) = find(&mut self.running, id)
            && !watched.contains(pid)
        {
            watched.adopt(pid);
        }
    }

    /// Returns whether a process is known to be in one of the watched containers.
    pub(super) fn is_in_container(&self, pid: Pid) -> bool {
        self.running
            .iter()
            .any(|watched| watched.has_in_container(pid))
    }

    /// Returns the running task that a process belongs to.
    pub(super) fn enclosing(&self, process: &Process) -> Option<&WatchedTask> {
        self.running
            .iter()
            .find(|watched| watched.encloses(process))
    }

    /// Stops watching a task that still runs. Its last report keeps it from reading as lost.
    pub(super) fn close(&mut self, id: &ProfileId, reporter: &mut Reporter) {
        for mut watched in self
            .running
            .extract_if(.., |watched| watched.task.id() == id)
        {
            watched.close(Instant::now());
            reporter.report(&mut watched);
        }
    }

    fn add_part_on_host(&mut self, task: Task, main: &Process) -> &mut WatchedTask {
        let mut probe = Probe::for_process(&self.kernel, main.pid);
        probe.adopt(main.pid);
        let watched = self.find_or_start(task, main, &probe);
        watched.add_part(probe, Roots::Adopted, Some(MainProcess::new(main, None)));
        watched
    }

    /// Returns the running task with the id of `task`. If there is none, an ended task with that id
    /// is resumed, or else a new one is started.
    fn find_or_start(&mut self, task: Task, main: &Process, probe: &Probe) -> &mut WatchedTask {
        let has_same_id = |watched: &WatchedTask| watched.task.id() == task.id();
        if let Some(index) = self.running.iter().position(has_same_id) {
            return &mut self.running[index];
        }
        let watched = if let Some(index) = self.ended.iter().position(has_same_id)
            && let Some(mut earlier) = self.ended.remove(index)
        {
            earlier.resume();
            earlier
        } else {
            WatchedTask::new(&self.kernel, task, main.started(), probe)
        };
        let index = self.running.len();
        self.running.push(watched);
        &mut self.running[index]
    }

    pub(super) fn running_pidfds(&self) -> impl Iterator<Item = (Pid, BorrowedFd<'_>)> {
        self.running
            .iter()
            .flat_map(|watched| &watched.main_processes)
            .filter_map(|main| Some((main.pid, main.running_pidfd()?)))
    }

    /// Records that the pidfd of a main process has reported its end.
    pub(super) fn note_ended(&mut self, pid: Pid, now: Instant) {
        self.update_main_process(pid, now, |main| main.mark_ended(now));
    }

    /// Records an exit code from the kernel's process events, which may come before or after the
    /// pidfd's report. The event does not end the process, because it describes only the first
    /// thread and a process can outlive that thread.
    pub(super) fn note_exit_code(&mut self, pid: Pid, exit_code: i32, now: Instant) {
        self.update_main_process(pid, now, |main| main.exit_code = Some(exit_code));
    }

    /// Updates the main process with this id, and has its task sampled at once. A process whose end
    /// and exit code are both known is skipped, because its id may have been reused.
    fn update_main_process(&mut self, pid: Pid, now: Instant, update: impl Fn(&mut MainProcess)) {
        for watched in &mut self.running {
            for main in &mut watched.main_processes {
                let is_complete = main.exit_code.is_some() && main.ended.is_some();
                if main.pid == pid && !is_complete {
                    update(main);
                    watched.next_sample = now;
                }
            }
        }
    }

    pub(super) fn next_sample(&self) -> Option<Instant> {
        self.running.iter().map(|watched| watched.next_sample).min()
    }

    /// Samples the tasks that are due, and reports those that have ended or need a checkpoint.
    pub(super) fn sample(&mut self, now: Instant, grid: SampleGrid, reporter: &mut Reporter) {
        let mut has_checkpoint = false;
        let is_finished = |watched: &mut WatchedTask| {
            if watched.next_sample > now {
                return false;
            }
            watched.sample(now, grid);
            if watched.take_due_checkpoint(now) {
                reporter.report(watched);
                has_checkpoint = true;
            }
            watched.try_finish(now)
        };
        let mut finished: Vec<_> = self.running.extract_if(.., is_finished).collect();
        if has_checkpoint {
            for watched in &mut self.running {
                if watched.take_early_checkpoint(now) {
                    reporter.report(watched);
                }
            }
        }
        let successes: Vec<Task> = finished
            .iter()
            .filter(|watched| watched.exit_code() == Some(0))
            .map(|watched| watched.task.clone())
            .collect();
        for watched in self.running.iter_mut().chain(&mut finished) {
            if successes
                .iter()
                .any(|task| task.is_sibling_of(&watched.task))
            {
                watched.sibling_succeeded_at = Some(now);
            }
        }
        for mut watched in finished {
            reporter.report(&mut watched);
            for main in &mut watched.main_processes {
                main.close_pidfd();
            }
            if watched.task.is_scheduled() {
                self.ended.push_back(watched);
            }
        }
        while self.ended.len() > MAX_ENDED_TASKS {
            self.ended.pop_front();
        }
        self.jobs
            .retain(|id| self.running.iter().any(|watched| watched.task.id() == id));
    }

    /// Samples and reports every running task, whether or not anything is due.
    pub(super) fn report_all(&mut self, grid: SampleGrid, reporter: &mut Reporter) {
        for watched in &mut self.running {
            watched.sample(Instant::now(), grid);
            watched.try_finish(Instant::now());
            reporter.report(watched);
        }
    }
}

fn find<'t>(tasks: &'t mut [WatchedTask], id: &ProfileId) -> Option<&'t mut WatchedTask> {
    tasks.iter_mut().find(|watched| watched.task.id() == id)
}
