//! The use case of `recommend nextflow`: plan the attempts of each process of a pipeline.

use std::path::{Path, PathBuf};

use snugfit_engine::sizing::Goal;
use snugfit_proto::{Bytes, workflow_engine::WorkflowEngine};

use super::{
    error::Error,
    steps::{StepRuns, near_misses},
};
use crate::{
    document::{Problem, file},
    history::History,
    platform::nextflow::{Config, Planner, SIGNATURE, Source, second_attempts},
    prices::Catalog,
};

pub(crate) struct Options<'a> {
    pub(crate) traces: &'a [PathBuf],
    /// The folder of the pipeline's code.
    pub(crate) pipeline: Option<&'a Path>,
    /// The config that is going to be replaced.
    pub(crate) output: Option<&'a Path>,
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
        second_attempts: second_attempts(&earlier_config(options.output)?),
    };
    let processes = runs.plan(options.goal, |name, runs, goal| {
        planner.plan(name, runs, goal)
    });
    Ok((Config::new(processes, options.goal.policy), runs.bad_lines))
}

/// Returns the text of the config at `output` if snugfit has written it, and refuses a file that is
/// evidently the pipeline's own.
fn earlier_config(output: Option<&Path>) -> Result<String, Error> {
    let Some(path) = output.filter(|path| path.is_file()) else {
        return Ok(String::new());
    };
    let text = file::read(path).unwrap_or_default();
    if text.starts_with(SIGNATURE) {
        return Ok(text);
    }
    let is_code = path.ends_with("nextflow.config") || path.extension() == Some("nf".as_ref());
    if is_code && !text.is_empty() {
        return Err(Error::BadFile {
            path: path.into(),
            problem: Problem::new("this would be replaced as a whole; give a new file as --output"),
        });
    }
    Ok(String::new())
}
