//! Machine types and their prices, as plain values. The recommender loads them.

use std::{
    fmt,
    ops::{Add, Deref},
    sync::Arc,
};

use jiff::{Span, civil::Date};
use serde::{Deserialize, Serialize};
use snugfit_proto::{Bytes, MilliCpu};

use crate::gpu::Gpus;

/// At the large clouds, one CPU costs about as much as this amount of memory.
pub(crate) const MEMORY_PRICED_AS_ONE_CPU: Bytes = Bytes::mib(7680);
/// A price that is this many months old deserves a warning.
const PRICE_MAX_AGE_MONTHS: i64 = 6;

/// A price in US dollars for one hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct UsdPerHour(pub f64);

impl UsdPerHour {
    /// Reads a price, which has to be above zero, and no more than any machine could cost.
    pub fn parse(text: &str) -> Option<Self> {
        const HIGHEST_PRICE: f64 = 100_000.0;
        let price: f64 = text.parse().ok()?;
        (price > 0.0 && price <= HIGHEST_PRICE).then_some(Self(price))
    }

    #[must_use]
    pub fn times(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }

    /// Returns the share of this price that paying `other` would save. The share is negative if
    /// `other` is dearer.
    pub fn saved_by(self, other: Self) -> f64 {
        if self == other {
            0.0
        } else {
            1.0 - other.0 / self.0
        }
    }

    /// Rounds to a millionth of a dollar, which drops the noise that division leaves.
    #[must_use]
    pub fn to_micro_dollars(self) -> Self {
        Self((self.0 * 1e6).round() / 1e6)
    }
}

impl Add for UsdPerHour {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

/// A price has three decimals. It gets a fourth if it is small, or if it was published with four.
impl fmt::Display for UsdPerHour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = (self.0 * 1e6).round() as u64;
        let ends_at_fourth = micros.is_multiple_of(100) && !micros.is_multiple_of(1000);
        let decimals = if self.0 < 0.1 || ends_at_fourth { 4 } else { 3 };
        write!(f, "${:.decimals$}", self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arch {
    #[default]
    #[serde(rename = "x86_64")]
    X86,
    #[serde(rename = "arm64")]
    Arm,
}

/// The terms on which a machine is rented.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tariff {
    #[default]
    OnDemand,
    Spot,
}

impl fmt::Display for Tariff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OnDemand => "on-demand",
            Self::Spot => "Spot",
        })
    }
}

/// A machine type as its provider advertises it. The built-in tables and the stored catalog hold
/// their rows in this form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub name: String,
    pub family: String,
    pub arch: Arch,
    #[serde(rename = "vcpus")]
    pub cpus: MilliCpu,
    pub memory_mib: u64,
    /// The GPU's model. It is also set for a fraction of a GPU, whose `gpu_count` is zero.
    pub gpu_type: Option<String>,
    pub gpu_count: u32,
    pub local_ssd_gib: u64,
    /// Whether the type shares its cores with other customers' machines.
    pub shared_core: bool,
    /// The memory that the platform was seen to offer to tasks on this type, less a margin.
    #[serde(default)]
    pub usable_mib: Option<u64>,
}

impl Shape {
    /// Returns the advertised memory.
    pub fn memory(&self) -> Bytes {
        Bytes::mib(self.memory_mib)
    }

    pub fn vcpus(&self) -> u32 {
        self.cpus.0 / 1000
    }
}

/// Where a price comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PriceOrigin {
    pub region: String,
    pub tariff: Tariff,
    pub date: Date,
    /// The file that the price was imported from, or `None` for a built-in list price.
    pub file: Option<String>,
}

impl PriceOrigin {
    pub fn is_old(&self, today: Date) -> bool {
        let max_age = Span::new().months(PRICE_MAX_AGE_MONTHS);
        self.date.saturating_add(max_age) <= today
    }
}

impl fmt::Display for PriceOrigin {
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
pub struct Price {
    pub hourly: UsdPerHour,
    pub origin: Arc<PriceOrigin>,
}

/// Machines of one type that a reservation has paid for and that nobody is using.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prepaid {
    pub reservation: String,
    pub zone: String,
    pub machines: u32,
    /// Whether the job has to name the reservation. Such a job cannot add machines on demand.
    pub is_named: bool,
}

/// A total memory that an agent has reported for a machine type, and that is below the expected one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReportedMemory {
    pub total: Bytes,
    pub expected: Bytes,
}

impl ReportedMemory {
    /// Kernels differ by a few percent in what they keep for themselves. A total below this share of
    /// the expected one comes from a container, from a mislabelled machine or from a forged report.
    const LOWEST_BELIEVED_SHARE: f64 = 0.9;

    /// Returns `None` if the report gives no reason to expect less.
    pub fn new(total: Bytes, expected: Bytes) -> Option<Self> {
        (total < expected).then_some(Self { total, expected })
    }

    pub fn is_believed(self) -> bool {
        self.total >= self.expected.scaled(Self::LOWEST_BELIEVED_SHARE)
    }
}

/// A machine type as one platform gets it in one region.
#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub shape: Arc<Shape>,
    /// The least memory that the machine's kernel is expected to report.
    pub memory_total: Bytes,
    pub reported_memory: Option<ReportedMemory>,
    /// The memory that tasks can count on.
    pub usable: Bytes,
    /// The largest request that the platform might accept. It is sure to refuse a larger one.
    pub admitted: Bytes,
    pub speed: SpeedClass,
    /// Whether the type is made to order, with a chosen number of CPUs and amount of memory.
    pub is_custom: bool,
    /// The CPU use that a shared-core type can keep up, which is less than the CPUs that it shows.
    pub sustained_cpu: Option<MilliCpu>,
    pub price: Option<Price>,
    pub prepaid: Option<Arc<Prepaid>>,
    /// The GPUs that a job attaches to a type which has none of its own. The price includes them.
    pub attached_gpus: Option<Arc<Gpus>>,
}

impl Machine {
    pub fn hourly(&self) -> Option<UsdPerHour> {
        self.price.as_ref().map(|price| price.hourly)
    }

    pub fn gpus(&self) -> Option<Gpus> {
        let own = self.gpu_type.clone().map(|model| Gpus {
            model,
            count: self.gpu_count,
        });
        own.or(self.attached_gpus.as_deref().cloned())
    }

    /// Returns the same type as a reservation offers it.
    #[must_use]
    pub fn reserved(&self, prepaid: Prepaid) -> Self {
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
pub struct SpeedClass(pub u8);
