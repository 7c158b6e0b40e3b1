//! An amount of any resource.

use std::fmt;

use serde::{Serialize, Serializer};
use snugfit_proto::{Bytes, MilliCpu, Millis};

/// An amount together with its unit. Only amounts of the same resource are ever compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quantity {
    Bytes(Bytes),
    Cpus(MilliCpu),
    Time(Millis),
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

    /// Returns the amount if it is a length of time.
    pub fn time(self) -> Option<Millis> {
        match self {
            Self::Time(time) => Some(time),
            _ => None,
        }
    }

    /// Multiplies the amount, and rounds up to whole MiB or whole minutes.
    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        match self {
            Self::Bytes(size) => whole_mib(size.scaled(factor)).into(),
            Self::Cpus(cpus) => MilliCpu::from(f64::from(cpus) * factor).into(),
            Self::Time(time) => whole_minutes(f64::from(time) * factor).into(),
        }
    }

    /// Returns the amount as a plain number, which is useful only for ratios.
    pub fn magnitude(self) -> f64 {
        match self {
            Self::Bytes(size) => size.0 as f64,
            Self::Cpus(cpus) => cpus.into(),
            Self::Time(time) => time.into(),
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

impl From<Millis> for Quantity {
    fn from(time: Millis) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(size) => size.fmt(f),
            Self::Cpus(cpus) => cpus.fmt(f),
            Self::Time(time) => time.fmt(f),
        }
    }
}

/// JSON holds a size as whole MiB, CPUs as thousandths, and time as whole seconds.
impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bytes(size) => size.whole_mib().serialize(serializer),
            Self::Cpus(cpus) => cpus.0.serialize(serializer),
            Self::Time(time) => time.0.div_ceil(1000).serialize(serializer),
        }
    }
}

/// Rounds a size up to whole MiB, which is the unit of job files.
pub(crate) fn whole_mib(size: Bytes) -> Bytes {
    Bytes::mib(size.whole_mib())
}

/// Rounds a number of seconds up to whole minutes, which is how Slurm counts a limit.
pub(crate) fn whole_minutes(seconds: f64) -> Millis {
    Millis::from((seconds / 60.0).ceil() * 60.0)
}
