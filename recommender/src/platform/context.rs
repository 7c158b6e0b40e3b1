//! What a unit is resolved against: the user's options, the prices and the site.

use std::rc::Rc;

use snugfit_engine::{
    catalog::Tariff,
    finding::{Code, Finding},
    placement::{Candidates, WiderCandidates},
};
use snugfit_proto::Booked;

use super::{
    file::FileId,
    options::{Families, PlacementOptions},
    site_commands::SiteCommands,
};
use crate::prices::{Catalog, Cloud, PriceList, Reserve};

/// All that resolving a unit depends on besides the job files.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) options: &'a PlacementOptions,
    pub(crate) catalog: &'a Catalog,
    pub(crate) site: &'a SiteCommands,
    /// Whether agents last saw the scheduler count memory for each slot or for the job.
    pub(crate) memory_counting: Booked,
    /// The only file that can be written, if the result goes to `--output`.
    pub(crate) only_writable: Option<FileId>,
}

/// The region that a job file names, and the line on which it does so.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub(super) region: String,
    pub(super) line: usize,
}

impl<'a> Context<'a> {
    /// Makes a context that knows nothing from recorded runs.
    pub(crate) fn new(
        options: &'a PlacementOptions,
        catalog: &'a Catalog,
        site: &'a SiteCommands,
    ) -> Self {
        Self {
            options,
            catalog,
            site,
            memory_counting: Booked::Unknown,
            only_writable: None,
        }
    }

    /// Returns whether an edit of the file could be written, provided that it is not a context
    /// file.
    pub(super) fn may_write(&self, file: FileId) -> bool {
        self.only_writable.is_none_or(|only| only == file)
    }

    /// Returns the region that the command line or else the job file names.
    pub(super) fn region(&self, in_file: Option<&Place>) -> Option<String> {
        let in_file = in_file.map(|place| place.region.clone());
        self.options.region.clone().or(in_file)
    }

    /// Returns the prices of the job's region if the catalog has any, and otherwise those of the
    /// cloud's default region. Any assumption is added to `findings`.
    pub(super) fn prices(
        &self,
        cloud: Cloud,
        in_file: Option<&Place>,
        (tariff, reserve): (Tariff, Reserve),
        findings: &mut Vec<Finding>,
    ) -> Rc<PriceList> {
        if let (Some(place), Some(given)) = (in_file, &self.options.region)
            && place.region != *given
        {
            let message = format!(
                "the job runs in {}, but --region says {given}; using {given}",
                place.region
            );
            findings.push(
                Finding::new(Code::RegionDiffers, message)
                    .at(place.line)
                    .fix("leave --region out"),
            );
        }
        let configured = self
            .options
            .default_region
            .clone()
            .filter(|region| cloud.is_region(region));
        let region = self.region(in_file).or(configured);
        let priced_region = region.as_deref().unwrap_or(cloud.default_region());
        let prices = self.catalog.prices(cloud, priced_region, tariff, reserve);
        findings.extend(assumed_region(cloud, region.as_deref(), &prices));
        prices
    }
}

/// Returns the candidates that `--families any` would open up, unless `allowed` is that already.
pub(super) fn any_family(
    allowed: &Families,
    candidates: impl FnOnce(&Families) -> Candidates,
) -> Option<WiderCandidates> {
    (*allowed != Families::Any).then(|| WiderCandidates {
        candidates: candidates(&Families::Any),
        step: "--families any".into(),
    })
}

/// Returns a note if `prices` are not known to be those of the job's region.
fn assumed_region(cloud: Cloud, region: Option<&str>, prices: &PriceList) -> Option<Finding> {
    let default = cloud.default_region();
    let Some(region) = region else {
        let message =
            format!("no region is named, so prices are {default}'s; --region sets another");
        return Some(Finding::new(Code::RegionAssumed, message).fix("give --region"));
    };
    let message = match prices.regional_factor? {
        1.0 => format!(
            "the catalog has no list prices for {region:?}, only for {}; these are {default}'s, \
             whose machines it may not all offer",
            cloud.regions().join(", ")
        ),
        level => format!(
            "types with no imported price in {region} have {default}'s × {level:.2}, as the \
             imported ones suggest"
        ),
    };
    Some(Finding::new(Code::RegionAssumed, message).fix("see `recommend catalog import --help`"))
}
