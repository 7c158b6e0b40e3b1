//! Reads one set of processes, through the best samplers that are available for it.

use std::{
    mem,
    time::{Duration, Instant},
};

use nix::unistd::Pid;
use snugfit_proto::{Allowance, Bytes, MemoryUse, Method, MilliCpu};

use super::{
    cache::{CacheSampler, CacheUse},
    cpu::CpuSampler,
    disk::{DiskSampler, Owner},
    heap::HeapSampler,
    kills::{KillEvidence, SharedKills},
    limits::{InheritedLimits, tighter_limit},
    memory::{CgroupSampler, MemorySample, MemorySampler, SharedStore},
    readings::{LimitReadings, Readings},
    tree::{ProcessTree, Roots},
};
use crate::kernel::{
    Kernel,
    cgroup::{CpuCounter, Membership},
    sys::ChildUsage,
};

/// A container's processes are read at least this often, even when its counters show nothing new.
const MAX_TIME_BETWEEN_TREE_SAMPLES: Duration = Duration::from_secs(30);
/// Until a task is this old, every sample reads its details, so that a brief process is seen.
const YOUNG_AGE: Duration = Duration::from_secs(1);
/// A task whose peak reached this share of its limit may have been killed for lack of memory.
const NEAR_LIMIT_SHARE: f64 = 0.9;

/// Samples one set of processes: a command, a container, a script or a node's workers.
pub(crate) struct Probe {
    tree: ProcessTree,
    memory: MemorySampler,
    cpu: CpuSampler,
    /// The sampler of the page cache. A pool of workers has none, because their counters and
    /// mappings include earlier tasks.
    cache: Option<CacheSampler>,
    disk: DiskSampler,
    heaps: HeapSampler,
    shared_kills: SharedKills,
    /// The kills as they were last read. They are kept because a cgroup may vanish with its task.
    kills: KillEvidence,
    machine_memory: Option<Bytes>,
    created: Instant,
    /// Whether any process has run since the counts of bytes and the JVMs' counters were read.
    are_details_stale: bool,
    limits: InheritedLimits,
    /// The limits as they were last read. They are kept because a cgroup may vanish with its task.
    last_limits: LimitReadings,
    are_limits_stale: bool,
    last_tree_sample: Option<TreeSample>,
}

/// What one process of a pool of workers was using at the latest sample.
#[derive(Clone, Copy)]
pub(crate) struct ProcessUse {
    pub(crate) pid: Pid,
    pub(crate) parent: Pid,
    /// The process's own memory, without the object store.
    pub(crate) memory: Bytes,
    /// How far above `memory` the process is known to have gone since the previous sample.
    pub(crate) spike: Bytes,
    pub(crate) cpu_time: Duration,
}

/// The most recent reading of the individual processes.
struct TreeSample {
    taken: Instant,
    /// The upper bound that the cgroup's counters gave for the peak need at that time.
    upper_bound: Bytes,
}

impl Probe {
    /// Returns a probe for a process that was found running, which reads memory from /proc.
    pub(crate) fn for_process(kernel: &Kernel, pid: Pid) -> Self {
        Self::new(
            InheritedLimits::for_process(kernel, pid),
            None,
            DiskSampler::new(kernel, pid, Owner::Found),
        )
    }

    /// Returns a probe that reads memory from `cgroup`, or from /proc if there is no cgroup.
    pub(crate) fn new(
        limits: InheritedLimits,
        cgroup: Option<CgroupSampler>,
        disk: DiskSampler,
    ) -> Self {
        let memory = match cgroup {
            Some(cgroup) => MemorySampler::from_cgroup(cgroup),
            None => MemorySampler::from_proc(limits.kernel()),
        };
        Self::from_samplers(limits, memory, CpuSampler::new(None), disk)
    }

