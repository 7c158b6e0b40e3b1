//! The containers of a job, as its own file states them.

use snugfit_engine::resource::{MemoryFloor, Setting};
use snugfit_proto::{Bytes, MilliCpu, Workload};

use super::{amounts::Amounts, disk, ecs, eks, memory_floor, source::Format};
use crate::{
    document::{Edit, Node, Problem},
    platform::{
        disk_setting::DiskSetting,
        edit_target::EditTarget,
        field::Field,
        launch::{Command, Launch},
    },
};

const MAX_CONTAINERS: usize = 100;

const KEYS_REFUSED_BY_FARGATE: [&str; 5] = [
    "linuxParameters.sharedMemorySize",
    "linuxParameters.maxSwap",
    "instanceType",
    "vcpus",
    "memory",
];

pub(super) struct Container {
    /// The keys that lead to the container in its file.
    pub(super) path: String,
    /// The container's name, or else its position in its task's list of containers. It is `None` if
    /// the task has a single container instead of a list.
    pub(super) name: Option<String>,
    pub(super) node_range: Option<NodeRange>,
    /// Whether the task ends when this container ends, which is so unless the file says otherwise.
    pub(super) is_essential: bool,
    /// The value of `SNUGFIT_WORKLOAD` among the container's variables.
    pub(super) workload: Option<String>,
    pub(super) amounts: Amounts,
    pub(super) fields: ResourceFields,
    pub(super) memory_floor: Option<MemoryFloor>,
    pub(super) launch: Launch,
    pub(super) storage: Option<DiskSetting>,
    pub(super) refused_by_fargate: Vec<RefusedSetting>,
}

impl Container {
    /// Returns the nodes that the container runs on, such as `0:3`, if its job has several nodes.
    pub(super) fn range(&self) -> Option<&str> {
        Some(&self.node_range.as_ref()?.target_nodes)
    }

    /// Returns whether the container belongs to a Kubernetes pod on EKS.
    pub(super) fn is_in_pod(&self) -> bool {
        matches!(self.fields, ResourceFields::Eks(_))
    }

    /// Returns whether the two containers have the same name and run on the same nodes.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name && self.range() == other.range()
    }
}

/// One range of nodes in a multi-node job.
#[derive(Clone)]
pub(super) struct NodeRange {
    pub(super) target_nodes: String,
    /// The number of nodes in all the job's ranges together.
    pub(super) nodes_in_job: u32,
    /// The index of the job's main node, whose end ends the job.
    pub(super) main_node: u64,
    pub(super) instance_type: Setting<String>,
    pub(super) instance_type_target: EditTarget,
}

/// The places in a file where a container's memory and CPUs are written.
#[derive(Clone)]
pub(super) enum ResourceFields {
    Ecs(Box<ecs::Fields>),
    Eks(Box<eks::Fields>),
}

impl ResourceFields {
    /// Returns the edits that write the new amounts. An amount of `None` is left as it is.
    pub(super) fn edits(&self, memory: Option<Bytes>, cpu: Option<MilliCpu>) -> Vec<Edit> {
        match self {
            Self::Ecs(fields) => fields.edits(memory, cpu),
            Self::Eks(fields) => fields.edits(memory, cpu),
        }
    }
}

/// A setting of a container that Fargate does not accept.
#[derive(Clone, Copy)]
pub(super) struct RefusedSetting {
    /// The setting's name, worded to follow "Fargate takes no".
    pub(super) description: &'static str,
    pub(super) line: usize,
}

/// The keys of a job's parts. A definition and a submission have the same parts, but name them
/// differently.
struct Keys {
    container: &'static str,
    ecs: &'static str,
    eks: &'static str,
    nodes: &'static str,
    ranges: &'static str,
    container_in_range: &'static str,
}

const DEFINITION_KEYS: Keys = Keys {
    container: "containerProperties",
    ecs: "ecsProperties",
    eks: "eksProperties",
    nodes: "nodeProperties",
    ranges: "nodeRangeProperties",
    container_in_range: "container",
};
const SUBMISSION_KEYS: Keys = Keys {
    container: "containerOverrides",
    ecs: "ecsPropertiesOverride",
    eks: "eksPropertiesOverride",
    nodes: "nodeOverrides",
    ranges: "nodePropertyOverrides",
    container_in_range: "containerOverrides",
};

/// The service that runs a container for Batch.
#[derive(Clone, Copy)]
enum Orchestrator {
    Ecs,
    Eks,
}

/// The reader of the containers in one definition or submission.
pub(super) struct ContainerReader<'a> {
    keys: &'static Keys,
    format: Format,
    /// The root of the file, which declares any CloudFormation parameters.
    document: &'a Node,
}

impl<'a> ContainerReader<'a> {
    pub(super) fn for_definition(format: Format, document: &'a Node) -> Self {
        Self {
            keys: &DEFINITION_KEYS,
            format,
            document,
        }
    }

    pub(super) fn for_submission(format: Format, document: &'a Node) -> Self {
        Self {
            keys: &SUBMISSION_KEYS,
            format,
            document,
        }
    }

