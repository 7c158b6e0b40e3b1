//! Discovers tasks and samples them. The caller does the waiting and the uploading.

use std::{os::fd::BorrowedFd, path::Path, time::Instant};

use jiff::Timestamp;
use nix::unistd::Pid;

use super::{
    containers::ContainerFinder, grid::SampleGrid, node::NodeWatcher, reporter::Reporter,
    selection::Selection, tasks::WatchedTasks,
};
use crate::{
    kernel::{Kernel, cgroup::CgroupMonitor, process::Process, scanner::ProcessScanner},
    platform::{Platforms, Task, WorkerNode},
    upload::Report,
};

pub(super) struct Watcher {
    kernel: Kernel,
    platforms: Platforms,
    selection: Selection,
    pub(super) started_at: Timestamp,
    grid: SampleGrid,
    cgroups: Option<CgroupMonitor>,
    containers: ContainerFinder,
    scanner: ProcessScanner,
    next_scan: Instant,
    tasks: WatchedTasks,
    node: Option<NodeWatcher>,
    reporter: Reporter,
}

impl Watcher {
    pub(super) fn new(
        kernel: &Kernel,
        platforms: Platforms,
        selection: Selection,
        cgroups: Option<CgroupMonitor>,
        docker_root: &Path,
        reporter: Reporter,
    ) -> Self {
        Self {
            kernel: kernel.clone(),
            platforms,
            selection,
            started_at: Timestamp::now(),
            grid: SampleGrid::new(Instant::now()),
            cgroups,
            containers: ContainerFinder::new(kernel, docker_root),
            scanner: ProcessScanner::new(kernel),
            next_scan: Instant::now(),
            tasks: WatchedTasks::new(kernel),
            node: None,
            reporter,
        }
    }

    /// Returns the time at which [`Self::work`] next has something to do.
    pub(super) fn next_deadline(&self) -> Instant {
        let mut deadline = self.next_scan;
        if let Some(sample) = self.tasks.next_sample() {
            deadline = deadline.min(sample);
        }
        if let Some(check) = self.containers.next_check() {
            deadline = deadline.min(check);
        }
        if let Some(node) = &self.node {
            deadline = deadline.min(node.next_sample());
        }
        deadline
    }

    /// Returns each running main process with a descriptor that becomes readable when it ends.
    pub(super) fn running_pidfds(&self) -> impl Iterator<Item = (Pid, BorrowedFd<'_>)> {
        self.tasks.running_pidfds()
    }

    /// Returns a descriptor that becomes readable when a cgroup is created or removed.
    pub(super) fn cgroup_events(&self) -> Option<BorrowedFd<'_>> {
        self.cgroups.as_ref().map(CgroupMonitor::descriptor)
    }

    /// Records that the pidfd of a main process has reported its end.
    pub(super) fn note_ended(&mut self, pid: Pid, now: Instant) {
        self.tasks.note_ended(pid, now);
    }

    /// Records an exit code from the kernel's process events.
    pub(super) fn note_exit_code(&mut self, pid: Pid, exit_code: i32, now: Instant) {
        self.tasks.note_exit_code(pid, exit_code, now);
        if let Some(node) = &mut self.node {
            node.note_exit_code(pid, exit_code);
        }
    }

    /// Does all the sampling and discovery that is due at `now`.
    pub(super) fn work(&mut self, now: Instant) {
        // Sampling comes first, because the cgroup of an ended container is about to be removed.
        self.tasks.sample(now, self.grid, &mut self.reporter);
        self.discover_containers(now);
        if now >= self.next_scan {
            self.discover_processes();
            self.next_scan = self.grid.next(now, self.scanner.interval());
        }
        if let Some(node) = &mut self.node
            && node.next_sample() <= now
        {
            node.sample(
                now,
                self.grid,
                &self.platforms,
                &self.selection,
                &mut self.reporter,
            );
            if node.is_finished() {
                self.node = None;
            }
        }
    }

    fn discover_containers(&mut self, now: Instant) {
        if let Some(cgroups) = &mut self.cgroups {
            for cgroup in cgroups.take_new() {
                self.containers.add_cgroup(cgroup, &self.platforms, now);
            }
        }
        for container in self.containers.take_started(&self.platforms, now) {
            if self.is_selected(&container.task, container.main.pid) {
                self.tasks.add_container(container);
            }
        }
    }

    fn is_selected(&self, task: &Task, main: Pid) -> bool {
        let uid = self.kernel.process(main).user();
        self.selection.includes(task.names(), uid)
    }

    fn discover_processes(&mut self) {
        let mut found = Vec::new();
        for process in self.scanner.scan() {
            // The container's cgroup measures such a process, so its variables need not be read.
            if self.tasks.is_in_container(process.parent)
                && !self.platforms.may_start_node(&process)
            {
                continue;
            }
            let variables = self
                .platforms
                .read_variables(process.pid)
                .unwrap_or_default();
            found.push((process, variables));
        }
        // Jobs are added first, because a process that has detached from a job may have a lower id
        // than the job's script.
        for (process, variables) in &found {
            if let Some(start) = self.platforms.recognise_job(process, variables)
                && self.is_selected(&start.task, process.pid)
            {
                self.tasks.add_job(start, process);
            }
        }
        for (process, variables) in &found {
            self.tasks.adopt_into_job(process.pid, variables);
            if let Some(task) = self.platforms.recognise_script(process, variables)
                && self.is_selected(&task, process.pid)
            {
                self.tasks.add_script(task, process);
            }
            if let Some(node) = self.platforms.recognise_node(process, variables) {
                self.add_node_process(node, process);
            }
        }
    }

    /// Adds a process to the machine's node, unless it is measured as a part of some task.
    fn add_node_process(&mut self, found: Box<dyn WorkerNode>, process: &Process) {
        let mut inherited_id = None;
        if let Some(enclosing) = self.tasks.enclosing(process) {
            if !found.is_from_launcher() {
                return;
            }
            // A launcher's container never ends, so only the node's busy periods can be runs. If the
            // container is older than the agent, its id may have gone to an earlier period.
            let id = enclosing.task.id().clone();
            inherited_id = (enclosing.started_at >= self.started_at).then(|| id.clone());
            self.tasks.close(&id, &mut self.reporter);
        }
        match &mut self.node {
            Some(node) => node.add_process(found),
            None => self.node = Some(NodeWatcher::new(&self.kernel, found)),
        }
        if let (Some(node), Some(id)) = (&mut self.node, inherited_id) {
            node.inherited_id = Some(id);
        }
    }

    /// Reports every task as it stands, whether or not a report is due.
    pub(super) fn report_all(&mut self) {
        if let Some(node) = &mut self.node {
            node.report_so_far(&mut self.reporter);
        }
        self.tasks.report_all(self.grid, &mut self.reporter);
    }

    /// Reports every task as it stands, and ends the node's busy period because the agent stops.
    pub(super) fn report_all_and_stop(&mut self) {
        if let Some(node) = &mut self.node {
            node.stop(&mut self.reporter);
        }
        self.tasks.report_all(self.grid, &mut self.reporter);
    }

    /// Returns the reports that have been made since the previous call, oldest first.
    pub(super) fn take_reports(&mut self) -> Vec<Report> {
        self.reporter.take_reports()
    }
}
