//! This module reads the region and the zones in which a job may run.

use super::fields::JobFields;
use crate::{
    document::Problem,
    platform::{context::Place, field::Field},
    prices::Cloud,
};

/// Where a job's VMs may start.
pub(super) struct Locations {
    /// The job's region, or `None` if the file does not reveal it.
    pub(super) place: Option<Place>,
    /// The zones that the job is confined to. The list is empty if the file names no zone.
    pub(super) zones: Vec<String>,
    /// Whether an item of `allowedLocations` is a placeholder.
    pub(super) has_placeholder: bool,
}

/// The name of a zone or a region, and the line on which the file gives it.
struct Location<'a> {
    name: &'a str,
    line: usize,
}

impl Locations {
    pub(super) fn parse(fields: &JobFields<'_>) -> Result<Self, Problem> {
        let JobFields { job, policy, .. } = fields;
        let allowed = job
            .at("allocationPolicy.location.allowedLocations")?
            .items();
        let disks = policy.at("disks")?.items();
        let existing_disks: Vec<_> = disks.iter().map(|disk| disk.peek("existingDisk")).collect();

        // A VM has to start in the zone of any existing disk that it attaches.
        let mut zones = locations_in(&existing_disks, "zones");
        if zones.is_empty() {
            zones = locations_in(&allowed, "zones");
        }

        let submitted_to = locations_in(&[job.at("name")?], "locations");
        let place = |region: &str, line| Place {
            region: region.into(),
            line,
        };
        let place = if let Some(region) = locations_in(&allowed, "regions").first() {
            Some(place(region.name, region.line))
        } else if let Some(zone) = zones.first() {
            Some(place(Cloud::region_of(zone.name), zone.line))
        } else {
            let region = submitted_to.first();
            region.map(|region| place(region.name, region.line))
        };
        Ok(Self {
            place,
            zones: zones.iter().map(|zone| zone.name.into()).collect(),
            has_placeholder: allowed.iter().any(Field::is_placeholder),
        })
    }
}

/// Returns the name that follows `collection` in each of `paths` that has one.
fn locations_in<'a>(paths: &[Field<'a>], collection: &str) -> Vec<Location<'a>> {
    let mut locations = Vec::new();
    for field in paths {
        if let Some(path) = field.literal()
            && let Some(name) = segment_after(path, collection)
        {
            let line = field.line;
            locations.push(Location { name, line });
        }
    }
    locations
}

/// Returns the segment that follows `collection` in a resource's path. For example, `p` follows
/// `projects` in `projects/p/zones/z`.
pub(super) fn segment_after<'a>(path: &'a str, collection: &str) -> Option<&'a str> {
    path.split('/')
        .skip_while(|&segment| segment != collection)
        .nth(1)
}
