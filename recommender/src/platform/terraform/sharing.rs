//! The reasons why an edit of a literal could affect something else, or could have no effect.

use regex_lite::Regex;

use super::{
    Expansion,
    configuration::Resource,
    sources::{is_configuration, is_variable_file},
    value::Span,
};
use crate::{
    document::{Edit, Step},
    platform::field::to_snake_case,
};

impl Expansion {
    /// Fails with a clause if `literal` is more than the `intended` number of places in `resource`.
    pub(super) fn refuse_if_shared(
        &self,
        resource: &Resource,
        literal: Span,
        intended: usize,
    ) -> Result<(), String> {
        let reason = self
            .other_use(resource, literal, intended)
            .or_else(|| self.other_reader(literal));
        let Some(reason) = reason else {
            return Ok(());
        };
        let what = match self.variable_with_default(literal) {
            Some(variable) => format!("the default of var.{variable}"),
            None => "the value".into(),
        };
        Err(format!(
            "{what} at {} {reason}",
            self.sources.describe(literal)
        ))
    }

    /// Looks for another use of the literal within the configuration.
    fn other_use(&self, resource: &Resource, literal: Span, intended: usize) -> Option<String> {
        let own = &resource.declared.address;
        match self.configuration.uses.other_user(literal, own, intended) {
            Some(user) if user == own => Some(format!(
                "has another use in {own}, here or in another folder"
            )),
            Some(user) => Some(format!("is shared with {user}")),
            None if resource.may_repeat => {
                Some("is shared by an unknown number of instances".into())
            }
            None => Some(format!(
                "is in a resource whose arguments {} reads",
                self.reader_of_arguments(own)?
            )),
        }
    }

    /// Returns the name of a file that takes a size from the resource, through a reference.
    fn reader_of_arguments(&self, address: &str) -> Option<&str> {
        let start = address
            .rfind("aws_batch_")
            .or(address.rfind("google_cloud_"))?;
        let name = regex_lite::escape(address[start..].split('[').next()?);
        let pattern = format!(
            r"\b{name}(\[[^\]]*\])?\.(\w+_properties|timeout|compute_resources|http_target)\b"
        );
        let reference = Regex::new(&pattern).ok()?;
        let mut sources = self.sources.all();
        Some(
            &sources
                .find(|source| reference.is_match(source.text()))?
                .file
                .name,
        )
    }

    /// Looks for a way in which another configuration or deployment may read the literal's file.
    fn other_reader(&self, literal: Span) -> Option<String> {
        let (source, configuration) = (self.sources.get(literal.file), &self.configuration);
        let is_template = !is_configuration(&source.path) && !is_variable_file(&source.path);
        let mut modules = self.sources.all().filter(|it| {
            is_configuration(&it.path)
                && (!it.file.is_support || configuration.called.contains(it.folder()))
        });
        let mut doubts = configuration.doubts.iter();
        let is_inherited = configuration.inherited_variables.contains(&literal.file)
            || self.variable_with_default(literal).is_some();
        Some(if source.file.is_context {
            "is in a file that was given with --context".into()
        } else if source.path.is_symlink() {
            "is reached through a link, which other modules may have too".into()
        } else if let Some((_, doubt)) = doubts.find(|(folder, _)| source.path.starts_with(folder))
        {
            format!("may count elsewhere, since {doubt}")
        } else if is_template && !modules.any(|it| source.path.starts_with(it.folder())) {
            "is in a template outside the module, which other modules may read too".into()
        } else if is_template && self.sources.has_unnamed_request.get() {
            "is in a template, and the module also reads a file whose name is not known".into()
        } else if is_inherited {
            format!(
                "counts for every deployment, so set its variable in {}",
                configuration.deployment.as_ref()?
            )
        } else {
            return None;
        })
    }
}

/// Fails with a clause if Terraform has been told not to apply a change such as `edit`.
pub(super) fn refuse_if_ignored(resource: &Resource, edit: &Edit) -> Result<(), String> {
    let mut keys = edit.path.steps().iter().filter_map(|step| match step {
        Step::Key(key) => Some(to_snake_case(key)),
        Step::Index(_) => None,
    });
    let attribute = keys.next().unwrap_or_default();
    let edited = [
        "all",
        &attribute,
        "http_target",
        "body",
        "instance_type",
        "attempt_duration_seconds",
    ];
    // A rule may name just one setting within a block, as `compute_resources[0].desired_vcpus` does.
    let rules = resource
        .ignored
        .split(',')
        .filter_map(|rule| rule.rsplit('.').next());
    match rules
        .map(|rule| rule.trim_matches(|c: char| !c.is_alphabetic()))
        .find(|rule| edited.contains(rule))
    {
        Some(word) => Err(format!(
            "{} has `{word}` in its ignore_changes",
            resource.declared.address
        )),
        None => Ok(()),
    }
}
