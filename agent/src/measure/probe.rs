//! Readings of one set of processes, by the best means that there is for it.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use nix::unistd::Pid;
use snugfit_proto::{Allowance, Bytes, MemoryUse, Method, MilliCpu, PeakBasis};

use super::{
    Cgroup, MemoryPeak, Reaped, Roots, Surroundings, own_children,
    tree::{Shares, Tree},
};

const CGROUP_BLIND_TICK: Duration = Duration::from_millis(50);
const PROC_MOVING_TICK: Duration = Duration::from_millis(20);
const PROC_STILL_TICK: Duration = Duration::from_millis(100);
/// As often as Ray's own monitor looks.
const RAY_TICK: Duration = Duration::from_millis(250);

const CLOSE_LOOK_EVERY: Duration = Duration::from_secs(15);

enum Gauge {
    Cgroup(Box<Cgroup>),
    Proc(Shares),
    /// Ray's workers share little but the object store, which outlives those that filled it.
    Ray {
        raylet: Option<Pid>,
        peak: Bytes,
    },
}

pub(crate) struct Probe {
    gauge: Gauge,
    tree: Tree,
    surroundings: Surroundings,
    cpu_time: Duration,
    /// What its processes had used before the task began.
    cpu_time_before: Duration,
    /// As they were last seen, since a cgroup may vanish with its task.
    limits: Limits,
    limits_are_stale: bool,
    /// When a container's processes were last read, and how high its need could have been by then.
    last_close_look: Option<(Instant, Bytes)>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub(super) allowance: Allowance,
    pub(super) throttled: Option<Duration>,
    pub(super) oom_kills: Option<u32>,
}

pub(crate) struct Sample {
    /// The peak since the last sample. `None` if it cannot have changed.
    pub(crate) need: Option<Bytes>,
    /// How soon the next is needed, if sooner than usual.
    pub(crate) tick: Option<Duration>,
}

#[derive(Clone, Copy)]
pub(crate) struct Readings {
    pub(super) method: Method,
    pub(super) memory: MemoryUse,
    pub(super) limits: Limits,
    pub(super) waited: Option<Duration>,
    pub(super) had_children: bool,
}

impl Probe {
    pub(crate) fn new(surroundings: Surroundings, cgroup: Option<Cgroup>) -> Self {
        let gauge = cgroup.map_or_else(
            || Gauge::Proc(Shares::new()),
            |cgroup| Gauge::Cgroup(Box::new(cgroup)),
        );
        Self::with(surroundings, gauge)
    }

    /// `None` if `main` or its cgroup has gone.
    pub(crate) fn of_container(main: Pid) -> Option<Self> {
        let (surroundings, cgroup) = Surroundings::of_container(main)?;
        Some(Self::new(surroundings, Some(cgroup)))
    }

    pub(crate) fn of_ray_node(any: Pid, raylet: Option<Pid>) -> Self {
        Self::with(
            Surroundings::of_process(any),
            Gauge::Ray {
                raylet,
                peak: Bytes(0),
            },
        )
    }

    fn with(surroundings: Surroundings, gauge: Gauge) -> Self {
        let (tree, limits) = (Tree::default(), Limits::default());
        Self {
            gauge,
            tree,
            surroundings,
            cpu_time: Duration::ZERO,
            cpu_time_before: Duration::ZERO,
            limits,
            limits_are_stale: true,
            last_close_look: None,
        }
    }

    pub(crate) fn adopt(&mut self, pid: Pid) {
        self.tree.adopt(pid);
    }

    pub(crate) fn processes(&self) -> impl Iterator<Item = Pid> {
        self.tree.living()
    }

