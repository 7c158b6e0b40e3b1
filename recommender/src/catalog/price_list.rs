//! One region's machines at one tariff, as one platform gets them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
    sync::Arc,
};

use snugfit_proto::Bytes;

use super::{Catalog, Cloud, Machine, Origin, Price, Shape, Tariff, aws, custom, gcp, tables};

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
    /// Of the built-in prices: the region's own, or the default region's if it has none.
    pub(crate) origin: Arc<Origin>,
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
            (list.cloud, list.region.as_str(), list.origin.tariff, list.reserve)
                == (cloud, region, tariff, reserve)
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
        let listed = |region: &str| {
            let prices = tables.prices.get(region)?;
            Some((prices, Arc::new(tables::origin(cloud, region, tariff))))
        };
        let default = listed(cloud.default_region()).expect("the default region has prices");
        let own = listed(region).unwrap_or(default.clone());
        let imported = self.imported.prices_in(cloud, region, tariff);
        let mut list = PriceList {
            cloud,
            origin: own.1.clone(),
            region: region.into(),
            reserve,
            machines: BTreeMap::new(),
            seen: self.seen.clone(),
            zones: self.imported.zones_in(region),
        };
        let added = self.imported.shapes.values().filter(|s| Cloud::of_type(&s.name) == cloud);
        for shape in added.cloned().map(Arc::new).chain(tables.shapes.values().cloned()) {
            let name = shape.name.clone();
            let price_in = |(prices, origin): &(&HashMap<String, tables::Rates>, Arc<Origin>)| {
                Some(Price { hourly: prices.get(&name)?.at(tariff)?, origin: origin.clone() })
            };
            let price = imported.get(name.as_str()).cloned().or_else(|| price_in(&own));
            let is_offered = price.is_some();
            let machine = list.machine(shape, price.or_else(|| price_in(&default)));
            list.machines.insert(name, (machine, is_offered));
        }
        list
    }
}

impl PriceList {
    /// The predefined types that have a price here.
    pub(crate) fn offered(&self) -> impl Iterator<Item = &Machine> {
        self.machines.values().filter(|(_, is_offered)| *is_offered).map(|(machine, _)| machine)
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
        let nearest = self.machines.keys().min_by_key(|other| strsim::levenshtein(other, &lower));
        format!("the catalog has no {name:?} (nearest: {})", nearest.map_or("", String::as_str))
    }

    /// `None` unless the zone's own list of types was imported.
    pub(crate) fn zone_offers(&self, zone: &str, shape: &Shape) -> Option<bool> {
        let names = self.zones.get(zone)?;
        let is_relative = |name: &String| self.cloud.family_of(name) == shape.family;
        Some(if shape.is_custom() {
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
        let memory_total = self.seen.get(&shape.name).map_or(expected, |&seen| seen.min(expected));
        Machine {
            memory_total,
            usable: self.reserve.leaves(memory_total),
            admitted,
            speed: self.cloud.speed_of(&shape.family),
            shape,
            price,
            prepaid: None,
        }
    }
}
