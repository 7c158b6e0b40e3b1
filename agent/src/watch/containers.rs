//! Waits for the first process of each new cgroup, and decides whether the cgroup holds a task's
//! container.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::docker::DockerRecord;
use crate::{
    kernel::{Kernel, cgroup::member_pids, file::name_as_text, process::Process},
    log,
    platform::{LabelledContainer, Platforms, Task, Variables},
};

/// The time between two checks of a cgroup is its age divided by this number, within the two bounds
/// that follow.
const CHECK_INTERVAL_DIVISOR: u32 = 32;
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(4);
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A cgroup that stays empty for this long is assumed to hold only other cgroups.
const EMPTY_TIMEOUT: Duration = Duration::from_secs(10);
/// Up to this age of a cgroup, the agent waits for its process's environment to become readable.
const ENVIRONMENT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_PRINTED_ASSUMPTIONS: usize = 1000;

/// A task's container whose program has started.
pub(super) struct Container {
    pub(super) task: Task,
    pub(super) main: Process,
    pub(super) cgroup: PathBuf,
    pub(super) docker: Option<DockerRecord>,
}

pub(super) struct ContainerFinder {
    kernel: Kernel,
    docker_root: PathBuf,
    candidates: Vec<Candidate>,
    /// The assumptions about workload names that have been printed, so that none is repeated.
    printed_assumptions: BTreeSet<String>,
}

/// A cgroup that may turn out to hold a task's container.
struct Candidate {
    cgroup: PathBuf,
    runtime: Runtime,
    first_seen: Instant,
    next_check: Instant,
}

/// What is known about the program that created a cgroup.
enum Runtime {
    /// Docker created the cgroup, and its record shows that the container is a task.
    Docker {
        record: DockerRecord,
        variables: Variables,
        labelled: Box<LabelledContainer>,
    },
    /// The cgroup is named after a container id that Docker does not know.
    Other,
    /// The cgroup's name says nothing, so it may not belong to a container at all.
    Unknown,
}

enum Verdict {
    CheckAgain,
    NotATask,
    Started(Process, Variables),
}

impl ContainerFinder {
    pub(super) fn new(kernel: &Kernel, docker_root: &Path) -> Self {
        Self {
            kernel: kernel.clone(),
            docker_root: docker_root.into(),
            candidates: Vec::new(),
            printed_assumptions: BTreeSet::new(),
        }
    }

    pub(super) fn next_check(&self) -> Option<Instant> {
        self.candidates
            .iter()
            .map(|candidate| candidate.next_check)
            .min()
    }

    /// Starts to check a new cgroup, unless Docker's record shows that it is not a task's.
    pub(super) fn add_cgroup(&mut self, cgroup: PathBuf, platforms: &Platforms, now: Instant) {
        if let Some(runtime) = self.find_runtime(&cgroup, platforms) {
            self.candidates.push(Candidate {
                cgroup,
                runtime,
                first_seen: now,
                next_check: now,
            });
        }
    }

    /// Returns the runtime of a cgroup, or `None` for a Docker container that is not a task.
    fn find_runtime(&self, cgroup: &Path, platforms: &Platforms) -> Option<Runtime> {
        let name = name_as_text(cgroup.file_name().unwrap_or_default());
        let Some(id) = container_id(&name) else {
            return Some(Runtime::Unknown);
        };
        let record = DockerRecord::new(&self.docker_root, id);
        let Some(config) = record.config() else {
            return Some(Runtime::Other);
        };
        let is_engine_task = config.invocation().is_engine_task();
        let variables = platforms.parse_variables(&config.env.unwrap_or_default());
        let labelled =
            platforms.read_labels(&config.labels.unwrap_or_default(), record.resources());
        let is_marked =
            platforms.marks_a_task(&variables) || labelled.workload.is_some() || is_engine_task;
        if !is_marked || labelled.is_internal {
            return None;
        }
        Some(Runtime::Docker {
            record,
            variables,
            labelled: Box::new(labelled),
        })
    }