    /// Returns a probe for the container of `main`, or `None` if that process or its cgroup has
    /// gone.
    pub(crate) fn for_container(kernel: &Kernel, main: Pid) -> Option<Self> {
        let membership = Membership::for_process(kernel, main);
        let limits = InheritedLimits::for_container(kernel, main, &membership);
        let memory_cgroup = limits.memory_cgroup()?;
        // On v1 the CPU is counted in a separate hierarchy. The counter there belongs to the
        // container only if its cgroup has the same name as the memory cgroup.
        let cpu_counter = match membership.locate("cpuacct") {
            Some(cgroup) if cgroup.folder.file_name() == memory_cgroup.folder.file_name() => {
                CpuCounter::open(&cgroup)
            }
            _ => None,
        };
        let cgroup = CgroupSampler::for_container(kernel, memory_cgroup)?;
        let memory = MemorySampler::from_cgroup(cgroup);
        Some(Self::from_samplers(
            limits,
            memory,
            CpuSampler::new(cpu_counter),
            DiskSampler::new(kernel, main, Owner::Found),
        ))
    }

    /// Returns a probe for long-lived workers, such as Ray's, of which `member` is any process.
    pub(crate) fn for_worker_pool(
        kernel: &Kernel,
        member: Pid,
        store: Option<SharedStore>,
    ) -> Self {
        Self::from_samplers(
            InheritedLimits::for_process(kernel, member),
            MemorySampler::from_worker_pool(store),
            CpuSampler::new(None),
            DiskSampler::new(kernel, member, Owner::Node),
        )
    }

    fn from_samplers(
        limits: InheritedLimits,
        memory: MemorySampler,
        cpu: CpuSampler,
        disk: DiskSampler,
    ) -> Self {
        let cache = match &memory {
            MemorySampler::Cgroup(cgroup) => {
                // A container's cgroup has not been read yet, and its whole count is the task's.
                let refaults_before = match cgroup.cache_stat() {
                    Some(stat) => stat.refaults,
                    None => Some(Bytes(0)),
                };
                Some(CacheSampler::with_cgroup(&limits, refaults_before))
            }
            MemorySampler::Proc(_) => Some(CacheSampler::without_cgroup(&limits)),
            MemorySampler::WorkerPool(_) => None,
        };
        Self {
            tree: ProcessTree::new(limits.kernel()),
            cache,
            disk,
            heaps: HeapSampler::default(),
            shared_kills: SharedKills::default(),
            kills: KillEvidence::default(),
            machine_memory: limits.kernel().machine_memory().map(|memory| memory.total),
            created: Instant::now(),
            are_details_stale: false,
            memory,
            cpu,
            limits,
            last_limits: LimitReadings::default(),
            are_limits_stale: true,
            last_tree_sample: None,
        }
    }

    /// Adds a process and its descendants to the set, from the next sample on.
    pub(crate) fn adopt(&mut self, pid: Pid) {
        self.tree.adopt(pid);
    }

    /// Keeps each sample short, by following at most this many processes.
    pub(crate) fn limit_processes(&mut self, count: usize) {
        self.tree.limit_members(count);
    }

    pub(crate) fn has_left_out_processes(&self) -> bool {
        self.tree.is_truncated()
    }

    fn is_container(&self) -> bool {
        self.memory.cgroup().is_some() && !self.limits.is_for_child()
    }

    /// Returns the processes that were alive at the latest sample.
    pub(crate) fn processes(&self) -> impl Iterator<Item = Pid> {
        self.tree.living()
    }

    pub(crate) fn process_uses(&self) -> impl Iterator<Item = ProcessUse> {
        self.tree.members().iter().map(|member| ProcessUse {
            pid: member.pid,
            parent: member.activity.parent,
            memory: member.share,
            // The high-water mark of a worker that has just been found may be an earlier task's.
            spike: match member.previous_memory {
                Some(_) => member.spike(),
                None => Bytes(0),
            },
            cpu_time: member.cpu_time(),
        })
    }

    /// Follows the adopted processes and their CPU time, without measuring their memory.
    pub(crate) fn sample_activity(&mut self) {
        self.tree.sample(&Roots::Adopted);
        self.cpu.record(self.tree.cpu_time());
    }