    /// `is_due` has a cgroup read even if none of the known processes has run.
    pub(crate) fn sample(&mut self, roots: &Roots, is_due: bool) -> Sample {
        let counted = self.surroundings.cpu_time();
        if counted.is_none() || self.is_worth_a_closer_look() {
            if counted > Some(self.cpu_time) {
                self.tree.suspect_growth();
            }
            self.tree.sample(roots);
            self.last_close_look = Some((Instant::now(), self.reachable()));
            self.limits_are_stale |= !self.tree.is_idle();
        }
        let cpu_time = counted.unwrap_or_default().max(self.tree.cpu_time());
        let has_run = cpu_time > self.cpu_time || !self.tree.is_idle();
        self.cpu_time = self.cpu_time.max(cpu_time);
        match &mut self.gauge {
            Gauge::Cgroup(cgroup) => Sample {
                need: (is_due || has_run)
                    .then(|| cgroup.sample(self.tree.page_tables()))
                    .flatten(),
                tick: cgroup.is_blind().then_some(CGROUP_BLIND_TICK),
            },
            Gauge::Proc(shares) => Sample {
                need: Some(shares.sample(&mut self.tree)),
                tick: Some(if shares.is_moving() {
                    PROC_MOVING_TICK
                } else {
                    PROC_STILL_TICK
                }),
            },
            Gauge::Ray { raylet, peak } => {
                let (private, mapped) = self.tree.private_and_shared();
                let need = private + mapped.max(raylet.map(object_store).unwrap_or_default());
                *peak = need.max(*peak);
                Sample {
                    need: Some(need),
                    tick: Some(RAY_TICK),
                }
            }
        }
    }

    /// A container's counters are cheap to read, and its processes are not. They add to what the
    /// counters show only near a new peak, or while those are blind.
    fn is_worth_a_closer_look(&self) -> bool {
        let is_blind = matches!(&self.gauge, Gauge::Cgroup(cgroup) if cgroup.is_blind());
        is_blind
            || self.last_close_look.is_none_or(|(then, reachable)| {
                then.elapsed() >= CLOSE_LOOK_EVERY
                    || self.reachable() > reachable + Bytes::mib(1)
                    || reachable == Bytes(0)
            })
    }

    fn reachable(&self) -> Bytes {
        if let Gauge::Cgroup(cgroup) = &self.gauge {
            cgroup.ceiling()
        } else {
            Bytes(0)
        }
    }

    pub(super) fn follow_limit(&mut self) {
        if let Gauge::Cgroup(cgroup) = &mut self.gauge {
            cgroup.follow_limit();
        }
    }

    pub(super) fn add_reaped(&mut self, reaped: Reaped) {
        self.tree.add_reaped(reaped);
    }

    /// For processes that outlive their tasks.
    pub(crate) fn count_from_now(&mut self) {
        self.sample(&Roots::Adopted, true);
        self.cpu_time_before = self.cpu_time;
        self.tree.forget_waiting();
    }

    pub(crate) fn cpu_time(&self) -> Duration {
        self.cpu_time - self.cpu_time_before
    }

    pub(crate) fn memory_limit(&self) -> Option<Bytes> {
        self.surroundings.allowance().limit_memory
    }

    pub(crate) fn usable_cpus(&self) -> Option<MilliCpu> {
        self.surroundings.usable_cpus()
    }

    /// Costs several reads, so it does nothing for a task that has not run since the last call.
    pub(crate) fn remember_limits(&mut self) {
        if std::mem::take(&mut self.limits_are_stale) {
            self.read_limits();
        }
    }

    fn read_limits(&mut self) {
        let (before, now) = (self.limits, self.surroundings.allowance());
        let counted = match &self.gauge {
            Gauge::Cgroup(cgroup) => cgroup.oom_kills(),
            Gauge::Proc(_) | Gauge::Ray { .. } => self.surroundings.oom_kills(),
        };
        let allowance = Allowance {
            limit_memory: now.limit_memory.or(before.allowance.limit_memory),
            limit_cpus: now
                .limit_cpus
                .into_iter()
                .chain(before.allowance.limit_cpus)
                .min(),
            ..now
        };
        // v1 counts a kill only in the victim's own cgroup, which may be one that our child made.
        // A container's count may be gone before it is read.
        let may_be_uncounted = self.surroundings.is_inherited() || counted.is_none();
        let is_near =
            |limit: Bytes| may_be_uncounted && self.memory().peak >= Some(limit.scaled(0.9));
        let elsewhere = allowance
            .limit_memory
            .filter(|&limit| is_near(limit))
            .and_then(|_| self.surroundings.machine_oom_kills());
        let oom_kills = counted
            .max(before.oom_kills)
            .max(elsewhere.map(|kills| kills.min(1)));
        self.limits = Limits {
            allowance,
            throttled: self.surroundings.throttled().or(before.throttled),
            oom_kills,
        };
    }

