//! AWS Batch: job definitions and submissions, with the compute environments that they run in.
//!
//! Each container of a job is one unit. It passes through these stages:
//!
//! 1. `inventory` reads the jobs, queues, environments and reservations of all the given files.
//! 2. `effective` combines a container with the definition or the submissions that go with it.
//! 3. `unit` resolves the container, through `on_fargate` or `on_ec2`, to find its machines.
//! 4. `resolved` turns a change into edits of the container and of its environment.

mod admission;
mod amounts;
mod capacity;
mod check;
mod container;
mod disk;
mod ecs;
mod effective;
mod eks;
mod environment;
mod impact;
mod instances;
mod inventory;
mod job;
mod memory_floor;
mod on_ec2;
mod on_fargate;
mod parameter;
mod queue;
mod reservation;
mod resolved;
mod selector;
mod source;
mod terraform;
mod time_limit;
mod unit;

use std::rc::Rc;

use self::{inventory::Inventory, source::Format};
use super::{
    File, MachineLister, PlacementOptions, Platform,
    interface::{Markers, Units},
};
use crate::document::{Node, Problem};

/// The first key lacks its initial, so that it also matches CloudFormation's `ContainerProperties`.
const MARKERS: Markers = Markers::for_data(
    "AWS Batch",
    &[
        "ontainerProperties",
        "jobDefinition",
        "computeResources",
        "computeEnvironmentOrder",
    ],
);

pub(super) struct AwsBatch;

impl Platform for AwsBatch {
    fn name(&self) -> &'static str {
        job::PLATFORM_NAME
    }

    fn claims(&self, root: &Node) -> bool {
        Format::detect(root).is_some()
    }

    fn markers(&self) -> Option<&'static Markers> {
        Some(&MARKERS)
    }

    fn parse(&self, files: &[&File], options: &PlacementOptions) -> Vec<Result<Units, Problem>> {
        // A file's units depend on the other files, so every file is read before any unit is made.
        let mut inventory = Inventory::default();
        let outcomes: Vec<_> = files.iter().map(|file| inventory.add_file(file)).collect();
        let inventory = Rc::new(inventory);
        files
            .iter()
            .zip(outcomes)
            .map(|(file, outcome)| {
                outcome?;
                inventory.validate_environment_option(options)?;
                Ok(unit::units_in_file(&inventory, file.id))
            })
            .collect()
    }

    fn machine_lister(&self) -> Option<MachineLister> {
        Some(instances::machine_list)
    }
}
