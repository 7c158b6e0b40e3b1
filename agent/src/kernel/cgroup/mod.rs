//! Finds, reads, watches and creates cgroups, in the same terms for cgroup v1 and v2.

mod cache_stat;
mod cpu;
mod error;
mod location;
mod members;
mod memory;
mod memory_stat;
mod monitor;
mod oom;
mod owned;

pub(crate) use self::{
    cache_stat::CacheStat,
    cpu::{CpuCounter, CpuQuota},
    error::CgroupError,
    location::{Location, Membership, Version},
    members::{holds_only_agent, member_pids},
    memory::{MemoryCounters, MemoryReading, Ownership, memory_limit},
    monitor::CgroupMonitor,
    oom::OomCounter,
    owned::OwnedCgroup,
};