    /// Takes one sample. A cgroup's memory is normally read only if some process has run since the
    /// previous sample, and `force_read` has it read in any case.
    pub(crate) fn sample(&mut self, roots: &Roots, force_read: bool) -> MemorySample {
        let cgroup_cpu_time = self.cpu.read_counter();
        let mut has_run = cgroup_cpu_time.is_some_and(|time| self.cpu.record(time));
        // Only a fresh list of a container's processes shows whose writes have changed the disk.
        let has_disk_news = has_run && self.disk.poll();
        let samples_tree =
            cgroup_cpu_time.is_none() || has_disk_news || self.should_sample_container_tree();
        if samples_tree {
            if has_run {
                // The process that used the CPU time may be one that the tree does not know yet.
                self.tree.request_search();
            }
            self.sample_tree(roots);
        }
        has_run |= self.cpu.record(self.tree.cpu_time());
        has_run |= !self.tree.is_idle();
        let mut sample = self.memory.sample(&mut self.tree, force_read || has_run);
        if has_disk_news || has_run && cgroup_cpu_time.is_none() && self.disk.poll() {
            self.disk.count(&self.tree);
            sample.max_interval = sample
                .max_interval
                .into_iter()
                .chain(self.disk.max_interval())
                .min();
        }
        let has_news = samples_tree || sample.need.is_some();
        if has_run
            && has_news
            && let Some(cache) = &mut self.cache
        {
            let stat = self.memory.cgroup().and_then(CgroupSampler::cache_stat);
            cache.sample(&self.tree, stat);
            self.heaps.sample(&self.tree, &self.limits);
            self.are_details_stale = true;
        }
        if force_read || self.created.elapsed() < YOUNG_AGE {
            self.sample_details();
        }
        sample
    }

    /// Reads the counts of bytes and the JVMs' counters, unless they cannot have changed.
    fn sample_details(&mut self) {
        if mem::take(&mut self.are_details_stale)
            && let Some(cache) = &mut self.cache
        {
            cache.sample_reads(&self.tree);
            self.heaps.read_counters();
        }
    }

    fn sample_tree(&mut self, roots: &Roots) {
        self.tree.sample(roots);
        if !self.is_container() {
            let read_count = || read_shared_kills(&self.memory, &self.limits);
            self.shared_kills.sample(&self.tree, read_count);
        }
        self.last_tree_sample = self.memory.cgroup().map(|cgroup| TreeSample {
            taken: Instant::now(),
            upper_bound: cgroup.upper_bound(),
        });
        self.are_limits_stale |= !self.tree.is_idle();
    }

    /// Returns whether a container's processes should be read as well as its counters.
    ///
    /// The counters are cheap to read and the processes are not. The processes add information only
    /// near a new peak, or while the counters could miss a spike. Only they show files that other
    /// work has cached, so they are also read at intervals that grow with the task's age.
    fn should_sample_container_tree(&self) -> bool {
        let (Some(cgroup), Some(last)) = (self.memory.cgroup(), &self.last_tree_sample) else {
            return true;
        };
        let was_before_first_reading = last.upper_bound == Bytes(0);
        let longest_wait = (self.created.elapsed() / 3).min(MAX_TIME_BETWEEN_TREE_SAMPLES);
        cgroup.can_miss_spikes()
            || was_before_first_reading
            || last.taken.elapsed() >= longest_wait
            || cgroup.upper_bound() > last.upper_bound + Bytes::mib(1)
    }

    /// Makes the next sample read a container's need even if that cannot have passed its peak.
    pub(crate) fn request_full_reading(&mut self) {
        if let MemorySampler::Cgroup(cgroup) = &mut self.memory {
            cgroup.end_pause();
        }
    }

    /// Makes the next sample of a container list its processes again.
    pub(crate) fn request_process_list(&mut self) {
        self.last_tree_sample = None;
        self.tree.request_search();
    }

    /// Reads the disks a last time, once the task has ended.
    pub(crate) fn finish(&mut self) {
        self.disk.poll();
        self.disk.count(&self.tree);
    }

    /// Keeps the limit on a cgroup that the agent created equal to the limit on its parent.
    pub(crate) fn mirror_parent_limit(&mut self) {
        if let MemorySampler::Cgroup(cgroup) = &mut self.memory {
            cgroup.mirror_parent_limit();
        }
    }

    /// Adds the usage of a child that the agent has reaped.
    pub(crate) fn add_reaped(&mut self, usage: ChildUsage) {
        self.tree.add_reaped(usage);
        if let Some(cache) = &mut self.cache {
            cache.note_reaped();
        }
    }

