//! What `recommend catalog import` has added. It is stored as one JSON file, in this very form.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use snugfit_engine::catalog::{Price, PriceOrigin, Shape, Tariff, UsdPerHour};

use super::{Cloud, tables};

const SCHEMA: u32 = 1;

/// Why the imported catalog cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("cannot read {path}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{path} is damaged ({cause}); `recommend catalog reset` removes it")]
    Damaged { path: PathBuf, cause: String },
    #[error("{path} has format {schema}, from a newer snugfit; upgrade")]
    NewerFormat { path: PathBuf, schema: u32 },
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Imported {
    /// Of types that are not built in, by name.
    pub(super) shapes: BTreeMap<String, Shape>,
    /// No type is in two sets of one region and tariff.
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
            }) => Err(LoadError::Damaged {
                path,
                cause: "a part is missing".into(),
            }),
            Ok(Stored { schema, .. }) => Err(LoadError::NewerFormat { path, schema }),
            Err(error) => Err(LoadError::Damaged {
                path,
                cause: error.to_string(),
            }),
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

    /// Where both have a value, `newer`'s stays.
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

    /// Types that have a price and no shape, and so cannot be used yet.
    pub(crate) fn shapeless(&self) -> BTreeSet<&str> {
        let priced = self.prices.iter().flat_map(|set| set.usd_per_hour.keys());
        priced
            .map(String::as_str)
            .filter(|name| !self.has_shape(name))
            .collect()
    }

    pub(super) fn has_shape(&self, name: &str) -> bool {
        self.shapes.contains_key(name) || tables::of(Cloud::of_type(name)).shapes.contains_key(name)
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
        let sets = sets.into_iter();
        self.prices
            .extend(sets.map(|((cloud, origin), usd_per_hour)| PriceSet {
                cloud,
                origin,
                usd_per_hour,
            }));
    }

    pub(super) fn prices_in(
        &self,
        cloud: Cloud,
        region: &str,
        tariff: Tariff,
    ) -> HashMap<&str, Price> {
        let sets = self
            .prices
            .iter()
            .filter(|set| set.is_for(cloud, region, tariff));
        sets.flat_map(|set| {
            let origin = Arc::new(set.origin.clone());
            let prices = set.usd_per_hour.iter();
            prices.map(move |(name, &hourly)| {
                (
                    name.as_str(),
                    Price {
                        hourly,
                        origin: origin.clone(),
                    },
                )
            })
        })
        .collect()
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
        (self.cloud, self.origin.region.as_str(), self.origin.tariff) == (cloud, region, tariff)
    }
}
