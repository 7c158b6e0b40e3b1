//! An amount of any resource.

use std::fmt;

use serde::{Serialize, Serializer};
use snugfit_proto::{Bytes, MilliCpu};

/// An amount together with its unit. Only amounts of the same resource are ever compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quantity {
    Bytes(Bytes),
    Cpus(MilliCpu),
}

impl Quantity {
    /// Returns the amount if it is a size in bytes.
    pub fn bytes(self) -> Option<Bytes> {
        match self {
            Self::Bytes(size) => Some(size),
            _ => None,
        }
    }

    /// Returns the amount if it is a number of CPUs.
    pub fn cpus(self) -> Option<MilliCpu> {
        match self {
            Self::Cpus(cpus) => Some(cpus),
            _ => None,
        }
    }

    /// Multiplies the amount, and rounds a size up to whole MiB.
    #[must_use]
    pub(crate) fn scaled(self, factor: f64) -> Self {
        match self {
            Self::Bytes(size) => whole_mib(size.scaled(factor)).into(),
            Self::Cpus(cpus) => MilliCpu::from(f64::from(cpus) * factor).into(),
        }
    }

    /// Returns the amount as a plain number, which is useful only for ratios.
    pub(crate) fn magnitude(self) -> f64 {
        match self {
            Self::Bytes(size) => size.0 as f64,
            Self::Cpus(cpus) => cpus.into(),
        }
    }

    /// Formats the amount for a table whose row already names the resource.
    pub fn table_cell(self) -> String {
        match self {
            Self::Cpus(cpus) => f64::from(cpus).to_string(),
            other => other.to_string(),
        }
    }
}

impl From<Bytes> for Quantity {
    fn from(size: Bytes) -> Self {
        Self::Bytes(size)
    }
}

impl From<MilliCpu> for Quantity {
    fn from(cpus: MilliCpu) -> Self {
        Self::Cpus(cpus)
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(size) => size.fmt(f),
            Self::Cpus(cpus) => cpus.fmt(f),
        }
    }
}

/// JSON holds a size as whole MiB, and CPUs as thousandths.
impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bytes(size) => size.whole_mib().serialize(serializer),
            Self::Cpus(cpus) => cpus.0.serialize(serializer),
        }
    }
}

/// Rounds a size up to whole MiB, which is the unit of job files.
pub(crate) fn whole_mib(size: Bytes) -> Bytes {
    Bytes::mib(size.whole_mib())
}
