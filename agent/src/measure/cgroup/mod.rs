//! Memory from a cgroup that holds the task and nothing else but us.

mod counters;
mod enclosure;
mod location;
mod peak;

use std::{fs, os::fd::BorrowedFd, path::Path, process};

use anyhow::Context;
use snugfit_proto::{Bytes, Method};

pub(crate) use self::location::{Location, Version};
use self::{
    counters::{Counters, Ownership, Reading},
    enclosure::Enclosure,
    peak::PeakTracker,
};
use super::{
    MemoryPeak,
    kernel_file::{read, read_field},
    surroundings::OomCounter,
};

pub(crate) struct Cgroup {
    version: Version,
    counters: Counters,
    peaks: PeakTracker,
    oom: Option<OomCounter>,
    /// Our own heap, if we share the cgroup with the task.
    overhead: Bytes,
    enclosure: Option<Enclosure>,
}

impl Cgroup {
    /// A new cgroup below `own`. Failing that, `own` itself if we are alone in it, as the entry
    /// point of a container is.
    pub(super) fn for_task(own: &Location) -> anyhow::Result<Self> {
        let enclosure = match Enclosure::create(own) {
            Ok(enclosure) => Some(enclosure),
            Err(_) if holds_only_us(&own.folder) => None,
            Err(error) => return Err(error),
        };
        let (folder, ownership, overhead) = match &enclosure {
            Some(enclosure) => (enclosure.path(), Ownership::Created, None),
            None => (
                &*own.folder,
                Ownership::Borrowed,
                read_field("/proc/self/status", "RssAnon"),
            ),
        };
        let unreadable = || format!("{} has no memory counters", folder.display());
        let mut counters =
            Counters::open(own.version, folder, ownership).with_context(unreadable)?;
        let first = counters.read(Bytes(0)).with_context(unreadable)?;
        Ok(Self {
            version: own.version,
            peaks: PeakTracker::new(first, counters.resets_peak()),
            counters,
            oom: OomCounter::of_cgroup(folder),
            // Pages that we touched before we were moved here are charged elsewhere.
            overhead: (Bytes(overhead.unwrap_or_default()) * 1024).min(first.need),
            enclosure,
        })
    }

    /// One that someone else made for the task, which may have begun long ago.
    pub(super) fn watched(at: &Location) -> Option<Self> {
        let counters = Counters::open(at.version, &at.folder, Ownership::Watched)?;
        Some(Self {
            version: at.version,
            peaks: PeakTracker::new(Reading::default(), counters.resets_peak()),
            counters,
            oom: OomCounter::of_cgroup(&at.folder).map(OomCounter::since_creation),
            overhead: Bytes(0),
            enclosure: None,
        })
    }

    /// `None` if a child of ours is in the cgroup from birth.
    pub(crate) fn entrance(&self) -> Option<BorrowedFd<'_>> {
        self.enclosure.as_ref().map(Enclosure::entrance)
    }

    pub(super) fn method(&self) -> Method {
        match self.version {
            Version::V1 => Method::CgroupV1,
            Version::V2 => Method::CgroupV2,
        }
    }

    /// The peak need since the last sample.
    pub(super) fn sample(&mut self, page_tables: Bytes) -> Option<Bytes> {
        Some(self.peaks.add(self.counters.read(page_tables)?) - self.overhead)
    }

    pub(super) fn follow_limit(&mut self) {
        if let Some(enclosure) = &mut self.enclosure {
            enclosure.follow_limit();
        }
    }

    pub(super) fn ceiling(&self) -> Bytes {
        self.peaks.ceiling()
    }

    pub(super) fn is_blind(&self) -> bool {
        self.peaks.is_blind()
    }

    pub(super) fn oom_kills(&self) -> Option<u32> {
        self.oom.as_ref()?.kills()
    }

    pub(super) fn peak_with_cache(&self) -> Option<Bytes> {
        self.peaks.with_cache()
    }

    /// `largest_process` catches a lone spike that cache hid. It can include a file that was
    /// mapped only briefly, so it counts only as far as the counters allow.
    pub(super) fn peak(&self, largest_process: Bytes) -> MemoryPeak {
        let ceiling = self.peaks.ceiling() - self.overhead;
        let need = (self.peaks.shown() - self.overhead).max(largest_process.min(ceiling));
        let possible = ceiling.max(self.peaks.not_cache() - self.overhead);
        MemoryPeak {
            need,
            may_be_missed: super::clearly_exceeds(possible, need),
        }
    }
}

fn holds_only_us(folder: &Path) -> bool {
    let members = read(folder.join("cgroup.procs")).unwrap_or_default();
    let is_leaf = |mut entries: fs::ReadDir| {
        entries.all(|entry| {
            entry
                .and_then(|e| e.file_type())
                .is_ok_and(|kind| !kind.is_dir())
        })
    };
    members.trim() == process::id().to_string() && fs::read_dir(folder).is_ok_and(is_leaf)
}
