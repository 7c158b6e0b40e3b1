//! Measures a task's scratch space as the growth of its file systems, so that no folder is walked.

mod ledger;

use std::time::{Duration, Instant};

use nix::unistd::Pid;
use snugfit_proto::{Bytes, DiskUse};

use self::ledger::{Ledger, Reading};
use super::{readings::add_known, tree::ProcessTree};
use crate::kernel::{
    Kernel,
    file_systems::{FileSystem, Space},
    process_files::IoCounters,
};

/// A smaller change of the used space is not worth reading every process's counters.
const NOTABLE_CHANGE: Bytes = Bytes::mib(2);
/// Throughput is averaged over this time, because the page cache absorbs a shorter burst.
const THROUGHPUT_WINDOW: Duration = Duration::from_secs(30);
/// The counters of a task that runs are read at least this often.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(5);
/// While a task's files grow, it is sampled before they gain this much and this share of their peak.
const LARGEST_STEP: (Bytes, f64) = (Bytes::mib(8), 0.025);
/// A file system with less free space than this refuses writes, or is about to.
const NO_SPACE: Bytes = Bytes::mib(1);

/// The relation between the processes that a sampler follows and the agent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// The task is the agent's child, so the agent inherits the counters of its processes.
    Child,
    /// The task was found while it was running.
    Found,
    /// The processes are the workers of a node, and everything on its disks counts as theirs.
    Node,
}

struct Watched {
    file_system: FileSystem,
    first: Space,
    latest: Space,
    /// The lowest free space at any sample at which the file system had grown.
    least_free: Option<Bytes>,
    /// The most that it has grown between two samples.
    largest_step: Bytes,
}

pub(crate) struct DiskSampler {
    kernel: Kernel,
    owner: Owner,
    file_systems: Vec<Watched>,
    ledger: Ledger,
    /// The counters that are older than the task.
    io_before: IoCounters,
    io: Option<IoCounters>,
    machine_written_before: Option<Bytes>,
    polled: Instant,
    /// The time and the used space of the last reading of the counters.
    counted: Option<(Instant, Bytes)>,
    /// The time and the counters at the start of the present window.
    window: (Instant, IoCounters),
    highest_rate: Bytes,
    max_interval: Option<Duration>,
}

impl DiskSampler {
    /// Starts to watch the file systems for a child, before that child can write anything.
    pub(crate) fn for_child(kernel: &Kernel) -> Self {
        Self::new(kernel, Pid::this(), Owner::Child)
    }

    /// Starts to watch the file systems that `member` can write to.
    pub(super) fn new(kernel: &Kernel, member: Pid, owner: Owner) -> Self {
        let watch = |file_system: FileSystem| {
            let space = file_system.space()?;
            Some(Watched {
                file_system,
                first: space,
                latest: space,
                least_free: None,
                largest_step: Bytes(0),
            })
        };
        let now = Instant::now();
        let io_before = (owner == Owner::Child).then(|| kernel.reaped_children_io());
        Self {
            kernel: kernel.clone(),
            owner,
            file_systems: kernel
                .file_systems_of(member)
                .into_iter()
                .filter_map(watch)
                .collect(),
            ledger: Ledger::default(),
            io_before: io_before.flatten().unwrap_or_default(),
            io: None,
            machine_written_before: kernel.machine_written(),
            polled: now,
            counted: None,
            window: (now, IoCounters::default()),
            highest_rate: Bytes(0),
            max_interval: None,
        }
    }

    fn used(&self) -> Bytes {
        self.file_systems.iter().map(|it| it.latest.used).sum()
    }

    /// Reads how full the file systems are. Returns whether the processes' counters are worth reading.
    pub(super) fn poll(&mut self) -> bool {
        for watched in &mut self.file_systems {
            let Some(space) = watched.file_system.space() else {
                continue;
            };
            let step = space.used - watched.latest.used;
            if space.used > watched.first.used {
                watched.least_free = Some(
                    watched
                        .least_free
                        .map_or(space.free, |least| least.min(space.free)),
                );
            }
            watched.largest_step = watched.largest_step.max(step);
            watched.latest = space;
        }
        self.max_interval = None;
        let used = self.used();
        self.counted.is_none_or(|(time, before)| {
            used.0.abs_diff(before.0) >= NOTABLE_CHANGE.0 || time.elapsed() >= LONGEST_PAUSE
        })
    }