    /// Checks the cgroups that are due, and returns the containers whose task has started.
    pub(super) fn take_started(&mut self, platforms: &Platforms, now: Instant) -> Vec<Container> {
        let is_due = |candidate: &mut Candidate| candidate.next_check <= now;
        let due: Vec<_> = self.candidates.extract_if(.., is_due).collect();
        let mut started = Vec::new();
        for mut candidate in due {
            match candidate.check(&self.kernel, platforms, now) {
                Verdict::NotATask => {}
                Verdict::Started(main, variables) => {
                    started.push(self.identify(candidate, main, &variables, platforms));
                }
                Verdict::CheckAgain => {
                    let interval = (now - candidate.first_seen) / CHECK_INTERVAL_DIVISOR;
                    candidate.next_check =
                        now + interval.clamp(MIN_CHECK_INTERVAL, MAX_CHECK_INTERVAL);
                    self.candidates.push(candidate);
                }
            }
        }
        started
    }

    fn identify(
        &mut self,
        candidate: Candidate,
        main: Process,
        variables: &Variables,
        platforms: &Platforms,
    ) -> Container {
        let (docker, labelled) = match candidate.runtime {
            Runtime::Docker {
                record, labelled, ..
            } => (Some(record), *labelled),
            Runtime::Other | Runtime::Unknown => (None, LabelledContainer::default()),
        };
        if let Some(assumption) = &labelled.assumption
            && variables.workload_name().is_none()
            && self.printed_assumptions.len() < MAX_PRINTED_ASSUMPTIONS
            && self.printed_assumptions.insert(assumption.clone())
        {
            log::print(assumption);
        }
        Container {
            task: platforms.container_task(&main, variables, &labelled),
            main,
            cgroup: candidate.cgroup,
            docker,
        }
    }
}

impl Candidate {
    fn check(&self, kernel: &Kernel, platforms: &Platforms, now: Instant) -> Verdict {
        let age = now - self.first_seen;
        let Some(main) = topmost_process(kernel, &self.cgroup) else {
            let may_yet_start =
                age < EMPTY_TIMEOUT || matches!(self.runtime, Runtime::Docker { .. });
            return if may_yet_start && self.cgroup.exists() {
                Verdict::CheckAgain
            } else {
                Verdict::NotATask
            };
        };
        if matches!(self.runtime, Runtime::Unknown) && !main.is_child_of_container_runtime(kernel) {
            return Verdict::NotATask;
        }
        let variables = platforms.read_variables(main.pid);
        let is_still_starting = match &variables {
            Some(variables) => variables.belong_to_runc(),
            None => age < ENVIRONMENT_TIMEOUT,
        };
        if is_still_starting || main.name.starts_with("runc") {
            return Verdict::CheckAgain;
        }
        // Docker's record is preferred, because a program may overwrite its own environment.
        if let Runtime::Docker { variables, .. } = &self.runtime {
            return Verdict::Started(main, variables.clone());
        }
        match variables {
            Some(variables) if platforms.marks_a_task(&variables) => {
                Verdict::Started(main, variables)
            }
            _ => Verdict::NotATask,
        }
    }
}

/// Returns the first process in a cgroup whose parent is outside that cgroup.
fn topmost_process(kernel: &Kernel, cgroup: &Path) -> Option<Process> {
    let pids = member_pids(cgroup);
    pids.iter()
        .filter_map(|&pid| kernel.process(pid).identity())
        .find(|process| !pids.contains(&process.parent))
}

/// Returns the container id in a cgroup's name. The cgroupfs driver names a cgroup `ID`, and the
/// systemd driver names it `RUNTIME-ID.scope`.
fn container_id(cgroup_name: &str) -> Option<&str> {
    // The cgroup of Podman's monitor, conmon, carries the id of the container that it monitors.
    if cgroup_name.contains("conmon") {
        return None;
    }
    let id = cgroup_name
        .trim_end_matches(".scope")
        .rsplit(['-', ':'])
        .next()?;
    let is_id = id.len() == 64 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_id.then_some(id)
}
