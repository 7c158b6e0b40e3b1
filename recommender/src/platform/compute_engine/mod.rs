//! Compute Engine VMs, as GCP Batch and Ray both ask for them.

mod hardware;
mod offer;
mod vm;

pub(super) use self::{
    offer::Offer,
    vm::{Affinity, Vm},
};
