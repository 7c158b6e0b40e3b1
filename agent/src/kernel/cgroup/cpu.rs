//! Reads a cgroup's CPU use and its CPU quota.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use snugfit_proto::MilliCpu;

use super::location::{Location, Version};
use crate::kernel::file::{CounterFile, parse_fields, read, read_number};

/// The counter of all the CPU time that a cgroup's processes have used.
pub(crate) struct CpuCounter {
    version: Version,
    file: CounterFile,
}

impl CpuCounter {
    /// Opens the counter of a cgroup in the hierarchy of the `cpuacct` controller.
    pub(crate) fn open(cgroup: &Location) -> Option<Self> {
        let name = match cgroup.version {
            Version::V1 => "cpuacct.usage",
            Version::V2 => "cpu.stat",
        };
        Some(Self {
            version: cgroup.version,
            file: CounterFile::open(cgroup.folder.join(name))?,
        })
    }

    pub(crate) fn read(&self) -> Option<Duration> {
        match self.version {
            Version::V1 => self.file.read_number().map(Duration::from_nanos),
            Version::V2 => {
                let [microseconds] = parse_fields(&self.file.read()?, ["usage_usec"]);
                microseconds.map(Duration::from_micros)
            }
        }
    }
}

/// A limit on the rate at which a cgroup may use CPU time.
pub(crate) struct CpuQuota {
    pub(crate) cpus: MilliCpu,
    folder: PathBuf,
    /// The throttled time that the cgroup had counted before the task started.
    throttled_before: Duration,
}

impl CpuQuota {
    /// Returns the smallest quota that is set on `cgroup` or on any cgroup above it.
    pub(crate) fn tightest(cgroup: &Location) -> Option<Self> {
        let (cpus, folder) = cgroup
            .ancestors()
            .filter_map(|folder| Some((read_quota(cgroup.version, folder)?, folder)))
            .min_by_key(|&(cpus, _)| cpus)?;
        Some(Self {
            cpus,
            folder: folder.into(),
            throttled_before: read_throttled_time(folder)?,
        })
    }

    /// Makes [`Self::throttled_time`] count from the creation of the cgroup.
    pub(crate) fn count_since_creation(&mut self) {
        self.throttled_before = Duration::ZERO;
    }

    /// Returns how long the quota has kept the cgroup from running since this value was made.
    pub(crate) fn throttled_time(&self) -> Option<Duration> {
        Some(read_throttled_time(&self.folder)?.saturating_sub(self.throttled_before))
    }
}

/// Returns the quota of one cgroup. A cgroup without a quota shows `-1` on v1 and `max` on v2, and
/// both give `None` because they do not parse.
fn read_quota(version: Version, folder: &Path) -> Option<MilliCpu> {
    let (quota, period) = match version {
        Version::V1 => (
            read_number(folder.join("cpu.cfs_quota_us"))?,
            read_number(folder.join("cpu.cfs_period_us"))?,
        ),
        Version::V2 => {
            let text = read(folder.join("cpu.max"))?;
            let (quota, period) = text.trim().split_once(' ')?;
            (quota.parse().ok()?, period.parse().ok()?)
        }
    };
    Some(MilliCpu::rate(
        Duration::from_micros(quota),
        Duration::from_micros(period),
    ))
}

fn read_throttled_time(folder: &Path) -> Option<Duration> {
    let stat = read(folder.join("cpu.stat"))?;
    match parse_fields(&stat, ["throttled_time", "throttled_usec"]) {
        [Some(v1_nanoseconds), _] => Some(Duration::from_nanos(v1_nanoseconds)),
        [None, v2_microseconds] => v2_microseconds.map(Duration::from_micros),
    }
}
