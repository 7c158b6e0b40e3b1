//! Sampling a running task. `docs/measuring.md` explains the method.

mod cgroup;
mod kernel_file;
mod series;
mod surroundings;
mod tree;

use std::time::{Duration, Instant};

use nix::unistd::{Pid, SysconfVar, sysconf};
use snugfit_proto::{
    Allowance, Bytes, CpuUse, MemoryUse, Method, MilliCpu, Millis, PeakBasis, Timeline,
};

pub(crate) use self::{
    cgroup::Cgroup,
    surroundings::{Surroundings, machine},
    tree::{Reaped, own_children},
};
use self::{
    series::{Series, Span},
    tree::{Shares, Tree},
};
use crate::warn;

/// CPU use is averaged over this long. A longer span would hide bursts; with a cgroup whose
/// counter can see, it is also the time between samples.
const SPAN: Duration = Duration::from_millis(250);
const CGROUP_BLIND_TICK: Duration = Duration::from_millis(50);
const PROC_MOVING_TICK: Duration = Duration::from_millis(20);
const PROC_STILL_TICK: Duration = Duration::from_millis(100);
/// Ticks start this short and grow with the task's age, so that a brief task is seen too.
const FIRST_TICK: Duration = Duration::from_millis(2);

/// Where to take memory readings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum MethodChoice {
    /// A cgroup where one can be had, otherwise the process tree
    #[default]
    Auto,
    /// A cgroup, or fail without running the command
    Cgroup,
    /// The process tree, which needs no privileges
    Proc,
}

pub(crate) struct Measurement {
    pub(crate) duration: Millis,
    pub(crate) method: Method,
    pub(crate) memory: MemoryUse,
    pub(crate) cpu: CpuUse,
    pub(crate) allowance: Allowance,
    pub(crate) timeline: Timeline,
    pub(crate) oom_kills: Option<u32>,
    pub(crate) had_children: bool,
}

struct MemoryPeak {
    need: Bytes,
    may_be_missed: bool,
}

enum Gauge {
    Cgroup(Box<Cgroup>),
    Proc(Shares),
}

pub(crate) struct Meter {
    started: Instant,
    next_sample: Instant,
    surroundings: Surroundings,
    usable_cpus: Option<MilliCpu>,
    gauge: Gauge,
    tree: Tree,
    series: Series,
    open_span: OpenSpan,
    highest_sample: Bytes,
}

struct OpenSpan {
    started: Instant,
    cpu_time_before: Duration,
    peak_need: Bytes,
}

impl Meter {
    pub(crate) fn start(
        started: Instant,
        surroundings: Surroundings,
        cgroup: Option<Cgroup>,
    ) -> Self {
        let gauge = match cgroup {
            Some(cgroup) => Gauge::Cgroup(Box::new(cgroup)),
            None => Gauge::Proc(Shares::new()),
        };
        Self {
            started,
            next_sample: started + FIRST_TICK,
            surroundings,
            usable_cpus: surroundings::usable_cpus(),
            gauge,
            tree: Tree::default(),
            series: Series::new(),
            highest_sample: Bytes(0),
            open_span: OpenSpan { started, cpu_time_before: Duration::ZERO, peak_need: Bytes(0) },
        }
    }

    pub(crate) fn until_next_sample(&self) -> Duration {
        self.next_sample.saturating_duration_since(Instant::now())
    }

    pub(crate) fn sample(&mut self, outsiders: Vec<Pid>) {
        let now = Instant::now();
        self.tree.sample(&outsiders);
        let ends_span = now - self.open_span.started >= SPAN;
        let (need, tick) = match &mut self.gauge {
            Gauge::Cgroup(cgroup) => {
                let is_worth_reading = ends_span || !self.tree.is_idle();
                let need = is_worth_reading
                    .then(|| cgroup.sample(self.tree.page_tables()))
                    .flatten()
                    .unwrap_or_default();
                (need, if cgroup.is_blind() { CGROUP_BLIND_TICK } else { SPAN })
            }
            Gauge::Proc(shares) => {
                let need = shares.sample(&mut self.tree);
                (need, if shares.is_moving() { PROC_MOVING_TICK } else { PROC_STILL_TICK })
            }
        };
        self.open_span.peak_need = self.open_span.peak_need.max(need);
        self.highest_sample = self.highest_sample.max(need);
        if ends_span {
            self.close_span(now);
        }
        self.next_sample = now + ((now - self.started) / 2).clamp(FIRST_TICK, tick);
    }

