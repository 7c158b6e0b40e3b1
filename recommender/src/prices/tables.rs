//! This module reads the built-in tables in `data/`, and knows their dates. A cloud's shapes and
//! each region's prices are parsed when they are first needed, because most calls need one region
//! only.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
};

use jiff::civil::{Date, date};
use serde::de::DeserializeOwned;
use snugfit_engine::catalog::{PriceOrigin, Shape, Tariff, UsdPerHour};

use super::cloud::Cloud;

static AWS: Tables = Tables {
    shapes_csv: include_str!("../../data/aws-shapes.csv"),
    prices_csv: include_str!("../../data/aws-prices.csv"),
    regions: [
        "ap-southeast-1",
        "eu-central-1",
        "eu-west-1",
        "us-east-1",
        "us-east-2",
        "us-west-2",
    ],
    shapes: OnceLock::new(),
    prices: [const { OnceLock::new() }; REGION_COUNT],
};
static GCP: Tables = Tables {
    shapes_csv: include_str!("../../data/gcp-shapes.csv"),
    prices_csv: include_str!("../../data/gcp-prices.csv"),
    regions: [
        "asia-southeast1",
        "europe-west1",
        "europe-west4",
        "us-central1",
        "us-east1",
        "us-west1",
    ],
    shapes: OnceLock::new(),
    prices: [const { OnceLock::new() }; REGION_COUNT],
};

const REGION_COUNT: usize = 6;

struct Tables {
    shapes_csv: &'static str,
    prices_csv: &'static str,
    /// The regions that `prices_csv` covers, in alphabetical order.
    regions: [&'static str; REGION_COUNT],
    shapes: OnceLock<BTreeMap<String, Arc<Shape>>>,
    /// The prices of each region, in the order of `regions`.
    prices: [OnceLock<RegionPrices>; REGION_COUNT],
}

/// The prices of one region, by the name of the machine type.
pub(super) type RegionPrices = HashMap<String, Rates>;

/// A row of a table of prices, which has a type, a region, an on-demand price and a Spot price.
type PriceRow = (String, String, UsdPerHour, Option<UsdPerHour>);

/// The prices of one item at each tariff.
#[derive(Clone, Copy)]
pub(super) struct Rates {
    pub(super) on_demand: UsdPerHour,
    pub(super) spot: Option<UsdPerHour>,
}

impl Rates {
    pub(super) fn at(self, tariff: Tariff) -> Option<UsdPerHour> {
        match tariff {
            Tariff::OnDemand => Some(self.on_demand),
            Tariff::Spot => self.spot,
        }
    }
}

impl Cloud {
    /// Returns the regions that have built-in prices.
    pub(crate) fn regions(self) -> Vec<&'static str> {
        self.tables().regions.into()
    }

    fn tables(self) -> &'static Tables {
        match self {
            Self::Aws => &AWS,
            Self::Gcp => &GCP,
        }
    }
}

/// Returns a cloud's built-in machine types by their names.
pub(super) fn shapes(cloud: Cloud) -> &'static BTreeMap<String, Arc<Shape>> {
    let tables = cloud.tables();
    tables.shapes.get_or_init(|| {
        parse_rows::<Shape>(tables.shapes_csv)
            .map(|shape| (shape.name.clone(), Arc::new(shape)))
            .collect()
    })
}

/// Returns a region's built-in prices, or `None` if the region has none.
pub(super) fn prices(cloud: Cloud, region: &str) -> Option<&'static RegionPrices> {
    let tables = cloud.tables();
    let index = tables.regions.iter().position(|known| *known == region)?;
    Some(tables.prices[index].get_or_init(|| parse_region(tables.prices_csv, region)))
}

/// Parses one region's rows of a table of prices. A table is grouped by region, so a text search
/// for the region's first and last row saves parsing the rows of the others.
fn parse_region(csv: &str, region: &str) -> RegionPrices {
    let cell = format!(",{region},");
    let (Some(first), Some(last)) = (csv.find(&cell), csv.rfind(&cell)) else {
        return RegionPrices::new();
    };
    // The reader takes the first line for a header, so the slice starts one line early.
    let start = csv[..first]
        .rmatch_indices('\n')
        .nth(1)
        .map_or(0, |(index, _)| index + 1);
    let end = csv[last..].find('\n').map_or(csv.len(), |rest| last + rest);
    parse_rows::<PriceRow>(&csv[start..end])
        .map(|(name, _, on_demand, spot)| (name, Rates { on_demand, spot }))
        .collect()
}

/// Parses the rows of a built-in table that follow its first line.
pub(super) fn parse_rows<T: DeserializeOwned>(csv: &str) -> impl Iterator<Item = T> {
    let rows = csv::Reader::from_reader(csv.as_bytes()).into_deserialize();
    rows.map(|row| row.expect("the built-in tables are well formed"))
}

/// Returns the date and the publisher of built-in prices. `data/README.md` has the full credits.
fn provenance(cloud: Cloud, region: &str, tariff: Tariff) -> (Date, &'static str) {
    match (cloud, region, tariff) {
        (Cloud::Gcp, ..) => (date(2026, 7, 30), "Google's billing catalogue"),
        (Cloud::Aws, _, Tariff::Spot) => (date(2026, 8, 11), "AWS's Spot feed"),
        (Cloud::Aws, "us-east-1", _) => (date(2026, 8, 6), "AWS's price feed"),
        // The prices of the other regions are known only to date from that spring.
        (Cloud::Aws, ..) => (date(2026, 6, 20), "AWS's price list"),
    }
}

pub(super) fn origin(cloud: Cloud, region: &str, tariff: Tariff) -> PriceOrigin {
    PriceOrigin {
        region: region.into(),
        tariff,
        date: provenance(cloud, region, tariff).0,
        file: None,
    }
}

pub(super) fn publisher(cloud: Cloud, region: &str, tariff: Tariff) -> &'static str {
    provenance(cloud, region, tariff).1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_listed_regions_hold_exactly_the_rows_of_each_table() {
        for cloud in Cloud::ALL {
            let csv = cloud.tables().prices_csv;
            assert!(csv.starts_with("name,region,on_demand_usd_hour,spot_usd_hour"));
            let mut counts = BTreeMap::new();
            for (name, region, on_demand, spot) in parse_rows::<PriceRow>(csv) {
                let rates = prices(cloud, &region).unwrap()[&name];
                assert_eq!((rates.on_demand, rates.spot), (on_demand, spot));
                *counts.entry(region).or_insert(0) += 1;
            }
            assert_eq!(Vec::from_iter(counts.keys()), cloud.regions());
            for (region, count) in counts {
                assert_eq!(prices(cloud, &region).unwrap().len(), count);
            }
        }
    }
}
