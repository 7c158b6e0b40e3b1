//! What tells Compute Engine's types apart, besides their shape and price.

use std::{collections::HashMap, sync::LazyLock};

use serde::Deserialize;
use snugfit_engine::catalog::{SpeedClass, UsdPerHour};
use snugfit_proto::Bytes;

use super::tables::{self, Rates};

/// The guest's `MemTotal` is short of the nominal size by at most this share and this much more.
const KERNEL_SHARE: f64 = 0.018;
const KERNEL_FIXED: Bytes = Bytes::mib(256);

pub(crate) const LOCAL_SSD_GIB: u64 = 375;

/// By region, then by kind, then by family.
type RateTable = HashMap<String, HashMap<String, HashMap<String, Rates>>>;

static RATES: LazyLock<RateTable> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Row {
        family: String,
        region: String,
        kind: String,
        on_demand_usd_hour: UsdPerHour,
        spot_usd_hour: Option<UsdPerHour>,
    }
    let mut table = RateTable::new();
    for row in tables::rows::<Row>(include_str!("../../data/gcp-rates.csv")) {
        let rates = Rates {
            on_demand: row.on_demand_usd_hour,
            spot: row.spot_usd_hour,
        };
        table
            .entry(row.region)
            .or_default()
            .entry(row.kind)
            .or_default()
            .insert(row.family, rates);
    }
    table
});

pub(super) fn memory_total(nominal: Bytes) -> Bytes {
    nominal - Bytes::mib(nominal.scaled(KERNEL_SHARE).whole_mib()) - KERNEL_FIXED
}

/// Just short of the nominal size that gives `memory_total`.
pub(super) fn nominal_near(memory_total: Bytes) -> Bytes {
    (memory_total + KERNEL_FIXED).scaled(1.0 / (1.0 - KERNEL_SHARE)) - Bytes::mib(4)
}

pub(super) fn rates(region: &str, family: &str, kind: &str) -> Option<Rates> {
    RATES.get(region)?.get(kind)?.get(family).copied()
}

/// The generation decides which disks a family can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Generation {
    UpToSecond,
    Third,
    Fourth,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Family {
    /// By the age of the processor.
    pub(crate) speed: SpeedClass,
    pub(crate) generation: Generation,
    pub(crate) is_general_purpose: bool,
}

impl Family {
    pub(crate) fn named(name: &str) -> Self {
        use Generation::{Fourth, Third, UpToSecond};
        let (speed, generation, is_general_purpose) = match name {
            "e2" | "n1" => (0, UpToSecond, true),
            "f1" | "g1" => (0, UpToSecond, false),
            "n2" | "n2d" | "t2a" => (1, UpToSecond, true),
            "m1" | "m2" | "a2" | "g2" => (1, UpToSecond, false),
            "t2d" => (2, UpToSecond, true),
            "c2" | "c2d" => (2, UpToSecond, false),
            "c3" | "c3d" => (2, Third, true),
            "h3" | "m3" | "a3" | "z3" => (2, Third, false),
            "n4" | "n4a" | "n4d" => (3, Fourth, true),
            "c4" | "c4a" | "c4d" => (4, Fourth, true),
            // Taken as the fastest and the most particular, which keeps a job where it is.
            _ => (4, Fourth, false),
        };
        Self {
            speed: SpeedClass(speed),
            generation,
            is_general_purpose,
        }
    }

    /// `None` for a disk type whose rules are not known.
    pub(crate) fn takes_disk(self, disk_type: &str) -> Option<bool> {
        match disk_type {
            "pd-standard" => Some(self.generation == Generation::UpToSecond),
            "pd-balanced" | "pd-ssd" => Some(self.generation <= Generation::Third),
            "hyperdisk-balanced" => Some(self.generation >= Generation::Third),
            _ => None,
        }
    }
}