    pub(crate) fn readings(&mut self) -> Readings {
        self.read_limits();
        Readings {
            method: if let Gauge::Cgroup(cgroup) = &self.gauge {
                cgroup.method()
            } else {
                Method::Proc
            },
            memory: self.memory(),
            limits: self.limits,
            waited: self.tree.time_waited(),
            // A container's count of kills is its own, whichever processes we saw.
            had_children: self.tree.had_children()
                || (matches!(self.gauge, Gauge::Cgroup(_)) && !self.surroundings.is_inherited()),
        }
    }

    fn memory(&self) -> MemoryUse {
        let largest_process = self.tree.largest_need();
        let mut memory = MemoryUse {
            peak_basis: PeakBasis::Need,
            ..self.tree.peaks()
        };
        let peak = match &self.gauge {
            Gauge::Cgroup(cgroup) => {
                memory.with_cache = cgroup.peak_with_cache();
                cgroup.peak(largest_process)
            }
            Gauge::Proc(shares) => {
                if own_children().is_none() {
                    memory.peak_basis = PeakBasis::LargestProcess;
                }
                shares.peak(largest_process)
            }
            // A worker's high-water mark may be of an earlier period.
            Gauge::Ray { peak, .. } => MemoryPeak {
                need: *peak,
                may_be_missed: super::clearly_exceeds(largest_process, *peak),
            },
        };
        MemoryUse {
            peak: Some(peak.need),
            peak_may_be_missed: peak.may_be_missed,
            ..memory
        }
    }
}

/// The store is a deleted file in tmpfs that the raylet holds open.
fn object_store(raylet: Pid) -> Bytes {
    let descriptors = fs::read_dir(format!("/proc/{raylet}/fd"))
        .into_iter()
        .flatten()
        .flatten();
    let is_store = |path: &PathBuf| {
        fs::read_link(path).is_ok_and(|file| file.to_string_lossy().starts_with("/dev/shm/plasma"))
    };
    let stores = descriptors.map(|entry| entry.path()).filter(is_store);
    stores
        .filter_map(|path| Some(Bytes(fs::metadata(path).ok()?.blocks()) * 512))
        .max()
        .unwrap_or_default()
}

impl Readings {
    /// Of two parts of one task. The larger gives the peak, the method and the limits.
    pub(crate) fn join(self, other: Self) -> Self {
        fn add<T: std::ops::Add<Output = T>>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).reduce(T::add)
        }
        let (a, b) = if self.memory.peak >= other.memory.peak {
            (self, other)
        } else {
            (other, self)
        };
        let memory = MemoryUse {
            peak_may_be_missed: a.memory.peak_may_be_missed || b.memory.peak_may_be_missed,
            rss: a.memory.rss.max(b.memory.rss),
            rss_sum: a.memory.rss_sum.max(b.memory.rss_sum),
            with_cache: a.memory.with_cache.max(b.memory.with_cache),
            address_space: a.memory.address_space.max(b.memory.address_space),
            address_space_sum: a.memory.address_space_sum.max(b.memory.address_space_sum),
            ..a.memory
        };
        let (throttled, oom_kills) = (
            add(a.limits.throttled, b.limits.throttled),
            add(a.limits.oom_kills, b.limits.oom_kills),
        );
        Self {
            memory,
            limits: Limits {
                throttled,
                oom_kills,
                ..a.limits
            },
            waited: add(a.waited, b.waited),
            had_children: true,
            ..a
        }
    }
}
