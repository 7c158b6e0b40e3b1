//! The errors that end a whole command. A problem with one file among several is a finding instead.

use std::{io, path::PathBuf};

use snugfit_proto::StoreError;

use crate::{document::Problem, platform};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("these flags are about one job, and {0} is a folder; name the job's files")]
    FolderForOneJob(PathBuf),
    #[error("there is no file {0:?}; to run a command, put -- before it")]
    CommandWithoutSeparator(PathBuf),
    #[error("{0} cannot be rewritten; use --output")]
    NotRewritable(PathBuf),
    #[error(
        "--workload, --job, --memory, --cpus, --machine, --fill, --pin, --output and a command are \
         about one job; give one file, or --unit with one of: {}",
        .units.join(", ")
    )]
    SeveralJobs { units: Vec<String> },
    #[error("--unit must name one of: {}", .units.join(", "))]
    UnitNeeded { units: Vec<String> },
    #[error("no job found; these folders hold no {} file", platform::titles())]
    NoJobInFolders,
    #[error("no runs of job {0:?} are recorded; `recommend import` takes in a folder of them")]
    JobNotRecorded(String),
    #[error("job {job:?} ran several workloads; give one with --workload: {}", .workloads.join(", "))]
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
    CannotWrite { path: PathBuf, source: io::Error },
    #[error(transparent)]
    CannotRunCommand(Box<dyn std::error::Error>),

    #[error(transparent)]
    Store(#[from] StoreError),
}
