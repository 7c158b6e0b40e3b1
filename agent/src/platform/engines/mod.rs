//! The workflow engines. An engine runs its tasks on some other platform, under names that say
//! little. The commands and folders of a task's first processes show which step of the pipeline it
//! is.

mod finder;
mod nextflow;
mod snakemake;
#[cfg(test)]
mod tests;
mod wdl;

use std::path::{Path, PathBuf};

use snugfit_proto::{Bytes, Name, Profile, workflow_engine::WorkflowEngine};

pub(crate) use self::finder::EngineFinder;
use crate::kernel::task_files::TaskFiles;

/// Engines start their tasks through these programs.
const SHELLS: [&str; 6] = ["bash", "sh", "dash", "ash", "zsh", "ksh"];
/// These programs also only pass a task on to another program.
const LAUNCHERS: [&str; 5] = [
    "docker-init",
    "tini",
    "dumb-init",
    "timeout",
    "snugfit-agent",
];

/// The words and the working folder of a process. They are inspected and then dropped.
pub(crate) struct Invocation {
    words: Vec<String>,
    folder: PathBuf,
    is_launcher: bool,
}

impl Invocation {
    pub(crate) fn new<'a>(words: impl IntoIterator<Item = &'a str>, folder: PathBuf) -> Self {
        let mut words = Vec::from_iter(words.into_iter().map(String::from));
        let program = words.first().and_then(|path| path.rsplit('/').next());
        // A login shell has a dash before its name.
        let program = program.unwrap_or_default().trim_start_matches('-');
        let is_shell = SHELLS.contains(&program);
        let is_launcher = is_shell || LAUNCHERS.contains(&program);
        if is_shell && let Some(index) = words.iter().position(|word| word == "-c") {
            let commands = words.split_off(index).join(" ");
            let by_spaces = || commands.split_whitespace().map(String::from).collect();
            words.extend(shlex::split(&commands).unwrap_or_else(by_spaces));
        }
        Self {
            words,
            folder,
            is_launcher,
        }
    }

    /// Returns whether the process is a part of some engine's task.
    pub(crate) fn is_engine_task(&self) -> bool {
        self.recognise().is_some()
    }

    /// Returns the folder of the script if the process is a shell that runs Cromwell's.
    pub(crate) fn cromwell_folder(&self) -> Option<PathBuf> {
        self.folder_of("script").filter(|_| self.is_launcher)
    }

    fn recognise(&self) -> Option<Clue> {
        nextflow::recognise(self)
            .or_else(|| snakemake::recognise(self))
            .or_else(|| wdl::recognise(self))
    }

    /// Returns the folder of the first word that is the path of a file called `name`.
    fn folder_of(&self, name: &str) -> Option<PathBuf> {
        let mut paths = self.words.iter().map(Path::new);
        let path = paths.find(|path| path.ends_with(name))?;
        Some(self.folder.join(path.parent()?))
    }
}

/// What is known about an engine's task.
#[derive(Clone, Debug, PartialEq)]
struct EngineTask {
    engine: WorkflowEngine,
    /// The name of the process, rule or call.
    step: Option<String>,
    /// The name that tells the task from the others of its step.
    task: Option<String>,
    /// The id of the pipeline's run.
    run: Option<String>,
    input: Option<Bytes>,
}

impl EngineTask {
    fn unnamed(engine: WorkflowEngine) -> Self {
        Self {
            engine,
            step: None,
            task: None,
            run: None,
            input: None,
        }
    }

    /// Gives a profile the engine's names. Its id stays, so that it still meets the scheduler's
    /// record.
    fn rename(&self, profile: &mut Profile) {
        let platform = self.engine.platform();
        profile.platform = Name::fit(platform);
        profile.input = profile.input.or(self.input);
        // The platform's own name may be shared by every step of the pipeline.
        let unique = format!("{platform}-task/{}", profile.id);
        profile.workload.name = Name::fit(self.step.as_ref().unwrap_or(&unique));
        if let Some(task) = &self.task {
            profile.task_id = Some(Name::fit(task));
        }
        if let Some(run) = &self.run {
            profile.job_id = Some(Name::fit(run));
        }
    }
}

/// A function that learns more about a task from its files.
type Lookup = Box<dyn FnOnce(&TaskFiles) -> Option<EngineTask> + Send>;

/// What one process shows.
struct Clue {
    task: EngineTask,
    lookup: Option<Lookup>,
}
