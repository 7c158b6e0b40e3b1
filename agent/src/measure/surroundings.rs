//! The machine, and the limits that we were given and the task inherits.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use nix::{
    sched::{CpuSet, sched_getaffinity},
    sys::resource::{RLIM_INFINITY, Resource, getrlimit},
    unistd::Pid,
};
use snugfit_proto::{Allowance, Bytes, Machine, MilliCpu, Millis, Name};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::{
    Cgroup,
    cgroup::{Location, Version},
    kernel_file::{fields, read, read_field, read_number},
};

/// v1 shows "no limit" as a number near 2^63.
const V1_UNLIMITED: u64 = 1 << 62;

pub(crate) fn machine() -> Machine {
    let wanted = RefreshKind::nothing()
        .with_memory(MemoryRefreshKind::nothing().with_ram())
        .with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(wanted).ok();
    Machine {
        machine_type: None,
        memory_total: system.as_ref().map(System::total_memory).filter(|&size| size > 0).map(Bytes),
        cpus: system.map(|system| system.cpus().len() as u32).filter(|&count| count > 0),
        arch: Some(Name::fit(&System::cpu_arch())),
        kernel: System::kernel_version().ok().as_deref().map(Name::fit),
    }
}

/// Observed just before the task starts.
pub(crate) struct Surroundings {
    memory_cgroup: Option<Location>,
    quota: Option<Quota>,
    oom: Option<OomCounter>,
    machine_oom: Option<OomCounter>,
}

impl Surroundings {
    pub(crate) fn observe() -> Self {
        let cgroups = read("/proc/self/cgroup").unwrap_or_default();
        let mounts = read("/proc/self/mountinfo").unwrap_or_default();
        let memory_cgroup = Location::find("memory", &cgroups, &mounts);
        let nearest_counter =
            memory_cgroup.iter().flat_map(Location::lineage).find_map(OomCounter::of_cgroup);
        Self {
            quota: Location::find("cpu", &cgroups, &mounts).as_ref().and_then(Quota::tightest),
            oom: nearest_counter,
            machine_oom: OomCounter::in_file("/proc/vmstat".into()),
            memory_cgroup,
        }
    }

    pub(crate) fn cgroup_for_task(&self) -> anyhow::Result<Cgroup> {
        Cgroup::for_task(self.memory_cgroup.as_ref().context("no memory cgroup is mounted")?)
    }

    pub(super) fn allowance(&self) -> Allowance {
        let quota = self.quota.as_ref().map(|quota| quota.cpus);
        let address_space = getrlimit(Resource::RLIMIT_AS).ok().map(|(soft, _)| soft);
        Allowance {
            limit_memory: self.memory_cgroup.as_ref().and_then(memory_limit),
            limit_address_space: address_space.filter(|&size| size != RLIM_INFINITY).map(Bytes),
            limit_cpus: quota.into_iter().chain(usable_cpus()).min(),
            ..Allowance::default()
        }
    }

    pub(super) fn throttled(&self) -> Option<Millis> {
        let quota = self.quota.as_ref()?;
        Some(throttled(&quota.folder)?.saturating_sub(quota.throttled_before).into())
    }

    /// In our own cgroup, or else on the machine, so not all of them need be the task's.
    pub(super) fn oom_kills(&self) -> Option<u32> {
        self.oom.as_ref().or(self.machine_oom.as_ref())?.kills()
    }

    pub(super) fn machine_oom_kills(&self) -> Option<u32> {
        self.machine_oom.as_ref()?.kills()
    }
}

/// The CPUs that we may be scheduled on.
pub(super) fn usable_cpus() -> Option<MilliCpu> {
    let set = sched_getaffinity(Pid::this()).ok()?;
    let count = (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).count();
    Some(MilliCpu::cpus(count as u32))
}

fn memory_limit(own: &Location) -> Option<Bytes> {
    let limit = match own.version {
        Version::V1 => read_field(own.folder.join("memory.stat"), "hierarchical_memory_limit"),
        Version::V2 => own.lineage().filter_map(|at| read_number(at.join("memory.max"))).min(),
    };
    limit.filter(|&limit| limit < V1_UNLIMITED).map(Bytes)
}

struct Quota {
    cpus: MilliCpu,
    folder: PathBuf,
    throttled_before: Duration,
}

impl Quota {
    fn tightest(own: &Location) -> Option<Self> {
        let quotas = own.lineage().filter_map(|at| Some((Self::cpus(own.version, at)?, at)));
        let (cpus, folder) = quotas.min_by_key(|&(cpus, _)| cpus)?;
        Some(Self { cpus, folder: folder.into(), throttled_before: throttled(folder)? })
    }

    /// "No quota" is `-1` or `max`, and neither parses.
    fn cpus(version: Version, folder: &Path) -> Option<MilliCpu> {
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
        Some(MilliCpu::rate(Duration::from_micros(quota), Duration::from_micros(period)))
    }
}

fn throttled(folder: &Path) -> Option<Duration> {
    let [v1, v2] = fields(&read(folder.join("cpu.stat"))?, ["throttled_time", "throttled_usec"]);
    v1.map(Duration::from_nanos).or(v2.map(Duration::from_micros))
}

/// Counts out-of-memory kills from the moment that it is made.
pub(super) struct OomCounter {
    file: PathBuf,
    before: u64,
}

impl OomCounter {
    pub(super) fn of_cgroup(folder: &Path) -> Option<Self> {
        let files = ["memory.events", "memory.oom_control"];
        files.into_iter().find_map(|name| Self::in_file(folder.join(name)))
    }

    fn in_file(file: PathBuf) -> Option<Self> {
        Some(Self { before: read_field(&file, "oom_kill")?, file })
    }

    pub(super) fn kills(&self) -> Option<u32> {
        read_field(&self.file, "oom_kill")?.saturating_sub(self.before).try_into().ok()
    }
}
