//! Tells Ray's processes apart by their command lines.

use std::collections::HashMap;

use nix::unistd::Pid;

use crate::{
    kernel::{
        Kernel,
        output_log::OutputLog,
        process::{CommandLine, Process},
    },
    platform::worker_node::Occupation,
};

pub(super) const RAYLET: &str = "raylet";
const HEAD_DAEMON: &str = "gcs_server";
const TITLE_PREFIX: &str = "ray::";
const DASHBOARD_TITLE_PREFIX: &str = "ray-dashboard-";
/// `ray start` runs these Python programs beside the raylet, and not as its children.
const HELPERS: [&str; 6] = [
    "ray/autoscaler/_private/monitor.py",
    "ray/autoscaler/v2/monitor.py",
    "ray/dashboard/dashboard.py",
    "ray/_private/log_monitor.py",
    "ray/_private/ray_process_reaper.py",
    "ray.util.client.server",
];
/// A title that continues with one of these words belongs to Ray itself.
const INTERNAL_TITLES: [&str; 6] = [
    "IDLE",
    "SPILL_",
    "RESTORE_",
    "DELETE_",
    "DashboardAgent",
    "RuntimeEnvAgent",
];
/// Ray's libraries start these actors for their own purposes, and some outlive every job.
const SERVICE_ACTORS: [&str; 7] = [
    "_StatsActor",
    "_AutoscalingCoordinatorActor",
    "AutoscalingRequester",
    "ActorLocationTracker",
    "JobSupervisor",
    "ServeController",
    "ProxyActor",
];
/// A worker prints this when it becomes an actor, whose title can look just like a function's.
const ACTOR_MARK: &str = ":actor_name:";

/// Returns whether a process is one that Ray has started, as opposed to a driver or a stranger.
pub(super) fn is_rays_own(kernel: &Kernel, process: &Process) -> bool {
    if process.name == RAYLET || process.name == HEAD_DAEMON {
        return true;
    }
    let command_line = kernel.process(process.pid).command_line();
    let program = command_line.program();
    program.starts_with(TITLE_PREFIX)
        || program.starts_with(DASHBOARD_TITLE_PREFIX)
        || (process.name.starts_with("python") && runs_helper(&command_line))
}

/// Returns whether a program with this name may be one of those that `ray start` runs.
pub(super) fn may_be_daemon_or_helper(name: &str) -> bool {
    name == HEAD_DAEMON || name.starts_with("ray") || name.starts_with("python")
}

fn runs_helper(command_line: &CommandLine) -> bool {
    let script = command_line
        .words()
        .skip(1)
        .find(|word| !word.starts_with('-'));
    script.is_some_and(|script| HELPERS.iter().any(|helper| script.ends_with(helper)))
}

/// Returns whether a title or a task's name is that of one of Ray's own actors.
pub(super) fn is_service_actor(name: &str) -> bool {
    name.split(['.', ':'])
        .any(|part| SERVICE_ACTORS.contains(&part))
}

/// Reads what each worker is doing from its title.
#[derive(Default)]
pub(super) struct Workers(HashMap<Pid, Worker>);

struct Worker {
    output: OutputLog,
    is_actor: bool,
}

impl Workers {
    pub(super) fn occupations(
        &mut self,
        kernel: &Kernel,
        processes: &[Pid],
    ) -> Vec<(Pid, Occupation)> {
        self.0.retain(|pid, _| processes.contains(pid));
        let mut occupations = Vec::new();
        for &pid in processes {
            let command_line = kernel.process(pid).command_line();
            let Some(title) = title_of_work(command_line.program()) else {
                continue;
            };
            let worker = self.0.entry(pid).or_insert_with(|| Worker {
                output: kernel.process(pid).output_log(),
                is_actor: false,
            });
            worker.is_actor = worker.is_actor || worker.output.has_printed(&[ACTOR_MARK]);
            occupations.push((pid, occupation(title, worker.is_actor)));
        }
        occupations
    }
}

/// Returns the rest of a process's title if it names work of the user's.
fn title_of_work(program: &str) -> Option<&str> {
    let title = program.strip_prefix(TITLE_PREFIX)?.trim_end();
    let is_internal = INTERNAL_TITLES.iter().any(|word| title.starts_with(word));
    // Older releases end the title with a pair of brackets.
    let title = title.strip_suffix("()").unwrap_or(title);
    (!is_internal && !is_service_actor(title) && !title.is_empty()).then_some(title)
}

fn occupation(title: &str, is_actor: bool) -> Occupation {
    let is_identifier = |word: &str| {
        word.chars()
            .all(|letter| letter.is_alphanumeric() || letter == '_')
    };
    match title.rsplit_once('.') {
        // The title of a constructor comes before the worker has printed its mark.
        Some((class, method)) if method == "__init__" || (is_actor && is_identifier(method)) => {
            Occupation::Actor {
                class: class.into(),
                is_in_call: true,
            }
        }
        _ if is_actor => Occupation::Actor {
            class: title.into(),
            is_in_call: false,
        },
        _ => Occupation::Function(title.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_names_the_function_or_the_class() {
        let function = |name: &str| Some(Occupation::Function(name.into()));
        let actor = |class: &str, is_in_call| {
            Some(Occupation::Actor {
                class: class.into(),
                is_in_call,
            })
        };
        for (title, is_actor, expected) in [
            ("ray::train", false, function("train")),
            ("ray::lib.train()", false, function("lib.train")),
            ("ray::Model", true, actor("Model", false)),
            ("ray::Model.fit", true, actor("Model", true)),
            ("ray::Model.__init__", false, actor("Model", true)),
            ("ray::Map(lib.F)", true, actor("Map(lib.F)", false)),
            ("ray::IDLE", false, None),
            ("ray::_StatsActor.update", true, None),
            ("python", false, None),
        ] {
            let found = title_of_work(title).map(|title| occupation(title, is_actor));
            assert_eq!(found, expected, "{title}");
        }
    }
}
