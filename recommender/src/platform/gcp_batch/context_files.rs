//! What gcloud prints of the things that a job refers to: reservations and instance templates.

use super::reservation::Reservation;
use crate::{
    document::{Node, Problem},
    platform::{
        compute_engine::Vm,
        field::{Dialect, Field},
    },
};

#[derive(Default)]
pub(super) struct ContextFiles {
    pub(super) reservations: Vec<Reservation>,
    templates: Vec<(String, Vm)>,
}

fn is_reservation(entry: &Field<'_>) -> bool {
    entry.peek("specificReservation").is_set() || entry.peek("aggregateReservation").is_set()
}

fn is_template(entry: &Field<'_>) -> bool {
    entry.peek("name").is_set() && entry.peek("properties.machineType").is_set()
}

impl ContextFiles {
    /// One entry is what `describe` prints, and a list of them what `list` does.
    pub(super) fn claims(root: &Node) -> bool {
        let entries = Field::root(root, Dialect::Exact).items();
        entries
            .iter()
            .all(|entry| is_reservation(entry) || is_template(entry))
    }

    pub(super) fn take(&mut self, root: &Node) -> Result<(), Problem> {
        for entry in Field::root(root, Dialect::Exact).items() {
            if is_reservation(&entry) {
                self.reservations.push(Reservation::read(&entry)?);
            } else if is_template(&entry) {
                let name = entry.at("name")?.text().unwrap_or_default().into();
                self.templates
                    .push((name, Vm::of_instance(&entry.at("properties")?)?));
            }
        }
        Ok(())
    }

    pub(super) fn template(&self, name: &str) -> Option<&Vm> {
        self.templates
            .iter()
            .find(|(other, _)| other == name)
            .map(|(_, vm)| vm)
    }
}
