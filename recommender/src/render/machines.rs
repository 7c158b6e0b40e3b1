//! This module renders the ranking of `recommend machines`.

use serde_json::json;
use snugfit_engine::catalog::{PriceOrigin, UsdPerHour};

use super::{
    layout::{paragraph, table},
    values::{json_document, or_dash},
};
use crate::report::{MachineRanking, RankedMachine};

/// The text and the JSON both show this number of tasks for a machine that the task does not fit.
const TASKS_IF_NO_FIT: u32 = 0;

/// Renders a table of the machines with notes below it, or nothing if there is no machine.
pub(crate) fn text(ranking: &MachineRanking) -> String {
    if ranking.machines.is_empty() {
        return String::new();
    }
    let titles = [
        "MACHINE",
        "VCPUS",
        "MIB",
        "USABLE",
        "TASKS",
        "PER HOUR",
        "PER TASK-HOUR",
    ];
    let table = table(&titles, ranking.machines.iter().map(row));
    format!("{table}\n{}", paragraph(&notes(ranking)))
}

fn row(ranked: &RankedMachine) -> Vec<String> {
    let machine = &ranked.machine;
    vec![
        machine.name.clone(),
        machine.vcpus().to_string(),
        machine.memory().whole_mib().to_string(),
        machine.usable.whole_mib().to_string(),
        ranked
            .tasks_per_machine
            .unwrap_or(TASKS_IF_NO_FIT)
            .to_string(),
        or_dash(machine.hourly()),
        or_dash(ranked.cost_per_task),
    ]
}

/// Says what the ranking assumes, and where its prices come from.
fn notes(ranking: &MachineRanking) -> String {
    let origins: Vec<_> = ranking
        .price_origins()
        .into_iter()
        .map(PriceOrigin::to_string)
        .collect();
    let prices = format!("Each is the {}.", origins.join(", or the "));
    match &ranking.cheapest_for_one_task {
        Some(machine) => format!(
            "This takes enough tasks to fill each machine. For one task, {} is cheapest, at {} an \
             hour. {prices}",
            machine.name,
            or_dash(machine.hourly())
        ),
        None => prices,
    }
}

pub(crate) fn json(ranking: &MachineRanking) -> String {
    let mut machines = Vec::new();
    for ranked in &ranking.machines {
        let machine = &ranked.machine;
        let origin = machine.price.as_ref().map(|price| &price.origin);
        machines.push(json!({
            "name": machine.name,
            "vcpus": machine.vcpus(),
            "memory_mib": machine.memory().whole_mib(),
            "usable_mib": machine.usable.whole_mib(),
            "tasks_per_machine": ranked.tasks_per_machine.unwrap_or(TASKS_IF_NO_FIT),
            "usd_per_hour": machine.hourly().map(UsdPerHour::to_micro_dollars),
            "usd_per_task_hour": ranked.cost_per_task,
            "price_region": origin.map(|origin| &origin.region),
            "price_date": origin.map(|origin| origin.date),
        }));
    }
    json_document(&json!({"schema": 1, "machines": machines}))
}
