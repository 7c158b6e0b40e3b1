//! The table that compares the present request with the recommended one.

use snugfit_engine::{advice::Plan, resource::Resource};

use crate::{
    render::or_blank,
    report::{Report, Status},
};

/// Returns the table's rows. The first row holds the titles of the columns.
pub(in crate::render) fn comparison_rows(report: &Report) -> Vec<Vec<String>> {
    let mut plans: Vec<&Plan> = report.current.iter().collect();
    if report.status == Status::Change {
        plans.extend(&report.recommended);
    }
    let row = |title: &str, cell: &dyn Fn(&Plan) -> String| {
        let cells = plans.iter().map(|plan| cell(plan));
        [title.into()].into_iter().chain(cells).collect()
    };

    let titles = ["", "now", "recommended"].into_iter().take(1 + plans.len());
    let mut rows = vec![titles.map(String::from).collect()];
    for resource in Resource::ALL {
        rows.push(row(resource.names().row_title, &|plan| {
            or_blank(
                plan.resources
                    .get(resource)
                    .map(|amount| amount.table_cell()),
            )
        }));
    }
    if !plans.iter().any(|plan| plan.is_on_cluster) {
        rows.push(row("Machine", &machine));
        rows.push(row("Tasks per machine", &|plan| {
            or_blank(plan.tasks_per_machine)
        }));
        rows.push(row("Cost per task-hour", &|plan| or_blank(plan.cost())));
    }
    if plans.iter().any(|plan| plan.reservation().is_some()) {
        rows.push(row("Reservation", &|plan| or_blank(plan.reservation())));
        rows.push(row("Extra cost", &|plan| or_blank(plan.extra_cost())));
    }
    rows
}

fn machine(plan: &Plan) -> String {
    let likely = if plan.machine_is_guessed {
        " (likely)"
    } else {
        ""
    };
    or_blank(plan.machine.as_ref()) + likely
}
