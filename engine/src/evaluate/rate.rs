//! The price of memory and CPUs for runs whose machine no job file names.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;
use snugfit_proto::WorkloadSummary;

use crate::catalog::{MEMORY_PRICED_AS_ONE_CPU, Machine, PriceOrigin};

/// What it costs to hold memory and CPUs.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnitPrices {
    pub usd_per_gib_hour: f64,
    pub usd_per_cpu_hour: f64,
}

impl UnitPrices {
    /// Returns the prices at which a CPU costs as much more than a GiB as it does in the clouds.
    pub fn from_memory_price(usd_per_gib_hour: f64) -> Self {
        Self {
            usd_per_gib_hour,
            usd_per_cpu_hour: usd_per_gib_hour * MEMORY_PRICED_AS_ONE_CPU.gib(),
        }
    }

    pub fn cost(self, gib_hours: f64, cpu_hours: f64) -> f64 {
        gib_hours * self.usd_per_gib_hour + cpu_hours * self.usd_per_cpu_hour
    }

    /// Returns the cost of the memory and the CPUs that some runs requested and did not use.
    pub fn waste(self, runs: &WorkloadSummary) -> f64 {
        self.cost(runs.unused_gib_hours(), runs.unused_cpu_hours())
    }
}

pub struct Rate {
    pub(super) prices: UnitPrices,
    /// The machine whose price was split between its memory and its CPUs, with the origin of that
    /// price. It is `None` if the site has set its own prices.
    machine: Option<(String, PriceOrigin)>,
    /// The price of other machine types for their size, as a multiple of this rate.
    relative_prices: BTreeMap<String, f64>,
}

impl Rate {
    pub fn for_site(prices: UnitPrices) -> Self {
        Self {
            prices,
            machine: None,
            relative_prices: BTreeMap::new(),
        }
    }

    /// Returns `None` if the machine has no price.
    pub fn from_machine(machine: &Machine) -> Option<Self> {
        let price = machine.price.as_ref()?;
        let size_in_gib =
            machine.memory().gib() + f64::from(machine.cpus) * MEMORY_PRICED_AS_ONE_CPU.gib();
        Some(Self {
            prices: UnitPrices::from_memory_price(price.hourly.0 / size_in_gib),
            machine: Some((machine.name.clone(), (*price.origin).clone())),
            relative_prices: BTreeMap::new(),
        })
    }

    pub fn origin(&self) -> Option<&PriceOrigin> {
        self.machine.as_ref().map(|(_, origin)| origin)
    }

    /// Learns the price of another machine type, so that a move between types can be priced.
    pub fn add_machine(&mut self, machine: &Machine) {
        if let Some(other) = Self::from_machine(machine) {
            let multiple = other.prices.usd_per_gib_hour / self.prices.usd_per_gib_hour;
            self.relative_prices.insert(machine.name.clone(), multiple);
        }
    }

    pub(super) fn relative_price(&self, machine_type: &str) -> Option<f64> {
        self.relative_prices.get(machine_type).copied()
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.machine {
            Some((machine, origin)) => {
                write!(
                    f,
                    "the {origin} of {machine}, split between its memory and CPUs"
                )
            }
            None => write!(
                f,
                "the site's prices of ${} for a GiB-hour and ${} for a CPU-hour",
                self.prices.usd_per_gib_hour, self.prices.usd_per_cpu_hour
            ),
        }
    }
}
