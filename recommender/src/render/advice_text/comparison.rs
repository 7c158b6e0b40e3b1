//! This module builds the table that compares the present request with the recommended one.

use snugfit_engine::{
    advice::Plan,
    resource::{Allocation, Resource},
};

use crate::{render::values::or_dash, report::Report};

/// Returns the table's rows. The first row holds the titles of the columns.
pub(in crate::render) fn comparison_rows(report: &Report) -> Vec<Vec<String>> {
    let mut plans: Vec<&Plan> = report.current.iter().collect();
    plans.extend(report.changed_plan());
    let row = |title: &str, cell: &dyn Fn(&Plan) -> String| {
        let mut cells = vec![title.to_owned()];
        cells.extend(plans.iter().map(|plan| cell(plan)));
        cells
    };

    let titles = ["", "now", "recommended"].into_iter().take(1 + plans.len());
    let mut rows = vec![titles.map(String::from).collect()];
    for resource in Resource::ALL {
        // Many jobs have no time limit, and a row of dashes would say nothing.
        let is_needed = Allocation::RESOURCES.contains(&resource);
        if !is_needed && !plans.iter().any(|plan| plan.resources.contains(resource)) {
            continue;
        }
        rows.push(row(resource.names().row_title, &|plan| {
            let amount = plan.resources.get(resource);
            or_dash(amount.map(|amount| amount.table_cell()))
        }));
    }
    if plans.iter().any(|plan| plan.gpus.is_some()) {
        rows.push(row("GPUs", &|plan| match (plan.gpus, &plan.gpu_model) {
            (Some(count), Some(model)) => format!("{count} × {model}"),
            (count, _) => or_dash(count),
        }));
    }
    if !plans.iter().any(|plan| plan.is_on_cluster) {
        rows.push(row("Machine", &machine));
        rows.push(row("Tasks per machine", &|plan| {
            or_dash(plan.tasks_per_machine)
        }));
        rows.push(row("Cost per task-hour", &|plan| or_dash(plan.cost())));
    }
    if plans.iter().any(|plan| plan.reservation().is_some()) {
        rows.push(row("Reservation", &|plan| or_dash(plan.reservation())));
        rows.push(row("Extra cost", &|plan| or_dash(plan.extra_cost())));
    }
    rows
}

fn machine(plan: &Plan) -> String {
    let likely = if plan.machine_is_guessed {
        " (likely)"
    } else {
        ""
    };
    or_dash(plan.machine.as_ref()) + likely
}
