//! The engine decides what a batch task should request.
//!
//! Advice takes three steps:
//!
//! 1. [`sizing`] turns the recorded runs of a workload into an estimate for each resource.
//! 2. [`advice::decide`] compares one estimate with the present request. It is the only rule for
//!    raising or lowering a request.
//! 3. [`advice::advise`] makes that decision for every resource of a job, and fits the result onto
//!    a machine or into a scheduler's slots with the help of [`placement`].
//!
//! [`evaluate`] scores that advice on past runs.
//!
//! The engine is pure. It reads no file, environment variable or clock, and it knows no platform
//! by name. The crate is internal to snugfit: its items are public only so that the recommender can
//! use them, and they may change in any release.

pub mod advice;
pub mod catalog;
pub mod evaluate;
pub mod finding;
pub mod gpu;
pub mod placement;
pub mod request;
pub mod resource;
pub mod sizing;
#[cfg(test)]
mod test_support;
pub mod wording;
