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
use snugfit_proto::{Allowance, Bytes, Machine, MilliCpu, Name};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::{
    Cgroup,
    cgroup::{Location, Version},
    kernel_file::{KernelFile, fields, read, read_field, read_number},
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
        memory_total: system
            .as_ref()
            .map(System::total_memory)
            .filter(|&size| size > 0)
            .map(Bytes),
        cpus: system
            .map(|system| system.cpus().len() as u32)
            .filter(|&count| count > 0),
        arch: Some(Name::fit(&System::cpu_arch())),
        kernel: System::kernel_version().ok().as_deref().map(Name::fit),
    }
}

/// Observed just before the task starts.
pub(crate) struct Surroundings {
    /// `None` if the task is our child, and inherits what we have.
    subject: Option<Pid>,
    cpu_counter: Option<(Version, KernelFile)>,
    memory_cgroup: Option<Location>,
    quota: Option<Quota>,
    oom: Option<OomCounter>,
    machine_oom: Option<OomCounter>,
}

impl Surroundings {
    pub(crate) fn observe() -> Self {
        Self::around(None)
    }

    /// Of a process that shares its cgroups with others.
    pub(crate) fn of_process(pid: Pid) -> Self {
        Self::around(Some(pid))
    }

    /// Of a container's process, whose cgroups have counted nothing but its task.
    pub(super) fn of_container(pid: Pid) -> Option<(Self, Cgroup)> {
        let mut own = Self::around(Some(pid));
        let [accounting] = Location::of(&format!("/proc/{pid}"), ["cpuacct"]);
        let memory = own.memory_cgroup.as_ref()?;
        own.cpu_counter = accounting
            .filter(|at| at.folder.file_name() == memory.folder.file_name())
            .and_then(|at| {
                let name = if at.version == Version::V1 {
                    "cpuacct.usage"
                } else {
                    "cpu.stat"
                };
                Some((at.version, KernelFile::open(at.folder.join(name))?))
            });
        own.quota
            .iter_mut()
            .for_each(|quota| quota.throttled_before = Duration::ZERO);
        let cgroup = Cgroup::watched(memory)?;
        Some((own, cgroup))
    }

    fn around(subject: Option<Pid>) -> Self {
        let process = subject.map_or("/proc/self".into(), |pid| format!("/proc/{pid}"));
        let [memory_cgroup, cpu_cgroup] = Location::of(&process, ["memory", "cpu"]);
        let nearest_counter = memory_cgroup
            .iter()
            .flat_map(Location::lineage)
            .find_map(OomCounter::of_cgroup);
        Self {
            subject,
            cpu_counter: None,
            quota: cpu_cgroup.as_ref().and_then(Quota::tightest),
            oom: nearest_counter,
            machine_oom: OomCounter::in_file("/proc/vmstat".into()),
            memory_cgroup,
        }
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.subject.is_none()
    }

    /// Only for a container.
    pub(super) fn cpu_time(&self) -> Option<Duration> {
        match self.cpu_counter.as_ref()? {
            (Version::V1, file) => file.number().map(Duration::from_nanos),
            (Version::V2, file) => {
                fields(&file.text()?, ["usage_usec"])[0].map(Duration::from_micros)
            }
        }
    }

    /// The CPUs that the task may be scheduled on.
    pub(super) fn usable_cpus(&self) -> Option<MilliCpu> {
        let set = sched_getaffinity(self.subject.unwrap_or(Pid::this())).ok()?;
        let count = (0..CpuSet::count())
            .filter(|&cpu| set.is_set(cpu) == Ok(true))
            .count();
        Some(MilliCpu::cpus(count as u32))
    }

    pub(crate) fn cgroup_for_task(&self) -> anyhow::Result<Cgroup> {
        Cgroup::for_task(
            self.memory_cgroup
                .as_ref()
                .context("no memory cgroup is mounted")?,
        )
    }

    pub(super) fn allowance(&self) -> Allowance {
        let quota = self.quota.as_ref().map(|quota| quota.cpus);
        let address_space = getrlimit(Resource::RLIMIT_AS)
            .ok()
            .filter(|_| self.is_inherited())
            .map(|(soft, _)| soft);
        Allowance {
            limit_memory: self.memory_cgroup.as_ref().and_then(memory_limit),
            limit_address_space: address_space
                .filter(|&size| size != RLIM_INFINITY)
                .map(Bytes),
            limit_cpus: quota.into_iter().chain(self.usable_cpus()).min(),
            ..Allowance::default()
        }
    }

    pub(super) fn throttled(&self) -> Option<Duration> {
        let quota = self.quota.as_ref()?;
        Some(throttled(&quota.folder)?.saturating_sub(quota.throttled_before))
    }

    /// In our own cgroup, or else on the machine, so not all of them need be the task's.
    pub(super) fn oom_kills(&self) -> Option<u32> {
        self.oom.as_ref().or(self.machine_oom.as_ref())?.kills()
    }

    pub(super) fn machine_oom_kills(&self) -> Option<u32> {
        self.machine_oom.as_ref()?.kills()
    }
}

fn memory_limit(own: &Location) -> Option<Bytes> {
    let limit = match own.version {
        Version::V1 => read_field(own.folder.join("memory.stat"), "hierarchical_memory_limit"),
        Version::V2 => own
            .lineage()
            .filter_map(|at| read_number(at.join("memory.max")))
            .min(),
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
        let quotas = own
            .lineage()
            .filter_map(|at| Some((Self::cpus(own.version, at)?, at)));
        let (cpus, folder) = quotas.min_by_key(|&(cpus, _)| cpus)?;
        Some(Self {
            cpus,
            folder: folder.into(),
            throttled_before: throttled(folder)?,
        })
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
        Some(MilliCpu::rate(
            Duration::from_micros(quota),
            Duration::from_micros(period),
        ))
    }
}

fn throttled(folder: &Path) -> Option<Duration> {
    let [v1, v2] = fields(
        &read(folder.join("cpu.stat"))?,
        ["throttled_time", "throttled_usec"],
    );
    v1.map(Duration::from_nanos)
        .or(v2.map(Duration::from_micros))
}

/// Counts out-of-memory kills from the moment that it is made.
pub(super) struct OomCounter {
    file: PathBuf,
    before: u64,
}

impl OomCounter {
    pub(super) fn of_cgroup(folder: &Path) -> Option<Self> {
        let files = ["memory.events", "memory.oom_control"];
        files
            .into_iter()
            .find_map(|name| Self::in_file(folder.join(name)))
    }

    pub(super) fn since_creation(self) -> Self {
        Self { before: 0, ..self }
    }

    fn in_file(file: PathBuf) -> Option<Self> {
        Some(Self {
            before: read_field(&file, "oom_kill")?,
            file,
        })
    }

    pub(super) fn kills(&self) -> Option<u32> {
        read_field(&self.file, "oom_kill")?
            .saturating_sub(self.before)
            .try_into()
            .ok()
    }
}