    /// Discards the CPU time and waiting time so far, for processes that are older than the task.
    pub(crate) fn count_from_now(&mut self) {
        self.sample(&Roots::Adopted, true);
        self.cpu.reset();
        self.tree.reset_time_waited();
    }

    pub(crate) fn cpu_time(&self) -> Duration {
        self.cpu.cpu_time()
    }

    pub(crate) fn memory_limit(&self) -> Option<Bytes> {
        self.limits.allowance().limit_memory
    }

    pub(crate) fn usable_cpus(&self) -> Option<MilliCpu> {
        self.limits.usable_cpus()
    }

    /// Reads the kills and the throttling, in case the cgroup vanishes before the final reading.
    /// That is skipped if the task has not run since the previous call. The limits themselves seldom
    /// change, so after the first call only reports read them.
    pub(crate) fn refresh_limits(&mut self) {
        if !mem::take(&mut self.are_limits_stale) {
            return;
        }
        if self.last_limits.allowance.limit_cpus.is_none() {
            self.read_allowance();
        }
        self.read_effects_of_limits();
    }

    fn read_allowance(&mut self) {
        let earlier = self.last_limits;
        let current = self.limits.allowance();
        self.last_limits.allowance = Allowance {
            limit_memory: current.limit_memory.or(earlier.allowance.limit_memory),
            limit_cpus: tighter_limit(current.limit_cpus, earlier.allowance.limit_cpus),
            ..current
        };
    }

    fn read_effects_of_limits(&mut self) {
        self.last_limits.throttled = self.limits.throttled_time().or(self.last_limits.throttled);
        self.kills = self.read_kills(self.last_limits.allowance.limit_memory);
    }

    fn read_kills(&mut self, memory_limit: Option<Bytes>) -> KillEvidence {
        let own_count = self.memory.cgroup().and_then(CgroupSampler::oom_kills);
        let is_near =
            |size: Bytes| self.memory.peak(&self.tree).need >= size.scaled(NEAR_LIMIT_SHARE);
        let was_near_limit = memory_limit.or(self.machine_memory).is_some_and(is_near);
        let mut evidence = KillEvidence::default();
        // Cgroup v1 counts a kill only in the victim's own cgroup, which may be one that the task
        // has created below ours. So a task near its limit is checked even if it has a count.
        let may_have_uncounted_kill = was_near_limit && self.memory.method() == Method::CgroupV1;
        if own_count.is_none() || may_have_uncounted_kill {
            let shared_count = read_shared_kills(&self.memory, &self.limits);
            self.shared_kills.record_count(shared_count);
            if !self.is_container() {
                evidence = self.shared_kills.evidence();
            } else if own_count.is_none() {
                let is_recent = self.shared_kills.evidence().is_shared_kill_recent;
                evidence.is_shared_kill_recent = was_near_limit && is_recent;
                evidence.is_incomplete = shared_count != Some(0);
            }
        }
        KillEvidence {
            certain: evidence.certain.max(own_count).max(self.kills.certain),
            was_near_limit,
            ..evidence
        }
    }

    /// Returns the peaks and totals so far, with freshly read limits.
    pub(crate) fn readings(&mut self) -> Readings {
        self.read_allowance();
        self.read_effects_of_limits();
        self.sample_details();
        let cache = match &mut self.cache {
            Some(cache) => cache.cache_use(&self.limits),
            None => CacheUse::default(),
        };
        Readings {
            method: self.memory.method(),
            memory: MemoryUse {
                working_set: cache.working_set,
                hidden_cache: cache.hidden,
                refaults: cache.refaults,
                ..self.memory.memory_use(&self.tree)
            },
            heaps: self.heaps.readings(),
            disk: self.disk.readings(),
            limits: self.last_limits,
            waited: self.tree.time_waited(),
            kills: self.kills,
        }
    }
}

/// Returns the kills since the task started, in the smallest surroundings that other work shares.
fn read_shared_kills(memory: &MemorySampler, limits: &InheritedLimits) -> Option<u32> {
    match memory.cgroup() {
        Some(_) => limits.machine_oom_kills(),
        None => limits.oom_kills(),
    }
}
