//! Waits for each new cgroup's first process, and tells whether that is a task's container.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use snugfit_proto::Workload;

use super::{Cgroups, Docker, Process, docker::Ecs};
use crate::{
    Task,
    measure::kernel_file::read_pids,
    say,
    task::{Fallback, Variables},
};

/// Between two looks at a cgroup: this share of its age, within these bounds.
const PATIENCE: (u32, Duration, Duration) = (32, Duration::from_millis(4), Duration::from_secs(1));
/// A cgroup that stays empty this long only holds others.
const GIVE_UP: Duration = Duration::from_secs(10);
/// The name that ECS gives a job's only container.
const ONLY_CONTAINER: &str = "default";
const MAX_ANNOUNCED: usize = 1000;

pub(crate) struct Container {
    pub(crate) task: Task,
    pub(crate) main: Process,
    pub(crate) cgroup: PathBuf,
    pub(crate) docker: Option<Docker>,
}

pub(crate) struct Containers {
    docker_root: PathBuf,
    scope: Option<String>,
    candidates: Vec<Candidate>,
    /// The ECS families whose assumption has been printed.
    announced: BTreeSet<String>,
}

struct Candidate {
    cgroup: PathBuf,
    has_container_id: bool,
    docker: Option<(Docker, Variables, Ecs)>,
    seen: Instant,
    next_look: Instant,
}

enum Look {
    Wait,
    Ignore,
    Found(Process, Variables),
}

impl Containers {
    pub(crate) fn new(docker_root: &Path, scope: Option<&str>) -> Self {
        Self {
            docker_root: docker_root.into(),
            scope: scope.map(String::from),
            candidates: Vec::new(),
            announced: BTreeSet::new(),
        }
    }

    pub(crate) fn next_look(&self) -> Option<Instant> {
        self.candidates
            .iter()
            .map(|candidate| candidate.next_look)
            .min()
    }

    pub(crate) fn notice(&mut self, cgroups: &mut Cgroups, now: Instant) {
        for cgroup in cgroups.take_new() {
            let docker = container_id(&cgroup).map(|id| Docker::of(&self.docker_root, id));
            let has_container_id = docker.is_some();
            let docker = docker.and_then(|docker| {
                docker
                    .marks()
                    .map(|(variables, ecs)| (docker, variables, ecs))
            });
            // ECS's own helpers have a name that starts with a tilde.
            let is_task = |(_, variables, ecs): &(_, Variables, Ecs)| {
                (variables.mark_a_task() || ecs.family.is_some())
                    && !ecs
                        .container
                        .as_ref()
                        .is_some_and(|name| name.starts_with('~'))
            };
            if docker.as_ref().is_none_or(is_task) {
                self.candidates.push(Candidate {
                    cgroup,
                    has_container_id,
                    docker,
                    seen: now,
                    next_look: now,
                });
            }
        }
    }

    pub(crate) fn take_started(&mut self, now: Instant) -> Vec<Container> {
        let due: Vec<_> = self
            .candidates
            .extract_if(.., |candidate| candidate.next_look <= now)
            .collect();
        let mut started = Vec::new();
        for mut candidate in due {
            match candidate.look(now) {
                Look::Ignore => {}
                Look::Found(main, variables) => {
                    started.push(self.name(candidate, main, &variables))
                }
                Look::Wait => {
                    let (share, shortest, longest) = PATIENCE;
                    candidate.next_look =
                        now + ((now - candidate.seen) / share).clamp(shortest, longest);
                    self.candidates.push(candidate);
                }
            }
        }
        started
    }

    fn name(&mut self, candidate: Candidate, main: Process, variables: &Variables) -> Container {
        let (docker, Ecs { family, container }) = candidate
            .docker
            .map_or_else(Default::default, |(docker, _, ecs)| (Some(docker), ecs));
        let (scope, part) = (
            self.scope.as_deref(),
            container.filter(|name| name != ONLY_CONTAINER),
        );
        let by_family = family.as_ref().map(|family| {
            Workload::named(
                scope,
                &part
                    .iter()
                    .fold(family.clone(), |name, part| format!("{name}/{part}")),
            )
        });
        let fallback = Fallback {
            workload: by_family
                .clone()
                .unwrap_or_else(|| Workload::guessed(scope, &main.name, Path::new("/"))),
            part: part.as_deref().unwrap_or_default(),
            id: main.profile_id("container", ""),
            platform: "container",
        };
        let task = Task::identify(variables, scope, fallback);
        let assumed = family.filter(|_| {
            variables.get(Workload::VARIABLE).is_none() && self.announced.len() < MAX_ANNOUNCED
        });
        if let Some(family) = assumed.filter(|family| self.announced.insert(family.clone())) {
            say(format_args!(
                "assuming that the ECS family {family:?} is the job definition's name; {} overrides that",
                Workload::VARIABLE
            ));
        }
        Container {
            task,
            main,
            cgroup: candidate.cgroup,
            docker,
        }
    }
}

impl Candidate {
    fn look(&self, now: Instant) -> Look {
        let pids = read_pids(self.cgroup.join("cgroup.procs"));
        let is_young = now - self.seen < GIVE_UP;
        let Some(main) = pids
            .iter()
            .copied()
            .filter_map(Process::of)
            .find(|process| !pids.contains(&process.parent))
        else {
            return if (is_young || self.docker.is_some()) && self.cgroup.exists() {
                Look::Wait
            } else {
                Look::Ignore
            };
        };
        if !self.has_container_id && !main.has_runtime_for_parent() {
            return Look::Ignore;
        }
        let own = main.variables();
        let is_runtime = main.name.starts_with("runc")
            || own
                .as_ref()
                .is_some_and(|own| own.get("_LIBCONTAINER_INITPIPE").is_some());
        match (&self.docker, own) {
            _ if is_runtime => Look::Wait,
            (_, None) if now - self.seen < GIVE_UP / 10 => Look::Wait,
            // A program may have written over its own environment.
            (Some((_, variables, _)), _) => Look::Found(main, variables.clone()),
            (None, Some(own)) if own.mark_a_task() => Look::Found(main, own),
            (None, _) => Look::Ignore,
        }
    }
}

/// The cgroupfs driver names a cgroup `ID`, and the systemd driver `RUNTIME-ID.scope`.
fn container_id(cgroup: &Path) -> Option<&str> {
    let name = cgroup.file_name()?.to_str()?.trim_end_matches(".scope");
    name.rsplit(['-', ':']).next().filter(|id| {
        id.len() == 64
            && id.bytes().all(|digit| digit.is_ascii_hexdigit())
            && !name.contains("conmon")
    })
}
