//! Finds Batch's resources in a file, whichever tool it is written for or printed by.

use std::collections::HashMap;

use super::{environment::Environment, job::Job, reservation::Reservation, terraform};
use crate::{
    document::{Node, Problem},
    platform::{
        File, FileId,
        field::{Dialect, Field, is_spelling_of},
        wishes::Place,
    },
};

const DEFINITION_KEYS: [&str; 5] = [
    "jobDefinitionName",
    "containerProperties",
    "ecsProperties",
    "nodeProperties",
    "eksProperties",
];
const SUBMISSION_KEYS: [&str; 5] = [
    "jobDefinition",
    "containerOverrides",
    "ecsPropertiesOverride",
    "eksPropertiesOverride",
    "nodeOverrides",
];
const ENVIRONMENT_KEYS: [&str; 2] = ["computeEnvironmentName", "computeResources"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Definition,
    DescribedDefinitions,
    Submission,
    /// What `--container-properties` or `--container-overrides` takes.
    BareContainer,
    Environment,
    DescribedEnvironments,
    Reservations,
    CloudFormation,
    Terraform,
}

impl Format {
    pub(super) fn of(root: &Node) -> Option<Self> {
        let keys: Vec<&str> =
            root.entries().into_iter().filter_map(|(key, _)| key.text()).collect();
        let has = |wanted: &[&str]| {
            keys.iter().any(|key| wanted.iter().any(|wanted| is_spelling_of(wanted, key)))
        };
        let resources = root.get("Resources").map(Node::entries).unwrap_or_default();
        let is_batch = |resource: &Node| {
            resource
                .get("Type")
                .and_then(Node::text)
                .is_some_and(|kind| kind.starts_with("AWS::Batch::"))
        };
        let signs = [
            (has(&["terraform_version"]), Self::Terraform),
            (resources.iter().any(|(_, resource)| is_batch(resource)), Self::CloudFormation),
            (has(&["jobDefinitions"]), Self::DescribedDefinitions),
            (has(&["computeEnvironments"]), Self::DescribedEnvironments),
            (has(&["CapacityReservations"]), Self::Reservations),
            (has(&DEFINITION_KEYS), Self::Definition),
            (has(&SUBMISSION_KEYS), Self::Submission),
            (has(&ENVIRONMENT_KEYS), Self::Environment),
            (
                has(&["resourceRequirements"]) || (has(&["vcpus"]) && has(&["memory"])),
                Self::BareContainer,
            ),
        ];
        signs.into_iter().find(|(applies, _)| *applies).map(|(_, format)| format)
    }
}

/// Where a resource was found.
#[derive(Clone)]
pub(super) struct Home {
    pub(super) file: FileId,
    pub(super) file_name: String,
    pub(super) is_context: bool,
    pub(super) format: Format,
    /// Its logical id in CloudFormation, or its address in Terraform.
    pub(super) title: Option<String>,
}

/// All that the given files hold.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) jobs: Vec<Job>,
    pub(super) environments: Vec<Environment>,
    pub(super) reservations: Vec<Reservation>,
}

impl Contents {
    pub(super) fn take(&mut self, file: &File) -> Result<(), Problem> {
        let node = file.document.root();
        let Some(format) = Format::of(node) else { return Ok(()) };
        let home = |title: Option<&str>| Home {
            file: file.id,
            file_name: file.name.clone(),
            is_context: file.is_context,
            format,
            title: title.map(String::from),
        };
        let root = Field::root(node, Dialect::Exact);
        match format {
            Format::Definition => self.jobs.push(Job::definition(&root, home(None), node)?),
            Format::Submission => self.jobs.push(Job::submission(&root, home(None), node)?),
            Format::BareContainer => self.jobs.push(Job::bare(&root, home(None), node)?),
            Format::Environment => self.environments.extend(Environment::read(&root, home(None))?),
            Format::Reservations => self
                .reservations
                .extend(root.at("CapacityReservations")?.items().iter().map(Reservation::read)),
            Format::DescribedDefinitions => {
                for entry in newest_revisions(root.at("jobDefinitions")?)? {
                    self.jobs.push(Job::definition(&entry, home(None), node)?);
                }
            }
            Format::DescribedEnvironments => {
                for entry in root.at("computeEnvironments")?.items() {
                    self.environments.extend(Environment::read(&entry, home(None))?);
                }
            }
            Format::CloudFormation => {
                let template =
                    root.read_as(Dialect::CloudFormation { parameters: node.get("Parameters") });
                for (id, resource) in template.at("resources")?.entries() {
                    let properties = || resource.at("properties");
                    match resource.peek("type").text() {
                        Some("AWS::Batch::JobDefinition") => {
                            self.jobs.push(Job::definition(&properties()?, home(Some(id)), node)?)
                        }
                        Some("AWS::Batch::ComputeEnvironment") => self
                            .environments
                            .extend(Environment::read(&properties()?, home(Some(id)))?),
                        _ => {}
                    }
                }
            }
            Format::Terraform => {
                for resource in terraform::resources(&file.document)? {
                    let (node, home) = (resource.document.root(), home(Some(&resource.address)));
                    let values = Field::root(node, Dialect::Gcloud { snake_case: true });
                    let named = |problem: Problem| Problem {
                        message: format!("{}: {problem}", resource.address),
                        ..problem
                    };
                    if resource.is_environment {
                        self.environments.extend(Environment::read(&values, home).map_err(named)?);
                    } else {
                        self.jobs.push(Job::definition(&values, home, node).map_err(named)?);
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn definition_of(&self, submission: &Job) -> Option<&Job> {
        let name = submission.name.as_ref().filter(|_| submission.is_submission)?;
        self.jobs.iter().find(|job| !job.is_submission && job.name.as_ref() == Some(name))
    }

    pub(super) fn submissions_of(&self, definition: &Job) -> impl Iterator<Item = &Job> {
        let name = definition.name.clone().filter(|_| !definition.is_submission);
        self.jobs.iter().filter(move |job| job.is_submission && name.is_some() && job.name == name)
    }

    /// A submission that leaves all its numbers to a definition that can be edited.
    pub(super) fn merely_submits(&self, job: &Job) -> bool {
        !job.sets_numbers()
            && self.definition_of(job).is_some_and(|definition| !definition.home.is_context)
    }
}

/// A submission that names no revision gets the newest active one.
fn newest_revisions(list: Field<'_>) -> Result<Vec<Field<'_>>, Problem> {
    let mut active = list.items();
    active.retain(|entry| entry.peek("status").text() != Some("INACTIVE"));
    let revision = |entry: &Field<'_>| entry.peek("revision").whole_number();
    let mut newest = HashMap::new();
    for entry in &active {
        let highest: &mut Option<u64> =
            newest.entry(entry.peek("jobDefinitionName").text()).or_default();
        *highest = revision(entry).max(*highest);
    }
    active.retain(|entry| newest[&entry.peek("jobDefinitionName").text()] == revision(entry));
    if active.is_empty() {
        return Err(Problem::at(list.line, "jobDefinitions has no active definition"));
    }
    Ok(active)
}

/// The region in the first of these ARNs.
pub(super) fn place(resource: &Field<'_>, keys: &[&str]) -> Option<Place> {
    keys.iter().map(|key| resource.peek(key)).find_map(|arn| {
        let region = arn.literal()?.strip_prefix("arn:")?.split(':').nth(2)?;
        Some(Place { region: region.into(), line: arn.line })
    })
}
