//! The schedulers and services that run tasks.
//!
//! Each platform is one file or folder that implements `definition::Platform`. The file holds the
//! platform's environment variables, how it names a task, what the task requested, and how `watch`
//! recognises the task. To add a platform, write that file, declare it here and add it to
//! `registry::all`.

mod aws_batch;
mod engines;
mod gcp_batch;
mod grid_engine;
mod ray;
mod slurm;

mod cluster;
mod definition;
mod registry;
mod steps;
mod task;
mod variables;
mod worker_node;

pub use self::task::Task;
pub(crate) use self::{
    cluster::RunningJobs,
    definition::{ContainerLabels, ContainerResources, LabelledContainer},
    engines::{EngineFinder, Invocation},
    registry::{JobStart, PlatformFlags, Platforms},
    steps::StepFinder,
    variables::Variables,
    worker_node::{Inquiry, Occupation, WorkerNode},
};
