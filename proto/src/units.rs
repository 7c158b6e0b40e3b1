//! Quantities whose type carries their unit. Their arithmetic saturates, because the values come
//! from other programs and must not cause an overflow.

use std::{fmt, iter::Sum, ops, time::Duration};

use serde::{Deserialize, Serialize};

macro_rules! saturating_arithmetic {
    ($($quantity:ident),*) => {$(
        impl ops::Add for $quantity {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl ops::Sub for $quantity {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl ops::Mul<u32> for $quantity {
            type Output = Self;
            fn mul(self, times: u32) -> Self {
                Self(self.0.saturating_mul(times.into()))
            }
        }

        impl Sum for $quantity {
            fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
                parts.fold(Self(0), ops::Add::add)
            }
        }
    )*};
}

saturating_arithmetic!(Bytes, MilliCpu, Millis);

/// An amount of memory or data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bytes(pub u64);

impl Bytes {
    const MIB: u64 = 1 << 20;

    /// Returns the size of `count` MiB.
    pub const fn mib(count: u64) -> Self {
        Self(count.saturating_mul(Self::MIB))
    }

    /// Returns the size in MiB, rounded up so that a request made from it is never too small.
    pub const fn whole_mib(self) -> u64 {
        self.0.div_ceil(Self::MIB)
    }

    /// Returns the size in GiB, without rounding.
    pub fn gib(self) -> f64 {
        self.0 as f64 / f64::from(1 << 30)
    }

    /// Rounds the size down to whole MiB. Use it for a capacity, which must not be overstated.
    pub const fn floored_to_mib(self) -> Self {
        Self::mib(self.0 / Self::MIB)
    }

    /// Multiplies the size by `factor`, rounding up to a whole byte.
    pub fn scaled(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).ceil() as u64)
    }
}

/// Displays the size in MiB, the unit of job files, so that a reader can check printed arithmetic
/// against those files.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} MiB", self.whole_mib())
    }
}

/// An amount of CPU in thousandths of one CPU. JSON holds it as a number of CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct MilliCpu(pub u32);

impl MilliCpu {
    /// Returns the amount of `count` whole CPUs.
    pub const fn cpus(count: u32) -> Self {
        Self(count.saturating_mul(1000))
    }

    /// Returns the mean CPU use of a task that used `cpu_time` within `elapsed`, or zero if no time
    /// has elapsed.
    pub fn rate(cpu_time: Duration, elapsed: Duration) -> Self {
        if elapsed.is_zero() {
            Self(0)
        } else {
            Self::from(cpu_time.div_duration_f64(elapsed))
        }
    }
}

impl From<f64> for MilliCpu {
    fn from(cpus: f64) -> Self {
        Self((cpus * 1000.0).round() as u32)
    }
}

impl From<MilliCpu> for f64 {
    fn from(cpu: MilliCpu) -> Self {
        f64::from(cpu.0) / 1000.0
    }
}

impl fmt::Display for MilliCpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.0 == 1000 { "CPU" } else { "CPUs" };
        write!(f, "{} {unit}", f64::from(*self))
    }
}

/// A length of time in milliseconds. JSON holds it as a number of seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Millis(pub u64);

impl From<f64> for Millis {
    fn from(seconds: f64) -> Self {
        Self((seconds * 1000.0).round() as u64)
    }
}

impl From<Millis> for f64 {
    fn from(time: Millis) -> Self {
        time.0 as f64 / 1000.0
    }
}

impl From<Duration> for Millis {
    fn from(time: Duration) -> Self {
        Self::from(time.as_secs_f64())
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 / 1000 {
            0..60 => write!(f, "{:.1}s", f64::from(*self)),
            seconds @ 60..3600 => write!(f, "{}m{:02}s", seconds / 60, seconds % 60),
            seconds => write!(f, "{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        }
    }
}
