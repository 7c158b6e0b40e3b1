//! Measures the mapped files that a task keeps using, without those that it only streams through.
//!
//! A mapping counts in full unless its history proves that it was streamed: its pages came from
//! disk, in large blocks, at a steady rate, until the process unmapped it or exited.

use std::{collections::HashMap, mem, time::Duration};

use nix::unistd::Pid;
use snugfit_proto::Bytes;

use crate::{
    kernel::{Kernel, process_files::FileId},
    measure::tree::{Member, ProcessTree},
};

/// A process with fewer resident file pages than this is taken to map only its program.
const SIZEABLE: Bytes = Bytes::mib(16);
/// A point is added to a history when the resident size has grown by this factor.
const POINT_GROWTH: f64 = 1.01;
/// A history with fewer points than this proves nothing.
const MIN_POINTS: usize = 8;
/// A stream keeps growing for at least this share of its CPU time.
const MIN_GROWING_SHARE: f64 = 0.92;
/// A stream takes at least this share of its CPU time to reach half of its size. Random look-ups
/// get there sooner, because they find fewer and fewer new pages.
const MIN_SHARE_FOR_FIRST_HALF: f64 = 0.35;
/// A stream is read ahead, so it brings in at least this much for each major fault.
const MIN_SIZE_PER_MAJOR_FAULT: Bytes = Bytes::mib(4);

#[derive(Clone, Copy)]
struct Point {
    cpu_time: Duration,
    resident: Bytes,
    major_faults: u64,
}

impl Point {
    fn from_member(member: &Member) -> Self {
        Self {
            cpu_time: member.cpu_time(),
            resident: member.memory.mapped_files,
            major_faults: member.activity.major_faults,
        }
    }
}

/// The resident file pages of one process, from when they became sizeable until they are unmapped.
struct History {
    first: Point,
    /// The later points at which the size had grown.
    growth: Vec<Point>,
    latest: Point,
    peak: Bytes,
    /// The largest mapped file, and the length of its mappings.
    largest_file: Option<(FileId, Bytes)>,
    /// The length of the mappings of all other files.
    other_files: Bytes,
    resident_at_examination: Bytes,
    read_from_disk_at_first: Option<Bytes>,
    /// Whether the growth came from disk. Only then does a lack of major faults show read-ahead.
    came_from_disk: bool,
}

impl History {
    fn new(kernel: &Kernel, member: &Member) -> Self {
        let first = Point::from_member(member);
        let io = kernel.process(member.pid).io();
        let mut history = Self {
            first,
            growth: Vec::new(),
            latest: first,
            peak: first.resident,
            largest_file: None,
            other_files: Bytes(0),
            resident_at_examination: first.resident,
            read_from_disk_at_first: io.map(|io| io.read_from_disk),
            came_from_disk: false,
        };
        history.examine_maps(kernel, member.pid);
        history
    }

    fn add(&mut self, kernel: &Kernel, member: &Member) {
        let point = Point::from_member(member);
        self.latest = point;
        self.peak = self.peak.max(point.resident);
        let previous = self.growth.last().unwrap_or(&self.first);
        if point.resident >= previous.resident.scaled(POINT_GROWTH) {
            self.growth.push(point);
        }
        if point.resident >= self.resident_at_examination * 2 {
            self.resident_at_examination = point.resident;
            self.examine_maps(kernel, member.pid);
            if let Some(io) = kernel.process(member.pid).io()
                && let Some(before) = self.read_from_disk_at_first
            {
                let grown = point.resident - self.first.resident;
                self.came_from_disk = io.read_from_disk - before >= grown.scaled(0.75);
            }
        }
    }

    fn examine_maps(&mut self, kernel: &Kernel, pid: Pid) {
        let files = kernel.process(pid).mapped_files();
        if let Some((&id, largest)) = files.iter().max_by_key(|(_, file)| file.length) {
            let total: Bytes = files.values().map(|file| file.length).sum();
            self.largest_file = Some((id, largest.length));
            self.other_files = total - largest.length;
        }
    }

