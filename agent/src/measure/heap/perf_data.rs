//! Parses the counters that a HotSpot JVM keeps in the file `/tmp/hsperfdata_USER/PID`.
//!
//! The task can write anything to that file, so every offset and size in it is checked.

use std::{fs::File, os::unix::fs::FileExt};

use snugfit_proto::Bytes;

use crate::kernel::file::decode;

const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];
const LITTLE_ENDIAN: u8 = 1;
const MAJOR_VERSION: u8 = 2;
const FIRST_ENTRY_OFFSET: usize = 24;
const ENTRY_HEADER_LENGTH: usize = 20;
/// The file holds 32 or 64 KiB by default, and nothing beyond this length is read.
const MAX_FILE_LENGTH: usize = 64 << 10;
/// No heap is larger than this, so a larger size is damage.
const MAX_SIZE: u64 = 1 << 46;

/// The counters of one garbage collector. Times are in the JVM's ticks since it started.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Collector {
    pub(super) count: u64,
    pub(super) last_start: u64,
    pub(super) last_end: u64,
}

/// A JVM's counters at one moment. The JVM leaves out those that do not apply to its collector.
#[derive(Clone, Debug, Default)]
pub(super) struct PerfData {
    max_young: Bytes,
    pub(super) max_old: Bytes,
    /// Whether the collector is Serial or Parallel, which divide the heap between the generations.
    has_separate_generations: bool,
    /// The data that has been allocated since the last collection.
    pub(super) eden: Bytes,
    pub(super) survivors: Bytes,
    pub(super) old: Bytes,
    pub(super) young_collector: Collector,
    pub(super) full_collector: Collector,
    /// The number of pauses of a concurrent collector.
    concurrent_pauses: u64,
    /// The JVM's reason for its last collection, such as `Allocation Failure`.
    pub(super) last_cause: String,
    pub(super) ticks: Option<u64>,
    pub(super) ticks_per_second: u64,
    /// The JVM's options. They may hold secrets, so they must never be stored.
    pub(super) options: String,
}

impl PerfData {
    pub(super) fn read(file: &File) -> Option<Self> {
        let mut buffer = vec![0; MAX_FILE_LENGTH];
        let length = file.read_at(&mut buffer, 0).ok()?;
        Self::parse(&buffer[..length])
    }

    /// Returns the counters, or `None` if the file is damaged or the JVM has no heap yet.
    pub(super) fn parse(file: &[u8]) -> Option<Self> {
        if *file.first_chunk()? != MAGIC || file.get(4..6)? != [LITTLE_ENDIAN, MAJOR_VERSION] {
            return None;
        }
        let mut data = Self::default();
        let mut rest = file.get(offset_at(file, FIRST_ENTRY_OFFSET)?..)?;
        for _ in 0..offset_at(file, FIRST_ENTRY_OFFSET + 4)? {
            let (entry, later) = rest.split_at_checked(offset_at(rest, 0)?)?;
            if entry.len() < ENTRY_HEADER_LENGTH {
                return None;
            }
            let name = until_nul(entry.get(offset_at(entry, 4)?..)?);
            data.set(name, entry.get(offset_at(entry, 16)?..)?)?;
            rest = later;
        }
        (data.max_old > Bytes(0)).then_some(data)
    }

    fn set(&mut self, name: &[u8], value: &[u8]) -> Option<()> {
        let number = || u64::try_from(i64::from_le_bytes(*value.first_chunk()?)).ok();
        let size = || number().filter(|&size| size <= MAX_SIZE).map(Bytes);
        match name {
            b"sun.gc.generation.0.maxCapacity" => self.max_young = size()?,
            b"sun.gc.generation.1.maxCapacity" => self.max_old = size()?,
            b"sun.gc.generation.0.space.0.used" => self.eden = size()?,
            b"sun.gc.generation.0.space.1.used" | b"sun.gc.generation.0.space.2.used" => {
                self.survivors = self.survivors + size()?;
            }
            b"sun.gc.generation.1.space.0.used" => self.old = size()?,
            b"sun.gc.collector.0.invocations" => self.young_collector.count = number()?,
            b"sun.gc.collector.0.lastEntryTime" => self.young_collector.last_start = number()?,
            b"sun.gc.collector.1.invocations" => self.full_collector.count = number()?,
            b"sun.gc.collector.1.lastExitTime" => self.full_collector.last_end = number()?,
            b"sun.gc.collector.2.invocations" => self.concurrent_pauses = number()?,
            b"sun.gc.policy.name" => self.has_separate_generations = value.contains(&b':'),
            b"sun.gc.lastCause" => self.last_cause = decode(until_nul(value)),
            b"sun.os.hrt.ticks" => self.ticks = number(),
            b"sun.os.hrt.frequency" => self.ticks_per_second = number()?,
            b"java.rt.vmArgs" => self.options = decode(until_nul(value)),
            _ => {}
        }
        Some(())
    }

    /// Returns whether the old generation may take the whole heap, as it may under G1. Such a
    /// collector gives the whole heap as the maximum of each generation that it has.
    pub(super) fn can_old_take_whole_heap(&self) -> bool {
        // G1 pads each generation's figure by a different number of bytes.
        let are_alike = Bytes(self.max_young.0.abs_diff(self.max_old.0)) < Bytes::mib(1);
        (are_alike && !self.has_separate_generations) || self.max_young == Bytes(0)
    }

    pub(super) fn max_heap(&self) -> Bytes {
        if self.can_old_take_whole_heap() {
            // Without the padding, one setting gives the same figure under every collector.
            self.max_old.floored_to_mib()
        } else {
            self.max_young + self.max_old
        }
    }

    pub(super) fn collections(&self) -> u64 {
        self.young_collector
            .count
            .saturating_add(self.full_collector.count)
            .saturating_add(self.concurrent_pauses)
    }
}

fn offset_at(bytes: &[u8], position: usize) -> Option<usize> {
    usize::try_from(i32::from_le_bytes(*bytes.get(position..)?.first_chunk()?)).ok()
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
