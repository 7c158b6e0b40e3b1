//! What `check` found in one unit: where it runs, then each finding with its code and fix.

use snugfit_engine::{
    advice::Plan,
    finding::{Finding, Severity},
    wording::counted,
};

use super::{advice_text::heading, joined, or_blank, paragraph, word};
use crate::report::Report;

pub(crate) fn render(report: &Report) -> String {
    let count = |severity| {
        report
            .findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count() as u64
    };
    let tally = format!(
        "{}, {}.\n",
        counted(count(Severity::Error), "error"),
        counted(count(Severity::Warning), "warning")
    );
    let sections = [
        heading(report) + &report.current.iter().map(placement).collect::<String>(),
        report.findings.iter().map(describe).collect(),
        tally,
    ];
    joined(sections)
}

fn placement(plan: &Plan) -> String {
    let asked = format!(
        "Per task: {} and {}",
        or_blank(plan.resources.memory()),
        or_blank(plan.resources.cpu())
    );
    let Some(machine) = plan
        .pricing
        .as_ref()
        .map(|pricing| &pricing.placement.machine)
    else {
        return paragraph("  ", "  ", &format!("{asked}."));
    };
    let likely = if plan.machine_is_guessed {
        "likely "
    } else {
        ""
    };
    let price = machine
        .price
        .as_ref()
        .map(|price| format!(" at {} an hour ({})", price.hourly, price.origin));
    let tasks = counted(plan.tasks_per_machine.unwrap_or(1), "task");
    paragraph(
        "  ",
        "  ",
        &format!(
            "{asked}. Runs {likely}on {}{}, {tasks} on each.",
            machine.name,
            price.unwrap_or_default()
        ),
    )
}

fn describe(finding: &Finding) -> String {
    let Finding {
        code,
        severity,
        line,
        message,
        fix,
    } = finding;
    let fix = fix
        .as_ref()
        .map(|fix| paragraph("  fix: ", "  ", fix))
        .unwrap_or_default();
    paragraph(
        "",
        "  ",
        &format!(
            "{}[{code}]: line {}: {message}",
            word(severity),
            or_blank(*line)
        ),
    ) + &fix
}
