//! AWS Batch, and Amazon ECS, which runs Batch's containers and labels them in Docker.

mod metadata;

use std::env;

use snugfit_proto::{Allowance, Bytes, MilliCpu, Workload};

use super::{
    definition::{
        ContainerLabels, ContainerLookup, ContainerResources, LabelledContainer, Platform,
    },
    task::BatchTask,
    variables::Variables,
};

const JOB_ID: &str = "AWS_BATCH_JOB_ID";
const ARRAY_INDEX: &str = "AWS_BATCH_JOB_ARRAY_INDEX";
const NODE_INDEX: &str = "AWS_BATCH_JOB_NODE_INDEX";
const MAIN_NODE_INDEX: &str = "AWS_BATCH_JOB_MAIN_NODE_INDEX";
const ATTEMPT: &str = "AWS_BATCH_JOB_ATTEMPT";

const FAMILY_LABEL: &str = "com.amazonaws.ecs.task-definition-family";
const CONTAINER_NAME_LABEL: &str = "com.amazonaws.ecs.container-name";
/// ECS gives this name to the container of a job that has only one.
const ONLY_CONTAINER: &str = "default";
/// The names of the containers that ECS runs for its own purposes start with this character.
const INTERNAL_PREFIX: char = '~';
/// ECS gives a container this many CPU shares for each vCPU that it requested.
const SHARES_PER_VCPU: f64 = 1024.0;
/// ECS gives this many shares, the fewest that Linux allows, to a container that requested none.
const SHARES_WITHOUT_REQUEST: u64 = 2;

pub(super) struct AwsBatch;

impl Platform for AwsBatch {
    fn variables(&self) -> &'static [&'static str] {
        &[JOB_ID, ARRAY_INDEX, NODE_INDEX, MAIN_NODE_INDEX, ATTEMPT]
    }

    fn is_batch_service(&self) -> bool {
        true
    }

    fn batch_task<'v>(&self, variables: &'v Variables) -> Option<BatchTask<'v>> {
        // The id is `ID:INDEX` for a child of an array job, and `ID#INDEX` for a node of a job.
        let job_id = variables.get(JOB_ID)?.split([':', '#']).next()?;
        let index = variables.get(ARRAY_INDEX).or(variables.get(NODE_INDEX));
        Some(BatchTask {
            platform: "aws-batch",
            unique_job_id: job_id,
            job_id,
            index: index.unwrap_or("0"),
            attempt: variables.parse(ATTEMPT),
            is_stopped_by_platform: variables
                .get(MAIN_NODE_INDEX)
                .is_some_and(|main| Some(main) != index),
        })
    }

    fn own_container_lookup(&self) -> Option<ContainerLookup> {
        let url = env::var(metadata::URL_VARIABLE).ok()?;
        Some(Box::new(move || {
            let (labels, resources) = metadata::describe_container(&url)?;
            Self.read_labels(&labels, resources)
        }))
    }

    fn read_labels(
        &self,
        labels: &ContainerLabels,
        resources: ContainerResources,
    ) -> Option<LabelledContainer> {
        let label = |name: &str| labels.get(name)?.as_str();
        let family = label(FAMILY_LABEL);
        let container_name = label(CONTAINER_NAME_LABEL);
        if family.is_none() && container_name.is_none() {
            return None;
        }
        let part = container_name.filter(|&name| name != ONLY_CONTAINER);
        let mut container = LabelledContainer {
            is_internal: container_name.is_some_and(|name| name.starts_with(INTERNAL_PREFIX)),
            part: part.map(String::from),
            request: request(resources),
            ..LabelledContainer::default()
        };
        if let Some(family) = family {
            container.workload = Some(match part {
                Some(part) => format!("{family}/{part}"),
                None => family.into(),
            });
            container.assumption = Some(format!(
                "assuming that the ECS family {family:?} is the job definition's name; \
                 {} overrides that",
                Workload::VARIABLE
            ));
        }
        Some(container)
    }
}

/// Returns a job's request, from the limit and the shares that ECS has made of it.
fn request(resources: ContainerResources) -> Allowance {
    let ContainerResources { memory, cpu_shares } = resources;
    let has_cpus = cpu_shares > SHARES_WITHOUT_REQUEST;
    Allowance {
        requested_memory: (memory > 0).then_some(Bytes(memory)),
        requested_cpus: has_cpus.then(|| MilliCpu::from(cpu_shares as f64 / SHARES_PER_VCPU)),
        ..Allowance::default()
    }
}
