//! The options of the use cases that read job files.

use std::{ffi::OsString, path::PathBuf};

use snugfit_engine::{advice::Overrides, sizing::Goal};

use crate::platform::PlacementOptions;

/// The files of one call.
#[derive(Clone, Default)]
pub(crate) struct JobFiles {
    /// Job files, and folders to search for job files.
    pub(crate) paths: Vec<PathBuf>,
    /// Files that describe where jobs run. They are read and never edited.
    pub(crate) context: Vec<PathBuf>,
    /// Whether a folder stands for the Terraform module in it, and is not searched for other jobs.
    pub(crate) is_one_module: bool,
}

/// Where edited files are written.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) enum Destination {
    /// The edits are only shown.
    #[default]
    Nowhere,
    /// Each edited file is replaced.
    InPlace,
    /// The one job file is written to this path, whether or not it has changed.
    Output(PathBuf),
}

impl Destination {
    pub(super) fn is_output(&self) -> bool {
        matches!(self, Self::Output(_))
    }
}

#[derive(Default)]
pub(crate) struct AdviseOptions {
    pub(crate) files: JobFiles,
    pub(crate) placement: PlacementOptions,
    pub(crate) overrides: Overrides,
    /// What to size for. Its number of tasks is replaced by that of each job.
    pub(crate) goal: Goal,
    pub(crate) scope: Option<String>,
    /// The workload to size from, in place of the one that the job file names.
    pub(crate) workload: Option<String>,
    /// The id of a past job, whose workload is then the one to size from.
    pub(crate) job: Option<String>,
    /// The name of the only unit to advise on.
    pub(crate) unit: Option<String>,
    /// A command to run and measure before advising. It is empty if there is none.
    pub(crate) command: Vec<OsString>,
    /// Whether the command is run again under the advised memory and CPUs.
    pub(crate) confirm: bool,
    pub(crate) destination: Destination,
}

impl AdviseOptions {
    /// Returns whether the user has said which runs to size from.
    pub(super) fn names_runs(&self) -> bool {
        self.workload.is_some() || self.job.is_some() || !self.command.is_empty()
    }

    /// Returns whether the options make sense only for a single unit.
    pub(super) fn is_about_one_unit(&self) -> bool {
        self.names_runs() || !self.overrides.is_empty()
    }

    /// Returns whether the options make sense only for a single job file.
    pub(super) fn is_about_one_file(&self) -> bool {
        self.is_about_one_unit() || self.destination.is_output()
    }
}
