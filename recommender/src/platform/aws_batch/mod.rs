//! AWS Batch: job definitions and submissions, with the compute environments that they run in.

mod assemble;
mod capacity;
mod check;
mod eks;
mod environment;
mod job;
mod on_ec2;
mod reservation;
mod resources;
mod source;
mod terraform;
mod tuning;
mod unit;

use snugfit_engine::{catalog::Tariff, placement::Candidates};

use self::{assemble::Parts, source::Contents};
use super::{
    Context, File, MachineList, MachineLister, PlacementOptions, Platform, ec2::Needs,
    interface::Markers,
};
use crate::{
    document::{Node, Problem},
    platform::legacy::{Unit, Units},
    prices::{Cloud, Reserve, aws::ECS_RESERVE},
};

const RESERVE: Reserve = Reserve::Fixed(ECS_RESERVE);
/// A job takes at least one vCPU, and no instance has more than this many.
const MAX_JOBS_PER_INSTANCE: u32 = 2048;

const MARKERS: Markers = Markers::of_data(
    "AWS Batch",
    &["ontainerProperties", "jobDefinition", "computeResources"],
);

pub(super) struct AwsBatch;

impl Platform for AwsBatch {
    fn name(&self) -> &'static str {
        "aws-batch"
    }

    fn claims(&self, root: &Node) -> bool {
        source::Format::of(root).is_some()
    }

    fn markers(&self) -> Option<&'static Markers> {
        Some(&MARKERS)
    }

    fn parse(
        &self,
        files: &[&File],
        options: &PlacementOptions,
    ) -> Vec<Result<super::Units, Problem>> {
        super::legacy::parse(read_all, files, options)
    }

    fn machine_lister(&self) -> Option<MachineLister> {
        Some(machine_list)
    }
}

fn read_all(files: &[&File], context: Context<'_>) -> Vec<Result<Units, Problem>> {
    let mut all = Contents::default();
    let taken: Vec<_> = files.iter().map(|file| all.take(file)).collect();
    let units = |file: &File| -> Units {
        let jobs = all
            .jobs
            .iter()
            .filter(|job| job.home.file == file.id && all.has_units(job));
        let containers = jobs.flat_map(|job| job.containers.iter().map(move |spec| (job, spec)));
        containers
            .map(|(job, spec)| {
                Box::new(Parts::new(job, spec, &all, context).assemble()) as Box<dyn Unit>
            })
            .collect()
    };
    files
        .iter()
        .zip(taken)
        .map(|(file, taken)| {
            taken
                .and_then(|()| all.has_environment(context.options))
                .map(|()| units(file))
        })
        .collect()
}

pub(super) fn machine_list(tariff: Tariff, context: Context<'_>) -> MachineList {
    let mut findings = Vec::new();
    let prices = context.prices(Cloud::Aws, None, (tariff, RESERVE), &mut findings);
    let candidates = Needs::default().candidates(&prices, &context.options.families);
    MachineList {
        prices,
        candidates: Candidates {
            tasks_per_machine: 1..=MAX_JOBS_PER_INSTANCE,
            ..candidates
        },
        findings,
    }
}
