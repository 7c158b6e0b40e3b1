//! Cromwell and miniwdl. Both run a task in a folder whose path names the call.

use std::path::{Path, PathBuf};

use snugfit_proto::workflow_engine::{CromwellJob, WorkflowEngine, wdl_task_id};

use super::{Clue, EngineTask, Invocation};

/// miniwdl mounts the parts of a call's folder here, unless the container shares the host's paths.
const MINIWDL_MOUNT: &str = "/mnt/miniwdl_task_container";

pub(super) fn from_job_name(name: &str) -> Option<EngineTask> {
    let job = CromwellJob::parse(name)?;
    Some(call(job.call.into(), job.shard, Some(job.run)))
}

pub(super) fn recognise(invocation: &Invocation) -> Option<Clue> {
    let folder = &invocation.folder;
    let script_folder = invocation.folder_of("script").unwrap_or(folder.clone());
    if let Some(task) = from_cromwell_folder(&script_folder) {
        return Some(with_inputs(task, script_folder.with_file_name("inputs")));
    }
    let inputs = folder.join("_miniwdl_inputs");
    if folder.parent()? != Path::new(MINIWDL_MOUNT) {
        // The folder's name alone could be anyone's choice.
        invocation.words.iter().find(|word| *word == "../command")?;
        let task = from_miniwdl_folder(folder.parent()?)?;
        return Some(with_inputs(task, inputs));
    }
    Some(Clue {
        task: EngineTask::unnamed(WorkflowEngine::Wdl),
        lookup: Some(Box::new(move |files| {
            let command = source_of_mount(&files.mounts, &format!("{MINIWDL_MOUNT}/command"))?;
            Some(EngineTask {
                input: files.total_size(vec![inputs]),
                ..from_miniwdl_folder(Path::new(command).parent()?)?
            })
        })),
    })
}

fn call(name: String, shard: Option<u32>, run: Option<&str>) -> EngineTask {
    EngineTask {
        step: Some(name),
        task: Some(wdl_task_id(shard)),
        run: run.map(String::from),
        ..EngineTask::unnamed(WorkflowEngine::Wdl)
    }
}

fn with_inputs(task: EngineTask, inputs: PathBuf) -> Clue {
    Clue {
        task: task.clone(),
        lookup: Some(Box::new(move |files| {
            let input = files.total_size(vec![inputs]);
            Some(EngineTask { input, ..task })
        })),
    }
}

/// Parses `WORKFLOW/RUN/call-NAME[/shard-N][/attempt-N]/execution`.
fn from_cromwell_folder(folder: &Path) -> Option<EngineTask> {
    let mut names = folder
        .to_str()?
        .split('/')
        .rev()
        .filter(|it| !it.is_empty());
    names.next().filter(|&name| name == "execution")?;
    let mut names = names
        .skip_while(|name| name.starts_with("attempt-"))
        .peekable();
    let shard = names.next_if(|name| name.starts_with("shard-"));
    let shard = shard.and_then(|name| name.strip_prefix("shard-")?.parse().ok());
    let name = names.next()?.strip_prefix("call-")?;
    let (run, workflow) = (names.next()?, names.next()?);
    Some(call(format!("{workflow}.{name}"), shard, Some(run)))
}

/// Parses `RUN/[call-SUBWORKFLOW/]call-NAME[-SHARD-VALUE]`. By default `RUN` is
/// `DATE_TIME_WORKFLOW`.
fn from_miniwdl_folder(folder: &Path) -> Option<EngineTask> {
    let names = Vec::from_iter(folder.to_str()?.split('/').rev());
    let mut parts = names.first()?.strip_prefix("call-")?.split('-');
    let name = parts.next()?;
    let shard = parts.next().and_then(|shard| shard.parse().ok());
    let run = *names.iter().find(|name| !name.starts_with("call-"))?;
    let dated_workflow = match Vec::from_iter(run.splitn(3, '_'))[..] {
        [date, time, workflow] if [date, time].concat().parse::<u64>().is_ok() => Some(workflow),
        _ => None,
    };
    let subworkflow = names.get(1)?.strip_prefix("call-");
    let workflow = subworkflow
        .and_then(|it| it.split('-').next())
        .or(dated_workflow);
    let name = workflow.map_or(name.into(), |workflow| format!("{workflow}.{name}"));
    Some(call(name, shard, Some(run)))
}

/// Returns the path that is mounted at `target`, within its own file system.
fn source_of_mount<'a>(mounts: &'a str, target: &str) -> Option<&'a str> {
    mounts.lines().find_map(|line| {
        let mut fields = line.split(' ').skip(3);
        let source = fields.next()?;
        (fields.next()? == target).then_some(source)
    })
}
