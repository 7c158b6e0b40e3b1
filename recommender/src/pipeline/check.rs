//! The use case of `recommend check`: find what is wrong with each unit as it stands. It opens no
//! store.

use snugfit_engine::{advice, finding::Finding};

use super::{
    discover::{self, Group},
    error::Error,
    options::JobFiles,
};
use crate::{
    platform::{Context, PlacementOptions, ResolvedUnit, SiteCommands},
    prices::Catalog,
    report::{Report, Status},
};

/// Returns a report for each unit, and for each file that could not be read.
pub(crate) fn check(
    files: &JobFiles,
    options: &PlacementOptions,
    catalog: &Catalog,
) -> Result<Vec<Report>, Error> {
    let site = SiteCommands::from_path();
    let context = Context::new(options, catalog, &site);
    let mut all_reports = Vec::new();
    for Group { inputs, parsed } in discover::groups(files, options)? {
        let mut reports = Vec::new();
        for found in &parsed.units {
            let unit = found.unit.resolve(context);
            let findings = findings_of(&*unit);
            let status = if findings.iter().any(Finding::is_error) {
                Status::NoAdvice
            } else {
                Status::Keep
            };
            let report = found.report(&inputs, status, Some(unit.request()));
            reports.push((found.file, Report { findings, ..report }));
        }
        all_reports.extend(inputs.in_file_order(reports, parsed.unreadable));
    }
    Ok(all_reports)
}

pub(super) fn findings_of(unit: &dyn ResolvedUnit) -> Vec<Finding> {
    advice::check(unit.request(), unit.check())
}
