//! Finds Batch's resources in a file, whichever tool it is written for or printed by.

use std::collections::HashMap;

use super::{environment::Environment, job::Job, reservation::Reservation, terraform};
use crate::{
    document::{Node, Problem},
    platform::{
        File, FileId, PlacementOptions,
        context::Place,
        field::{Dialect, Field, is_spelling_of},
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
        let keys: Vec<&str> = root
            .entries()
            .into_iter()
            .filter_map(|(key, _)| key.text())
            .collect();
        let has = |wanted: &[&str]| {
            keys.iter()
                .any(|key| wanted.iter().any(|wanted| is_spelling_of(wanted, key)))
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
            (
                resources.iter().any(|(_, resource)| is_batch(resource)),
                Self::CloudFormation,
            ),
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
        signs
            .into_iter()
            .find(|(applies, _)| *applies)
            .map(|(_, format)| format)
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
        let Some(format) = Format::of(node) else {
            return Ok(());
        };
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
            Format::Environment => self
                .environments
                .extend(Environment::read(&root, home(None))?),
            Format::Reservations => self.reservations.extend(
                root.at("CapacityReservations")?
                    .items()
                    .iter()
                    .map(Reservation::read),
            ),
            Format::DescribedDefinitions => {
                let entries = root.at("jobDefinitions")?.items().into_iter();
                let active =
                    entries.filter(|entry| entry.peek("status").text() != Some("INACTIVE"));
                let jobs = active.map(|entry| Job::definition(&entry, home(None), node));
                self.jobs
                    .extend(with_superseded_marked(jobs.collect::<Result<_, _>>()?)?);
            }
            Format::DescribedEnvironments => {
                for entry in root.at("computeEnvironments")?.items() {
                    self.environments
                        .extend(Environment::read(&entry, home(None))?);
                }
            }
            Format::CloudFormation => {
                let template = root.read_as(Dialect::CloudFormation {
                    parameters: node.get("Parameters"),
                });
                for (id, resource) in template.at("resources")?.entries() {
                    let properties = || resource.at("properties");
                    match resource.peek("type").text() {
                        Some("AWS::Batch::JobDefinition") => {
                            self.jobs
                                .push(Job::definition(&properties()?, home(Some(id)), node)?)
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
                        self.environments
                            .extend(Environment::read(&values, home).map_err(named)?);
                    } else {
                        self.jobs
                            .push(Job::definition(&values, home, node).map_err(named)?);
                    }
                }
            }
        }
        Ok(())
    }

    /// The one that `--environment` names.
    pub(super) fn has_environment(&self, options: &PlacementOptions) -> Result<(), Problem> {
        if options.environment.is_none()
            || self
                .environments
                .iter()
                .any(|found| found.is_wished(options))
        {
            return Ok(());
        }
        let names: Vec<_> = self
            .environments
            .iter()
            .map(|found| found.name.as_str())
            .collect();
        Err(Problem::new(format!(
            "--environment must name one of the enabled environments given: {}",
            names.join(", ")
        )))
    }

    pub(super) fn definition_of(&self, submission: &Job) -> Option<&Job> {
        self.jobs.iter().find(|job| submission.submits(job))
    }

    pub(super) fn submissions_of<'a>(
        &'a self,
        definition: &'a Job,
    ) -> impl Iterator<Item = &'a Job> {
        self.jobs.iter().filter(|job| job.submits(definition))
    }

    /// Not an old revision, nor a submission that leaves all to a definition which can be edited.
    pub(super) fn has_units(&self, job: &Job) -> bool {
        let is_editable =
            |definition: &Job| !definition.home.is_context && !definition.is_superseded;
        !job.is_superseded
            && (job.asks_for_resources() || !self.definition_of(job).is_some_and(is_editable))
    }
}

/// A submission that names no revision gets the newest active one.
fn with_superseded_marked(mut jobs: Vec<Job>) -> Result<Vec<Job>, Problem> {
    let mut newest = HashMap::<_, Option<u64>>::new();
    for job in &jobs {
        let highest = newest.entry(job.name.clone()).or_default();
        *highest = job.revision.max(*highest);
    }
    jobs.iter_mut()
        .for_each(|job| job.is_superseded = job.revision < newest[&job.name]);
    if jobs.is_empty() {
        Err(Problem::at(1, "jobDefinitions has no active definition"))
    } else {
        Ok(jobs)
    }
}

/// The region in the first of these ARNs.
pub(super) fn place(resource: &Field<'_>, keys: &[&str]) -> Option<Place> {
    keys.iter().map(|key| resource.peek(key)).find_map(|arn| {
        let region = arn.literal()?.strip_prefix("arn:")?.split(':').nth(2)?;
        Some(Place {
            region: region.into(),
            line: arn.line,
        })
    })
}
