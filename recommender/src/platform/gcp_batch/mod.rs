//! This module reads and edits Google Cloud Batch jobs, in the form that
//! `gcloud batch jobs submit --config` takes.
//!
//! A job has one task group, which is its only unit. `task_group` parses it from the file,
//! `capacity` finds the machines that it can run on, and `unit` checks and edits it.

mod capacity;
mod check;
pub(super) mod constants;
mod container_limits;
mod context_files;
mod disk;
mod edits;
mod fields;
mod locations;
mod reservation;
mod reservation_matcher;
mod reservation_mismatch;
mod runnables;
mod schedule;
mod status;
mod task_group;
mod task_request;
mod time_limit;
mod unit;
mod vm_request;

use snugfit_engine::{catalog::Tariff, placement::Candidates};

use self::{
    constants::{MAX_TASKS_PER_VM, PLATFORM_NAME, RESERVE},
    context_files::ContextFiles,
    fields::JobFields,
    task_group::TaskGroup,
};
use super::{
    Context, File, MachineList, MachineLister, PlacementOptions, Platform,
    compute_engine::MachineSelector,
    field::{self, Dialect, Field},
    interface::{Markers, Units},
};
use crate::{
    document::{Node, Problem},
    prices::Cloud,
};

const MARKERS: Markers = Markers::for_data("GCP Batch", &["taskGroups", "task_groups"]);

pub(super) struct GcpBatch;

impl Platform for GcpBatch {
    fn name(&self) -> &'static str {
        PLATFORM_NAME
    }

    fn claims(&self, root: &Node) -> bool {
        find_task_groups_key(root).is_some() || ContextFiles::claims(root)
    }

    fn markers(&self) -> Option<&'static Markers> {
        Some(&MARKERS)
    }

    fn parse(&self, files: &[&File], _options: &PlacementOptions) -> Vec<Result<Units, Problem>> {
        // A job may refer to a template or a reservation in any file, so those are collected first.
        let (context_files, outcomes) = ContextFiles::parse(files);
        let mut results = Vec::new();
        for (file, outcome) in files.iter().zip(outcomes) {
            results.push(outcome.and_then(|()| parse_job(file, &context_files)));
        }
        results
    }

    fn machine_lister(&self) -> Option<MachineLister> {
        Some(list_machines)
    }
}

/// Returns the unit of the job in `file`, or no unit if the file holds no job.
fn parse_job(file: &File, context_files: &ContextFiles) -> Result<Units, Problem> {
    let root = file.document.root();
    let Some(key) = find_task_groups_key(root) else {
        return Ok(Vec::new());
    };
    let is_at_top_level = key.text().is_some_and(|name| root.get(name).is_some());
    if !is_at_top_level {
        let message = "this job is embedded in another file; put it in a file of its own";
        return Err(Problem::at(key.line, message));
    }
    let fields = JobFields::new(Field::root(root, Dialect::Gcloud { snake_case: false }))?;
    let task_group = TaskGroup::parse(file.id, &fields, context_files)?;
    Ok(vec![Box::new(task_group)])
}

/// Finds the key `taskGroups`, in any spelling and at any depth.
fn find_task_groups_key(root: &Node) -> Option<&Node> {
    root.find_key(&|key| field::is_spelling_of("taskGroups", key))
}

fn list_machines(tariff: Tariff, context: Context<'_>) -> MachineList {
    let mut findings = Vec::new();
    let prices = context.prices(Cloud::Gcp, None, (tariff, RESERVE), &mut findings);
    let selector = MachineSelector::from_prices(prices.clone());
    MachineList {
        prices,
        candidates: Candidates {
            tasks_per_machine: 1..=MAX_TASKS_PER_VM,
            ..selector.candidates(&context.options.families)
        },
        findings,
    }
}
