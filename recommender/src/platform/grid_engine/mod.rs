//! This module handles scripts for Grid Engine's `qsub`.

mod dialect;
mod directives;
mod import;
pub(crate) mod jsv;
mod memory;
mod options;
mod queues;
mod request;
mod resources;
mod settings;
mod site;
mod slot_range;
mod wording;

use std::rc::Rc;

use snugfit_engine::resource::Measure;

pub(crate) use self::site::all_settings;
use self::{dialect::Qsub, settings::Settings, site::GridEngineSite};
use super::{
    Accounting, File, PlacementOptions, Platform,
    cluster::{self, Dialect},
    interface::{Markers, Units},
};
use crate::{document::Problem, import::HistoryFormat};

const MARKERS: Markers = Markers::for_scripts(
    "Grid Engine",
    directives::PREFIX,
    &["sh", "bash", "sge", "qsub", "job"],
);

pub(super) struct GridEngine;

impl Platform for GridEngine {
    fn name(&self) -> &'static str {
        Qsub.platform()
    }

    fn claims_text(&self, text: &str) -> bool {
        Qsub.is_script(text) || Settings::occur_in(text)
    }

    fn markers(&self) -> Option<&'static Markers> {
        Some(&MARKERS)
    }

    fn parse(&self, files: &[&File], _options: &PlacementOptions) -> Vec<Result<Units, Problem>> {
        let site = GridEngineSite::from_texts(&cluster::site_texts(&Qsub, files));
        cluster::parse_scripts(&Qsub, Rc::new(site), files)
    }

    fn history_formats(&self) -> &'static [HistoryFormat] {
        &import::FORMATS
    }

    fn accounting(&self) -> Option<&'static dyn Accounting> {
        Some(&import::Qacct)
    }

    fn safest_measure(&self) -> Measure {
        Measure::AddressSpace { is_summed: true }
    }
}
