//! This module holds what is known of Compute Engine's types besides their shapes and prices.

use std::{collections::HashMap, sync::LazyLock};

use serde::Deserialize;
use snugfit_engine::catalog::{SpeedClass, UsdPerHour};
use snugfit_proto::Bytes;

use super::tables::{self, Rates};

/// The share of a type's nominal memory that the guest's kernel may leave out of `MemTotal`.
const KERNEL_SHARE: f64 = 0.018;
/// The memory that the guest's kernel may leave out in addition to [`KERNEL_SHARE`].
const KERNEL_FIXED: Bytes = Bytes::mib(256);

/// The size of one local SSD.
pub(crate) const LOCAL_SSD_GIB: u64 = 375;

/// The prices of the parts of machines, by region, then by kind of part, then by family.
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
    for row in tables::parse_rows::<Row>(include_str!("../../data/gcp-rates.csv")) {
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

/// Returns the lowest `MemTotal` that a guest with this nominal memory is expected to report.
pub(super) fn memory_total(nominal: Bytes) -> Bytes {
    nominal - Bytes::mib(nominal.scaled(KERNEL_SHARE).whole_mib()) - KERNEL_FIXED
}

/// Returns slightly less than the nominal memory that gives `memory_total`, to allow for rounding.
pub(super) fn min_nominal_memory(memory_total: Bytes) -> Bytes {
    (memory_total + KERNEL_FIXED).scaled(1.0 / (1.0 - KERNEL_SHARE)) - Bytes::mib(4)
}

pub(super) fn rates(region: &str, family: &str, kind: &str) -> Option<Rates> {
    RATES.get(region)?.get(kind)?.get(family).copied()
}

/// The generation of a family, which decides the disks that it can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Generation {
    UpToSecond,
    Third,
    Fourth,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Family {
    /// The family's speed, judged by the age of its processor.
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
            // An unknown family counts as the fastest and as specialised, so that no job is moved
            // away from it.
            _ => (4, Fourth, false),
        };
        Self {
            speed: SpeedClass(speed),
            generation,
            is_general_purpose,
        }
    }

    /// Returns whether the family can use a type of disk, or `None` if that type is unknown.
    pub(crate) fn takes_disk(self, disk_type: &str) -> Option<bool> {
        match disk_type {
            "pd-standard" => Some(self.generation == Generation::UpToSecond),
            "pd-balanced" | "pd-ssd" => Some(self.generation <= Generation::Third),
            "hyperdisk-balanced" => Some(self.generation >= Generation::Third),
            _ => None,
        }
    }
}
