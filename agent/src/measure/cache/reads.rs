//! Adds up what a task's processes read and write, and works out how much of it came from files.
//!
//! The kernel counts reads from files, pipes, sockets and devices together. The descriptors that a
//! process has open show which of those it can have been reading.

use std::{
    collections::{HashMap, HashSet},
    mem,
    time::Duration,
};

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use crate::{
    kernel::{
        Kernel,
        process_files::{FileId, IoCounters},
    },
    measure::tree::ProcessTree,
};

const AGENT_NAME: &str = "snugfit-agent";
/// A process's descriptors are first examined when it has read this much.
const FIRST_EXAMINATION: Bytes = Bytes::mib(2);
/// A process's descriptors are examined again when its reads have grown by this factor.
const EXAMINATION_GROWTH: f64 = 1.125;
/// No more than this many files are remembered, which bounds the agent's memory.
const MAX_FILES: usize = 4096;

/// What a process was reading when its descriptors were last examined.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Source {
    /// The process has not been examined, or had no input open.
    #[default]
    Unknown,
    Files,
    /// The process had only pipes, sockets, devices or files in tmpfs open.
    Uncached,
    Mixed,
}

#[derive(Clone, Copy)]
struct Reader {
    parent: Pid,
    counters: IoCounters,
    /// The process's CPU time when `counters` was read.
    cpu_time: Option<Duration>,
    /// A total that grows whenever the process reaps a child.
    reaped_faulted: Bytes,
    source: Source,
    /// Whether the last examination suggests that the process reads files which are never seen.
    has_unseen_files: bool,
    read_at_examination: Option<Bytes>,
}

impl Reader {
    fn new(parent: Pid, counters: IoCounters) -> Self {
        Self {
            parent,
            counters,
            cpu_time: None,
            reaped_faulted: Bytes(0),
            source: Source::Unknown,
            has_unseen_files: true,
            read_at_examination: None,
        }
    }
}

/// The reads and writes of a whole task.
#[derive(Clone, Copy, Default)]
pub(super) struct ReadTotals {
    pub(super) io: IoCounters,
    from_files: Bytes,
    uncached: Bytes,
    /// The reads that may have come from files other than those in `seen_files`.
    pub(super) from_unseen_files: Bytes,
    /// The total size of the files that were seen open for reading.
    pub(super) seen_files: Bytes,
}

impl ReadTotals {
    /// Returns the bytes that were read from files. Where a read's source is in doubt, it is taken
    /// to be a pipe only as far as the task wrote to something other than a disk.
    pub(super) fn file_reads(&self) -> Bytes {
        let in_doubt = self.io.read - self.from_files - self.uncached;
        let piped = self.io.written - self.io.written_to_disk - self.uncached;
        self.from_files + (in_doubt - piped)
    }

    fn add(&mut self, growth: IoCounters, reader: &Reader) {
        self.io = self.io + growth;
        match reader.source {
            Source::Files => self.from_files = self.from_files + growth.read,
            Source::Uncached => self.uncached = self.uncached + growth.read,
            Source::Unknown | Source::Mixed => {}
        }
        if reader.has_unseen_files && reader.source != Source::Uncached {
            self.from_unseen_files = self.from_unseen_files + growth.read;
        }
    }
}

pub(super) struct ReadTracker {
    /// The task's processes. If the agent reaps some of them, it is listed too, with only the
    /// counters that it has taken over from them.
    readers: HashMap<Pid, Reader>,
    /// Whether the agent has reaped a child since the previous sample.
    has_agent_reaped: bool,
    file_sizes: HashMap<FileId, Bytes>,
    /// The totals, or `None` if no counters could be read so far.
    totals: Option<ReadTotals>,
}

impl ReadTracker {
    pub(super) fn new(kernel: &Kernel, is_agent_parent: bool) -> Self {
        let mut readers = HashMap::new();
        if is_agent_parent && let Some(counters) = kernel.reaped_children_io() {
            readers.insert(Pid::this(), Reader::new(Pid::parent(), counters));
        }
        Self {
            readers,
            has_agent_reaped: false,
            file_sizes: HashMap::new(),
            totals: None,
        }
    }

    pub(super) fn totals(&self) -> Option<ReadTotals> {
        self.totals
    }

