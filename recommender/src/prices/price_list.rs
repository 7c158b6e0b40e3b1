//! This module lists one region's machine types, with their prices at one tariff and the memory
//! that one platform leaves to tasks.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use snugfit_engine::catalog::{
    Machine, Price, PriceOrigin, ReportedMemory, Shape, Tariff, UsdPerHour,
};
use snugfit_proto::Bytes;

use super::{
    aws, cloud::Cloud, custom_type::Custom, gcp, imported::Imported, shape_traits::ShapeTraits,
    tables,
};

/// The part of the memory that the kernel reports which a platform holds back from tasks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reserve {
    Fixed(Bytes),
    Share(f64),
}

impl Reserve {
    /// Returns the memory that is left for tasks.
    fn usable(self, memory_total: Bytes) -> Bytes {
        let reserve = match self {
            Self::Fixed(size) => size,
            Self::Share(share) => memory_total.scaled(share),
        };
        (memory_total - reserve).floored_to_mib()
    }
}

pub(crate) struct PriceList {
    pub(crate) cloud: Cloud,
    /// The origin of those prices in the list that were not imported.
    pub(crate) origin: Arc<PriceOrigin>,
    /// The factor by which the default region's prices are multiplied to estimate this region's, or
    /// `None` if this region has built-in prices.
    pub(crate) regional_factor: Option<f64>,
    region: String,
    reserve: Reserve,
    /// Every predefined type of the cloud, by its name.
    entries: BTreeMap<String, Entry>,
    /// The lowest `MemTotal` that the user's agents saw on each machine type.
    observed_memory: BTreeMap<String, Bytes>,
    /// The types that each zone offers, for the zones whose lists were imported.
    zones: BTreeMap<String, BTreeSet<String>>,
}

struct Entry {
    machine: Machine,
    /// Whether the type has a price for this region, so that the region is taken to offer it.
    is_offered: bool,
}

/// Returns the median ratio of the imported prices to the same types' prices in the default region.
/// Without this factor, the few imported types would be ranked against another region's prices.
fn regional_factor(cloud: Cloud, tariff: Tariff, imported: &HashMap<&str, Price>) -> f64 {
    let mut ratios = Vec::new();
    for (name, price) in imported {
        if let Some(listed) = list_price(cloud, cloud.default_region(), tariff, name) {
            ratios.push(price.hourly.0 / listed.0);
        }
    }
    ratios.sort_by(f64::total_cmp);
    ratios.get(ratios.len() / 2).copied().unwrap_or(1.0)
}

fn list_price(cloud: Cloud, region: &str, tariff: Tariff, name: &str) -> Option<UsdPerHour> {
    tables::prices(cloud, region)?.get(name)?.at(tariff)
}

impl PriceList {
    pub(super) fn new(
        cloud: Cloud,
        region: &str,
        tariff: Tariff,
        reserve: Reserve,
        imported: &Imported,
        observed_memory: &BTreeMap<String, Bytes>,
    ) -> Self {
        let imported_prices = imported.prices_in(cloud, region, tariff);
        let default_region = cloud.default_region();
        let default_origin = Arc::new(tables::origin(cloud, default_region, tariff));
        let factor = match tables::prices(cloud, region) {
            Some(_) => None,
            None => Some(regional_factor(cloud, tariff, &imported_prices)),
        };
        let origin = match factor {
            None => Arc::new(tables::origin(cloud, region, tariff)),
            Some(1.0) => default_origin.clone(),
            Some(factor) => Arc::new(PriceOrigin {
                region: region.into(),
                file: Some(format!("{default_region}'s list price × {factor:.2}")),
                ..PriceOrigin::clone(&default_origin)
            }),
        };
        let mut list = Self {
            cloud,
            origin,
            regional_factor: factor,
            region: region.into(),
            reserve,
            entries: BTreeMap::new(),
            observed_memory: observed_memory.clone(),
            zones: imported.zones_in(region),
        };
        let imported_shapes = imported
            .shapes
            .values()
            .filter(|shape| Cloud::of_type(&shape.name) == cloud)
            .map(|shape| Arc::new(shape.clone()));
        for shape in imported_shapes.chain(tables::shapes(cloud).values().cloned()) {
            let name = shape.name.clone();
            let local_price = match imported_prices.get(name.as_str()) {
                Some(price) => Some(price.clone()),
                None => list.built_in_price(&name, list.priced_region(), &list.origin),
            };
            let is_offered = local_price.is_some();
            let price =
                local_price.or_else(|| list.built_in_price(&name, default_region, &default_origin));
            let machine = list.machine(shape, price);
            list.entries.insert(
                name,
                Entry {
                    machine,
                    is_offered,
                },
            );
        }
        list
    }

    pub(super) fn is_for(
        &self,
        cloud: Cloud,
        region: &str,
        tariff: Tariff,
        reserve: Reserve,
    ) -> bool {
        self.cloud == cloud
            && self.region == region
            && self.origin.tariff == tariff
            && self.reserve == reserve
    }

