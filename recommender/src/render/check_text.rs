//! This module renders the result of `recommend check` for one unit as text. It says where the unit
//! runs, and then gives each finding with its code and its fix.

use snugfit_engine::{advice::Plan, finding::Finding, wording::counted};

use super::{
    advice_text::heading,
    layout::{indented_paragraph, join_sections},
    summary::count_findings,
    values::or_dash,
};
use crate::report::Report;

pub(crate) fn render(report: &Report) -> String {
    let mut introduction = heading(report);
    if let Some(plan) = &report.current {
        introduction += &indented_paragraph("  ", "  ", &describe_plan(plan));
    }
    join_sections([
        introduction,
        report.findings.iter().map(describe_finding).collect(),
        format!("{}.\n", count_findings(&report.findings)),
    ])
}

fn describe_plan(plan: &Plan) -> String {
    let request = format!(
        "Per task: {} and {}.",
        or_dash(plan.resources.memory()),
        or_dash(plan.resources.cpu())
    );
    let Some(pricing) = &plan.pricing else {
        return request;
    };
    let machine = &pricing.placement.machine;
    let likely = if plan.machine_is_guessed {
        "likely "
    } else {
        ""
    };
    let price = match &machine.price {
        Some(price) => format!(" at {} an hour ({})", price.hourly, price.origin),
        None => String::new(),
    };
    let tasks = counted(plan.tasks_per_machine.unwrap_or(1), "task");
    format!(
        "{request} Runs {likely}on {}{price}, {tasks} on each.",
        machine.name
    )
}

fn describe_finding(finding: &Finding) -> String {
    let description = format!(
        "{}[{}]: line {}: {}",
        finding.severity,
        finding.code,
        or_dash(finding.line),
        finding.message
    );
    let mut text = indented_paragraph("", "  ", &description);
    if let Some(fix) = &finding.fix {
        text += &indented_paragraph("  fix: ", "  ", fix);
    }
    text
}
