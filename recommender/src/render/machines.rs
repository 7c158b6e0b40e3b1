//! Machines, the cheapest per task first.

use std::collections::BTreeSet;

use serde_json::json;

use super::{columns, json_document, or_blank, paragraph};
use crate::{
    catalog::{Origin, UsdPerHour},
    placement::{Concurrency, Layout},
};

pub(crate) struct Listing {
    /// One that holds no task has zero tasks per machine.
    pub(crate) layouts: Vec<Layout>,
    pub(crate) concurrency: Concurrency,
    /// The best for a task that runs alone, if the list assumes many.
    pub(crate) single: Option<Layout>,
}

impl Listing {
    pub(crate) fn cost(layout: &Layout, concurrency: Concurrency) -> Option<UsdPerHour> {
        (layout.tasks_per_machine > 0)
            .then(|| layout.cost_per_task(concurrency))?
            .map(UsdPerHour::to_micro_dollars)
    }

    pub(crate) fn origins(&self) -> impl Iterator<Item = &Origin> {
        let prices = self
            .layouts
            .iter()
            .filter_map(|layout| layout.machine.price.as_ref());
        prices
            .map(|price| &*price.origin)
            .collect::<BTreeSet<_>>()
            .into_iter()
    }

    pub(crate) fn text(&self) -> String {
        if self.layouts.is_empty() {
            return String::new();
        }
        let row = |layout: &Layout| {
            let machine = &layout.machine;
            vec![
                machine.name.clone(),
                machine.vcpus().to_string(),
                machine.memory().whole_mib().to_string(),
                machine.usable.whole_mib().to_string(),
                layout.tasks_per_machine.to_string(),
                or_blank(machine.hourly()),
                or_blank(Self::cost(layout, self.concurrency)),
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
        let single = self.single.as_ref().map(|Layout { machine, .. }| {
            format!("This takes enough tasks to fill each machine. For one task, {} is cheapest, at {} an hour. ", machine.name, or_blank(machine.hourly()))
        });
        let origins: Vec<_> = self.origins().map(Origin::to_string).collect();
        let remarks = format!(
            "{}Each is the {}.",
            single.unwrap_or_default(),
            origins.join(", or the ")
        );
        columns("", [titles].into_iter().chain(self.layouts.iter().map(row)))
            + "\n"
            + &paragraph("", "", &remarks)
    }

    pub(crate) fn json(&self) -> String {
        let entry = |layout: &Layout| {
            let machine = &layout.machine;
            let origin = machine.price.as_ref().map(|price| &price.origin);
            json!({
                "name": machine.name,
                "vcpus": machine.vcpus(),
                "memory_mib": machine.memory().whole_mib(),
                "usable_mib": machine.usable.whole_mib(),
                "tasks_per_machine": layout.tasks_per_machine,
                "usd_per_hour": machine.hourly().map(UsdPerHour::to_micro_dollars),
                "usd_per_task_hour": Self::cost(layout, self.concurrency),
                "price_region": origin.map(|origin| &origin.region),
                "price_date": origin.map(|origin| origin.date),
            })
        };
        json_document(
            &json!({"schema": 1, "machines": self.layouts.iter().map(entry).collect::<Vec<_>>()}),
        )
    }
}
