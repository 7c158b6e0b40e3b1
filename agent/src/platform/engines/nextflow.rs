//! Nextflow. Each task has a work folder with a wrapper script, which names the task and stages its
//! inputs.

use std::path::{Path, PathBuf};

use snugfit_proto::{
    Bytes,
    workflow_engine::{WorkflowEngine, nextflow_process},
};

use super::{Clue, EngineTask, Invocation};
use crate::kernel::task_files::TaskFiles;

const WRAPPER: &str = ".command.run";
const SCRIPT: &str = ".command.sh";
/// The wrapper creates this file once it has staged the inputs.
const OUTPUT: &str = ".command.out";
/// The wrapper has two lines for each input, so it can be long.
const MAX_WRAPPER: Bytes = Bytes::mib(4);

pub(super) fn recognise(invocation: &Invocation) -> Option<Clue> {
    let current = invocation.folder.clone();
    let work_folder = invocation
        .folder_of(WRAPPER)
        .or_else(|| invocation.folder_of(SCRIPT))
        .or_else(|| is_work_folder(&current).then(|| current.clone()))?;
    Some(Clue {
        task: EngineTask::unnamed(WorkflowEngine::Nextflow),
        lookup: Some(Box::new(move |files| {
            look_up(files, &work_folder, &current)
        })),
    })
}

/// A work folder's path ends in the task's hash, with a slash after two of its 32 digits.
fn is_work_folder(folder: &Path) -> bool {
    let mut names = folder.iter().rev().map(|name| name.as_encoded_bytes());
    [30, 2].into_iter().all(|length| {
        let is_digits =
            |name: &[u8]| name.len() == length && name.iter().all(u8::is_ascii_hexdigit);
        names.next().is_some_and(is_digits)
    })
}

/// The task's `current` folder differs from its work folder if it runs in scratch space.
fn look_up(files: &TaskFiles, work_folder: &Path, current: &Path) -> Option<EngineTask> {
    let wrapper = files.read(&work_folder.join(WRAPPER), MAX_WRAPPER)?;
    let name = task_name(&wrapper)?;
    let mut input = None;
    if files.exists(&current.join(OUTPUT)) {
        input = staged_inputs(&wrapper, current).and_then(|paths| files.total_size(paths));
    }
    Some(EngineTask {
        step: Some(nextflow_process(name).into()),
        task: Some(name.into()),
        input,
        ..EngineTask::unnamed(WorkflowEngine::Nextflow)
    })
}

pub(super) fn task_name(wrapper: &str) -> Option<&str> {
    // The wrapper of a job array only starts the wrapper of one of its tasks.
    if wrapper.lines().any(|line| line == "### array:") {
        return None;
    }
    wrapper.lines().find_map(|line| {
        let quoted = line.strip_prefix("### name: '");
        let name = quoted.and_then(|name| name.strip_suffix('\''));
        name.or(line.strip_prefix("# NEXTFLOW TASK: "))
    })
}

/// The function that stages the inputs removes each one's name before it links or downloads it.
pub(super) fn staged_inputs(wrapper: &str, folder: &Path) -> Option<Vec<PathBuf>> {
    let (_, rest) = wrapper.split_once("\nnxf_stage() {\n")?;
    let (body, _) = rest.split_once("\n}")?;
    let mut paths = Vec::new();
    for line in body.lines() {
        if let Some(words) = line.trim().strip_prefix("rm -f ") {
            let names = shlex::split(words)?.into_iter();
            let inputs = names.filter(|name| !name.starts_with(".command."));
            paths.extend(inputs.map(|name| folder.join(name)));
        }
    }
    Some(paths)
}
