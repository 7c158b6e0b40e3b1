//! One region's machines at one tariff, as one platform gets them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
    sync::Arc,
};

use snugfit_engine::catalog::{Machine, Price, PriceOrigin, Shape, Tariff, UsdPerHour};
use snugfit_proto::Bytes;

use super::{Catalog, Cloud, ShapeTraits, aws, custom, gcp, tables};

/// What a platform keeps from tasks, of the memory that the kernel reports.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reserve {
    Fixed(Bytes),
    Share(f64),
}

impl Reserve {
    fn leaves(self, memory_total: Bytes) -> Bytes {
        let reserve = match self {
            Self::Fixed(size) => size,
            Self::Share(share) => memory_total.scaled(share),
        };
        (memory_total - reserve).floored_to_mib()
    }
}

pub(crate) struct PriceList {
    pub(crate) cloud: Cloud,
    /// Of the built-in prices.
    pub(crate) origin: Arc<PriceOrigin>,
    /// For a region that has none built in: what the default region's are multiplied by.
    pub(crate) borrowed: Option<f64>,
    region: String,
    reserve: Reserve,
    /// Every known type, with whether the region is known or taken to offer it.
    machines: BTreeMap<String, (Machine, bool)>,
    seen: BTreeMap<String, Bytes>,
    zones: BTreeMap<String, BTreeSet<String>>,
}

impl Catalog {
    pub(crate) fn prices(
        &self,
        cloud: Cloud,
        region: &str,
        tariff: Tariff,
        reserve: Reserve,
    ) -> Rc<PriceList> {
        let mut lists = self.lists.borrow_mut();
        let is_wanted = |list: &&Rc<PriceList>| {
            (
                list.cloud,
                list.region.as_str(),
                list.origin.tariff,
                list.reserve,
            ) == (cloud, region, tariff, reserve)
        };
        lists.iter().find(is_wanted).cloned().unwrap_or_else(|| {
            let list = Rc::new(self.price_list(cloud, region, tariff, reserve));
            lists.push(list.clone());
            list
        })
    }

    fn price_list(
        &self,
        cloud: Cloud,
        region: &str,
        tariff: Tariff,
        reserve: Reserve,
    ) -> PriceList {
        let tables = tables::of(cloud);
        let default = &tables.prices[cloud.default_region()];
        let own = tables.prices.get(region);
        let imported = self.imported.prices_in(cloud, region, tariff);
        let borrowed = own
            .is_none()
            .then(|| price_level(&imported, |name| default.get(name)?.at(tariff)));
        let default_origin = tables::origin(cloud, cloud.default_region(), tariff);
        let origin = Arc::new(match borrowed {
            None => tables::origin(cloud, region, tariff),
            Some(1.0) => default_origin.clone(),
            Some(level) => {
                let file = Some(format!(
                    "{}'s list price × {level:.2}",
                    cloud.default_region()
                ));
                PriceOrigin {
                    region: region.into(),
                    file,
                    ..default_origin.clone()
                }
            }
        });
        let mut list = PriceList {
            cloud,
            origin: origin.clone(),
            borrowed,
            region: region.into(),
            reserve,
            machines: BTreeMap::new(),
            seen: self.seen.clone(),
            zones: self.imported.zones_in(region),
        };
        let default_origin = Arc::new(default_origin);
        let added = self
            .imported
            .shapes
            .values()
            .filter(|s| Cloud::of_type(&s.name) == cloud);
        for shape in added
            .cloned()
            .map(Arc::new)
            .chain(tables.shapes.values().cloned())
        {
            let name = shape.name.clone();
            let price_in = |prices: &HashMap<String, tables::Rates>, origin: &Arc<PriceOrigin>| {
                let hourly = prices
                    .get(&name)?
                    .at(tariff)?
                    .times(borrowed.unwrap_or(1.0));
                Some(Price {
                    hourly,
                    origin: origin.clone(),
                })
            };
            let price = imported
                .get(name.as_str())
                .cloned()
                .or_else(|| price_in(own.unwrap_or(default), &origin));
            let is_offered = price.is_some();
            let machine = list.machine(shape, price.or_else(|| price_in(default, &default_origin)));
            list.machines.insert(name, (machine, is_offered));
        }
        list
    }
}

