//! This module defines the errors that end a command, and chooses the exit status for each.

use std::io;

use super::{config::ConfigError, exit::Exit};
use crate::{history::SetupError, pipeline, prices::LoadError, terminal};

/// An error that ends the whole command.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("--scope has no effect here; a profile has the scope that its agent was given")]
    ScopeHasNoEffect,
    #[error(
        "--risk applies only to `--policy safe`; `thrifty` lets first attempts fail wherever a retry \
         costs less"
    )]
    RiskWithThrifty,
    #[error("a workflow engine's file is not edited; give no flags, and add the printed settings")]
    EngineFileIsNotEdited,
    #[error("--until has to be later than --since")]
    EmptyPeriod,
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    HistorySetup(#[from] SetupError),
    #[error(transparent)]
    Catalog(#[from] LoadError),
    #[error(transparent)]
    Pipeline(#[from] pipeline::Error),
    #[error("cannot write the results: {0}")]
    Output(#[from] io::Error),
}

impl Failure {
    /// Prints the error, and returns the exit status that goes with it.
    pub(super) fn report(self) -> Exit {
        use pipeline::Error::{
            Accounting, History, JobNotRecorded, JobNotStarted, WorkloadNotRecorded,
        };

        let exit = match &self {
            // A reader such as `head` closes the pipe once it has all that it wants.
            Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => return Exit::Done,
            Self::Pipeline(JobNotRecorded(_) | JobNotStarted(_) | WorkloadNotRecorded { .. }) => {
                Exit::NoAdvice
            }
            Self::Pipeline(History(_) | Accounting(_)) => Exit::StoreFailed,
            Self::ScopeHasNoEffect
            | Self::RiskWithThrifty
            | Self::EngineFileIsNotEdited
            | Self::EmptyPeriod
            | Self::Config(_)
            | Self::HistorySetup(_)
            | Self::Catalog(_)
            | Self::Pipeline(_)
            | Self::Output(_) => Exit::BadInput,
        };
        terminal::print_to_stderr(&self);
        exit
    }
}
