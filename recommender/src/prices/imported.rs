//! This module holds what `recommend catalog import` has added. Its types are serialized into one
//! JSON file, so their fields are a stored format.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use snugfit_engine::catalog::{Price, PriceOrigin, Shape, Tariff, UsdPerHour};

use super::{cloud::Cloud, tables};

const SCHEMA: u32 = 1;

/// The reason why the imported catalog cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("cannot read {path}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{path} is damaged ({cause}); `recommend catalog reset` removes it")]
    Damaged {
        path: PathBuf,
        cause: serde_json::Error,
    },
    #[error("{path} is damaged (a part is missing); `recommend catalog reset` removes it")]
    Incomplete { path: PathBuf },
    #[error("{path} has format {schema}, from a newer snugfit; upgrade")]
    NewerFormat { path: PathBuf, schema: u32 },
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Imported {
    /// The shapes of the types that are not built in, by their names.
    pub(super) shapes: BTreeMap<String, Shape>,
    /// The imported prices. No type is in two sets that have the same region and tariff.
    pub(super) prices: Vec<PriceSet>,
    /// The types that each Compute Engine zone offers.
    pub(super) zones: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PriceSet {
    pub(super) cloud: Cloud,
    #[serde(flatten)]
    pub(super) origin: PriceOrigin,
    pub(super) usd_per_hour: BTreeMap<String, UsdPerHour>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    schema: u32,
    #[serde(flatten)]
    content: T,
}

impl Imported {
    pub(crate) fn load(path: &Path) -> Result<Self, LoadError> {
        let path = path.to_owned();
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                return Ok(Self::default());
            }
            Err(source) => return Err(LoadError::Unreadable { path, source }),
        };
        match serde_json::from_slice::<Stored<Option<Self>>>(&bytes) {
            Ok(Stored {
                schema: SCHEMA,
                content: Some(imported),
            }) => Ok(imported),
            Ok(Stored {
                schema: SCHEMA,
                content: None,
            }) => Err(LoadError::Incomplete { path }),
            Ok(Stored { schema, .. }) => Err(LoadError::NewerFormat { path, schema }),
            Err(error) => Err(LoadError::Damaged { path, cause: error }),
        }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(&Stored {
            schema: SCHEMA,
            content: self,
        })
        .expect("keys are strings")
            + "\n"
    }

    /// Adds a later import, whose values replace any earlier ones for the same type or zone.
    pub(crate) fn add(&mut self, newer: Self) {
        self.shapes.extend(newer.shapes);
        self.zones.extend(newer.zones);
        for set in newer.prices {
            for old in self
                .prices
                .iter_mut()
                .filter(|old| old.is_for(set.cloud, &set.origin.region, set.origin.tariff))
            {
                old.usd_per_hour
                    .retain(|name, _| !set.usd_per_hour.contains_key(name));
            }
            self.prices.push(set);
        }
        self.prices.retain(|set| !set.usd_per_hour.is_empty());
    }

    pub(crate) fn price_count(&self) -> usize {
        self.prices.iter().map(|set| set.usd_per_hour.len()).sum()
    }

    pub(crate) fn shape_count(&self) -> usize {
        self.shapes.len()
    }

    pub(crate) fn zone_count(&self) -> usize {
        self.zones.len()
    }

    /// Returns the types that have a price and no shape, and so cannot be used yet.
    pub(crate) fn shapeless(&self) -> BTreeSet<&str> {
        let priced = self.prices.iter().flat_map(|set| set.usd_per_hour.keys());
        priced
            .map(String::as_str)
            .filter(|name| !self.has_shape(name))
            .collect()
    }

    pub(super) fn has_shape(&self, name: &str) -> bool {
        self.shapes.contains_key(name) || tables::shapes(Cloud::of_type(name)).contains_key(name)
    }

    pub(super) fn add_shape(&mut self, shape: Shape) {
        if !self.has_shape(&shape.name) {
            self.shapes.insert(shape.name.clone(), shape);
        }
    }

    pub(super) fn add_prices(
        &mut self,
        prices: impl IntoIterator<Item = (PriceOrigin, String, UsdPerHour)>,
    ) {
        let mut sets = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (origin, name, price) in prices {
            sets.entry((Cloud::of_type(&name), origin))
                .or_default()
                .insert(name, price);
        }
        for ((cloud, origin), usd_per_hour) in sets {
            self.prices.push(PriceSet {
                cloud,
                origin,
                usd_per_hour,
            });
        }
    }

    pub(super) fn prices_in(
        &self,
        cloud: Cloud,
        region: &str,
        tariff: Tariff,
    ) -> HashMap<&str, Price> {
        let mut prices = HashMap::new();
        for set in &self.prices {
            if !set.is_for(cloud, region, tariff) {
                continue;
            }
            let origin = Arc::new(set.origin.clone());
            for (name, &hourly) in &set.usd_per_hour {
                let origin = origin.clone();
                prices.insert(name.as_str(), Price { hourly, origin });
            }
        }
        prices
    }

    pub(super) fn zones_in(&self, region: &str) -> BTreeMap<String, BTreeSet<String>> {
        let zones = self
            .zones
            .iter()
            .filter(|(zone, _)| Cloud::region_of(zone) == region);
        zones
            .map(|(zone, names)| (zone.clone(), names.clone()))
            .collect()
    }
}

impl PriceSet {
    fn is_for(&self, cloud: Cloud, region: &str, tariff: Tariff) -> bool {
        self.cloud == cloud && self.origin.region == region && self.origin.tariff == tariff
    }
}
