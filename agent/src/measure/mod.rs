//! Sampling a running task. `docs/measuring.md` explains the method.

mod cgroup;
pub(crate) mod kernel_file;
mod meter;
mod probe;
mod recorder;
mod series;
mod surroundings;
mod tree;

use nix::unistd::{SysconfVar, sysconf};
use snugfit_proto::Bytes;

pub(crate) use self::{
    cgroup::{Cgroup, Location, Version},
    meter::Meter,
    probe::{Probe, Readings},
    recorder::{Measurement, Recorder, next_tick},
    surroundings::{Surroundings, machine},
    tree::{Reaped, Roots, own_children},
};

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

struct MemoryPeak {
    need: Bytes,
    may_be_missed: bool,
}

/// By more than the error of a good measurement.
fn clearly_exceeds(size: Bytes, measured: Bytes) -> bool {
    size > measured.scaled(1.05) + Bytes::mib(4)
}

fn pages(count: u64) -> Bytes {
    let page_size = sysconf(SysconfVar::PAGE_SIZE)
        .ok()
        .flatten()
        .unwrap_or(4096);
    Bytes(count.saturating_mul(page_size.unsigned_abs()))
}
