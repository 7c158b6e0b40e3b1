//! The jobs, queues, compute environments and reservations that the given files hold between them.

use std::{collections::HashMap, iter, ptr};

use super::{
    environment::Environment,
    job::{Job, Role},
    queue::Queue,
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
    queues: Vec<Queue>,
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
                let token = root
                    .peek("nextToken")
                    .if_set()
                    .or(root.entry("NextToken").if_set());
                for definition in &mut definitions {
                    definition.next_page_line = token.as_ref().map(|token| token.line);
                }
                self.jobs.extend(definitions);
            }
            Format::Environment => self.add_environment(&root, source())?,
            Format::DescribedEnvironments => {
                for entry in root.at("computeEnvironments")?.items() {
                    self.add_environment(&entry, source())?;
                }
            }
            Format::Queue => self.queues.push(Queue::read(&root, &source())),
            Format::DescribedQueues => {
                let entries = root.at("jobQueues")?.items();
                self.queues
                    .extend(entries.iter().map(|entry| Queue::read(entry, &source())));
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
                Some("AWS::Batch::JobQueue") => {
                    self.queues
                        .push(Queue::read(&resource.at("properties")?, &source));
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
            terraform::Kind::Queue => self.queues.push(Queue::read(&values, &source)),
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

    /// Returns the environments in which `job` may run, in the order in which its queues try them.
    /// A job that no given submission sends to a queue may be sent to any of the given queues.
    pub(super) fn environments_of(&self, job: &Job) -> Vec<&Environment> {
        let submissions = iter::once(job)
            .filter(|it| it.is_submission())
            .chain(self.submissions_of(job));
        let queue_of = |submission: &Job| {
            let name = submission.queue.as_deref()?;
            self.queues.iter().find(|queue| queue.is_called(name))
        };
        let named: Option<Vec<_>> = submissions.map(queue_of).collect();
        let members = match named {
            Some(queues) if queues.is_empty() => {
                self.members(self.queues.iter()).filter(|it| !it.is_empty())
            }
            Some(queues) => self.members(queues.into_iter()),
            None => None,
        };
        members.unwrap_or_else(|| {
            let mut all = Vec::from_iter(&self.environments);
            all.sort_by_key(|environment| environment.source.file != job.source.file);
            all
        })
    }

    fn members<'a>(
        &'a self,
        queues: impl Iterator<Item = &'a Queue>,
    ) -> Option<Vec<&'a Environment>> {
        let mut members: Vec<&Environment> = Vec::new();
        for queue in queues {
            for environment in queue.members(&self.environments)? {
                if !members.iter().any(|known| ptr::eq(*known, environment)) {
                    members.push(environment);
                }
            }
        }
        Some(members)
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
        resource_id: resource_id.map(String::from).or(file.address.clone()),
        is_computed: file.address.is_some(),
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