    /// Returns whether the largest file was streamed. The history must have ended.
    fn was_streamed(&self) -> bool {
        let Some(last_growth) = self.growth.last() else {
            return false;
        };
        let since_first = |point: &Point| point.cpu_time.saturating_sub(self.first.cpu_time);
        let lifetime = since_first(&self.latest);
        let grown = self.peak - self.first.resident;
        let half = self.first.resident + grown.scaled(0.5);
        let at_half = self.growth.iter().find(|point| point.resident >= half);
        let major_faults = self
            .latest
            .major_faults
            .saturating_sub(self.first.major_faults);
        self.came_from_disk
            && self.largest_file.is_some()
            && self.growth.len() >= MIN_POINTS
            && since_first(last_growth) >= lifetime.mul_f64(MIN_GROWING_SHARE)
            && at_half.map(since_first).unwrap_or_default()
                >= lifetime.mul_f64(MIN_SHARE_FOR_FIRST_HALF)
            && major_faults <= grown.0 / MIN_SIZE_PER_MAJOR_FAULT.0
    }
}

/// The resident sizes of processes that ran together, by the largest file that each one maps.
/// Processes that map the same file share its pages, so only the largest of them counts.
type SizeByFile = HashMap<Option<FileId>, Bytes>;

#[derive(Default)]
pub(super) struct MappingTracker {
    running: HashMap<Pid, History>,
    /// The histories that have ended while others that overlapped them are still running.
    overlapping: SizeByFile,
    /// The most histories that have run at one time since there were last none.
    most_running: usize,
    peak_kept: Bytes,
    streamed: Bytes,
    largest_mapping: Bytes,
}

impl MappingTracker {
    pub(super) fn sample(&mut self, tree: &ProcessTree) {
        let mut ended = mem::take(&mut self.running);
        for member in tree.members() {
            let resident = member.memory.mapped_files;
            if let Some(mut history) = ended.remove(&member.pid) {
                history.add(tree.kernel(), member);
                let is_unmapped = resident * 2 < history.peak;
                if is_unmapped {
                    ended.insert(member.pid, history);
                } else {
                    self.running.insert(member.pid, history);
                }
            } else if resident >= SIZEABLE {
                self.running
                    .insert(member.pid, History::new(tree.kernel(), member));
            } else {
                self.peak_kept = self.peak_kept.max(resident);
            }
        }
        self.most_running = self.most_running.max(self.running.len());
        for history in ended.values() {
            self.finish(history);
        }
        if self.running.is_empty() && !ended.is_empty() {
            self.peak_kept = self.kept();
            self.overlapping.clear();
            self.most_running = 0;
        }
    }

    fn finish(&mut self, history: &History) {
        let mut kept = history.peak;
        if history.was_streamed() {
            kept = kept.min(history.other_files);
            self.streamed = self.streamed + (history.peak - kept);
        }
        self.largest_mapping = self.largest_mapping.max(mapped_length(history));
        raise(&mut self.overlapping, history, kept);
        // No more files can have been in use together than there were processes to map them.
        if self.overlapping.len() > self.most_running
            && let Some((&smallest, _)) = self.overlapping.iter().min_by_key(|&(_, size)| size)
        {
            self.overlapping.remove(&smallest);
        }
    }

    /// Returns the most mapped file data that the task is taken to have needed at one time. A
    /// mapping that still exists counts in full, because it may yet be used again.
    pub(super) fn kept(&self) -> Bytes {
        let mut sizes = self.overlapping.clone();
        for history in self.running.values() {
            raise(&mut sizes, history, history.peak);
        }
        self.peak_kept.max(sizes.into_values().sum())
    }

    pub(super) fn streamed(&self) -> Bytes {
        self.streamed
    }

    /// Returns the most file data that one process has had mapped, whether or not it was resident.
    pub(super) fn largest_mapping(&self) -> Bytes {
        let running = self.running.values().map(mapped_length);
        running.fold(self.largest_mapping, Bytes::max)
    }
}

fn mapped_length(history: &History) -> Bytes {
    match history.largest_file {
        Some((_, length)) => length + history.other_files,
        None => history.peak,
    }
}

fn raise(sizes: &mut SizeByFile, history: &History, size: Bytes) {
    let known = sizes
        .entry(history.largest_file.map(|(id, _)| id))
        .or_default();
    *known = size.max(*known);
}
