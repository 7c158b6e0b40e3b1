//! Machines, the cheapest per task first.

use std::collections::BTreeSet;

use serde_json::json;
use snugfit_engine::{
    catalog::{PriceOrigin, UsdPerHour},
    placement::{Concurrency, Placement},
};

use super::{columns, json_document, or_blank, paragraph};

pub(crate) struct Listing {
    /// One that holds no task has zero tasks per machine.
    pub(crate) placements: Vec<Placement>,
    pub(crate) concurrency: Concurrency,
    /// The best for a task that runs alone, if the list assumes many.
    pub(crate) single: Option<Placement>,
}

impl Listing {
    pub(crate) fn cost(placement: &Placement, concurrency: Concurrency) -> Option<UsdPerHour> {
        (placement.tasks_per_machine > 0)
            .then(|| placement.cost_per_task(concurrency))?
            .map(UsdPerHour::to_micro_dollars)
    }

    pub(crate) fn origins(&self) -> impl Iterator<Item = &PriceOrigin> {
        let prices = self
            .placements
            .iter()
            .filter_map(|placement| placement.machine.price.as_ref());
        prices
            .map(|price| &*price.origin)
            .collect::<BTreeSet<_>>()
            .into_iter()
    }

    pub(crate) fn text(&self) -> String {
        if self.placements.is_empty() {
            return String::new();
        }
        let row = |placement: &Placement| {
            let machine = &placement.machine;
            vec![
                machine.name.clone(),
                machine.vcpus().to_string(),
                machine.memory().whole_mib().to_string(),
                machine.usable.whole_mib().to_string(),
                placement.tasks_per_machine.to_string(),
                or_blank(machine.hourly()),
                or_blank(Self::cost(placement, self.concurrency)),
            ]
        };
        let titles = [
            "MACHINE",
            "VCPUS",
            "MIB",
            "USABLE",
            "TASKS",
            "PER HOUR",
            "PER TASK-HOUR",
        ]
        .map(String::from)
        .into();
        let single = self.single.as_ref().map(|Placement { machine, .. }| {
            format!("This takes enough tasks to fill each machine. For one task, {} is cheapest, at {} an hour. ", machine.name, or_blank(machine.hourly()))
        });
        let origins: Vec<_> = self.origins().map(PriceOrigin::to_string).collect();
        let remarks = format!(
            "{}Each is the {}.",
            single.unwrap_or_default(),
            origins.join(", or the ")
        );
        columns(
            "",
            [titles].into_iter().chain(self.placements.iter().map(row)),
        ) + "\n"
            + &paragraph("", "", &remarks)
    }

    pub(crate) fn json(&self) -> String {
        let entry = |placement: &Placement| {
            let machine = &placement.machine;
            let origin = machine.price.as_ref().map(|price| &price.origin);
            json!({
                "name": machine.name,
                "vcpus": machine.vcpus(),
                "memory_mib": machine.memory().whole_mib(),
                "usable_mib": machine.usable.whole_mib(),
                "tasks_per_machine": placement.tasks_per_machine,
                "usd_per_hour": machine.hourly().map(UsdPerHour::to_micro_dollars),
                "usd_per_task_hour": Self::cost(placement, self.concurrency),
                "price_region": origin.map(|origin| &origin.region),
                "price_date": origin.map(|origin| origin.date),
            })
        };
        json_document(
            &json!({"schema": 1, "machines": self.placements.iter().map(entry).collect::<Vec<_>>()}),
        )
    }
}
