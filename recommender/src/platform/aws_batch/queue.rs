//! A job queue, which hands its jobs to the first of its environments that can run them.

use super::{environment::Environment, source::Source};
use crate::platform::field::Field;

pub(super) struct Queue {
    /// The queue's name in Batch, and its id in CloudFormation or Terraform.
    names: Vec<String>,
    /// The environments in their order.
    environments: Vec<Reference>,
}

/// The way in which a queue names one of its environments.
enum Reference {
    /// The environment's name in Batch, which may be that of an environment that was not given.
    Name(String),
    /// A resource's id. If no given environment has it, it may stand for any of them.
    Id(String),
}

impl Queue {
    pub(super) fn read(field: &Field<'_>, source: &Source) -> Self {
        let mut order = field.peek("computeEnvironmentOrder").items();
        order.sort_by_key(|entry| entry.peek("order").whole_number());
        let mut entries = Vec::from_iter(order.iter().map(|it| it.peek("computeEnvironment")));
        // The AWS provider of Terraform had this plain list before its version 6.
        entries.extend(field.peek("computeEnvironments").items());
        let reference = |entry: &Field<'_>| match entry.literal() {
            Some(text) if source.is_computed && !text.starts_with("arn:") => {
                Reference::Id(text.into())
            }
            Some(_) => Reference::Name(entry.last_segment().unwrap_or_default().into()),
            None => Reference::Id(entry.referenced_id().unwrap_or_default().into()),
        };
        let own_name = field.peek("jobQueueName").literal().map(String::from);
        Self {
            names: own_name
                .into_iter()
                .chain(source.resource_id.clone())
                .collect(),
            environments: entries.iter().map(reference).collect(),
        }
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    /// Returns the queue's environments among the `given` ones, in its order. Returns `None` if it
    /// may have any of them.
    pub(super) fn members<'a>(&self, given: &'a [Environment]) -> Option<Vec<&'a Environment>> {
        let mut members = Vec::new();
        for reference in &self.environments {
            let (Reference::Name(name) | Reference::Id(name)) = reference;
            match (given.iter().find(|it| it.is_called(name)), reference) {
                (Some(environment), _) => members.push(environment),
                (None, Reference::Name(_)) => {}
                (None, Reference::Id(_)) => return None,
            }
        }
        (!self.environments.is_empty()).then_some(members)
    }
}