    /// Reads the processes' counters, and works out how much of the growth is the task's.
    pub(super) fn count(&mut self, tree: &ProcessTree) {
        let now = Instant::now();
        let members = Vec::from_iter(
            tree.members()
                .iter()
                .filter_map(|it| self.kernel.process(it.pid).io()),
        );
        // The last writes of a task that was found cannot be counted once its processes have gone.
        let is_counted =
            self.owner == Owner::Child || self.owner == Owner::Found && !members.is_empty();
        let mut total = members
            .into_iter()
            .fold(IoCounters::default(), |sum, io| sum + io);
        if self.owner == Owner::Child {
            total = total + self.kernel.reaped_children_io().unwrap_or_default();
        } else if self.owner == Owner::Node && self.io.is_none() {
            self.io_before = total;
        }
        let io = (total - self.io_before).at_least(self.io.unwrap_or_default());
        if self.owner == Owner::Found && self.io.is_none() {
            self.ledger = Ledger::after_writing(io.written_to_disk);
            self.window.1 = io;
        }
        self.io = Some(io);

        let (peak_before, used) = (self.ledger.peak(), self.used());
        let used_first: Bytes = self.file_systems.iter().map(|it| it.first.used).sum();
        let machine_written = self
            .kernel
            .machine_written()
            .zip(self.machine_written_before);
        self.ledger.add(Reading {
            growth: used - used_first,
            shrinkage: used_first - used,
            written: io.written_to_disk,
            written_by_all: machine_written
                .filter(|_| is_counted)
                .map(|(now, before)| now - before),
        });
        let gained = self.ledger.peak() - peak_before;
        if gained >= NOTABLE_CHANGE {
            let step = LARGEST_STEP
                .0
                .max(self.ledger.peak().scaled(LARGEST_STEP.1));
            // The task may have been idle for most of the last interval, so that counts as short.
            let taken = now.duration_since(self.polled).min(SHORTEST_INTERVAL * 10);
            self.max_interval = Some(
                taken
                    .mul_f64(step.0 as f64 / gained.0 as f64)
                    .max(SHORTEST_INTERVAL),
            );
        }
        (self.polled, self.counted) = (now, Some((now, used)));
        self.record_throughput(now, io);
    }

    fn record_throughput(&mut self, now: Instant, io: IoCounters) {
        let (length, moved) = (now.duration_since(self.window.0), io - self.window.1);
        let most = moved.read_from_disk.max(moved.written_to_disk);
        self.highest_rate = self
            .highest_rate
            .max(most.scaled(1.0 / length.max(THROUGHPUT_WINDOW).as_secs_f64()));
        if length >= THROUGHPUT_WINDOW {
            self.window = (now, io);
        }
    }

    /// Returns the longest time until the next sample, while the task's files are growing fast.
    pub(super) fn max_interval(&self) -> Option<Duration> {
        self.max_interval
    }

    pub(super) fn readings(&self) -> DiskReadings {
        let (Some(root), Some(io)) = (self.file_systems.first(), self.io) else {
            return DiskReadings::default();
        };
        let size_if = |is_full: &dyn Fn(&Watched, Bytes) -> bool| {
            let full = self
                .file_systems
                .iter()
                .filter(|it| it.least_free.is_some_and(|free| is_full(it, free)));
            full.map(|it| it.first.total).max()
        };
        // A disk that was full all along, and on which the task kept nothing, is not the task's.
        let has_grown = |it: &Watched| it.largest_step > Bytes(0) && self.ledger.peak() > Bytes(0);
        let (at_least, at_most) = self.ledger.bounds();
        DiskReadings {
            usage: DiskUse {
                peak: Some(self.ledger.peak()),
                at_least,
                at_most,
                read: Some(io.read_from_disk),
                written: Some(io.written_to_disk),
                per_second: Some(self.highest_rate),
                used_before: Some(root.first.used),
                filled: size_if(&|it, free| free < NO_SPACE && has_grown(it)),
            },
            nearly_filled: size_if(&|it, free| {
                free <= it.largest_step.min(LARGEST_STEP.0 * 8) && has_grown(it)
            }),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct DiskReadings {
    usage: DiskUse,
    /// The size of a file system that one more step of growth would have filled.
    nearly_filled: Option<Bytes>,
}

impl DiskReadings {
    /// Combines the readings of two parts of a task. A later part finds the files of an earlier one
    /// still there, so their peaks are added up.
    pub(super) fn join(self, other: Self) -> Self {
        let (a, b) = (self.usage, other.usage);
        let bound = |of: fn(DiskUse) -> Option<Bytes>| {
            of(a)
                .or(of(b))
                .and(add_known(of(a).or(a.peak), of(b).or(b.peak)))
        };
        Self {
            usage: DiskUse {
                peak: add_known(a.peak, b.peak),
                at_least: bound(|it| it.at_least),
                at_most: bound(|it| it.at_most),
                read: add_known(a.read, b.read),
                written: add_known(a.written, b.written),
                per_second: a.per_second.max(b.per_second),
                used_before: a.used_before.max(b.used_before),
                filled: a.filled.max(b.filled),
            },
            nearly_filled: self.nearly_filled.max(other.nearly_filled),
        }
    }

    /// A program that finds its disk full often deletes its files and fails before the next sample.
    pub(super) fn into_use(self, has_failed: bool) -> DiskUse {
        DiskUse {
            filled: self
                .usage
                .filled
                .or(self.nearly_filled.filter(|_| has_failed)),
            ..self.usage
        }
    }
}
