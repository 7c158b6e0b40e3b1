//! The use case of `recommend nextflow`: plan the attempts of each process of a pipeline.

use std::path::{Path, PathBuf};

use snugfit_engine::sizing::Goal;
use snugfit_proto::{Bytes, workflow_engine::WorkflowEngine};

use super::{
    error::Error,
    steps::{StepRuns, near_misses},
};
use crate::{
    history::History,
    platform::nextflow::{Config, Planner, Source},
    prices::Catalog,
};

pub(crate) struct Options<'a> {
    pub(crate) traces: &'a [PathBuf],
    /// The folder of the pipeline's code.
    pub(crate) pipeline: Option<&'a Path>,
    pub(crate) scope: Option<&'a str>,
    pub(crate) least_memory: Option<Bytes>,
    pub(crate) goal: Goal,
}

/// Returns the config, and the number of lines in the traces that could not be read.
pub(crate) fn plan(
    options: &Options<'_>,
    catalog: &Catalog,
    history: &History,
) -> Result<(Config, usize), Error> {
    let source = options.pipeline.map(Source::read).transpose();
    let source = source.map_err(|(path, problem)| Error::BadFile { path, problem })?;
    let runs = StepRuns::load(
        WorkflowEngine::Nextflow,
        options.traces,
        options.scope,
        history,
    )?;
    let planner = Planner {
        source: source.as_ref(),
        near_misses: &near_misses(catalog),
        floor: options.least_memory,
    };
    let processes = runs.plan(options.goal, |name, runs, goal| {
        planner.plan(name, runs, goal)
    });
    Ok((Config::new(processes, options.goal.policy), runs.bad_lines))
}
