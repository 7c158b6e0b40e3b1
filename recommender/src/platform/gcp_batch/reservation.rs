//! This module reads one entry of the output of `gcloud compute reservations list`.

use snugfit_engine::catalog::Prepaid;

use super::locations::segment_after;
use crate::{
    document::Problem,
    platform::{compute_engine::Vm, field::Field},
};

/// A number of identical VMs in one zone, which are paid for whether or not they are used.
#[derive(Clone)]
pub(super) struct Reservation {
    pub(super) name: String,
    pub(super) vm: Vm,
    pub(super) zone: String,
    /// The id of the project that owns the reservation.
    pub(super) project: Option<String>,
    /// Whether other projects may use the reservation too.
    pub(super) is_shared: bool,
    pub(super) is_ready: bool,
    /// Whether only jobs that name the reservation can use it. Otherwise it is automatic, which
    /// means that any matching VM uses it.
    pub(super) must_be_named: bool,
    pub(super) has_placement_policy: bool,
    pub(super) has_deletion_time: bool,
    /// The number of reserved VMs that are not in use.
    pub(super) free_vms: u32,
}

impl Reservation {
    pub(super) fn parse(entry: &Field<'_>) -> Result<Self, Problem> {
        let missing = |key| {
            let message = format!("this reservation has no {key}; give gcloud's whole output");
            Problem::at(entry.line, message)
        };
        let zone_url = entry.at("zone")?;
        let details = entry.at("specificReservation")?;
        let name = entry.at("name")?.text().ok_or_else(|| missing("name"))?;
        let vm = Vm::from_instance_properties(&details.at("instanceProperties")?)?;
        let zone = zone_url.last_segment().ok_or_else(|| missing("zone"))?;
        let project = zone_url
            .text()
            .and_then(|url| segment_after(url, "projects"));
        let share_type = entry.at("shareSettings.shareType")?.text();
        let status = entry.at("status")?.text();
        Ok(Self {
            name: name.into(),
            vm,
            zone: zone.into(),
            project: project.map(String::from),
            is_shared: !matches!(share_type, None | Some("LOCAL")),
            is_ready: matches!(status, None | Some("READY")),
            must_be_named: entry.at("specificReservationRequired")?.may_be_true(),
            has_placement_policy: !entry.at("resourcePolicies")?.entries().is_empty(),
            has_deletion_time: entry.at("deleteAtTime")?.is_set(),
            free_vms: free_vms(&details)?,
        })
    }

    /// Returns the name by which a job refers to the reservation. A shared one needs its project.
    pub(super) fn name_in_job(&self) -> String {
        match &self.project {
            Some(project) if self.is_shared => {
                format!("projects/{project}/reservations/{}", self.name)
            }
            _ => self.name.clone(),
        }
    }

    /// Describes the reservation to the engine, for a job that can use `machines` of its VMs.
    pub(super) fn prepaid(&self, machines: u32) -> Prepaid {
        Prepaid {
            reservation: self.name.clone(),
            zone: self.zone.clone(),
            machines,
            is_named: self.must_be_named,
        }
    }
}

fn free_vms(details: &Field<'_>) -> Result<u32, Problem> {
    // The API treats a count of zero and a missing count alike.
    let reserved = details.at("count")?.count()?.get().unwrap_or(0);
    let in_use = details.at("inUseCount")?.count()?.get().unwrap_or(0);
    Ok(reserved.saturating_sub(in_use))
}
