//! This module reads a task's runnables, which are the scripts, containers and barriers that the
//! task runs in turn. It finds how the task starts, what it is called, and what it needs of its VM.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::{
    finding::{Code, Finding},
    resource::MemoryFloor,
};
use snugfit_proto::Workload;

use super::fields::JobFields;
use crate::platform::{
    field::Field,
    launch::{Command, Launch},
    memory_settings,
};

static HOST_PORT_OPTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|\s)(?:-p|--publish\b|--net(?:work)?[=\s]+host)")
        .expect("the pattern is valid")
});

static CPU_OPTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"--(cpus|cpuset-cpus)[=\s]+["']?([\d.,-]+)"#).expect("the pattern is valid")
});

/// The settings of a runnable that can hold a command line or a part of one.
const COMMAND_KEYS: [&str; 4] = [
    "script.text",
    "container.entrypoint",
    "container.commands",
    "container.options",
];

pub(super) fn is_barrier(runnable: &Field<'_>) -> bool {
    runnable.peek("barrier").is_set()
}

pub(super) fn is_background(runnable: &Field<'_>) -> bool {
    runnable.peek("background").may_be_true()
}

/// Returns the options that a container runnable passes to `docker run`.
fn docker_options<'a>(runnable: &Field<'a>) -> &'a str {
    runnable
        .peek("container.options")
        .text()
        .unwrap_or_default()
}

/// Returns whether the runnable's container publishes a port or uses the VM's network.
pub(super) fn binds_host_port(runnable: &Field<'_>) -> bool {
    HOST_PORT_OPTION.is_match(docker_options(runnable))
}

/// Returns the number of vCPUs that the containers' options require, because Docker refuses CPUs
/// that the VM lacks. A foreground container's `--cpus` is left out, because the advice edits it.
pub(super) fn min_vcpus(task_spec: &Field<'_>) -> Option<u32> {
    let mut counts = Vec::new();
    for runnable in task_spec.peek("runnables").items() {
        for option in CPU_OPTION.captures_iter(docker_options(&runnable)) {
            let (name, value) = (&option[1], &option[2]);
            if name == "cpuset-cpus" {
                counts.extend(vcpus_for_cpuset(value));
            } else if is_background(&runnable)
                && let Ok(cpus) = value.parse::<f64>()
            {
                counts.push(cpus.ceil() as u32);
            }
        }
    }
    counts.into_iter().max()
}

/// Returns the number of vCPUs that a VM needs in order to have every CPU in a set such as `0-3,6`.
fn vcpus_for_cpuset(cpuset: &str) -> Option<u32> {
    let indices = cpuset.split([',', '-']);
    let highest = indices
        .filter_map(|index| index.parse::<u16>().ok())
        .max()?;
    Some(u32::from(highest) + 1)
}

/// Returns the most memory that the settings in the task's scripts, commands and variables allow.
pub(super) fn memory_floor(task_spec: &Field<'_>) -> Option<MemoryFloor> {
    let mut floors = Vec::new();
    for section in task_spec
        .peek("runnables")
        .items()
        .iter()
        .chain([task_spec])
    {
        for (name, value) in section.peek("environment.variables").entries() {
            floors.extend(memory_settings::in_variable(name, &value));
        }
        let words: Vec<_> = COMMAND_KEYS
            .iter()
            .flat_map(|keys| section.peek(keys).items())
            .collect();
        floors.extend(memory_settings::in_script(&words));
    }
    MemoryFloor::largest(floors)
}

/// Returns the workload's name from the task's variables, or else the job's id. Only a submitted
/// job has an id, at the end of a name such as `projects/P/locations/L/jobs/ID`. If the file gives
/// a name that cannot be used, the error is the finding that says why.
pub(super) fn workload(fields: &JobFields<'_>) -> Result<Option<String>, Finding> {
    let task_spec = &fields.task_spec;
    let mut names = Vec::new();
    for section in task_spec
        .peek("runnables")
        .items()
        .iter()
        .chain([task_spec])
    {
        let variables = section.peek("environment.variables");
        names.extend(variables.entry(Workload::VARIABLE).if_set());
    }
    let job_name = fields.job.peek("name");
    let name = names.first().unwrap_or(&job_name);
    let unnamed = |message: &str| Finding::new(Code::WorkloadUnnamed, message).at(name.line);
    if name.is_placeholder() {
        return Err(unnamed(
            "the workload's name is a placeholder here; --workload gives it",
        ));
    }
    if names.iter().any(|other| other.text() != name.text()) {
        return Err(unnamed(
            "the runnables name different workloads, and the task must hold them all; \
             measure it under one name, and give that with --workload",
        ));
    }
    let workload = match names.first() {
        Some(variable) => variable.text(),
        None => job_name.text().and_then(|path| path.rsplit('/').next()),
    };
    Ok(workload.map(String::from))
}

/// Returns how the task is started, for `recommend instrument`.
pub(super) fn launch(task_spec: &Field<'_>) -> Launch {
    let mut steps = task_spec.peek("runnables").items();
    steps.retain(|runnable| !is_background(runnable) && !is_barrier(runnable));
    let variable_maps: Vec<_> = steps
        .iter()
        .chain([task_spec])
        .map(|section| section.peek("environment.variables"))
        .collect();
    let command = wrappable_command(&steps);
    let mount = persistent_mount(task_spec, &steps);
    Launch::with_maps(&variable_maps, command, mount, task_spec.line)
}

/// Returns the command that the agent can wrap, or else the words that tell the user why there is
/// none. The request has to hold all of a task's steps, so only a task of one step can be wrapped.
fn wrappable_command(steps: &[Field<'_>]) -> Result<Command, &'static str> {
    let [step] = steps else {
        return Err("it has not exactly one runnable in the foreground");
    };
    if docker_options(step).contains("--entrypoint") {
        return Err("its options set the entry point");
    }
    if !step.peek("container").is_set() {
        return Err("it is a script, which runs outside any image");
    }
    let entry_point = step.peek("container.entrypoint");
    Command::read(Some(entry_point), &step.peek("container.commands"))
}

/// Returns the path of the first bucket or NFS share to which all of `steps` can write.
fn persistent_mount<'a>(task_spec: &Field<'a>, steps: &[Field<'_>]) -> Option<&'a str> {
    // A container that lists volumes does not get the task's volumes automatically.
    let lists_volumes = |step: &Field<'_>| step.peek("container.volumes").is_set();
    if steps.iter().any(lists_volumes) {
        return None;
    }
    for volume in task_spec.peek("volumes").items() {
        let is_remote = volume.peek("gcs").is_set() || volume.peek("nfs").is_set();
        if is_remote
            && !is_read_only(&volume)
            && let Some(path) = volume.peek("mountPath").literal()
        {
            return Some(path);
        }
    }
    None
}

fn is_read_only(volume: &Field<'_>) -> bool {
    let options = volume.peek("mountOptions").texts();
    options
        .iter()
        .flat_map(|text| text.split([' ', ',', '=']))
        .any(|word| word == "ro")
}
