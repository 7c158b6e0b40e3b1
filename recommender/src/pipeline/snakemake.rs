//! The use case of `recommend snakemake`: put the resources of each rule into a profile.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use snugfit_engine::{catalog::Tariff, placement::Candidates, sizing::Goal};
use snugfit_proto::workflow_engine::WorkflowEngine;

use super::{
    error::Error,
    runs,
    steps::{StepRuns, near_misses},
    write::replace_file,
};
use crate::{
    document::{Problem, diff, file},
    history::History,
    platform::{
        self, Context, PlacementOptions, SiteCommands,
        snakemake::{Merged, Planner, ProfileFile, Workflow},
    },
    prices::Catalog,
};

/// Snakemake reads these profiles by itself, and their keys replace those of `--profile`.
const DEFAULT_PROFILES: [&str; 2] = [
    "profiles/default/config.yaml",
    "workflow/profiles/default/config.yaml",
];

pub(crate) struct Options<'a> {
    /// Benchmark files, or folders that hold them.
    pub(crate) paths: &'a [PathBuf],
    /// The profile to merge the advice into.
    pub(crate) output: Option<&'a Path>,
    pub(crate) executor: Option<&'a str>,
    pub(crate) scope: Option<&'a str>,
    pub(crate) goal: Goal,
}

pub(crate) struct Outcome {
    pub(crate) merged: Merged,
    /// The change to the output file.
    pub(crate) diff: String,
    pub(crate) bad_lines: usize,
}

pub(crate) fn advise(
    options: &Options<'_>,
    catalog: &Catalog,
    history: &History,
) -> Result<Outcome, Error> {
    let bad_profile = |problem| Error::BadFile {
        path: options.output.unwrap_or(Path::new("the profile")).into(),
        problem,
    };
    let present = options.output.filter(|path| path.is_file());
    // A Snakefile can happen to be valid YAML, so only the name tells it from a profile.
    if let Some(path) = present
        && !matches!(
            path.extension().and_then(OsStr::to_str),
            Some("yaml" | "yml")
        )
    {
        let message =
            "this is not a profile; give a .yaml file, such as profiles/default/config.yaml";
        return Err(bad_profile(Problem::new(message)));
    }
    let before = present.map(file::read).transpose().map_err(bad_profile)?;
    let profile = ProfileFile::parse(before.clone().unwrap_or_default()).map_err(bad_profile)?;

    let files = runs::expand_folders(options.paths)?;
    let runs = StepRuns::load(WorkflowEngine::Snakemake, &files, options.scope, history)?;
    let start = options
        .paths
        .first()
        .map_or(Path::new("."), PathBuf::as_path);
    let workflow = Workflow::find(start).or_else(|| Workflow::find(Path::new(".")));
    let planner = Planner {
        workflow: workflow.as_ref(),
        near_misses: &near_misses(catalog),
        profile: &profile,
        executor: options.executor.or(profile.executor()),
        machines: &gcp_machines(catalog),
    };
    let rules = runs.plan(options.goal, |name, runs, goal| {
        planner.plan(name, runs, goal)
    });
    let mut merged = profile.merge(&rules).map_err(bad_profile)?;
    merged.warnings.extend(match &workflow {
        Some(workflow) => competing_profile(workflow, options.output),
        None => Some(
            "no Snakefile was found, so the rules were not checked for commands that read their \
             memory; run this in the workflow's folder"
                .into(),
        ),
    });

    let mut changes = String::new();
    if let Some(path) = options.output
        && merged.sized > 0
        && before.as_ref() != Some(&merged.text)
    {
        replace_file(path, &merged.text, before.as_deref())?;
        let name = path.display().to_string();
        changes = diff::unified(&name, &before.unwrap_or_default(), &merged.text);
    }
    Ok(Outcome {
        merged,
        diff: changes,
        bad_lines: runs.bad_lines,
    })
}

fn competing_profile(workflow: &Workflow, output: Option<&Path>) -> Option<String> {
    let mut defaults = DEFAULT_PROFILES.into_iter();
    let default = defaults.find_map(|name| workflow.folder.join(name).canonicalize().ok())?;
    let is_output = output.and_then(|path| path.canonicalize().ok()).as_ref() == Some(&default);
    (!is_output).then(|| {
        format!(
            "Snakemake also reads {}, and of two profiles only one's set-resources counts; give \
             that file as --output to merge into it",
            default.display()
        )
    })
}

fn gcp_machines(catalog: &Catalog) -> Candidates {
    let (options, site) = (PlacementOptions::default(), SiteCommands::disabled());
    let lister = platform::named("gcp-batch").and_then(|platform| platform.machine_lister());
    let list = lister.map(|list| list(Tariff::OnDemand, Context::new(&options, catalog, &site)));
    let machines = list
        .map(|list| list.candidates.machines)
        .unwrap_or_default();
    Candidates::among(machines)
}
