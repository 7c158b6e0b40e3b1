//! This module handles scripts for Slurm's `sbatch`.

mod arguments;
pub(super) mod commands;
mod dialect;
mod directives;
mod gpus;
mod import;
mod nodes;
mod option_table;
mod options;
mod partitions;
mod request;
mod site;
mod task_layout;
mod wording;

use std::rc::Rc;

use snugfit_engine::resource::Measure;

pub(crate) use self::import::COLUMNS as SACCT_COLUMNS;
use self::{
    dialect::Sbatch,
    site::{Settings, SlurmSite},
};
use super::{
    Accounting, File, PlacementOptions, Platform, SiteCommands,
    cluster::{self, Dialect},
    interface::{Markers, Units},
};
use crate::{document::Problem, import::HistoryFormat};

const MARKERS: Markers = Markers::for_scripts(
    "Slurm",
    directives::PREFIX,
    &["sh", "bash", "sl", "sbatch", "slurm", "job"],
);

pub(super) struct Slurm;

impl Platform for Slurm {
    fn name(&self) -> &'static str {
        Sbatch.platform()
    }

    fn claims_text(&self, text: &str) -> bool {
        Sbatch.is_script(text) || Settings::occur_in(text)
    }

    fn markers(&self) -> Option<&'static Markers> {
        Some(&MARKERS)
    }

    fn parse(&self, files: &[&File], _options: &PlacementOptions) -> Vec<Result<Units, Problem>> {
        let site = SlurmSite::from_texts(&cluster::site_texts(&Sbatch, files));
        cluster::parse_scripts(&Sbatch, Rc::new(site), files)
    }

    fn history_formats(&self) -> &'static [HistoryFormat] {
        &import::FORMATS
    }

    fn accounting(&self) -> Option<&'static dyn Accounting> {
        Some(&import::Sacct)
    }

    fn accounting_includes_cache(&self, site: &SiteCommands) -> bool {
        SlurmSite::from_texts(&[])
            .settings(site)
            .accounting_includes_cache
    }

    fn safest_measure(&self) -> Measure {
        Measure::SummedRss
    }
}
