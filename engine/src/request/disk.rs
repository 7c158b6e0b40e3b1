//! The disk that holds a job's scratch files: how a job file sizes it, and what it costs.

use std::ops::RangeInclusive;

use snugfit_proto::Bytes;

use crate::{
    catalog::UsdPerHour,
    resource::{Setting, Value},
};

const HOURS_PER_MONTH: f64 = 730.0;
const GIB: Bytes = Bytes::mib(1024);

/// A type of disk, with its list price in the United States and its throughput.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DiskClass {
    pub name: &'static str,
    usd_per_gib_month: f64,
    /// The part of each disk that costs nothing.
    free: Bytes,
    base_mib_per_s: f64,
    /// The throughput that each GiB adds.
    mib_per_s_per_gib: f64,
}

impl DiskClass {
    pub const FARGATE: Self = Self {
        free: Bytes::mib(20 * 1024),
        ..Self::new("Fargate's storage", 0.081, 125.0, 0.0)
    };
    const ALL: [Self; 6] = [
        Self::new("pd-standard", 0.04, 0.0, 0.12),
        Self::new("pd-balanced", 0.10, 140.0, 0.28),
        Self::new("pd-ssd", 0.17, 240.0, 0.48),
        Self::new("hyperdisk-balanced", 0.08, 140.0, 0.0),
        Self::new("gp3", 0.08, 125.0, 0.0),
        // A gp2 volume reaches its full speed of 250 MiB/s only at 334 GiB.
        Self::new("gp2", 0.10, 0.0, 0.75),
    ];

    const fn new(
        name: &'static str,
        usd_per_gib_month: f64,
        base_mib_per_s: f64,
        mib_per_s_per_gib: f64,
    ) -> Self {
        Self {
            name,
            usd_per_gib_month,
            free: Bytes(0),
            base_mib_per_s,
            mib_per_s_per_gib,
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|class| class.name == name)
    }

    /// Returns the smallest disk that moves this many bytes in a second, if a size can achieve that.
    pub(crate) fn size_for(self, per_second: Bytes) -> Option<Bytes> {
        let missing = per_second.gib() * 1024.0 - self.base_mib_per_s;
        if missing <= 0.0 {
            return Some(Bytes(0));
        }
        (self.mib_per_s_per_gib > 0.0).then(|| GIB.scaled(missing / self.mib_per_s_per_gib))
    }
}

/// What the size in a job file is the size of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskScope {
    /// The platform makes each machine's disk large enough for all the tasks on it.
    Task,
    /// The tasks on a machine share a disk of that size.
    Machine,
    /// The job's files do not size the disk. The words name the thing that does.
    Elsewhere(&'static str),
}

#[derive(Clone, Debug)]
pub struct Disk {
    pub size: Setting<Bytes>,
    pub scope: DiskScope,
    /// The sizes that a whole disk can have. The smallest is also the size of one that is not set.
    pub sizes: RangeInclusive<Bytes>,
    /// The part of the disk that the platform adds for itself, and that is in no task's share.
    pub system: Bytes,
    /// What the system and the image are taken to need, if they are on this disk and no run shows it.
    pub assumed_base: Option<Bytes>,
    /// Whether a task's inputs are copied to the disk before the task starts.
    pub holds_inputs: bool,
    /// Whether the machine has other disks, on which the scratch files may be.
    pub has_others: bool,
    /// The disk's type, or `None` if its price and its speed are not known.
    pub class: Option<DiskClass>,
}

impl Disk {
    /// The room that is allowed for an image whose size is not known, and for a system beside it.
    pub const IMAGE: Bytes = Bytes::mib(10 * 1024);
    pub const IMAGE_AND_SYSTEM: Bytes = Bytes::mib(20 * 1024);

    /// Describes a disk that the tasks of a machine share, and that holds nothing else.
    pub fn shared(
        size: Setting<Bytes>,
        gib: RangeInclusive<u64>,
        class: Option<DiskClass>,
    ) -> Self {
        Self {
            size,
            scope: DiskScope::Machine,
            sizes: Bytes(GIB.0 * gib.start())..=Bytes(GIB.0 * gib.end()),
            system: Bytes(0),
            assumed_base: None,
            holds_inputs: false,
            has_others: false,
            class,
        }
    }

    #[must_use]
    pub fn with_size(&self, size: Bytes) -> Self {
        let size = Setting {
            value: Value::Written(size),
            ..self.size
        };
        Self {
            size,
            ..self.clone()
        }
    }

    /// Returns the size of the disk of a machine that has this many tasks.
    pub fn whole(&self, tasks: u32) -> Option<Bytes> {
        match (self.size.value, self.scope) {
            (Value::Placeholder, _) => None,
            (Value::Unset, _) => Some(*self.sizes.start()),
            (Value::Written(size) | Value::Default(size), DiskScope::Task) => {
                Some(self.within_bounds(self.system + size * tasks))
            }
            (Value::Written(size) | Value::Default(size), _) => Some(size),
        }
    }

    /// Rounds a whole disk up to a size that it can have, or else down to the largest.
    pub(crate) fn within_bounds(&self, whole: Bytes) -> Bytes {
        Bytes(whole.0.div_ceil(GIB.0).saturating_mul(GIB.0))
            .clamp(*self.sizes.start(), *self.sizes.end())
    }

    /// Returns one task's share of the disk, if the file or the platform gives the disk a size.
    pub fn share(&self, tasks: u32) -> Option<Bytes> {
        let size = self.size.get()?;
        Some(match self.scope {
            DiskScope::Task => size,
            _ => Bytes((size - self.system).0 / u64::from(tasks)).floored_to_mib(),
        })
    }

    /// Returns the size to write, for a machine with this many tasks to get a disk of size `whole`.
    pub(crate) fn setting_for(&self, whole: Bytes, tasks: u32) -> Bytes {
        match self.scope {
            DiskScope::Task => Bytes((whole - self.system).0 / u64::from(tasks)).floored_to_mib(),
            _ => whole,
        }
    }

    /// Returns the price of one machine's disk. A disk counts only if the job states its size.
    pub fn hourly(&self, tasks: u32) -> Option<UsdPerHour> {
        let class = self.class.filter(|_| self.size.written().is_some())?;
        let billed = self.whole(tasks)? - class.free;
        Some(UsdPerHour(
            billed.gib() * class.usd_per_gib_month / HOURS_PER_MONTH,
        ))
    }
}
