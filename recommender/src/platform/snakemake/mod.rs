//! Snakemake. Its benchmark files are imported, and the advice goes into a profile, which is a YAML
//! file of Snakemake's own options.

mod benchmark;
mod profile;
mod rule;
mod workflow;

use snugfit_proto::{Profile, ShortName, workflow_engine::WorkflowEngine};

pub(crate) use self::{
    profile::{Merged, ProfileFile},
    rule::Planner,
    workflow::Workflow,
};
use super::{Platform, workflow_step::job_by_day};
use crate::import::HistoryFormat;

const RECORDING_SETTINGS: &str = "\
# Add this to profiles/default/config.yaml, and give each rule a line such as
#     benchmark: \"benchmarks/RULE/{sample}.tsv\"
# Every job then leaves a file with its rule, its request and its input's size.
benchmark-extended: true
";

pub(crate) struct Snakemake;

impl Platform for Snakemake {
    fn name(&self) -> &'static str {
        WorkflowEngine::Snakemake.platform()
    }

    fn history_formats(&self) -> &'static [HistoryFormat] {
        &benchmark::FORMATS
    }

    fn formats_in_folders(&self) -> &'static [HistoryFormat] {
        &benchmark::FORMATS
    }

    fn engine(&self) -> Option<WorkflowEngine> {
        Some(WorkflowEngine::Snakemake)
    }

    fn recording_settings(&self, file_name: &str) -> Option<&'static str> {
        let is_workflow =
            file_name.eq_ignore_ascii_case("Snakefile") || file_name.ends_with(".smk");
        is_workflow.then_some(RECORDING_SETTINGS)
    }

    fn infer_job(&self, run: &Profile) -> Option<ShortName> {
        Some(job_by_day(run))
    }
}
