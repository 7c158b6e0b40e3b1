//! This module describes Compute Engine VMs, which both GCP Batch jobs and Ray clusters ask for.
//!
//! A [`Vm`] is parsed from a file and needs no catalog. A [`MachineSelector`] adds the prices, and
//! finds the machine types that the VM could have.

mod gpu_edits;
mod hardware;
mod machine_selector;
mod obstacle;
mod parse;
mod vm;

pub(super) use self::{
    gpu_edits::GpuTargets,
    machine_selector::MachineSelector,
    obstacle::Obstacle,
    vm::{FixedTypeReason, ReservationAffinity, Vm},
};
