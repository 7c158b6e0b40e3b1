//! Machine shapes and prices.

pub(crate) mod gcp;

use std::fmt;

use serde::{Deserialize, Serialize};
use snugfit_proto::{Bytes, MilliCpu};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct UsdPerHour(pub(crate) f64);

impl UsdPerHour {
    pub(crate) fn times(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }

    /// The share of this price that paying `other` would save. Negative if `other` is dearer.
    pub(crate) fn saved_by(self, other: Self) -> f64 {
        1.0 - other.0 / self.0
    }
}

impl fmt::Display for UsdPerHour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if self.0 < 0.1 { 4 } else { 3 };
        write!(f, "${:.decimals$}", self.0)
    }
}

/// A machine type at its price in one region.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Machine {
    pub(crate) name: String,
    pub(crate) cpus: MilliCpu,
    /// As advertised.
    pub(crate) memory: Bytes,
    /// What is left for tasks.
    pub(crate) usable: Bytes,
    pub(crate) price: UsdPerHour,
    /// What it can sustain, if that is less than the CPUs that it shows.
    pub(crate) shared_core: Option<MilliCpu>,
}
