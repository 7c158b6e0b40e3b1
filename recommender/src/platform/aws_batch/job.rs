//! A job definition or a submission.

use snugfit_engine::catalog::Arch;

use super::{
    container::{Container, ContainerReader},
    source::{Source, place_from_arn},
    time_limit::TimeLimit,
};
use crate::{
    document::{Node, Problem},
    platform::{context::Place, field::Field},
};

/// The name under which profiles and JSON output record a job of this platform.
pub(super) const PLATFORM_NAME: &str = "aws-batch";

/// The keys that `describe-job-definitions` prints and `register-job-definition` refuses.
const READ_ONLY_KEYS: [&str; 4] = [
    "jobDefinitionArn",
    "revision",
    "status",
    "containerOrchestrationType",
];

pub(super) struct Job {
    pub(super) source: Source,
    pub(super) role: Role,
    /// The name of this definition, or of the definition that this submission uses.
    pub(super) definition_name: Option<String>,
    pub(super) revision: Option<u64>,
    pub(super) compute_kind: ComputeKind,
    /// The architecture that the job gets on Fargate. On EC2 the environment decides it.
    pub(super) fargate_arch: Arch,
    pub(super) place: Option<Place>,
    /// The name of the queue that this submission goes to.
    pub(super) queue: Option<String>,
    /// The line of the `nextToken`, if the definition comes from a listing that has more pages.
    pub(super) next_page_line: Option<usize>,
    pub(super) array_size: Option<u32>,
    /// The time limit, which a file that holds only a container has no place for.
    pub(super) time_limit: Option<TimeLimit>,
    pub(super) read_only_keys: Option<ReadOnlyKeys>,
    pub(super) containers: Vec<Container>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Definition,
    /// A newer revision was given too, so this one matters only to the submissions that name it.
    SupersededDefinition,
    Submission,
}

/// The kind of compute capacity that a job's `platformCapabilities` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ComputeKind {
    Ec2,
    Fargate,
    ManagedInstances,
    /// The file is a submission or a bare container, which have no such key, or a placeholder hides
    /// the value.
    Unstated,
}

/// The keys that have to be removed from a described definition before it can be registered.
pub(super) struct ReadOnlyKeys {
    pub(super) names: Vec<&'static str>,
    /// The line of the first of the keys.
    pub(super) line: usize,
}

impl Job {
    /// Reads a job definition. `document` is the root of the file, which declares any parameters.
    pub(super) fn from_definition(
        field: &Field<'_>,
        source: Source,
        document: &Node,
    ) -> Result<Self, Problem> {
        let compute_kind = read_compute_kind(field)?;
        let reader = ContainerReader::for_definition(source.format, document);
        let read_only_keys = if source.is_terraform() {
            None
        } else {
            find_read_only_keys(field)
        };
        Ok(Self {
            definition_name: field.at("jobDefinitionName")?.literal().map(String::from),
            revision: field.peek("revision").whole_number(),
            compute_kind,
            fargate_arch: read_fargate_arch(field),
            place: place_from_arn(field, &["jobDefinitionArn", "arn"]),
            time_limit: Some(TimeLimit::parse(field)),
            read_only_keys,
            containers: reader.read_job(field)?,
            ..Self::empty(source, Role::Definition)
        })
    }

    pub(super) fn from_submission(
        field: &Field<'_>,
        source: Source,
        document: &Node,
    ) -> Result<Self, Problem> {
        let reader = ContainerReader::for_submission(source.format, document);
        let mut job = Self::empty(source, Role::Submission);
        // The definition is given as a name, as `name:revision`, or as an ARN that ends in that.
        if let Some(reference) = field.at("jobDefinition")?.last_segment() {
            let mut parts = reference.split(':');
            job.definition_name = parts.next().map(String::from);
            job.revision = parts.next().and_then(|revision| revision.parse().ok());
        }
        job.queue = field.peek("jobQueue").last_segment().map(String::from);
        job.place = place_from_arn(field, &["jobDefinition", "jobQueue"]);
        job.time_limit = Some(TimeLimit::parse(field));
        job.array_size = field.at("arrayProperties.size")?.count()?.get();
        job.containers = reader.read_job(field)?;
        Ok(job)
    }

