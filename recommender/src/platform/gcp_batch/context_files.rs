//! This module reads gcloud's output about the reservations and instance templates that jobs use.

use std::rc::Rc;

use super::reservation::Reservation;
use crate::{
    document::{Node, Problem},
    platform::{
        File,
        compute_engine::Vm,
        field::{Dialect, Field},
    },
};

/// The reservations and instance templates in all the files that were given together.
pub(super) struct ContextFiles {
    pub(super) reservations: Rc<[Reservation]>,
    templates: Vec<Template>,
}

struct Template {
    name: String,
    vm: Vm,
}

impl ContextFiles {
    /// Returns whether the file holds only reservations and templates. gcloud's `describe` commands
    /// print one such entry, and its `list` commands print a list of them.
    pub(super) fn claims(root: &Node) -> bool {
        entries(root)
            .iter()
            .all(|entry| is_reservation(entry) || is_template(entry))
    }

    /// Collects the entries of all `files`. Also returns, for each file in order, whether its
    /// entries could be read.
    pub(super) fn parse(files: &[&File]) -> (Self, Vec<Result<(), Problem>>) {
        let mut reservations = Vec::new();
        let mut templates = Vec::new();
        let mut read_file = |file: &&File| {
            for entry in entries(file.document.root()) {
                if is_reservation(&entry) {
                    reservations.push(Reservation::parse(&entry)?);
                } else if is_template(&entry) {
                    templates.push(Template::parse(&entry)?);
                }
            }
            Ok(())
        };
        let outcomes = files.iter().map(&mut read_file).collect();
        let context_files = Self {
            reservations: reservations.into(),
            templates,
        };
        (context_files, outcomes)
    }

    /// Returns the VM that the instance template with this name describes.
    pub(super) fn template(&self, name: &str) -> Option<&Vm> {
        let template = self.templates.iter().find(|found| found.name == name)?;
        Some(&template.vm)
    }
}

impl Template {
    fn parse(entry: &Field<'_>) -> Result<Self, Problem> {
        Ok(Self {
            name: entry.at("name")?.text().unwrap_or_default().into(),
            vm: Vm::from_instance_properties(&entry.at("properties")?)?,
        })
    }
}

fn entries(root: &Node) -> Vec<Field<'_>> {
    Field::root(root, Dialect::Exact).items()
}

fn is_reservation(entry: &Field<'_>) -> bool {
    entry.peek("specificReservation").is_set() || entry.peek("aggregateReservation").is_set()
}

fn is_template(entry: &Field<'_>) -> bool {
    entry.peek("name").is_set() && entry.peek("properties.machineType").is_set()
}