    /// Returns the region whose built-in prices the list is based on.
    fn priced_region(&self) -> &str {
        match self.regional_factor {
            Some(_) => self.cloud.default_region(),
            None => &self.region,
        }
    }

    /// Adjusts a built-in price to the list's region.
    fn adjusted(&self, price: UsdPerHour) -> UsdPerHour {
        price.times(self.regional_factor.unwrap_or(1.0))
    }

    fn built_in_price(&self, name: &str, region: &str, origin: &Arc<PriceOrigin>) -> Option<Price> {
        Some(Price {
            hourly: self.adjusted(list_price(self.cloud, region, origin.tariff, name)?),
            origin: origin.clone(),
        })
    }

    /// Returns the price of one part of a Compute Engine machine, such as a GPU or a GiB of memory.
    /// `kind` is a value from that column of `data/gcp-rates.csv`.
    pub(crate) fn rate(&self, family: &str, kind: &str) -> Option<UsdPerHour> {
        let rates = gcp::rates(self.priced_region(), family, kind)?;
        Some(self.adjusted(rates.at(self.origin.tariff)?))
    }

    /// Returns the predefined types that have a price for this region.
    pub(crate) fn offered(&self) -> impl Iterator<Item = &Machine> {
        self.entries
            .values()
            .filter(|entry| entry.is_offered)
            .map(|entry| &entry.machine)
    }

    /// Returns all of the cloud's predefined types. A job may name any of them, because a missing
    /// price does not prove that the region does not sell a type.
    pub(crate) fn known(&self) -> impl Iterator<Item = &Machine> {
        self.entries.values().map(|entry| &entry.machine)
    }

    /// Returns the predefined or custom type of this name. A custom type need not be legal.
    pub(crate) fn find(&self, name: &str) -> Option<Machine> {
        if let Some(entry) = self.entries.get(name) {
            return Some(entry.machine.clone());
        }
        match self.cloud {
            Cloud::Gcp => Some(self.custom_machine(Custom::parse(name)?, name.into())),
            Cloud::Aws => None,
        }
    }

    pub(super) fn custom_machine(&self, custom: Custom, name: String) -> Machine {
        let shape = custom.shape(name);
        let hourly = custom.hourly(|kind| self.rate(&shape.family, kind));
        let price = hourly.map(|hourly| Price {
            hourly,
            origin: self.origin.clone(),
        });
        self.machine(Arc::new(shape), price)
    }

    /// Returns a clause which says that a type is unknown, and names the most similar known type.
    pub(crate) fn describe_unknown(&self, name: &str) -> String {
        let lower = name.to_lowercase();
        let nearest = self
            .entries
            .keys()
            .min_by_key(|other| strsim::levenshtein(other, &lower));
        format!(
            "the catalog has no {name:?} (nearest: {})",
            nearest.map_or("", String::as_str)
        )
    }

    /// Returns whether a zone offers a type, or `None` if the zone's list was not imported. A
    /// custom type counts as offered wherever its family is.
    pub(crate) fn zone_offers(&self, zone: &str, shape: &Shape) -> Option<bool> {
        let names = self.zones.get(zone)?;
        let is_same_family = |name: &String| self.cloud.family_of(name) == shape.family;
        Some(if shape.has_custom_name() {
            names.iter().any(is_same_family)
        } else {
            names.contains(&shape.name)
        })
    }

    /// Returns a lower bound on the nominal memory of a custom type that leaves `usable` to tasks.
    pub(super) fn min_nominal_memory(&self, usable: Bytes) -> Bytes {
        gcp::min_nominal_memory(match self.reserve {
            Reserve::Fixed(size) => usable + size,
            Reserve::Share(share) => usable.scaled(1.0 / (1.0 - share)),
        })
    }

    fn machine(&self, shape: Arc<Shape>, price: Option<Price>) -> Machine {
        let (expected, admitted) = match self.cloud {
            Cloud::Aws => (
                aws::memory_total(&shape),
                aws::max_registered_memory(&shape),
            ),
            Cloud::Gcp => (gcp::memory_total(shape.memory()), shape.memory()),
        };
        let observed = self.observed_memory.get(&shape.name);
        let reported_memory = observed.and_then(|&total| ReportedMemory::new(total, expected));
        let memory_total = match reported_memory {
            Some(reported) if reported.is_believed() => reported.total,
            _ => expected,
        };
        Machine {
            memory_total,
            reported_memory,
            usable: self.reserve.usable(memory_total),
            admitted,
            speed: self.cloud.family_speed(&shape.family),
            is_custom: shape.has_custom_name(),
            sustained_cpu: shape.shared_core_limit(),
            shape,
            price,
            prepaid: None,
            attached_gpus: None,
        }
    }
}
