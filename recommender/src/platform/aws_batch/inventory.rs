//! The jobs, compute environments and reservations that the given files hold between them.

use std::collections::HashMap;

use super::{
    environment::Environment,
    job::{Job, Role},
    reservation::Reservation,
    source::{Format, Source},
    terraform,
};
use crate::{
    document::{Node, Problem},
    platform::{
        File, PlacementOptions,
        field::{Dialect, Field},
    },
};

/// The resources of all the given files, in the order of the files. All their units share it.
#[derive(Default)]
pub(super) struct Inventory {
    pub(super) jobs: Vec<Job>,
    pub(super) environments: Vec<Environment>,
    pub(super) reservations: Vec<Reservation>,
}

impl Inventory {
    /// Adds the resources of one file, whichever tool the file is written for or printed by.
    pub(super) fn add_file(&mut self, file: &File) -> Result<(), Problem> {
        let document = file.document.root();
        let Some(format) = Format::detect(document) else {
            return Ok(());
        };
        let root = Field::root(document, Dialect::Exact);
        let source = || source_in(file, format, None);
        match format {
            Format::Definition => {
                let job = Job::from_definition(&root, source(), document)?;
                self.jobs.push(job);
            }
            Format::Submission => {
                let job = Job::from_submission(&root, source(), document)?;
                self.jobs.push(job);
            }
            Format::BareContainer => {
                let job = Job::from_bare_container(&root, source(), document)?;
                self.jobs.push(job);
            }
            Format::DescribedDefinitions => {
                let mut definitions = Vec::new();
                for entry in root.at("jobDefinitions")?.items() {
                    if entry.peek("status").text() != Some("INACTIVE") {
                        definitions.push(Job::from_definition(&entry, source(), document)?);
                    }
                }
                if definitions.is_empty() {
                    return Err(Problem::at(1, "jobDefinitions has no active definition"));
                }
                mark_superseded(&mut definitions);
                self.jobs.extend(definitions);
            }
            Format::Environment => self.add_environment(&root, source())?,
            Format::DescribedEnvironments => {
                for entry in root.at("computeEnvironments")?.items() {
                    self.add_environment(&entry, source())?;
                }
            }
            Format::Reservations => {
                for entry in root.at("CapacityReservations")?.items() {
                    self.reservations.push(Reservation::read(&entry));
                }
            }
            Format::CloudFormation => self.add_template(file, document)?,
            Format::Terraform => {
                for resource in terraform::resources(&file.document)? {
                    self.add_terraform_resource(file, &resource)
                        .map_err(|problem| Problem {
                            message: format!("{}: {problem}", resource.address),
                            ..problem
                        })?;
                }
            }
        }
        Ok(())
    }

    fn add_environment(&mut self, field: &Field<'_>, source: Source) -> Result<(), Problem> {
        if let Some(environment) = Environment::read(field, source)? {
            self.environments.push(environment);
        }
        Ok(())
    }

    fn add_template(&mut self, file: &File, template: &Node) -> Result<(), Problem> {
        let parameters = template.get("Parameters");
        let root = Field::root(template, Dialect::CloudFormation { parameters });
        for (id, resource) in root.at("resources")?.entries() {
            let source = source_in(file, Format::CloudFormation, Some(id));
            match resource.peek("type").text() {
                Some("AWS::Batch::JobDefinition") => {
                    let job = Job::from_definition(&resource.at("properties")?, source, template)?;
                    self.jobs.push(job);
                }
                Some("AWS::Batch::ComputeEnvironment") => {
                    self.add_environment(&resource.at("properties")?, source)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_terraform_resource(
        &mut self,
        file: &File,
        resource: &terraform::Resource,
    ) -> Result<(), Problem> {
        let document = resource.document.root();
        let source = source_in(file, Format::Terraform, Some(&resource.address));
        // Terraform's attributes are in snake_case and the JSON inside them is in camelCase. This
        // dialect accepts both.
        let values = Field::root(document, Dialect::Gcloud { snake_case: true });
        match resource.kind {
            terraform::Kind::Environment => self.add_environment(&values, source)?,
            terraform::Kind::Definition => {
                let job = Job::from_definition(&values, source, document)?;
                self.jobs.push(job);
            }
        }
        Ok(())
    }

    /// Fails if `--environment` names an environment that none of the files has.
    pub(super) fn validate_environment_option(
        &self,
        options: &PlacementOptions,
    ) -> Result<(), Problem> {
        let is_selected = |environment: &Environment| environment.is_selected(options);
        if options.environment.is_none() || self.environments.iter().any(is_selected) {
            return Ok(());
        }
        let names: Vec<_> = self
            .environments
            .iter()
            .map(|environment| environment.name.as_str())
            .collect();
        Err(Problem::new(format!(
            "--environment must name one of the enabled environments given: {}",
            names.join(", ")
        )))
    }

    /// Returns the definition that `job` submits, if `job` is a submission and that file was given.
    pub(super) fn definition_of(&self, job: &Job) -> Option<&Job> {
        self.jobs.iter().find(|definition| job.submits(definition))
    }

    /// Iterates over the given submissions of `job`. There are none unless `job` is a definition.
    pub(super) fn submissions_of<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Job> {
        self.jobs.iter().filter(|other| other.submits(job))
    }

    /// Returns whether the job's containers are units. An old revision has no units. Nor does a
    /// submission that leaves all its resources to a definition, if the advice can be written into
    /// that definition instead.
    pub(super) fn has_units(&self, job: &Job, is_writable: impl Fn(&Source) -> bool) -> bool {
        if job.is_superseded() {
            return false;
        }
        if job.asks_for_resources() {
            return true;
        }
        match self.definition_of(job) {
            Some(definition) => definition.is_superseded() || !is_writable(&definition.source),
            None => true,
        }
    }
}

fn source_in(file: &File, format: Format, resource_id: Option<&str>) -> Source {
    Source {
        file: file.id,
        file_name: file.name.clone(),
        is_context: file.is_context,
        format,
        resource_id: resource_id.map(String::from),
    }
}

/// Marks all but the newest revision of each definition, because a submission that names no
/// revision gets the newest active one.
fn mark_superseded(definitions: &mut [Job]) {
    let mut newest_revisions = HashMap::new();
    for definition in definitions.iter() {
        if let Some(revision) = definition.revision {
            let name = definition.definition_name.clone();
            let newest = newest_revisions.entry(name).or_insert(revision);
            *newest = revision.max(*newest);
        }
    }
    for definition in definitions {
        if let Some(&newest) = newest_revisions.get(&definition.definition_name)
            && definition.revision != Some(newest)
        {
            definition.role = Role::SupersededDefinition;
        }
    }
}