    /// Reads a file that holds only a container, and treats it as a definition without a name.
    pub(super) fn from_bare_container(
        field: &Field<'_>,
        source: Source,
        document: &Node,
    ) -> Result<Self, Problem> {
        let reader = ContainerReader::for_definition(source.format, document);
        let mut job = Self::empty(source, Role::Definition);
        job.containers.push(reader.read_bare_container(field)?);
        if field.at("fargatePlatformConfiguration")?.is_set() {
            job.compute_kind = ComputeKind::Fargate;
        }
        Ok(job)
    }

    fn empty(source: Source, role: Role) -> Self {
        Self {
            source,
            role,
            definition_name: None,
            revision: None,
            compute_kind: ComputeKind::Unstated,
            fargate_arch: Arch::X86,
            place: None,
            queue: None,
            next_page_line: None,
            array_size: None,
            time_limit: None,
            read_only_keys: None,
            containers: Vec::new(),
        }
    }

    pub(super) fn is_submission(&self) -> bool {
        self.role == Role::Submission
    }

    pub(super) fn is_superseded(&self) -> bool {
        self.role == Role::SupersededDefinition
    }

    /// Returns whether any container asks for memory, CPUs or GPUs, or may do so in a placeholder.
    pub(super) fn asks_for_resources(&self) -> bool {
        self.containers.iter().any(|container| {
            container.amounts.sets_memory_or_cpu() || container.amounts.gpus != Some(0)
        })
    }

    /// Returns whether this job is a submission that uses `definition`.
    pub(super) fn submits(&self, definition: &Self) -> bool {
        let is_same_revision = match (self.revision, definition.revision) {
            (Some(submitted), Some(defined)) => submitted == defined,
            _ => !definition.is_superseded(),
        };
        self.is_submission()
            && !definition.is_submission()
            && self.definition_name.is_some()
            && self.definition_name == definition.definition_name
            && is_same_revision
    }

    /// Returns this job's container that corresponds to `other`. One of the two belongs to a
    /// submission, and the other belongs to its definition.
    pub(super) fn counterpart(&self, other: &Container) -> Option<&Container> {
        if let Some(same) = self.containers.iter().find(|one| one.is_same_as(other)) {
            return Some(same);
        }
        match self.containers.as_slice() {
            [only] if only.name.is_none() || other.name.is_none() => Some(only),
            _ => None,
        }
    }

    /// Returns the GPUs of all the containers in a node range, or `None` if a placeholder hides any
    /// of them. The range is `None` for a job that runs on a single node.
    pub(super) fn gpus_in_range(&self, range: Option<&str>) -> Option<u32> {
        let mut total: u32 = 0;
        for container in &self.containers {
            if container.range() == range {
                total = total.saturating_add(container.amounts.gpus?);
            }
        }
        Some(total)
    }
}

fn read_compute_kind(definition: &Field<'_>) -> Result<ComputeKind, Problem> {
    let capability = definition.at("platformCapabilities")?.first();
    let name = capability.literal().map(str::to_uppercase);
    Ok(match name.as_deref() {
        Some("FARGATE") => ComputeKind::Fargate,
        Some("MANAGED_INSTANCES") => ComputeKind::ManagedInstances,
        None if capability.is_set() => ComputeKind::Unstated,
        _ => ComputeKind::Ec2,
    })
}

fn read_fargate_arch(definition: &Field<'_>) -> Arch {
    let is_arm = |properties: Field<'_>| {
        properties.peek("runtimePlatform.cpuArchitecture").text() == Some("ARM64")
    };
    if is_arm(definition.peek("containerProperties"))
        || is_arm(definition.peek("ecsProperties.taskProperties").first())
    {
        Arch::Arm
    } else {
        Arch::X86
    }
}

fn find_read_only_keys(definition: &Field<'_>) -> Option<ReadOnlyKeys> {
    let names: Vec<_> = READ_ONLY_KEYS
        .into_iter()
        .filter(|key| definition.peek(key).is_set())
        .collect();
    let line = definition.peek(names.first()?).line;
    Some(ReadOnlyKeys { names, line })
}
