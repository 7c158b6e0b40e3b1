//! Machine shapes and prices: the built-in tables, under whatever the user has imported.

pub(crate) mod aws;
pub(crate) mod custom;
pub(crate) mod fargate;
pub(crate) mod gcp;
pub(crate) mod import;
mod imported;

#[cfg(test)]
mod placement_tests;
mod price_list;
mod shape_traits;
mod tables;
#[cfg(test)]
mod tests;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use serde::{Deserialize, Serialize};
use snugfit_engine::catalog::{PriceOrigin, SpeedClass};
use snugfit_proto::{Bytes, Home, MachineSummary};

pub(crate) use self::{
    imported::{Imported, LoadError},
    price_list::{PriceList, Reserve},
    shape_traits::ShapeTraits,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cloud {
    Aws,
    Gcp,
}

impl Cloud {
    pub(crate) const ALL: [Self; 2] = [Self::Aws, Self::Gcp];

    /// Only EC2's names have a dot.
    pub(crate) fn of_type(name: &str) -> Self {
        if name.contains('.') {
            Self::Aws
        } else {
            Self::Gcp
        }
    }

    /// Those with built-in prices.
    pub(crate) fn regions(self) -> Vec<&'static str> {
        tables::of(self).prices.keys().map(String::as_str).collect()
    }

    pub(crate) fn default_region(self) -> &'static str {
        match self {
            Self::Aws => "us-east-1",
            Self::Gcp => "us-central1",
        }
    }

    /// As `us-east-1` and `us-central1` are.
    pub(crate) fn is_region(self, name: &str) -> bool {
        let place = name.trim_end_matches(|c: char| c.is_ascii_digit());
        place != name && place.contains('-') && place.ends_with('-') == (self == Self::Aws)
    }

    pub(crate) fn region_of(zone: &str) -> &str {
        zone.trim_end_matches(|c: char| c.is_ascii_alphabetic())
            .trim_end_matches('-')
    }

    /// By the provider's habit of naming, for a type whose architecture is not given.
    fn looks_like_arm(self, family: &str) -> bool {
        let options = family
            .trim_start_matches(char::is_alphabetic)
            .trim_start_matches(char::is_numeric);
        match self {
            Self::Aws => options.starts_with('g') || family == "a1",
            Self::Gcp => options == "a" || family == "a4x",
        }
    }

    pub(crate) fn family_of(self, machine_type: &str) -> &str {
        match self {
            Self::Aws => machine_type.split('.').next().unwrap_or_default(),
            Self::Gcp => machine_type
                .split('-')
                .next()
                .filter(|&f| f != "custom")
                .unwrap_or("n1"),
        }
    }

    /// Returns a function that gives the speed of this cloud's machine types, and `None` for any other.
    pub(crate) fn speed_of_type(self) -> fn(&str) -> Option<SpeedClass> {
        fn speed(cloud: Cloud, name: &str) -> Option<SpeedClass> {
            (Cloud::of_type(name) == cloud).then(|| cloud.speed_of(cloud.family_of(name)))
        }
        match self {
            Self::Aws => |name| speed(Self::Aws, name),
            Self::Gcp => |name| speed(Self::Gcp, name),
        }
    }

    pub(crate) fn speed_of(self, family: &str) -> SpeedClass {
        match self {
            Self::Aws => aws::speed(family),
            Self::Gcp => gcp::Family::named(family).speed,
        }
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    imported: Imported,
    /// The lowest `MemTotal` that the user's agents saw on each type.
    seen: BTreeMap<String, Bytes>,
    /// Those made so far, since the units of a file mostly share one.
    lists: RefCell<Vec<Rc<PriceList>>>,
}

/// A set of prices with one origin.
pub(crate) struct Source {
    pub(crate) cloud: Cloud,
    pub(crate) origin: PriceOrigin,
    pub(crate) credit: String,
    pub(crate) types: usize,
}

impl Catalog {
    pub(crate) fn new(imported: Imported) -> Self {
        Self {
            imported,
            ..Self::default()
        }
    }

    /// Loads the built-in catalog with whatever the user has imported. Without a home folder, nothing
    /// can have been imported.
    pub(crate) fn load() -> Result<Self, LoadError> {
        match Home::from_env() {
            Ok(home) => Imported::load(&home.catalog()).map(Self::new),
            Err(_) => Ok(Self::default()),
        }
    }

    pub(crate) fn learn(&mut self, machines: &[MachineSummary]) {
        let totals = machines
            .iter()
            .map(|m| (m.machine_type.to_string(), m.lowest_memory_total));
        self.seen.extend(totals);
        if !machines.is_empty() {
            self.lists.take();
        }
    }

    pub(crate) fn has_family(&self, family: &str) -> bool {
        let built_in = Cloud::ALL
            .into_iter()
            .rev()
            .flat_map(|cloud| tables::of(cloud).shapes.values());
        built_in
            .map(AsRef::as_ref)
            .chain(self.imported.shapes.values())
            .any(|s| s.family == family)
    }

    pub(crate) fn sources(&self) -> Vec<Source> {
        let imported = self.imported.prices.iter().map(|set| Source {
            cloud: set.cloud,
            origin: set.origin.clone(),
            credit: set.origin.file.clone().unwrap_or_default(),
            types: set.usd_per_hour.len(),
        });
        Cloud::ALL
            .into_iter()
            .flat_map(tables::sources)
            .chain(imported)
            .collect()
    }
}