    fn close_span(&mut self, now: Instant) {
        let next =
            OpenSpan { started: now, cpu_time_before: self.tree.cpu_time(), peak_need: Bytes(0) };
        let OpenSpan { started, cpu_time_before, peak_need } =
            std::mem::replace(&mut self.open_span, next);
        let length = now - started;
        // The time of a process that nobody saw arrives all at once, when it is reaped.
        let possible = self.usable_cpus.map_or(Duration::MAX, |cpus| length.mul_f64(cpus.into()));
        let cpu_time = self.tree.cpu_time().saturating_sub(cpu_time_before).min(possible);
        self.series.push(Span { length, cpu_time, peak_need });

        if let Gauge::Cgroup(cgroup) = &mut self.gauge {
            cgroup.follow_limit();
        }
    }

    pub(crate) fn add_reaped(&mut self, reaped: Reaped) {
        self.tree.add_reaped(reaped);
    }

    /// Call it once the command has been reaped.
    pub(crate) fn finish(mut self, outsiders: Vec<Pid>) -> Measurement {
        self.sample(outsiders);
        self.close_span(Instant::now());
        let measured = self.so_far();
        if measured.memory.peak_basis == PeakBasis::LargestProcess {
            warn("/proc lists no children here, so only the largest process was measured");
        }
        measured
    }

    pub(crate) fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// Cheap, and near enough to the peak to tell when that has grown.
    pub(crate) fn highest_sample(&self) -> Bytes {
        self.highest_sample
    }

    pub(crate) fn so_far(&self) -> Measurement {
        let memory = self.memory();
        let allowance = self.surroundings.allowance();
        let (method, mut oom_kills) = match &self.gauge {
            Gauge::Cgroup(cgroup) => (cgroup.method(), cgroup.oom_kills()),
            Gauge::Proc(_) => (Method::Proc, self.surroundings.oom_kills()),
        };
        // v1 counts a kill only in the victim's own cgroup, which may be one that the task made.
        if allowance.limit_memory.is_some_and(|limit| memory.peak >= Some(limit.scaled(0.9))) {
            oom_kills =
                oom_kills.max(self.surroundings.machine_oom_kills().map(|kills| kills.min(1)));
        }
        let elapsed = self.age();
        Measurement {
            duration: elapsed.into(),
            method,
            memory,
            cpu: CpuUse {
                mean: Some(MilliCpu::rate(self.tree.cpu_time(), elapsed)),
                levels: self.series.levels(),
                throttled: self.surroundings.throttled(),
                waited: self.tree.time_waited().map(Millis::from),
            },
            allowance,
            timeline: self.series.timeline(memory.peak.unwrap_or_default()),
            oom_kills,
            had_children: self.tree.had_children(),
        }
    }

    fn memory(&self) -> MemoryUse {
        let largest_process = self.tree.largest_need();
        let mut memory = MemoryUse { peak_basis: PeakBasis::Need, ..self.tree.peaks() };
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
        };
        MemoryUse { peak: Some(peak.need), peak_may_be_missed: peak.may_be_missed, ..memory }
    }
}

/// By more than the error of a good measurement.
fn clearly_exceeds(size: Bytes, measured: Bytes) -> bool {
    size > measured.scaled(1.05) + Bytes::mib(4)
}

fn pages(count: u64) -> Bytes {
    let page_size = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096);
    Bytes(count.saturating_mul(page_size.unsigned_abs()))
}