/// The median of the imported prices over the same types' `listed` ones. Without that, the few types
/// that were imported would be ranked against another region's prices.
fn price_level(
    imported: &HashMap<&str, Price>,
    listed: impl Fn(&str) -> Option<UsdPerHour>,
) -> f64 {
    let mut ratios: Vec<f64> = imported
        .iter()
        .filter_map(|(name, price)| Some(price.hourly.0 / listed(name)?.0))
        .collect();
    ratios.sort_by(f64::total_cmp);
    ratios.get(ratios.len() / 2).copied().unwrap_or(1.0)
}

impl PriceList {
    /// The price of one part of a Compute Engine machine. `kind` is as in `data/gcp-rates.csv`.
    pub(crate) fn rate(&self, family: &str, kind: &str) -> Option<UsdPerHour> {
        let region = self
            .borrowed
            .map_or(self.region.as_str(), |_| self.cloud.default_region());
        Some(
            gcp::rates(region, family, kind)?
                .at(self.origin.tariff)?
                .times(self.borrowed.unwrap_or(1.0)),
        )
    }

    /// The predefined types that have a price here.
    pub(crate) fn offered(&self) -> impl Iterator<Item = &Machine> {
        self.machines
            .values()
            .filter(|(_, is_offered)| *is_offered)
            .map(|(machine, _)| machine)
    }

    /// A missing price does not prove that a type is not sold, so a job may name any of these.
    pub(crate) fn known(&self) -> impl Iterator<Item = &Machine> {
        self.machines.values().map(|(machine, _)| machine)
    }

    /// Also finds a custom type, legal or not.
    pub(crate) fn find(&self, name: &str) -> Option<Machine> {
        let predefined = self.machines.get(name).map(|(machine, _)| machine.clone());
        predefined.or_else(|| {
            let shape = custom::Custom::parse(name).filter(|_| self.cloud == Cloud::Gcp)?;
            Some(shape.machine(name.into(), self))
        })
    }

    /// As the end of a sentence.
    pub(crate) fn lacks(&self, name: &str) -> String {
        let lower = name.to_lowercase();
        let nearest = self
            .machines
            .keys()
            .min_by_key(|other| strsim::levenshtein(other, &lower));
        format!(
            "the catalog has no {name:?} (nearest: {})",
            nearest.map_or("", String::as_str)
        )
    }

    /// `None` unless the zone's own list of types was imported.
    pub(crate) fn zone_offers(&self, zone: &str, shape: &Shape) -> Option<bool> {
        let names = self.zones.get(zone)?;
        let is_relative = |name: &String| self.cloud.family_of(name) == shape.family;
        Some(if shape.has_custom_name() {
            names.iter().any(is_relative)
        } else {
            names.contains(&shape.name)
        })
    }

    /// No custom type smaller than this has that much `usable` memory.
    pub(super) fn nominal_for(&self, usable: Bytes) -> Bytes {
        gcp::nominal_near(match self.reserve {
            Reserve::Fixed(size) => usable + size,
            Reserve::Share(share) => usable.scaled(1.0 / (1.0 - share)),
        })
    }

    pub(super) fn machine(&self, shape: Arc<Shape>, price: Option<Price>) -> Machine {
        let (expected, admitted) = match self.cloud {
            Cloud::Aws => (aws::memory_total(&shape), aws::most_registered(&shape)),
            Cloud::Gcp => (gcp::memory_total(shape.memory()), shape.memory()),
        };
        let memory_total = self
            .seen
            .get(&shape.name)
            .map_or(expected, |&seen| seen.min(expected));
        Machine {
            memory_total,
            usable: self.reserve.leaves(memory_total),
            admitted,
            speed: self.cloud.speed_of(&shape.family),
            is_custom: shape.has_custom_name(),
            sustained_cpu: shape.shared_core_limit(),
            shape,
            price,
            prepaid: None,
        }
    }
}
