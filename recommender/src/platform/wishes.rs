//! What the command line says about where a job may run.

use std::rc::Rc;

use snugfit_proto::Booked;

use super::{Consumable, Situation};
use crate::{
    catalog::{Cloud, PriceList, Reserve, Tariff},
    finding::Finding,
};

#[derive(Debug, Default)]
pub(crate) struct Wishes {
    pub(crate) region: Option<String>,
    /// The team's, for files that name none.
    pub(crate) usual_region: Option<String>,
    pub(crate) families: Families,
    pub(crate) machine: Option<String>,
    pub(crate) environment: Option<String>,
    /// An environment may be narrowed to the chosen type.
    pub(crate) pin: bool,
    pub(crate) consumable: Option<Consumable>,
    /// How agents last saw Grid Engine book h_vmem.
    pub(crate) seen: Booked,
    /// A scheduler's commands may be run, for what no file says.
    pub(crate) may_ask: bool,
}

impl Wishes {
    /// Whether a job may stay on this type.
    pub(super) fn accept(&self, name: &str, family: &str) -> bool {
        self.machine
            .as_ref()
            .map_or(self.families.allow(family), |wished| wished == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Families {
    /// The general-purpose ones that are no slower than the job's own.
    #[default]
    Usual,
    Any,
    Only(Vec<String>),
}

impl Families {
    pub(crate) fn allow(&self, family: &str) -> bool {
        match self {
            Self::Usual | Self::Any => true,
            Self::Only(names) => names.iter().any(|name| name == family),
        }
    }
}

/// The region that a file names.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub(super) region: String,
    pub(super) line: usize,
}

impl Situation<'_> {
    /// `None` if neither the command line nor the file says.
    pub(super) fn region(&self, in_file: Option<&Place>) -> Option<String> {
        self.wishes
            .region
            .clone()
            .or(in_file.map(|place| place.region.clone()))
    }

    /// The job's region's prices if the catalog has any, otherwise the default region's.
    pub(super) fn prices(
        &self,
        cloud: Cloud,
        in_file: Option<&Place>,
        (tariff, reserve): (Tariff, Reserve),
        findings: &mut Vec<Finding>,
    ) -> Rc<PriceList> {
        if let Some((own, given)) = in_file
            .zip(self.wishes.region.as_ref())
            .filter(|(own, given)| own.region != **given)
        {
            let message = format!(
                "the job runs in {}, but --region says {given}; using {given}",
                own.region
            );
            findings.push(
                Finding::warning("region-differs", message)
                    .at(own.line)
                    .fix("leave --region out"),
            );
        }
        let (region, default) = (
            self.region(in_file).or(self
                .wishes
                .usual_region
                .clone()
                .filter(|own| cloud.is_region(own))),
            cloud.default_region(),
        );
        let prices =
            self.catalog
                .prices(cloud, region.as_deref().unwrap_or(default), tariff, reserve);
        let note = |message: String, fix| Finding::note("region-assumed", message).fix(fix);
        let import = "see `recommend catalog import --help`";
        findings.extend(match (region, prices.borrowed) {
            (None, _) => Some(note(format!("no region is named, so prices are {default}'s; --region sets another"), "give --region")),
            (Some(_), None) => None,
            (Some(region), Some(1.0)) => {
                let message = format!(
                    "the catalog has no list prices for {region:?}, only for {}; these are {default}'s, whose machines it may not all offer",
                    cloud.regions().join(", ")
                );
                Some(note(message, import))
            }
            (Some(region), Some(level)) => {
                let message = format!("types with no imported price in {region} have {default}'s × {level:.2}, as the imported ones suggest");
                Some(note(message, import))
            }
        });
        prices
    }
}
