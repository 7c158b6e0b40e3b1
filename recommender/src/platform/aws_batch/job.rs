//! A job definition or a submission, and the containers in it.

use snugfit_engine::{
    catalog::Arch,
    resource::{MemoryFloor, Setting},
};
use snugfit_proto::Workload;

use super::{
    eks,
    resources::Resources,
    source::{self, Format, Home},
    tuning,
};
use crate::{
    document::{Node, Problem},
    platform::{context::Place, edit_target::EditTarget, field::Field, launch::Launch},
};

const MAX_CONTAINERS: usize = 100;
const READ_ONLY: [&str; 4] = [
    "jobDefinitionArn",
    "revision",
    "status",
    "containerOrchestrationType",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ComputeKind {
    Ec2,
    Fargate,
    ManagedInstances,
    /// A submission or a bare container does not say.
    Unstated,
}

pub(super) struct Job {
    pub(super) home: Home,
    /// The definition's, also for a submission.
    pub(super) name: Option<String>,
    pub(super) revision: Option<u64>,
    /// A newer revision was given too, so this one matters only to submissions that name it.
    pub(super) is_superseded: bool,
    pub(super) is_submission: bool,
    pub(super) compute_kind: ComputeKind,
    /// Fargate's. On EC2 the environment decides.
    pub(super) arch: Arch,
    pub(super) place: Option<Place>,
    pub(super) array_size: Option<u32>,
    pub(super) time_limit: Option<snugfit_proto::Millis>,
    /// Keys of `describe` output, with the line of the first.
    pub(super) read_only: Option<(usize, String)>,
    pub(super) containers: Vec<Spec>,
}

pub(super) struct Spec {
    /// Where it stands in the file.
    pub(super) path: String,
    /// `None` for the only container of its task.
    pub(super) name: Option<String>,
    pub(super) nodes: Option<Nodes>,
    pub(super) is_pod: bool,
    pub(super) workload: Option<String>,
    pub(super) resources: Resources,
    pub(super) floor: Option<MemoryFloor>,
    pub(super) launch: Launch,
    /// What it sets that Fargate refuses, with the line.
    pub(super) not_for_fargate: Vec<(usize, &'static str)>,
}

/// One range of a multi-node job.
#[derive(Clone)]
pub(super) struct Nodes {
    pub(super) range: String,
    /// In the whole job.
    pub(super) count: u32,
    pub(super) instance_type: Setting<String>,
    pub(super) instance_type_spot: EditTarget,
}

/// A definition and a submission have the same parts under different keys.
struct Keys {
    container: &'static str,
    ecs: &'static str,
    eks: &'static str,
    nodes: &'static str,
    ranges: &'static str,
    container_in_range: &'static str,
}

const DEFINITION: Keys = Keys {
    container: "containerProperties",
    ecs: "ecsProperties",
    eks: "eksProperties",
    nodes: "nodeProperties",
    ranges: "nodeRangeProperties",
    container_in_range: "container",
};
const SUBMISSION: Keys = Keys {
    container: "containerOverrides",
    ecs: "ecsPropertiesOverride",
    eks: "eksPropertiesOverride",
    nodes: "nodeOverrides",
    ranges: "nodePropertyOverrides",
    container_in_range: "containerOverrides",
};

fn time_limit(job: &Field<'_>) -> Option<snugfit_proto::Millis> {
    Some((job.peek("timeout.attemptDurationSeconds").whole_number()? as f64).into())
}

impl Job {
    pub(super) fn definition(field: &Field<'_>, home: Home, root: &Node) -> Result<Self, Problem> {
        let capability = field.at("platformCapabilities")?.first();
        let properties = [
            field.peek("containerProperties"),
            field.peek("ecsProperties.taskProperties").first(),
        ];
        let is_arm =
            |part: &Field<'_>| part.peek("runtimePlatform.cpuArchitecture").text() == Some("ARM64");
        let read_only: Vec<_> = READ_ONLY
            .into_iter()
            .filter(|key| field.peek(key).is_set())
            .collect();
        let first_read_only = read_only
            .first()
            .filter(|_| home.format != Format::Terraform);
        Ok(Self {
            name: field.at("jobDefinitionName")?.literal().map(String::from),
            revision: field.peek("revision").whole_number(),
            is_superseded: false,
            is_submission: false,
            compute_kind: match capability.literal().map(str::to_uppercase).as_deref() {
                Some("FARGATE") => ComputeKind::Fargate,
                Some("MANAGED_INSTANCES") => ComputeKind::ManagedInstances,
                None if capability.is_set() => ComputeKind::Unstated,
                _ => ComputeKind::Ec2,
            },
            arch: if properties.iter().any(is_arm) {
                Arch::Arm
            } else {
                Arch::X86
            },
            place: source::place(field, &["jobDefinitionArn", "arn"]),
            array_size: None,
            time_limit: time_limit(field),
            read_only: first_read_only.map(|key| (field.peek(key).line, read_only.join(", "))),
            containers: Reader {
                keys: &DEFINITION,
                format: home.format,
                root,
            }
            .containers(field)?,
            home,
        })
    }

    pub(super) fn submission(field: &Field<'_>, home: Home, root: &Node) -> Result<Self, Problem> {
        // A name, `name:revision`, or an ARN that ends in that.
        let mut parts = field
            .at("jobDefinition")?
            .last_segment()
            .into_iter()
            .flat_map(|name| name.split(':'));
        Ok(Self {
            name: parts.next().map(String::from),
            revision: parts.next().and_then(|revision| revision.parse().ok()),
            is_submission: true,
            place: source::place(field, &["jobDefinition", "jobQueue"]),
            time_limit: time_limit(field),
            array_size: field.at("arrayProperties.size")?.count()?.get(),
            containers: Reader {
                keys: &SUBMISSION,
                format: home.format,
                root,
            }
            .containers(field)?,
            ..Self::unstated(home)
        })
    }

    pub(super) fn bare(field: &Field<'_>, home: Home, root: &Node) -> Result<Self, Problem> {
        let container = Reader {
            keys: &DEFINITION,
            format: home.format,
            root,
        }
        .spec(field, false, None)?;
        let is_fargate = field.at("fargatePlatformConfiguration")?.is_set();
        Ok(Self {
            compute_kind: if is_fargate {
                ComputeKind::Fargate
            } else {
                ComputeKind::Unstated
            },
            containers: vec![Spec {
                path: DEFINITION.container.into(),
                ..container
            }],
            ..Self::unstated(home)
        })
    }

    fn unstated(home: Home) -> Self {
        Self {
            home,
            name: None,
            revision: None,
            is_superseded: false,
            is_submission: false,
            compute_kind: ComputeKind::Unstated,
            arch: Arch::X86,
            place: None,
            array_size: None,
            time_limit: None,
            read_only: None,
            containers: Vec::new(),
        }
    }

    pub(super) fn asks_for_resources(&self) -> bool {
        self.containers
            .iter()
            .any(|spec| spec.sets_numbers() || spec.resources.gpus != Some(0))
    }

    pub(super) fn submits(&self, definition: &Self) -> bool {
        let is_that_revision = self
            .revision
            .zip(definition.revision)
            .map_or(!definition.is_superseded, |(own, other)| own == other);
        self.is_submission
            && !definition.is_submission
            && self.name.is_some()
            && self.name == definition.name
            && is_that_revision
    }

    /// The container that `other`, of a submission or its definition, stands for.
    pub(super) fn counterpart(&self, other: &Spec) -> Option<&Spec> {
        let only = self
            .containers
            .first()
            .filter(|_| self.containers.len() == 1);
        let same_name = || {
            self.containers
                .iter()
                .filter(|spec| spec.name == other.name)
        };
        same_name()
            .find(|spec| spec.range() == other.range())
            .or(only.filter(|only| only.name.is_none() || other.name.is_none()))
    }
}

impl Spec {
    pub(super) fn range(&self) -> Option<&str> {
        self.nodes.as_ref().map(|nodes| nodes.range.as_str())
    }

    pub(super) fn sets_numbers(&self) -> bool {
        let Resources { memory, cpu, .. } = &self.resources;
        memory.get().is_some()
            || cpu.get().is_some()
            || memory.is_placeholder()
            || cpu.is_placeholder()
    }
}

struct Reader<'a> {
    keys: &'static Keys,
    format: Format,
    root: &'a Node,
}

impl Reader<'_> {
    fn containers(&self, job: &Field<'_>) -> Result<Vec<Spec>, Problem> {
        let nodes = job.at(self.keys.nodes)?;
        let mut specs = Vec::new();
        for range in nodes.at(self.keys.ranges)?.items() {
            let container = range.at(self.keys.container_in_range)?;
            let instance_type = range
                .at("instanceTypes")?
                .first()
                .if_set()
                .unwrap_or(container.at("instanceType")?);
            let nodes = Nodes {
                range: range.at("targetNodes")?.text().unwrap_or("0:").into(),
                count: nodes.at("numNodes")?.count()?.get().unwrap_or(1),
                instance_type: instance_type.name()?,
                instance_type_spot: instance_type.edit_target(),
            };
            specs.extend(self.task(&range, &container, Some(&nodes))?);
        }
        if specs.is_empty() {
            specs = self.task(job, &job.at(self.keys.container)?, None)?;
        }
        if specs.len() > MAX_CONTAINERS {
            return Err(Problem::at(
                job.line,
                format!("this job has over {MAX_CONTAINERS} containers, far more than Batch takes"),
            ));
        }
        Ok(specs)
    }

    /// The containers of a job or of a node range, or else its `lone` one.
    fn task(
        &self,
        owner: &Field<'_>,
        lone: &Field<'_>,
        nodes: Option<&Nodes>,
    ) -> Result<Vec<Spec>, Problem> {
        let ecs = owner
            .at(self.keys.ecs)?
            .at("taskProperties")?
            .first()
            .at("containers")?
            .items();
        let pod = owner.at(self.keys.eks)?.at("podProperties")?;
        let eks = [
            pod.at("containers")?.items(),
            pod.at("initContainers")?.items(),
        ]
        .concat();
        let listed = ecs
            .iter()
            .map(|field| (field, false))
            .chain(eks.iter().map(|field| (field, true)));
        let specs = listed.enumerate().map(|(position, (field, is_pod))| {
            let name = field
                .at("name")?
                .text()
                .map_or(position.to_string(), String::from);
            Ok(Spec {
                name: Some(name),
                ..self.spec(field, is_pod, nodes)?
            })
        });
        let specs = specs.collect::<Result<Vec<_>, Problem>>()?;
        if specs.is_empty() {
            Ok(vec![self.spec(lone, false, nodes)?])
        } else {
            Ok(specs)
        }
    }

    fn spec(
        &self,
        container: &Field<'_>,
        is_pod: bool,
        nodes: Option<&Nodes>,
    ) -> Result<Spec, Problem> {
        let named = tuning::variables(container)
            .into_iter()
            .rfind(|(name, _)| *name == Workload::VARIABLE);
        Ok(Spec {
            path: container.path.to_string(),
            name: None,
            nodes: nodes.cloned(),
            is_pod,
            workload: named.and_then(|(_, value)| value.literal().map(String::from)),
            resources: if is_pod {
                eks::read(container)?
            } else {
                Resources::of_ecs(container, self.format, self.root)?
            },
            floor: tuning::floor(container),
            launch: tuning::launch(container, is_pod),
            not_for_fargate: tuning::not_for_fargate(container),
        })
    }
}
