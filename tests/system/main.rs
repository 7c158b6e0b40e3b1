//! These tests use real kernels, cgroups, disks and Docker. `CONTRIBUTING.md` lists what they
//! need. They are marked `ignore` to stay out of `cargo test`. When they are run, a missing
//! prerequisite fails them.
#![allow(clippy::unwrap_used)]

mod accuracy;
mod browser;
mod clusters;
mod confirm;
mod container;
mod deploy;
mod disks;
mod failing_io;
mod install;
mod job;
mod limits;
mod other_language;
mod ownership;
mod postgres;
mod prometheus;
mod qsub_agreement;
mod ray;
mod recording;
mod sbatch_agreement;
mod scratch;
mod slowdown;
#[path = "../support/mod.rs"]
mod support;
mod systemd;
mod terraform;
mod tutorials;
mod under_advice;
mod validators;
mod watching;
mod workflow_engines;
mod working_set;
