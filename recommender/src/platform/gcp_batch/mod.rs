//! Google Cloud Batch jobs, as `gcloud batch jobs submit --config` reads them.

mod capacity;
mod check;
mod container;
mod context_files;
mod failure;
mod group;
mod reservation;
mod reservation_matcher;
mod schedule;

use snugfit_engine::{catalog::Tariff, placement::Candidates};
use snugfit_proto::Bytes;

use self::{context_files::ContextFiles, group::TaskGroup};
use super::{
    Context, File, MachineList, MachineLister, PlacementOptions, Platform,
    compute_engine::{Offer, Vm},
    field::{self, Dialect, Field},
    interface::Markers,
};
use crate::{
    document::{Node, Problem},
    platform::legacy::Units,
    prices::{Cloud, Reserve},
};

const MAX_TASKS_PER_VM: u32 = 20;
/// For the operating system, Docker and Batch's own agent. An estimate: no measurement is known.
const RESERVE: Reserve = Reserve::Fixed(Bytes::mib(512));

const MARKERS: Markers = Markers::of_data("GCP Batch", &["taskGroups", "task_groups"]);

pub(super) struct GcpBatch;

impl Platform for GcpBatch {
    fn name(&self) -> &'static str {
        "gcp-batch"
    }

    fn claims(&self, root: &Node) -> bool {
        task_groups(root).is_some() || ContextFiles::claims(root)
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
    let mut context_files = ContextFiles::default();
    let taken: Vec<_> = files
        .iter()
        .map(|file| context_files.take(file.document.root()))
        .collect();
    let units = |file: &File| -> Result<Units, Problem> {
        let root = file.document.root();
        let Some(key) = task_groups(root) else {
            return Ok(Vec::new());
        };
        if key.text().and_then(|key| root.get(key)).is_none() {
            let message = "this job is embedded in another file; put it in a file of its own";
            return Err(Problem::at(key.line, message));
        }
        let fields = Fields::of(Field::root(root, Dialect::Gcloud { snake_case: false }))?;
        Ok(vec![Box::new(TaskGroup::read(
            file.id,
            &fields,
            &context_files,
            context,
        )?)])
    };
    files
        .iter()
        .zip(taken)
        .map(|(file, taken)| taken.and_then(|()| units(file)))
        .collect()
}

fn task_groups(root: &Node) -> Option<&Node> {
    root.find_key(&|key| field::is_spelling_of("taskGroups", key))
}

pub(super) fn machine_list(tariff: Tariff, context: Context<'_>) -> MachineList {
    let mut findings = Vec::new();
    let prices = context.prices(Cloud::Gcp, None, (tariff, RESERVE), &mut findings);
    let offer = Offer {
        prices: prices.clone(),
        vm: Vm::default(),
        named: None,
    };
    let candidates = offer.candidates(&context.options.families);
    MachineList {
        prices,
        candidates: Candidates {
            tasks_per_machine: 1..=MAX_TASKS_PER_VM,
            ..candidates
        },
        findings,
    }
}

/// The parts of a job that its settings hang from.
struct Fields<'a> {
    job: Field<'a>,
    group: Field<'a>,
    spec: Field<'a>,
    resource: Field<'a>,
    /// Only the first of `instances` counts.
    instance: Field<'a>,
    policy: Field<'a>,
}

impl<'a> Fields<'a> {
    fn of(job: Field<'a>) -> Result<Self, Problem> {
        let groups = job.at("taskGroups")?;
        if let Some(second) = groups.items().get(1) {
            return Err(Problem::at(
                second.line,
                "Batch takes one task group; split the job in two",
            ));
        }
        let group = groups.first();
        let spec = group.at("taskSpec")?;
        if !spec.is_set() {
            return Err(Problem::at(
                group.line,
                "taskGroups needs a task group with a taskSpec",
            ));
        }
        let instance = job.at("allocationPolicy.instances")?.first();
        let allocation = job.at("allocationPolicy")?;
        let strays = [
            ("computeResource", "taskSpec", [&group, &job]),
            ("memoryMib", "computeResource", [&spec, &group]),
            ("cpuMilli", "computeResource", [&spec, &group]),
            ("taskCountPerNode", "the task group", [&spec, &job]),
            (
                "machineType",
                "instances[0].policy",
                [&instance, &allocation],
            ),
        ];
        for (key, home, wrong_places) in strays {
            for place in wrong_places {
                if let Some(stray) = Some(place.at(key)?).filter(Field::is_set) {
                    return Err(Problem::at(
                        stray.line,
                        format!("{key} belongs in {home}; move it there"),
                    ));
                }
            }
        }
        Ok(Self {
            resource: spec.at("computeResource")?,
            policy: instance.at("policy")?,
            job,
            group,
            spec,
            instance,
        })
    }
}
