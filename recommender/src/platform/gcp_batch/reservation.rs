//! One entry of `gcloud compute reservations list`.

use snugfit_engine::catalog::Prepaid;

use crate::{
    document::Problem,
    platform::{compute_engine::Vm, field::Field},
};

#[derive(Clone)]
pub(super) struct Reservation {
    pub(super) name: String,
    pub(super) vm: Vm,
    pub(super) zone: String,
    pub(super) owner: Option<String>,
    pub(super) is_shared: bool,
    pub(super) is_ready: bool,
    pub(super) must_be_named: bool,
    pub(super) has_placement: bool,
    pub(super) ends: bool,
    pub(super) free: u32,
}

/// The segment of a resource's path that follows `kind`.
pub(super) fn segment_after<'a>(path: &'a str, kind: &str) -> Option<&'a str> {
    path.split('/')
        .skip_while(|&segment| segment != kind)
        .nth(1)
}

impl Reservation {
    pub(super) fn read(entry: &Field<'_>) -> Result<Self, Problem> {
        let (zone, specific) = (entry.at("zone")?, entry.at("specificReservation")?);
        let count = |key| Ok::<_, Problem>(specific.at(key)?.count()?.get().unwrap_or(0));
        let lacks = |key| {
            Problem::at(
                entry.line,
                format!("this reservation has no {key}; give gcloud's whole output"),
            )
        };
        Ok(Self {
            name: entry
                .at("name")?
                .text()
                .ok_or_else(|| lacks("name"))?
                .into(),
            vm: Vm::of_instance(&specific.at("instanceProperties")?)?,
            zone: zone.last_segment().ok_or_else(|| lacks("zone"))?.into(),
            owner: zone
                .text()
                .and_then(|url| segment_after(url, "projects"))
                .map(String::from),
            is_shared: entry
                .at("shareSettings.shareType")?
                .text()
                .is_some_and(|kind| kind != "LOCAL"),
            is_ready: entry
                .at("status")?
                .text()
                .is_none_or(|status| status == "READY"),
            must_be_named: entry.at("specificReservationRequired")?.may_be_true(),
            has_placement: !entry.at("resourcePolicies")?.entries().is_empty(),
            ends: entry.at("deleteAtTime")?.is_set(),
            free: count("count")?.saturating_sub(count("inUseCount")?),
        })
    }

    /// As a job has to name it.
    pub(super) fn path(&self) -> String {
        match self.owner.as_ref().filter(|_| self.is_shared) {
            Some(owner) => format!("projects/{owner}/reservations/{}", self.name),
            None => self.name.clone(),
        }
    }

    pub(super) fn prepaid(&self, machines: u32) -> Prepaid {
        Prepaid {
            reservation: self.name.clone(),
            zone: self.zone.clone(),
            machines,
            is_named: self.must_be_named,
        }
    }
}
