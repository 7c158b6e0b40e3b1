//! This module works out which memory resources apply to a job, and how the site counts each one.

use snugfit_engine::{
    placement::{Per, RequestField},
    resource::{Measure, Setting},
};
use snugfit_proto::{Booked, Bytes, grid_engine_size};

use super::{
    resources::{Enforcement, H_RSS, H_VMEM, MEMORY_RESOURCES, MemoryResource},
    settings::Settings,
};
use crate::platform::{Consumable, Context, cluster::Directives};

/// A memory resource that applies to a job.
pub(super) struct MemoryRequest {
    resource: MemoryResource,
    value: Setting<Bytes>,
    pub(super) measure: Measure,
}

/// Returns the resources that the script requests, followed by the limits that the site sets by
/// default. If there are neither, it returns the one resource that advice should add.
/// `address_space` is the measure by which the site enforces a limit on the address space.
pub(super) fn requests(
    directives: &Directives,
    settings: &Settings,
    address_space: Measure,
) -> Vec<MemoryRequest> {
    let request = |resource: MemoryResource, value| MemoryRequest {
        resource,
        value,
        measure: match resource.enforcement {
            Enforcement::AddressLimit => address_space,
            Enforcement::ResidentLimit | Enforcement::ReservationOnly => Measure::SummedRss,
        },
    };
    let unset = Setting::unset(directives.header_end());
    let mut requests = Vec::new();
    let mut defaults = Vec::new();
    for resource in MEMORY_RESOURCES {
        if let Some(value) = directives.get(resource.name) {
            requests.push(request(resource, value.setting(grid_engine_size)));
        } else if let Some(limit) = default_limit(resource, settings) {
            defaults.push(request(resource, unset.or_default(limit)));
        }
    }
    requests.append(&mut defaults);
    if requests.is_empty() {
        requests.push(request(resource_to_add(settings), unset));
    }
    requests
}

/// Returns the limit that the site sets through `resource` for a job that does not request it.
fn default_limit(resource: MemoryResource, settings: &Settings) -> Option<Bytes> {
    if resource.enforcement == Enforcement::ReservationOnly {
        return None;
    }
    let default = settings.complexes.get(resource.name)?.default?;
    (default > Bytes(0)).then_some(default)
}

/// Returns the first resource for which the site sets memory aside, or `h_vmem` if there is none.
fn resource_to_add(settings: &Settings) -> MemoryResource {
    for resource in MEMORY_RESOURCES {
        if let Some(complex) = settings.complexes.get(resource.name)
            && complex.consumable != Consumable::No
        {
            return resource;
        }
    }
    H_VMEM
}

/// Adds to each request whether its value is for a slot or for the job, and whether it is reserved.
pub(super) fn fields(
    requests: Vec<MemoryRequest>,
    settings: &Settings,
    context: Context<'_>,
) -> Vec<RequestField> {
    let stated = context.options.consumable;
    let mut fields = Vec::new();
    for (index, request) in requests.into_iter().enumerate() {
        let name = request.resource.name;
        let complex = settings.complexes.get(name);
        let configured = complex.map(|complex| complex.consumable);
        let consumable = if index == 0 {
            // `--consumable` describes the resource that stands for the job's memory.
            stated.or(configured)
        } else if name == H_RSS.name {
            // `--consumable` is not extended to `h_rss`. Few sites reserve that resource, and its
            // limit is not multiplied unless they do.
            configured
        } else {
            configured.or(stated)
        };
        let per = value_applies_per(request.resource, consumable, context.memory_counting);
        let is_reserved = match consumable {
            Some(consumable) => Some(consumable != Consumable::No),
            // Agents have seen that the resource is consumable per job, so it is reserved.
            None if per == Per::Job => Some(true),
            None => None,
        };
        fields.push(RequestField {
            name: name.into(),
            value: request.value,
            per,
            measure: request.measure,
            is_reserved,
        });
    }
    fields
}

/// Returns whether the resource's value is for each slot or for the job. If the site's setting is
/// not known, `booked`, which is what agents have seen of `h_vmem` in past runs, may tell.
fn value_applies_per(
    resource: MemoryResource,
    consumable: Option<Consumable>,
    booked: Booked,
) -> Per {
    match consumable {
        Some(Consumable::Yes) => Per::Slot,
        Some(Consumable::No) if resource.enforcement == Enforcement::AddressLimit => Per::Slot,
        Some(Consumable::No | Consumable::Job) => Per::Job,
        None if resource.name != H_VMEM.name => Per::Unknown,
        None => match booked {
            Booked::PerSlot => Per::Slot,
            Booked::PerJob => Per::Job,
            Booked::Unknown => Per::Unknown,
        },
    }
}
