//! AWS Batch: job definitions and submissions, with the compute environments that they run in.

mod assemble;
mod check;
mod eks;
mod environment;
mod job;
mod market;
mod on_ec2;
mod reservation;
mod resources;
mod source;
mod terraform;
mod tuning;
mod unit;

use self::{assemble::Parts, source::Contents};
use super::{File, Platform, Showroom, Situation, Unit, Units, ec2::Needs};
use crate::{
    catalog::{Cloud, Reserve, Tariff, aws::ECS_RESERVE},
    document::{Node, Problem},
    placement::Choices,
};

const RESERVE: Reserve = Reserve::Fixed(ECS_RESERVE);
/// A job takes at least one vCPU, and no instance has more than this many.
const MAX_JOBS_PER_INSTANCE: u32 = 2048;

pub(super) struct AwsBatch;

impl Platform for AwsBatch {
    fn name(&self) -> &'static str {
        "aws-batch"
    }

    fn claims(&self, root: &Node) -> bool {
        source::Format::of(root).is_some()
    }

    fn read(&self, files: &[&File], situation: Situation<'_>) -> Vec<Result<Units, Problem>> {
        let mut all = Contents::default();
        let taken: Vec<_> = files.iter().map(|file| all.take(file)).collect();
        let units = |file: &File| -> Units {
            let jobs = all
                .jobs
                .iter()
                .filter(|job| job.home.file == file.id && all.has_units(job));
            let containers =
                jobs.flat_map(|job| job.containers.iter().map(move |spec| (job, spec)));
            containers
                .map(|(job, spec)| {
                    Box::new(Parts::new(job, spec, &all, situation).assemble()) as Box<dyn Unit>
                })
                .collect()
        };
        files
            .iter()
            .zip(taken)
            .map(|(file, taken)| {
                taken
                    .and_then(|()| all.has_environment(situation.wishes))
                    .map(|()| units(file))
            })
            .collect()
    }
}

pub(super) fn showroom(tariff: Tariff, situation: Situation<'_>) -> Showroom {
    let mut findings = Vec::new();
    let prices = situation.prices(Cloud::Aws, None, (tariff, RESERVE), &mut findings);
    let choices = Needs::default().choices(&prices, &situation.wishes.families);
    Showroom {
        prices,
        choices: Choices {
            tasks_per_machine: 1..=MAX_JOBS_PER_INSTANCE,
            ..choices
        },
        findings,
    }
}
