//! Nextflow. It has no job file to correct, so its trace is imported and a config is written for
//! it.

mod config;
mod trace;

use snugfit_proto::{Name, Profile, ShortName};

pub(crate) use self::config::{Process, render_config};
use super::Platform;
use crate::import::HistoryFormat;

const SECONDS_PER_DAY: u64 = 86_400;

pub(crate) struct Nextflow;

impl Platform for Nextflow {
    fn name(&self) -> &'static str {
        trace::PLATFORM
    }

    fn history_formats(&self) -> &'static [HistoryFormat] {
        &[trace::FORMAT]
    }

    /// A trace does not name the pipeline's run, so the tasks that start on one day count as one
    /// job.
    fn infer_job(&self, run: &Profile) -> Option<ShortName> {
        let day = run.started_at.as_second().unsigned_abs() / SECONDS_PER_DAY;
        Some(Name::fit(&format!("day-{day}")))
    }
}
