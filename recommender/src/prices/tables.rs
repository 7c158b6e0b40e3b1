//! The tables in `data/`, with their dates. Each is parsed when it is first needed.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, LazyLock},
};

use jiff::civil::{Date, date};
use serde::{Deserialize, de::DeserializeOwned};
use snugfit_engine::catalog::{PriceOrigin, Shape, Tariff, UsdPerHour};

use super::{Cloud, Source};

static AWS: LazyLock<Tables> = LazyLock::new(|| {
    Tables::parse(
        include_str!("../../data/aws-shapes.csv"),
        include_str!("../../data/aws-prices.csv"),
    )
});
static GCP: LazyLock<Tables> = LazyLock::new(|| {
    Tables::parse(
        include_str!("../../data/gcp-shapes.csv"),
        include_str!("../../data/gcp-prices.csv"),
    )
});

pub(super) struct Tables {
    pub(super) shapes: BTreeMap<String, Arc<Shape>>,
    /// By region, then by type.
    pub(super) prices: BTreeMap<String, HashMap<String, Rates>>,
}

#[derive(Clone, Copy)]
pub(super) struct Rates {
    pub(super) on_demand: UsdPerHour,
    pub(super) spot: Option<UsdPerHour>,
}

impl Rates {
    pub(super) fn at(self, tariff: Tariff) -> Option<UsdPerHour> {
        if tariff == Tariff::Spot {
            self.spot
        } else {
            Some(self.on_demand)
        }
    }
}

impl Tables {
    fn parse(shapes: &str, prices: &str) -> Self {
        #[derive(Deserialize)]
        struct Row {
            name: String,
            region: String,
            on_demand_usd_hour: UsdPerHour,
            spot_usd_hour: Option<UsdPerHour>,
        }
        let mut by_region = BTreeMap::<_, HashMap<_, _>>::new();
        for row in rows::<Row>(prices) {
            let rates = Rates {
                on_demand: row.on_demand_usd_hour,
                spot: row.spot_usd_hour,
            };
            by_region
                .entry(row.region)
                .or_default()
                .insert(row.name, rates);
        }
        let shapes = rows::<Shape>(shapes).map(|shape| (shape.name.clone(), Arc::new(shape)));
        Self {
            shapes: shapes.collect(),
            prices: by_region,
        }
    }
}

pub(super) fn rows<T: DeserializeOwned>(csv: &str) -> impl Iterator<Item = T> {
    let rows = csv::Reader::from_reader(csv.as_bytes()).into_deserialize();
    rows.map(|row| row.expect("the built-in tables are well formed"))
}

pub(super) fn of(cloud: Cloud) -> &'static Tables {
    match cloud {
        Cloud::Aws => &AWS,
        Cloud::Gcp => &GCP,
    }
}

/// `data/README.md` has the full credits.
fn provenance(cloud: Cloud, region: &str, tariff: Tariff) -> (Date, &'static str) {
    match (cloud, region, tariff) {
        (Cloud::Gcp, ..) => (date(2026, 7, 30), "Google's billing catalogue"),
        (Cloud::Aws, _, Tariff::Spot) => (date(2026, 8, 11), "AWS's Spot feed"),
        (Cloud::Aws, "us-east-1", _) => (date(2026, 8, 6), "AWS's price feed"),
        // Known only to be of that spring.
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

pub(super) fn sources(cloud: Cloud) -> impl Iterator<Item = Source> {
    of(cloud).prices.iter().flat_map(move |(region, prices)| {
        [Tariff::OnDemand, Tariff::Spot].map(|tariff| Source {
            cloud,
            origin: origin(cloud, region, tariff),
            credit: provenance(cloud, region, tariff).1.into(),
            types: prices.values().filter_map(|rates| rates.at(tariff)).count(),
        })
    })
}
