//! Terraform and OpenTofu, which are no platform of their own but another way to write the jobs of
//! AWS Batch and GCP Batch.
//!
//! 1. `configuration` evaluates the modules. Each value remembers the literal that decides it.
//! 2. `batch` puts each job, environment and queue into the form of its platform's API. Each becomes
//!    a *computed file*, which that platform reads like any other file.
//! 3. `unit` and `edits` turn the platform's edits of a computed file into edits of the literals.
//! 4. [`Expansion::differs_only_by`] compares the evaluation of the edited files with the first one.

mod batch;
mod budget;
mod configuration;
mod edits;
mod expression;
mod functions;
mod hidden;
mod json;
mod module;
mod notation;
mod sharing;
mod sources;
mod template;
mod unit;
mod uses;
mod value;
mod variables;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    rc::Rc,
};

pub(crate) use self::{
    batch::SIGNS,
    sources::{
        called_folders, full_path, is_configuration, is_unread_part, is_variable_file, tidy,
    },
};
use self::{
    configuration::{Configuration, Resource},
    sources::Sources,
    unit::TerraformUnit,
    value::{Kind, Value},
};
use super::{File, FileId, Unit};
use crate::document::{self, Document, Edit, Node, Problem};

/// The evaluation of the Terraform files among some files.
pub(crate) struct Expansion {
    sources: Sources,
    configuration: Configuration,
    /// A computed file for each resource, in the same order. Their ids follow those of the real files.
    computed: Vec<File>,
}

impl Expansion {
    /// Evaluates the files. `first_id` is the lowest id that no real file has.
    pub(crate) fn new(files: &[File], first_id: usize) -> Result<Self, (FileId, Problem)> {
        let sources = Sources::new(files);
        let configuration = Configuration::evaluate(&sources)?;
        let computed = (first_id..)
            .zip(&configuration.resources)
            .map(|(id, resource)| {
                let entry = &sources.get(resource.entry_file).file;
                let declaring = &sources.get(resource.span.file).file;
                let root = to_node(
                    &resource.declared.value,
                    &sources,
                    resource,
                    sources.line(resource.span),
                );
                File {
                    id: FileId(id),
                    document: Rc::new(Document::computed(root)),
                    // A resource is advised on only if the user has named a file that leads to it.
                    is_context: [entry, declaring]
                        .iter()
                        .all(|file| file.is_context || file.is_support),
                    is_support: false,
                    address: Some(resource.declared.address.clone()),
                    ..declaring.clone()
                }
            });
        Ok(Self {
            computed: computed.collect(),
            sources,
            configuration,
        })
    }

    pub(crate) fn computed_files(&self) -> &[File] {
        &self.computed
    }

    /// Returns the full paths of the files that expressions read, whether or not they were given.
    pub(crate) fn requested_files(&self) -> BTreeSet<PathBuf> {
        self.sources.requested.borrow().clone()
    }

    /// Returns the full paths of the folders whose modules the files call.
    pub(crate) fn called_folders(&self) -> &BTreeSet<PathBuf> {
        &self.configuration.called
    }

    fn index_of(&self, file: FileId) -> Option<usize> {
        file.0.checked_sub(self.computed.first()?.id.0)
    }

    fn resource(&self, file: FileId) -> Option<&Resource> {
        self.configuration.resources.get(self.index_of(file)?)
    }

    /// Returns the real file that declares a computed one. Any other file stands for itself.
    pub(crate) fn real_file(&self, file: FileId) -> FileId {
        self.resource(file)
            .map_or(file, |resource| resource.span.file)
    }

    /// Says why a computed file cannot be read, given what its platform found wrong with it.
    pub(crate) fn explain(&self, file: FileId, problem: Problem) -> Problem {
        let Some(resource) = self.resource(file) else {
            return problem;
        };
        let message = match resource.declared.value.why_unknown() {
            Some(reason) => format!("its body is not known, since {reason}"),
            None => problem.message,
        };
        Problem {
            message: format!("{}: {message}", resource.declared.address),
            ..problem
        }
    }

    /// Makes a unit write its edits of computed files into the real ones.
    pub(crate) fn wrap(self: &Rc<Self>, file: FileId, unit: Box<dyn Unit>) -> Box<dyn Unit> {
        if self.computed.is_empty()
            || unit.info().is_on_cluster
            || unit.info().calls.is_some()
            || unit.info().runs_functions
        {
            return unit;
        }
        Box::new(TerraformUnit::new(self.clone(), self.index_of(file), unit))
    }

    /// Returns whether the resources of `edited` are exactly these with the `edits` made.
    pub(crate) fn differs_only_by(&self, edited: &Self, edits: &[&Edit]) -> bool {
        let mut by_address = BTreeMap::<&str, Vec<&Edit>>::new();
        for &edit in edits {
            if let Some(splice) = &edit.splice {
                by_address.entry(&splice.resource).or_default().push(edit);
            }
        }
        let is_as_intended = |(before, after): (&File, &File)| {
            let edits = before
                .address
                .as_deref()
                .and_then(|address| by_address.get(address));
            let edits = edits.map(Vec::as_slice).unwrap_or_default();
            document::differs_only_by(before.document.root(), after.document.root(), edits)
        };
        self.computed.len() == edited.computed.len()
            && edited.configuration.failed_validations <= self.configuration.failed_validations
            && self
                .computed
                .iter()
                .zip(&edited.computed)
                .all(is_as_intended)
    }

    /// Returns the full paths of the files that hold a part of a Batch resource, and are no Terraform
    /// files themselves.
    pub(crate) fn templates_of_jobs(&self) -> BTreeSet<PathBuf> {
        let mut spans = Vec::new();
        for resource in &self.configuration.resources {
            resource.declared.value.collect_spans(&mut spans);
        }
        let files = BTreeSet::from_iter(spans.iter().map(|span| span.file));
        let paths = BTreeSet::from_iter(
            files
                .into_iter()
                .map(|file| self.sources.get(file).path.clone()),
        );
        &paths & &self.requested_files()
    }
}

/// Converts a value to a node. A finding names a line of the file that declares the resource, so a
/// value from any other file gets the `line` of the nearest thing around it.
fn to_node(value: &Value, sources: &Sources, resource: &Resource, line: usize) -> Node {
    let site = value.site.filter(|site| site.file == resource.span.file);
    let line = site.map_or(line, |site| sources.line(site));
    let convert = |part| to_node(part, sources, resource, line);
    match &value.kind {
        Kind::Null => Node::unquoted("null", line),
        Kind::Bool(_) | Kind::Number(_) => Node::unquoted(&value.partial_text(), line),
        Kind::List(items) => Node::list(items.iter().map(convert).collect(), line),
        Kind::Object(entries) => Node::mapping(
            entries
                .iter()
                .map(|(key, entry)| (&**key, convert(entry)))
                .collect(),
            line,
        ),
        _ => match value.known_text() {
            Some(text) => Node::string(&text, line),
            None => Node::unknown(&value.partial_text(), line),
        },
    }
}
