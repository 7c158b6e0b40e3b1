//! A machine type: its shape, what it leaves for tasks, and its price.

use std::{fmt, ops::Deref, sync::Arc};

use jiff::{Span, civil::Date};
use serde::{Deserialize, Serialize};
use snugfit_proto::{Bytes, MilliCpu};

const PRICES_KEEP_MONTHS: i64 = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct UsdPerHour(pub(crate) f64);

impl UsdPerHour {
    pub(super) fn parse(text: &str) -> Option<Self> {
        text.parse()
            .ok()
            .filter(|price: &f64| price.is_finite() && *price > 0.0)
            .map(Self)
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }

    /// The share of this price that paying `other` would save. Negative if `other` is dearer.
    pub(crate) fn saved_by(self, other: Self) -> f64 {
        if self == other {
            0.0
        } else {
            1.0 - other.0 / self.0
        }
    }

    /// Drops the noise that division leaves.
    pub(crate) fn to_micro_dollars(self) -> Self {
        Self((self.0 * 1e6).round() / 1e6)
    }
}

/// AWS publishes prices with four decimals, and those are shown whole.
impl fmt::Display for UsdPerHour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = (self.0 * 1e6).round() as u64;
        let ends_at_fourth = micros.is_multiple_of(100) && !micros.is_multiple_of(1000);
        let decimals = if self.0 < 0.1 || ends_at_fourth { 4 } else { 3 };
        write!(f, "${:.decimals$}", self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Arch {
    #[default]
    #[serde(rename = "x86_64")]
    X86,
    #[serde(rename = "arm64")]
    Arm,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tariff {
    #[default]
    OnDemand,
    Spot,
}

impl fmt::Display for Tariff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Spot {
            "Spot"
        } else {
            "on-demand"
        })
    }
}

/// As the provider advertises it. A row of the built-in tables, and of the stored catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) name: String,
    pub(crate) family: String,
    pub(crate) arch: Arch,
    #[serde(rename = "vcpus")]
    pub(crate) cpus: MilliCpu,
    pub(super) memory_mib: u64,
    /// Set for a fraction of a GPU too, whose count is zero.
    pub(crate) gpu_type: Option<String>,
    pub(crate) gpu_count: u32,
    pub(crate) local_ssd_gib: u64,
    pub(crate) shared_core: bool,
    /// What AWS Batch was seen to offer on it, less a margin.
    #[serde(default)]
    pub(super) usable_mib: Option<u64>,
}

impl Shape {
    pub(crate) fn memory(&self) -> Bytes {
        Bytes::mib(self.memory_mib)
    }

    pub(crate) fn vcpus(&self) -> u32 {
        self.cpus.0 / 1000
    }

    pub(crate) fn is_metal(&self) -> bool {
        self.name.contains("metal")
    }

    pub(crate) fn is_custom(&self) -> bool {
        self.name.contains("custom-")
    }

    /// What it can keep up, if that is less than the CPUs that it shows.
    pub(crate) fn sustained_cpu(&self) -> Option<MilliCpu> {
        let size = self
            .name
            .trim_start_matches("e2-custom-")
            .trim_start_matches("e2-");
        self.shared_core.then(|| match size.split('-').next() {
            Some("medium") => MilliCpu(1000),
            Some("small" | "g1") => MilliCpu(500),
            Some("micro") => MilliCpu(250),
            _ => MilliCpu(self.cpus.0 / 5),
        })
    }
}

/// Where a price comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) region: String,
    pub(crate) tariff: Tariff,
    pub(crate) date: Date,
    /// The file that it was imported from. `None` for a built-in list price.
    pub(crate) file: Option<String>,
}

impl Origin {
    pub(crate) fn is_old(&self, today: Date) -> bool {
        self.date
            .saturating_add(Span::new().months(PRICES_KEEP_MONTHS))
            <= today
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            region,
            tariff,
            date,
            file,
        } = self;
        match file {
            None => write!(f, "{tariff} list price in {region} as of {date}"),
            Some(file) => write!(f, "{tariff} price in {region} from {file} as of {date}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Price {
    pub(crate) hourly: UsdPerHour,
    pub(crate) origin: Arc<Origin>,
}

/// Machines of one type that a reservation has paid for, and nobody uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Prepaid {
    pub(crate) reservation: String,
    pub(crate) zone: String,
    pub(crate) machines: u32,
    /// A job that names its reservation cannot run more machines on demand.
    pub(crate) is_named: bool,
}

/// A type as one platform gets it in one region.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Machine {
    pub(super) shape: Arc<Shape>,
    /// The least that its kernel is expected to report.
    pub(crate) memory_total: Bytes,
    /// What tasks can count on.
    pub(crate) usable: Bytes,
    /// More than this is sure to be refused.
    pub(crate) admitted: Bytes,
    pub(crate) speed: SpeedClass,
    pub(crate) price: Option<Price>,
    pub(crate) prepaid: Option<Arc<Prepaid>>,
}

impl Machine {
    pub(crate) fn hourly(&self) -> Option<UsdPerHour> {
        self.price.as_ref().map(|price| price.hourly)
    }

    pub(crate) fn reserved(&self, prepaid: Prepaid) -> Self {
        Self {
            prepaid: Some(Arc::new(prepaid)),
            ..self.clone()
        }
    }
}

impl Deref for Machine {
    type Target = Shape;

    fn deref(&self) -> &Shape {
        &self.shape
    }
}

/// A rough rank of one vCPU's speed within its cloud. Zero is the slowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SpeedClass(pub(super) u8);
