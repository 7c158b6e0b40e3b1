//! Samples a running task. `docs/explanation/measuring.md` explains the method.
//!
//! A [`Probe`] reads one set of processes through a sampler for each resource, `memory`, `cpu` and `disk`.
//! A [`Recorder`] keeps the samples of a task's probes, and turns them into a profile.
//!
//! A task's *need* is the memory that the kernel cannot reclaim from it, so it leaves out the page
//! cache. A task may need more than that in order to run well, which `cache` and `heap` measure.

mod cache;
mod cpu;
mod disk;
mod gpu;
mod heap;
mod kills;
mod limits;
mod memory;
mod outcome;
mod probe;
mod rate_limit;
mod readings;
mod recorder;
mod series;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use self::{
    disk::DiskSampler,
    gpu::{GpuMonitor, GpuRecorder},
    limits::InheritedLimits,
    memory::{CgroupSampler, SharedStore},
    outcome::Ending,
    probe::{Probe, ProcessUse},
    readings::Readings,
    recorder::{Measurement, Recorder, sample_interval, timestamp_now},
    tree::Roots,
};
