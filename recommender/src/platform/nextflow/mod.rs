//! Nextflow. It has no job file to correct, so its trace is imported and a config is written for
//! it.

mod config;
mod process;
mod source;
mod trace;

use snugfit_proto::{Profile, ShortName, workflow_engine::WorkflowEngine};

pub(crate) use self::{
    config::{Config, second_attempts},
    process::Planner,
    source::{SIGNATURE, Source},
};
use super::{Platform, workflow_step::job_by_day};
use crate::import::HistoryFormat;

const RECORDING_SETTINGS: &str = "\
// Add this to nextflow.config. Every run then leaves a trace for `recommend import`.
trace {
    enabled = true
    file = 'trace.txt'
    overwrite = true
    raw = true
    fields = 'hash,process,name,status,exit,attempt,start,realtime,%cpu,peak_rss,cpus,memory,time'
}
";

pub(crate) struct Nextflow;

impl Platform for Nextflow {
    fn name(&self) -> &'static str {
        WorkflowEngine::Nextflow.platform()
    }

    fn history_formats(&self) -> &'static [HistoryFormat] {
        &[trace::FORMAT]
    }

    fn engine(&self) -> Option<WorkflowEngine> {
        Some(WorkflowEngine::Nextflow)
    }

    fn recording_settings(&self, file_name: &str) -> Option<&'static str> {
        (file_name.ends_with(".nf") || file_name == "nextflow.config").then_some(RECORDING_SETTINGS)
    }

    fn infer_job(&self, run: &Profile) -> Option<ShortName> {
        Some(job_by_day(run))
    }
}