    pub(super) fn sample(&mut self, tree: &ProcessTree) {
        let kernel = tree.kernel();
        let mut departed = mem::take(&mut self.readers);
        let mut growths = HashMap::new();
        // The descriptors of these processes say nothing about what their children have read.
        let mut reapers = HashSet::from([Pid::this()]);
        for member in tree.members() {
            let blank = Reader::new(member.activity.parent, IoCounters::default());
            let mut reader = departed.remove(&member.pid).unwrap_or(blank);
            reader.parent = member.activity.parent;
            if reader.cpu_time != Some(member.cpu_time())
                && let Some(counters) = kernel.process(member.pid).io()
            {
                growths.insert(member.pid, counters - reader.counters);
                let reaped_faulted = member.activity.reaped_faulted;
                if mem::replace(&mut reader.reaped_faulted, reaped_faulted) < reaped_faulted {
                    reapers.insert(member.pid);
                }
                reader.counters = counters;
                reader.cpu_time = Some(member.cpu_time());
            }
            self.readers.insert(member.pid, reader);
        }
        if let Some(mut agent) = departed.remove(&Pid::this()) {
            if mem::take(&mut self.has_agent_reaped)
                && let Some(counters) = kernel.reaped_children_io()
            {
                growths.insert(Pid::this(), counters - agent.counters);
                agent.counters = counters;
            }
            self.readers.insert(Pid::this(), agent);
        }

        let busiest_children = discount_reaped(&departed, &mut growths);
        for (pid, growth) in growths {
            // What a parent gains from a reaped child is mostly that child's last reads.
            let reader = match busiest_children.get(&pid) {
                // The gain may include reads of files by the parent or by another child, so it is
                // never written off as uncached.
                Some(child) if child.source == Source::Uncached => Reader {
                    source: Source::Mixed,
                    has_unseen_files: false,
                    ..*child
                },
                Some(child) if child.read_at_examination.is_some() => *child,
                _ if reapers.contains(&pid) => Reader::new(pid, growth),
                _ => self.examine_if_due(kernel, pid),
            };
            self.totals.get_or_insert_default().add(growth, &reader);
        }
        if let Some(totals) = &mut self.totals {
            totals.seen_files = self.file_sizes.values().copied().sum();
        }
    }

    /// Makes the next sample read the agent's counters.
    pub(super) fn note_reaped(&mut self) {
        self.has_agent_reaped = true;
    }

    /// Examines a process's descriptors if it has read enough since the last time, and returns what
    /// is known about it.
    fn examine_if_due(&mut self, kernel: &Kernel, pid: Pid) -> Reader {
        let blank = Reader::new(pid, IoCounters::default());
        let reader = self.readers.entry(pid).or_insert(blank);
        let due_at = match reader.read_at_examination {
            Some(read) => read.scaled(EXAMINATION_GROWTH),
            None => FIRST_EXAMINATION,
        };
        if reader.counters.read < due_at {
            return *reader;
        }
        // An agent that runs inside the task reads /proc all the time, and none of that is cache.
        let identity = kernel.process(pid).identity();
        if identity.is_some_and(|process| process.name == AGENT_NAME) {
            reader.source = Source::Uncached;
            reader.read_at_examination = Some(reader.counters.read);
            return *reader;
        }
        let Some(inputs) = kernel.process(pid).open_inputs() else {
            return *reader;
        };
        let mut has_new_file = false;
        for &(id, size) in &inputs.files {
            has_new_file |= !self.file_sizes.contains_key(&id);
            if self.file_sizes.len() < MAX_FILES {
                let known = self.file_sizes.entry(id).or_default();
                *known = size.max(*known);
            }
        }
        reader.source = match (inputs.files.is_empty(), inputs.has_uncached) {
            (true, true) if !inputs.is_incomplete => Source::Uncached,
            (true, _) => Source::Unknown,
            (false, true) => Source::Mixed,
            (false, false) => Source::Files,
        };
        let is_changing_files = has_new_file && reader.read_at_examination.is_some();
        reader.has_unseen_files =
            is_changing_files || inputs.is_incomplete || inputs.files.is_empty();
        reader.read_at_examination = Some(reader.counters.read);
        *reader
    }
}

/// Takes the counters of the `departed` processes out of the growth of the ancestors that reaped
/// them, because they have been counted already. Returns the busiest such child of each ancestor.
fn discount_reaped(
    departed: &HashMap<Pid, Reader>,
    growths: &mut HashMap<Pid, IoCounters>,
) -> HashMap<Pid, Reader> {
    let mut busiest_children: HashMap<Pid, Reader> = HashMap::new();
    for child in departed.values() {
        let mut ancestor = child.parent;
        // The walk is bounded, because reused ids could form a circle.
        for _ in 0..departed.len() {
            match departed.get(&ancestor) {
                Some(reader) => ancestor = reader.parent,
                None => break,
            }
        }
        // An ancestor whose counters grew by less than the child's did not wait for that child.
        let reaper = [ancestor, Pid::this()].into_iter().find(|pid| {
            growths
                .get(pid)
                .is_some_and(|growth| growth.read >= child.counters.read)
        });
        if let Some(reaper) = reaper
            && let Some(growth) = growths.get_mut(&reaper)
        {
            *growth = *growth - child.counters;
            let busiest = busiest_children.entry(reaper).or_insert(*child);
            let were_both_examined =
                child.read_at_examination.is_some() && busiest.read_at_examination.is_some();
            let do_sources_differ = were_both_examined && child.source != busiest.source;
            if child.counters.read > busiest.counters.read {
                *busiest = *child;
            }
            if do_sources_differ {
                busiest.has_unseen_files &= busiest.source != Source::Uncached;
                busiest.source = Source::Mixed;
            }
        }
    }
    busiest_children
}
