//! Compute Engine's machine types, from the tables in `data/`.

use std::{collections::BTreeSet, sync::LazyLock};

use serde::{Deserialize, de::DeserializeOwned};
use snugfit_proto::{Bytes, MilliCpu};

use super::{Machine, UsdPerHour};

pub(crate) const PRICES_DATE: &str = "2026-07-30";
pub(crate) const DEFAULT_REGION: &str = "us-central1";

/// The guest's `MemTotal` is short of the nominal size by at most this share and this much more.
const KERNEL_SHARE: f64 = 0.018;
const KERNEL_FIXED: Bytes = Bytes::mib(256);
/// For the operating system, Docker and Batch's own agent. An estimate: no measurement is known.
const SYSTEM_RESERVE: Bytes = Bytes::mib(512);

static ROWS: LazyLock<Vec<Row>> =
    LazyLock::new(|| table(include_str!("../../data/gcp-machines.csv")));
static RATES: LazyLock<Vec<Rate>> =
    LazyLock::new(|| table(include_str!("../../data/gcp-custom-rates.csv")));

fn table<T: DeserializeOwned>(csv: &str) -> Vec<T> {
    let rows = csv::Reader::from_reader(csv.as_bytes()).into_deserialize();
    rows.collect::<Result<_, _>>().expect("the built-in tables are well formed")
}

#[derive(Deserialize)]
struct Row {
    name: String,
    family: String,
    arch: String,
    vcpus: u32,
    memory_mib: u64,
    gpu_count: u32,
    local_ssd_gib: u64,
    shared_core: bool,
    region: String,
    on_demand_usd_hour: UsdPerHour,
    spot_usd_hour: Option<UsdPerHour>,
}

#[derive(Deserialize)]
struct Rate {
    family: String,
    region: String,
    kind: String,
    on_demand_usd_hour: UsdPerHour,
    spot_usd_hour: Option<UsdPerHour>,
}

#[derive(Clone, Debug)]
pub(crate) struct MachineType {
    pub(crate) machine: Machine,
    pub(crate) family: String,
    pub(crate) is_arm: bool,
    /// GPUs, local SSD or bare metal come with the type, and a job may count on them.
    pub(crate) has_special_hardware: bool,
}

/// The prices of one region, on demand or Spot.
#[derive(Clone, Copy)]
pub(crate) struct PriceList<'a> {
    pub(crate) region: &'a str,
    pub(crate) spot: bool,
}

pub(crate) fn regions() -> BTreeSet<&'static str> {
    ROWS.iter().map(|row| row.region.as_str()).collect()
}

pub(crate) fn families() -> BTreeSet<&'static str> {
    ROWS.iter().map(|row| row.family.as_str()).collect()
}

impl PriceList<'_> {
    /// The predefined types.
    pub(crate) fn types(self) -> impl Iterator<Item = MachineType> {
        ROWS.iter().filter(move |row| row.region == self.region).filter_map(move |row| {
            let price = self.choose(row.on_demand_usd_hour, row.spot_usd_hour)?;
            Some(MachineType {
                machine: Machine {
                    shared_core: row.shared_core.then(|| sustained_cpu(&row.name)),
                    ..machine(&row.name, row.vcpus, Bytes::mib(row.memory_mib), price)
                },
                family: row.family.clone(),
                is_arm: row.arch == "arm64",
                has_special_hardware: row.gpu_count > 0
                    || row.local_ssd_gib > 0
                    || row.name.contains("-metal"),
            })
        })
    }

    pub(crate) fn find(self, name: &str) -> Option<MachineType> {
        self.types().find(|found| found.machine.name == name).or_else(|| self.custom(name))
    }

    /// `[FAMILY-]custom-VCPUS-MIB[-ext]`, where no family means N1.
    fn custom(self, name: &str) -> Option<MachineType> {
        let (family, shape) = name
            .split_once("-custom-")
            .or(name.strip_prefix("custom-").map(|shape| ("n1", shape)))?;
        let (vcpus, mib) = shape.strip_suffix("-ext").unwrap_or(shape).split_once('-')?;
        let (vcpus, mib): (u32, u32) = (vcpus.parse().ok()?, mib.parse().ok()?);
        let rate = |kind| {
            let is_wanted = |rate: &&Rate| {
                rate.family == family && rate.region == self.region && rate.kind == kind
            };
            let rate = RATES.iter().find(is_wanted)?;
            self.choose(rate.on_demand_usd_hour, rate.spot_usd_hour)
        };
        let gib = f64::from(mib) / 1024.0;
        let ordinary_gib = gib.min(f64::from(vcpus) * if family == "n1" { 6.5 } else { 8.0 });
        let mut price =
            rate("custom_vcpu")?.0 * f64::from(vcpus) + rate("custom_gib")?.0 * ordinary_gib;
        if gib > ordinary_gib {
            price += rate("extended_gib")?.0 * (gib - ordinary_gib);
        }
        let machine = machine(name, vcpus, Bytes::mib(mib.into()), UsdPerHour(price));
        let relative = self.types().find(|other| other.family == family && vcpus > 0)?;
        Some(MachineType { machine, has_special_hardware: false, ..relative })
    }

    fn choose(self, on_demand: UsdPerHour, spot: Option<UsdPerHour>) -> Option<UsdPerHour> {
        if self.spot { spot } else { Some(on_demand) }
    }
}

fn sustained_cpu(shared_core_type: &str) -> MilliCpu {
    MilliCpu(match shared_core_type {
        "e2-medium" => 1000,
        "e2-small" | "g1-small" => 500,
        "e2-micro" => 250,
        _ => 200,
    })
}

fn machine(name: &str, vcpus: u32, memory: Bytes, price: UsdPerHour) -> Machine {
    let kernel = Bytes::mib(memory.scaled(KERNEL_SHARE).whole_mib()) + KERNEL_FIXED;
    let (cpus, usable) = (MilliCpu::cpus(vcpus), memory - kernel - SYSTEM_RESERVE);
    Machine { name: name.into(), cpus, memory, usable, price, shared_core: None }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IOWA: PriceList<'_> = PriceList { region: DEFAULT_REGION, spot: false };

    #[test]
    fn usable_memory_leaves_the_reserve_below_what_real_guests_reported() {
        let mem_totals = [
            ("e2-highcpu-2", 1965),
            ("e2-medium", 3913),
            ("n4-standard-8", 32092),
            ("n2-highmem-64", 515_981),
        ];
        for (name, mem_total) in mem_totals {
            let usable = IOWA.find(name).unwrap().machine.usable;
            assert!(usable + SYSTEM_RESERVE <= Bytes::mib(mem_total), "{name}");
        }
        assert_eq!(IOWA.find("e2-highmem-8").unwrap().machine.usable, Bytes::mib(63588));
    }

    #[test]
    fn custom_types_are_priced_by_their_parts() {
        let price = |name| IOWA.find(name).map(|found| found.machine.price.to_string());
        assert_eq!(price("custom-4-20480").unwrap(), "$0.222");
        assert_eq!(price("custom-1-20480-ext").unwrap(), "$0.191");
        assert_eq!(price("e2-custom-4-20480").unwrap(), "$0.153");
        assert_eq!([price("c2-custom-4-8192"), price("custom-0-0")], [None, None]);
    }
}