    /// Reads the containers of every node range, or those of the job itself if it has no ranges.
    pub(super) fn read_job(&self, job: &Field<'_>) -> Result<Vec<Container>, Problem> {
        let nodes = job.at(self.keys.nodes)?;
        let main_node = nodes.peek("mainNode").whole_number().unwrap_or(0);
        let mut containers = Vec::new();
        for range in nodes.at(self.keys.ranges)?.items() {
            let single_container = range.at(self.keys.container_in_range)?;
            let type_in_range = range.at("instanceTypes")?.first();
            let type_in_container = single_container.at("instanceType")?;
            let instance_type = type_in_range.if_set().unwrap_or(type_in_container);
            let node_range = NodeRange {
                target_nodes: range.at("targetNodes")?.text().unwrap_or("0:").into(),
                nodes_in_job: nodes.at("numNodes")?.count()?.get().unwrap_or(1),
                main_node,
                instance_type: instance_type.name()?,
                instance_type_target: instance_type.edit_target(),
            };
            for mut container in self.read_task(&range, &single_container)? {
                container.node_range = Some(node_range.clone());
                containers.push(container);
            }
        }
        if containers.is_empty() {
            containers = self.read_task(job, &job.at(self.keys.container)?)?;
        }
        if containers.len() > MAX_CONTAINERS {
            let message =
                format!("this job has over {MAX_CONTAINERS} containers, far more than Batch takes");
            return Err(Problem::at(job.line, message));
        }
        Ok(containers)
    }

    /// Reads a container that is a whole file, and gives it the path that it would have in a job.
    pub(super) fn read_bare_container(&self, field: &Field<'_>) -> Result<Container, Problem> {
        Ok(Container {
            path: self.keys.container.into(),
            ..self.read_container(field, Orchestrator::Ecs)?
        })
    }

    /// Reads the containers that a job or a node range lists for ECS or EKS. If `task` lists none,
    /// the result is `single_container` alone.
    fn read_task(
        &self,
        task: &Field<'_>,
        single_container: &Field<'_>,
    ) -> Result<Vec<Container>, Problem> {
        let ecs_task = task.at(self.keys.ecs)?.at("taskProperties")?.first();
        let ecs_list = ecs_task.at("containers")?;
        let pod = task.at(self.keys.eks)?.at("podProperties")?;
        let lists = [
            (ecs_list, Orchestrator::Ecs),
            (pod.at("containers")?, Orchestrator::Eks),
            (pod.at("initContainers")?, Orchestrator::Eks),
        ];
        let mut containers = Vec::new();
        for (list, orchestrator) in lists {
            for field in list.items() {
                let name = match field.at("name")?.text() {
                    Some(name) => name.to_owned(),
                    None => containers.len().to_string(),
                };
                containers.push(Container {
                    name: Some(name),
                    ..self.read_container(&field, orchestrator)?
                });
            }
        }
        if containers.is_empty() {
            containers.push(self.read_container(single_container, Orchestrator::Ecs)?);
        }
        Ok(containers)
    }

    fn read_container(
        &self,
        field: &Field<'_>,
        orchestrator: Orchestrator,
    ) -> Result<Container, Problem> {
        let (amounts, fields) = match orchestrator {
            Orchestrator::Ecs => {
                let (amounts, fields) = ecs::read(field, self.format, self.document)?;
                (amounts, ResourceFields::Ecs(Box::new(fields)))
            }
            Orchestrator::Eks => {
                let (amounts, fields) = eks::read(field)?;
                (amounts, ResourceFields::Eks(Box::new(fields)))
            }
        };
        let variables = read_variables(field);
        let workload = variables
            .iter()
            .rfind(|(name, _)| *name == Workload::VARIABLE)
            .and_then(|(_, value)| value.literal());
        Ok(Container {
            path: field.path.to_string(),
            name: None,
            node_range: None,
            is_essential: !field
                .peek("essential")
                .text()
                .is_some_and(|text| text.eq_ignore_ascii_case("false")),
            workload: workload.map(String::from),
            amounts,
            fields,
            memory_floor: memory_floor::read(field, &variables),
            launch: read_launch(field, orchestrator),
            storage: disk::read(field),
            refused_by_fargate: settings_refused_by_fargate(field),
        })
    }
}

/// Returns the name and the value of each of the container's environment variables.
fn read_variables<'a>(container: &Field<'a>) -> Vec<(&'a str, Field<'a>)> {
    let mut variables = Vec::new();
    for key in ["environment", "env"] {
        for entry in container.peek(key).items() {
            if let Some(name) = entry.peek("name").text() {
                variables.push((name, entry.peek("value")));
            }
        }
    }
    variables
}

fn read_launch(container: &Field<'_>, orchestrator: Orchestrator) -> Launch {
    let variables = match orchestrator {
        Orchestrator::Ecs => container.peek("environment"),
        Orchestrator::Eks => container.peek("env"),
    };
    let command = Command::read(None, &container.peek("command"));
    Launch::with_list(&variables, command, writable_efs_mount(container))
}

/// Returns the first folder in which the container can write to EFS. Files there outlive the task.
fn writable_efs_mount<'a>(container: &Field<'a>) -> Option<&'a str> {
    let volumes = container.peek("volumes").items();
    for mount in container.peek("mountPoints").items() {
        let is_efs = volumes.iter().any(|volume| {
            volume.peek("name").text() == mount.peek("sourceVolume").text()
                && volume.peek("efsVolumeConfiguration").is_set()
        });
        if is_efs
            && !mount.peek("readOnly").may_be_true()
            && let Some(folder) = mount.peek("containerPath").literal()
        {
            return Some(folder);
        }
    }
    None
}

fn settings_refused_by_fargate(container: &Field<'_>) -> Vec<RefusedSetting> {
    let mut refused = Vec::new();
    for key in KEYS_REFUSED_BY_FARGATE {
        if let Some(field) = container.peek(key).if_set() {
            refused.push(RefusedSetting {
                description: key,
                line: field.line,
            });
        }
    }
    let storage = container.peek("ephemeralStorage.sizeInGiB");
    if let Some(gib) = storage.whole_number()
        && !(21..=200).contains(&gib)
    {
        refused.push(RefusedSetting {
            description: "ephemeralStorage outside 21 to 200 GiB",
            line: storage.line,
        });
    }
    refused
}
