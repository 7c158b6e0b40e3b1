//! The errors that end a whole command. A problem with one file among several is a finding instead.

use std::{io, path::PathBuf};

use snugfit_proto::{JsonError, Workload, WorkloadSummary};

use crate::{
    document::{Problem, save::SaveError},
    history, platform,
    prices::LoadError,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("these flags are about one job, and {0} is a folder; name the job's files")]
    FolderForOneJob(PathBuf),
    #[error("there is no file {0:?}; to run a command, put -- before it")]
    CommandWithoutSeparator(PathBuf),
    #[error("{0} cannot be rewritten; use --output")]
    NotRewritable(PathBuf),
    #[error(
        "--workload, --job, --memory, --cpus, --time, --machine, --fill, --pin, --output and a command are \
         about one job; give one file, or --unit with one of: {}",
        .units.join(", ")
    )]
    SeveralJobs { units: Vec<String> },
    #[error("--unit must name one of: {}", .units.join(", "))]
    UnitNeeded { units: Vec<String> },
    #[error("no job found; these folders hold no {} file", platform::titles())]
    NoJobInFolders,
    #[error(
        "no runs of job {0:?} are recorded; check the id, or try again later, because Slurm takes a \
         few seconds to record a new job and Grid Engine records one only when it ends; `recommend \
         import` takes in a folder of profiles"
    )]
    JobNotRecorded(String),
    #[error("job {0} is waiting to start, or was cancelled before it started")]
    JobNotStarted(String),
    #[error("stdin: {0}; give what `snugfit-agent run --json` writes")]
    NoProfileOnStdin(JsonError),
    #[error(transparent)]
    Accounting(#[from] platform::AccountingError),
    #[error("the name of this user is not known; set USER, or give --all-users")]
    UnknownUser,
    #[error(
        "{0} does not hold the time at which the last import stopped; remove it, and give --since"
    )]
    BadBookmark(PathBuf),
    #[error(
        "job {job:?} ran several workloads; give one with --workload: {}",
        .workloads.join(", ")
    )]
    JobHasSeveralWorkloads { job: String, workloads: Vec<String> },
    #[error("the runs are of several scopes; choose one with --scope")]
    SeveralScopes,
    #[error("{0} is one of the inputs; write to another file")]
    OutputIsInput(PathBuf),
    #[error("{0} has no price there; give another --region")]
    NoPrice(&'static str),
    #[error("{path}: {problem}")]
    BadFile { path: PathBuf, problem: Problem },
    #[error("{path}: cannot read it: {source}")]
    CannotRead { path: PathBuf, source: io::Error },
    #[error("{path}: it is not {formats}")]
    UnknownHistoryFormat { path: PathBuf, formats: String },
    #[error("cannot write {path}: {source}")]
    CannotWrite { path: PathBuf, source: SaveError },
    #[error(transparent)]
    CannotRunCommand(Box<dyn std::error::Error>),
    #[error("cannot supervise the runs of --confirm: {0}")]
    CannotSupervise(io::Error),
    #[error("{description}; `recommend list` gives the names, and --scope picks a scope")]
    WorkloadNotRecorded { description: String },
    #[error(
        "some of its runs have no date, and would go too; `--before 1970-01-02` drops just those"
    )]
    UndatedRuns,
    #[error("no profiles found; give a SNUGFIT_HOME folder, {formats}")]
    NoProfilesFound { formats: String },
    #[error("--scope has no effect on {0}; a profile has the scope that its agent was given")]
    ScopeForProfiles(PathBuf),
    #[error("{path}{}: {problem}. Nothing was imported", line_suffix(.problem))]
    BadPriceFile { path: PathBuf, problem: Problem },
    #[error("no benchmark of Snakemake was found in {0}")]
    NoBenchmarks(PathBuf),
    #[error("cannot change {path}: {source}")]
    CannotChangeCatalog { path: PathBuf, source: io::Error },
    #[error(transparent)]
    NoHome(io::Error),
    #[error(transparent)]
    Catalog(#[from] LoadError),
    #[error(transparent)]
    History(#[from] history::Error),
}

impl Error {
    /// Creates the error for a name that has no runs. It suggests some of the `known` workloads.
    pub(super) fn workload_not_recorded(
        scope: Option<&str>,
        name: &str,
        known: &[WorkloadSummary],
    ) -> Self {
        Self::WorkloadNotRecorded {
            description: history::describe_missing(&Workload::named(scope, name), known),
        }
    }
}

/// Returns `:LINE` to follow a path, or nothing if the problem concerns the whole file.
fn line_suffix(problem: &Problem) -> String {
    match problem.line {
        Some(line) => format!(":{line}"),
        None => String::new(),
    }
}
